//! The changes to a keyless table while it is read.
//!
//! With no key there is nothing to drop a row by, so the read's snapshot decides: the changes that
//! it sees are in its rows, and the others are kept here.

use std::collections::HashMap;
use std::mem;

use crate::model::{Change, Row, Snapshot, Transaction};

/// What an entry costs beside its rows.
const ENTRY_BYTES: usize = 192;

#[derive(Default)]
pub(super) struct HeldChanges {
    changes: Vec<(Transaction, Change)>,
    size_bytes: usize,
}

impl HeldChanges {
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn push(&mut self, transaction: &Transaction, change: &Change) {
        self.size_bytes += ENTRY_BYTES + change.size_bytes();
        self.changes
            .push((*transaction, Change { rows: change.rows.detached(), ..change.clone() }));
    }

    /// Forgets the changes that `snapshot` sees.
    pub fn trim(&mut self, snapshot: &Snapshot) {
        self.changes.retain(|(transaction, _)| !snapshot.sees(transaction.id));
        self.size_bytes =
            self.changes.iter().map(|(_, held)| ENTRY_BYTES + held.size_bytes()).sum();
    }

    /// The changes that came after `snapshot`, in commit order.
    pub fn take_after(&mut self, snapshot: &Snapshot) -> Vec<(Transaction, Change)> {
        self.trim(snapshot);
        mem::take(self).changes
    }
}

/// How many copies of each row the changes removed, beyond those that they added.
pub(super) fn net_removals(changes: Vec<(Transaction, Change)>) -> HashMap<Row, i64> {
    let mut removals = HashMap::new();
    for (_, change) in changes {
        if let Some(old) = change.rows.old_row() {
            *removals.entry(old.row.clone()).or_default() += 1;
        }
        if let Some(new) = change.rows.new_row() {
            *removals.entry(new.clone()).or_default() -= 1;
        }
    }
    removals.retain(|_, count| *count > 0);
    removals
}
