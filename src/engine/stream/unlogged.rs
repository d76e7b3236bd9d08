//! Applies statements that changed rows without logging them: each is a mark for healing, or a halt.

use crate::engine::Engine;
use crate::engine::schema::schemas::refusal;
use crate::model::{
    Absence, Effect, Halt, HaltCode, Reach, Suspicion, TableName, Unlogged, table_flags,
};

impl Engine {
    pub(crate) fn apply_unlogged(&mut self, unlogged: &Unlogged) -> Result<(), Halt> {
        let Unlogged { reach, effect, cause } = unlogged;
        if let (Reach::Table(table), Effect::Removed) = (reach, effect) {
            self.status_log.clear_unreadable(table);
        }
        let known = &self.backfill.state().tables;
        let is_new_table = matches!(effect, Effect::Arrived | Effect::Created);
        let tables: Vec<_> = match reach {
            Reach::Table(table) if !is_new_table && !known.contains_key(table) => vec![],
            Reach::Table(table) => vec![table.clone()],
            Reach::Schema(name) => {
                known.keys().filter(|table| table.schema == *name).cloned().collect()
            }
            Reach::All => known.keys().cloned().collect(),
        };
        tables.iter().try_for_each(|table| self.apply_effect(table, *effect, cause))
    }

    pub(super) fn mark_truncated(&mut self, table: &TableName) {
        let is_partition = self.backfill.found_lineage(table).is_some_and(|it| it.is_partition);
        let suspicion = if is_partition { Suspicion::Dropped } else { Suspicion::Truncated };
        self.status_log.mark(table, suspicion, "it was truncated");
    }

    fn apply_effect(&mut self, table: &TableName, effect: Effect, cause: &str) -> Result<(), Halt> {
        // A topic with no records has no consumer to break, and no row to keep wrongly.
        let has_records = self.schemas.knows(table);
        let (evolves, status_log) = (self.schemas.evolves(table), &mut self.status_log);
        let is_keyed = self.schemas.accepted(table).is_none_or(|it| !it.key.is_empty());
        let can_heal = status_log.heals() && is_keyed && !self.backfill.holds_events(table);
        let suspicion = match effect {
            Effect::Doubtful(suspicion) => Some(suspicion),
            Effect::Written(_)
                if (evolves && can_heal) || status_log.pass_or_block(table, cause) =>
            {
                Some(Suspicion::Anything)
            }
            Effect::Written(setting) => return Err(statement_logged(table, setting)),
            Effect::Undecodable => return self.skip_undecodable(table, cause),
            // Its drop has been judged already, and a discovery has it read again.
            Effect::Created if has_records => return Ok(()),
            Effect::Created => None,
            // After a takeover, its topic may have Debezium's records.
            _ if !has_records
                && (self.backfill.state().has_whole_history || !status_log.heals()) =>
            {
                None
            }
            Effect::Arrived => Some(Suspicion::Unsure),
            _ if has_records && !evolves && !status_log.pass_or_block(table, cause) => {
                return Err(refusal(table, cause, status_log.position));
            }
            Effect::Emptied => Some(Suspicion::Truncated),
            Effect::Replaced => Some(Suspicion::Anything),
            Effect::Removed => Some(Suspicion::Absent(Absence::Dropped(0))),
        };
        suspicion.into_iter().for_each(|it| status_log.mark(table, it, cause));
        if matches!(effect, Effect::Written(_) | Effect::Replaced) && suspicion.is_some() {
            status_log.restate_mark(table, cause);
        }
        if matches!(effect, Effect::Arrived | Effect::Created) {
            self.schemas.protection().created(table);
        }
        match effect {
            Effect::Created => self.backfill.created(table, status_log),
            Effect::Arrived => self.backfill.arrived(table, has_records, status_log),
            Effect::Replaced => self.backfill.replaced(table, status_log),
            Effect::Removed => self.backfill.removed(table, status_log),
            Effect::Doubtful(_) | Effect::Written(_) | Effect::Undecodable | Effect::Emptied => {}
        }
        Ok(())
    }

    fn skip_undecodable(&mut self, table: &TableName, cause: &str) -> Result<(), Halt> {
        let status_log = &mut self.status_log;
        let is_unsent = !self.schemas.knows(table) && self.backfill.state().has_whole_history;
        if is_unsent && self.backfill.awaits_first_load(table) {
            self.backfill.skipped(table, status_log);
            return Ok(());
        }
        // One acceptance covers every transaction until the table has been healed.
        let status = status_log.status();
        let is_accepted = status.marks.get(table).is_some_and(|it| it.has(Suspicion::Undecoded))
            || status.drift.get(table).is_some_and(|it| it.cause.starts_with(cause));
        if !is_accepted && !status_log.pass_or_block(table, cause) {
            return Err(Halt::new(
                HaltCode::ColumnsUnknown,
                format!("table {table} cannot be followed: {cause}"),
                format!(
                    "run `rowferry accept FILE {}` and start again, which leaves those changes \
                     out and heals its topic",
                    table_flags([table])
                ),
            ));
        }
        status_log.mark(table, Suspicion::Anything, cause);
        status_log.mark(table, Suspicion::Undecoded, cause);
        self.discard(table, "rows that cannot be decoded");
        Ok(())
    }
}

fn statement_logged(table: &TableName, setting: &str) -> Halt {
    Halt::new(
        HaltCode::StatementLogged,
        format!("a write to {table} was logged as a statement, without its rows"),
        format!(
            "make every session use {setting}, run `rowferry accept FILE {}` and start again, \
             then check the topic with `rowferry verify FILE --repair`",
            table_flags([table])
        ),
    )
}
