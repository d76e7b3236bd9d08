//! Marks tables for healing, and keeps what comparisons have found.

use std::mem;

use super::StatusLog;
use crate::engine::report::Report;
use crate::model::{Absence, Audit, Mark, Suspicion, TableName};

impl StatusLog {
    pub fn heals(&self) -> bool {
        self.heals
    }

    /// The table's rows may have changed without being logged.
    pub fn mark(&mut self, table: &TableName, suspicion: Suspicion, cause: &str) {
        if !self.heals {
            let keeps_rows = matches!(
                suspicion,
                Suspicion::Truncated | Suspicion::Dropped | Suspicion::Absent(_)
            );
            let consequence = if keeps_rows { ", and its topic keeps the old rows" } else { "" };
            let cause = format!("{cause}{consequence}");
            return match suspicion {
                Suspicion::Altered | Suspicion::Undecoded => {}
                Suspicion::Deletes | Suspicion::Cascaded => self.drift_again(table, &cause),
                _ => self.drift(table, cause),
            };
        }
        let suspicion = match suspicion {
            Suspicion::Truncated if self.keeps_truncated => Suspicion::Dropped,
            Suspicion::ColumnDropped => {
                self.audit_mut(table).has_dropped_columns = true;
                Suspicion::Altered
            }
            other => other,
        };
        self.marked.insert((table.clone(), suspicion));
        let mark = self.status.edit(table).marks.entry(table.clone()).or_default();
        let is_news = mark.suspicions.insert(suspicion);
        let is_news = is_news || (suspicion == Suspicion::Dropped && mark.cause != cause);
        self.changed |= is_news;
        // Most alterations change no row, and nobody need hear of those.
        if is_news && (suspicion != Suspicion::Altered || mark.cause.is_empty()) {
            cause.clone_into(&mut mark.cause);
        }
        if is_news && !matches!(suspicion, Suspicion::Altered | Suspicion::Undecoded) {
            self.report(Report::Marked { table: table.clone(), cause: cause.to_owned() });
        }
    }

    /// For a certain cause, which adds no suspicion if a mere doubt has marked the table already.
    pub fn restate_mark(&mut self, table: &TableName, cause: &str) {
        if self.status().marks.get(table).is_some_and(|mark| mark.cause != cause)
            && let Some(mark) = self.status.edit(table).marks.get_mut(table)
        {
            (mark.cause, self.changed) = (cause.to_owned(), true);
            self.report(Report::Marked { table: table.clone(), cause: cause.to_owned() });
        }
    }

    pub fn note_new_columns(&mut self, table: &TableName, columns: Vec<String>) {
        if let Some(mark) = self.status.edit(table).marks.get_mut(table) {
            (mark.new_columns, self.changed) = (columns, true);
        }
    }

    /// Takes the table's mark away unhealed. Rows that were dropped stay kept.
    pub fn abandon_mark(&mut self, table: &TableName) -> Option<Mark> {
        let mark = self.status.edit(table).marks.remove(table)?;
        self.changed = true;
        if mark.has_dropped_rows() {
            let audit = self.audit_mut(table);
            (audit.keeps_extra_rows, audit.absence) = (true, mark.absence().or(audit.absence));
        }
        Some(mark)
    }

    /// A table that had left is back, with this id. If it was dropped for good, and this is
    /// another, the old rows stay kept. If not, it was replaced, or out of sight for a time.
    pub fn returned(&mut self, table: &TableName, id: u32) {
        let marked = self.status.marks.get(table).and_then(Mark::absence);
        if let Some(mark) = self.status.edit(table).marks.get_mut(table) {
            mark.suspicions.retain(|it| !matches!(it, Suspicion::Absent(_)));
        }
        let settled = self.audit_mut(table).absence.take();
        let (is_same, is_dropped) = match marked.or(settled) {
            Some(Absence::Dropped(old)) if id == 0 || old != id => (false, settled.is_some()),
            _ => (true, false),
        };
        if is_dropped || is_same {
            let suspicion = if is_dropped { Suspicion::Dropped } else { Suspicion::Unwatched };
            self.mark(table, suspicion, "a table of its name was gone for a time");
        }
        if !is_dropped {
            self.mark(table, Suspicion::Anything, "it was replaced, or not captured for a time");
        }
    }

    pub fn audit(&self, table: &TableName) -> Option<&Audit> {
        self.audits.get(table)
    }

    pub fn audits(&self) -> impl Iterator<Item = &Audit> {
        self.audits.values()
    }

    pub fn audit_mut(&mut self, table: &TableName) -> &mut Audit {
        self.changed_audits.insert(table.clone());
        self.audits.entry(table.clone()).or_insert_with(|| Audit::new(table.clone()))
    }

    pub fn take_audits(&mut self) -> Vec<Audit> {
        let changed = mem::take(&mut self.changed_audits);
        changed.iter().filter_map(|table| self.audits.get(table).cloned()).collect()
    }
}
