//! The committed backfill of each table, kept up at a cost that goes by the tables that change.

use std::collections::{BTreeMap, BTreeSet};

use super::health::{BackfillHealth, TABLES_MAX, TableBackfill};
use super::tables::{BackfillPhase, TableStatus};
use crate::model::{Amendment, State, TableName};

/// The order in which they are shown.
const PHASES: [BackfillPhase; 3] =
    [BackfillPhase::Reading, BackfillPhase::Waiting, BackfillPhase::Done];

#[derive(Default)]
pub(super) struct Backfills {
    paused: bool,
    by_phase: [BTreeMap<TableName, TableBackfill>; PHASES.len()],
    held_up: BTreeSet<TableName>,
}

impl Backfills {
    pub fn of(state: &State) -> Self {
        let mut backfills = Self::default();
        backfills.refresh(state, state.tables.keys());
        backfills
    }

    /// `state` has had the amendment.
    pub fn follow(&mut self, amendment: &Amendment<State>, state: &State) {
        let advanced = amendment.advances.iter().map(|advance| &advance.table);
        match &amendment.tables {
            Some(tables) => self.refresh(state, tables.iter().chain(advanced)),
            None => *self = Self::of(state),
        }
    }

    fn refresh<'a>(&mut self, state: &State, tables: impl Iterator<Item = &'a TableName>) {
        self.paused = state.paused;
        for name in tables {
            let status = state.tables.get(name).map(|progress| TableStatus::of(name, progress));
            let mut shown = status.map(|it| TableBackfill {
                table: it.table,
                phase: it.backfill,
                rows_sent: it.rows_sent.unwrap_or_default(),
                rows_estimate: it.rows_estimate.unwrap_or_default(),
                last_backfill: it.last_backfill,
                is_held_up: it.is_held_up,
            });
            match shown.as_ref().is_some_and(|it| it.is_held_up) {
                true => self.held_up.insert(name.clone()),
                false => self.held_up.remove(name),
            };
            for (phase, tables) in PHASES.into_iter().zip(&mut self.by_phase) {
                match shown.take_if(|it| it.phase == phase) {
                    Some(shown) => tables.insert(name.clone(), shown),
                    None => tables.remove(name),
                };
            }
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.by_phase.iter().flat_map(BTreeMap::keys)
    }

    pub fn tables_in(&self, phase: BackfillPhase) -> impl Iterator<Item = &TableName> {
        let own = PHASES.into_iter().zip(&self.by_phase).filter(move |(it, _)| *it == phase);
        own.flat_map(|(_, tables)| tables.keys())
    }

    /// While backfills are paused, no read is tried, and so none is held up.
    pub fn held_up(&self) -> impl Iterator<Item = &TableName> {
        self.held_up.iter().filter(|_| !self.paused)
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn get(&self, table: &TableName) -> Option<&TableBackfill> {
        self.by_phase.iter().find_map(|tables| tables.get(table))
    }

    pub fn has(&self, table: &TableName) -> bool {
        self.get(table).is_some()
    }

    pub fn health(&self) -> BackfillHealth {
        let [reading, waiting, done] = self.by_phase.each_ref().map(BTreeMap::len);
        let tables = self.by_phase.iter().flat_map(BTreeMap::values);
        BackfillHealth {
            paused: self.paused,
            tables_total: reading + waiting + done,
            tables_left: reading + waiting,
            moved_at_millis: None,
            tables: tables.take(TABLES_MAX).cloned().collect(),
        }
    }
}
