//! An operator's requests for healing, and the return of tables that had left.

use crate::engine::Engine;
use crate::model::{HealAction, Suspicion, TableName};

impl Engine {
    pub(in crate::engine) fn request_healing(
        &mut self,
        id: &str,
        tables: &[TableName],
        action: HealAction,
    ) {
        let status_log = &mut self.status_log;
        if action != HealAction::Dismiss && !status_log.heals() {
            return status_log.refuse_signal(id, "healing.enabled is false".to_owned());
        }
        for table in tables {
            if action == HealAction::Dismiss {
                if status_log.edit(table).drift.remove(table).is_some() {
                    let audit = status_log.audit_mut(table);
                    (audit.is_dismissed, audit.keeps_extra_rows) = (true, true);
                    // Lists the extra rows now, so that later ones are not taken for them.
                    if status_log.heals() {
                        status_log.mark(table, Suspicion::Dropped, "its drift was dismissed");
                    }
                }
                continue;
            }
            let cause = "an operator asked for it";
            status_log.mark(table, Suspicion::Asked, cause);
            if action == HealAction::DeleteKept {
                status_log.mark(table, Suspicion::DeleteKept, cause);
                let absence = status_log.audit(table).and_then(|audit| audit.absence);
                absence
                    .into_iter()
                    .for_each(|it| status_log.mark(table, Suspicion::Absent(it), cause));
            }
            self.backfill.await_writers_if_owed(table, status_log);
        }
    }

    /// Marks the tables that had left, and that the last discovery found. A discovery can be older
    /// than a mark, so one whose absence is only marked so far waits for its topic to begin a pass.
    pub(in crate::engine) fn note_returns(&mut self, is_beginning: impl Fn(&str) -> bool) {
        self.settle_absences();
        let status = self.status_log.status();
        let marked =
            status.marks.iter().filter(|(_, mark)| mark.absence().is_some()).map(|it| it.0);
        let marked = marked.filter(|table| is_beginning(&(self.healing.topic_of)(table)));
        let audited =
            self.status_log.audits().filter(|it| it.absence.is_some()).map(|it| &it.table);
        let audited =
            audited.filter(|table| status.marks.get(table).is_none_or(|it| it.absence().is_none()));
        for table in Vec::from_iter(marked.chain(audited).cloned()) {
            if let Some(lineage) =
                self.backfill.found_lineage(&table).filter(|_| self.status_log.heals())
            {
                self.status_log.returned(&table, lineage.table);
            }
        }
    }

    /// A table that is still away after the grace has not been replaced, however long its pass waits.
    fn settle_absences(&mut self) {
        let is_overdue = |table: &TableName| {
            self.healing.paces.get(table).is_some_and(|it| it.grace_until <= self.now)
                && !self.status_log.marked.iter().any(|it| it.0 == *table)
                && !self.backfill.state().tables.contains_key(table)
                && self.status_log.audit(table).is_none_or(|it| it.absence.is_none())
        };
        let marks = self.status_log.status().marks.iter();
        let absent = marks.filter_map(|(table, mark)| Some((table, mark.absence()?)));
        let overdue = absent.filter(|it| is_overdue(it.0)).map(|(table, it)| (table.clone(), it));
        for (table, absence) in Vec::from_iter(overdue) {
            self.status_log.audit_mut(&table).absence = Some(absence);
        }
    }
}
