//! The tables that have work and no window, lowest rank first.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::TableName;

#[derive(Default)]
pub(super) struct Queue {
    order: BTreeSet<(u64, TableName)>,
    /// A table that is queued again keeps its earlier places too.
    ranks: BTreeMap<TableName, BTreeSet<u64>>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.order.iter().map(|(_, table)| table)
    }

    pub fn insert(&mut self, rank: u64, table: &TableName) {
        self.order.insert((rank, table.clone()));
        self.ranks.entry(table.clone()).or_default().insert(rank);
    }

    pub fn pop(&mut self) -> Option<TableName> {
        let (rank, table) = self.order.pop_first()?;
        self.ranks.get_mut(&table)?.remove(&rank);
        Some(table)
    }

    pub fn remove(&mut self, table: &TableName) {
        for rank in self.ranks.remove(table).into_iter().flatten() {
            self.order.remove(&(rank, table.clone()));
        }
    }
}
