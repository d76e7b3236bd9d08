//! Changes that the log tells of without their rows: whether they may pass, and what they leave.

use crate::engine::Engine;
use crate::engine::schema::schemas::refusal;
use crate::model::{Effect, Halt, HaltCode, Reach, TableName, Unlogged};

impl Engine {
    pub(crate) fn apply_unlogged(&mut self, unlogged: &Unlogged) -> Result<(), Halt> {
        let Unlogged { reach, effect, cause } = unlogged;
        if let (Reach::Table(table), Effect::Removed) = (reach, effect) {
            self.journal.retain_unreadable(|other| other != table);
        }
        let known = &self.backfill.state().tables;
        let is_newcomer = matches!(effect, Effect::Arrived | Effect::Created);
        let tables: Vec<_> = match reach {
            Reach::Table(table) if !is_newcomer && !known.contains_key(table) => vec![],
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
        let (has_records, journal) = (self.shapes.knows(table), &mut self.journal);
        match effect {
            Effect::Doubtful => journal.drift_again(table, cause),
            Effect::Written if journal.pass_or_block(table, cause) => journal.drift(table, cause),
            Effect::Written => return Err(statement_logged(table)),
            _ if !has_records => {}
            // Its drop has been judged already, and a survey has it read again.
            Effect::Created => return Ok(()),
            Effect::Arrived => journal.drift(table, cause),
            _ if self.shapes.evolves() || journal.pass_or_block(table, cause) => {
                journal.drift(table, format!("{cause}, and its topic keeps the old rows"))
            }
            _ => return Err(refusal(table, cause, journal.position)),
        }
        if matches!(effect, Effect::Arrived | Effect::Created) {
            self.shapes.protection().created(table);
        }
        match effect {
            Effect::Created => self.backfill.created(table, journal),
            Effect::Arrived => self.backfill.arrived(table, has_records, journal),
            Effect::Replaced => self.backfill.replaced(table, journal),
            Effect::Removed => self.backfill.removed(table, journal),
            Effect::Doubtful | Effect::Written | Effect::Emptied => {}
        }
        Ok(())
    }
}

fn statement_logged(table: &TableName) -> Halt {
    Halt::new(
        HaltCode::StatementLogged,
        format!("a write to {table} was logged as a statement, without its rows"),
        format!(
            "make every session use binlog_format=ROW, run `rowferry accept FILE --table {table}`, \
             start again, and run `rowferry verify FILE --repair`"
        ),
    )
}
