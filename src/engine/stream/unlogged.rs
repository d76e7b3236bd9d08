//! Applies statements that changed rows without logging them: each is drift or a halt.

use crate::engine::Engine;
use crate::engine::schema::schemas::refusal;
use crate::model::{Effect, Halt, HaltCode, Reach, TableName, Unlogged};

impl Engine {
    pub(crate) fn apply_unlogged(&mut self, unlogged: &Unlogged) -> Result<(), Halt> {
        let Unlogged { reach, effect, cause } = unlogged;
        if let (Reach::Table(table), Effect::Removed) = (reach, effect) {
            self.status_log.retain_unreadable(|other| other != table);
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

    fn apply_effect(&mut self, table: &TableName, effect: Effect, cause: &str) -> Result<(), Halt> {
        // A topic with no records has no consumer to break, and no row to keep wrongly.
        let (has_records, status_log) = (self.schemas.knows(table), &mut self.status_log);
        match effect {
            Effect::Doubtful => status_log.drift_again(table, cause),
            Effect::Written(_) if status_log.pass_or_block(table, cause) => {
                status_log.drift(table, cause)
            }
            Effect::Written(setting) => return Err(statement_logged(table, setting)),
            _ if !has_records => {}
            // Its drop has been judged already, and a discovery has it read again.
            Effect::Created => return Ok(()),
            Effect::Arrived => status_log.drift(table, cause),
            _ if self.schemas.evolves() || status_log.pass_or_block(table, cause) => {
                status_log.drift(table, format!("{cause}, and its topic keeps the old rows"))
            }
            _ => return Err(refusal(table, cause, status_log.position)),
        }
        if matches!(effect, Effect::Arrived | Effect::Created) {
            self.schemas.protection().created(table);
        }
        match effect {
            Effect::Created => self.backfill.created(table, status_log),
            Effect::Arrived => self.backfill.arrived(table, has_records, status_log),
            Effect::Replaced => self.backfill.replaced(table, status_log),
            Effect::Removed => self.backfill.removed(table, status_log),
            Effect::Doubtful | Effect::Written(_) | Effect::Emptied => {}
        }
        Ok(())
    }
}

fn statement_logged(table: &TableName, setting: &str) -> Halt {
    Halt::new(
        HaltCode::StatementLogged,
        format!("a write to {table} was logged as a statement, without its rows"),
        format!(
            "make every session use {setting}, run `rowferry accept FILE --table {table}`, \
             start again, and run `rowferry verify FILE --repair`"
        ),
    )
}
