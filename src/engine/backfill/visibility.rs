//! Which delivered transactions a new query is sure to see.
//!
//! The log has a commit before other connections see it, for as long as a synchronous standby
//! takes to answer. A chunk read in that gap is older than what the topic already holds.

use crate::model::{Snapshot, Transaction, TransactionSet};

pub(crate) struct Visibility {
    latest: Snapshot,
    unseen: TransactionSet,
}

impl Visibility {
    pub fn new(unseen: TransactionSet) -> Self {
        Self { latest: Snapshot::default(), unseen }
    }

    /// Any read that starts from now on sees at least what this snapshot sees.
    pub fn latest(&self) -> &Snapshot {
        &self.latest
    }

    /// The delivered transactions that [`latest`](Self::latest) does not see.
    pub fn unseen(&self) -> &TransactionSet {
        &self.unseen
    }

    pub fn delivered(&mut self, transaction: &Transaction) {
        if !self.latest.sees(transaction.id) {
            self.unseen.insert_all(transaction.ids());
        }
    }

    /// Snapshots come from several connections, so not in the order in which they were taken.
    pub fn observe(&mut self, snapshot: &Snapshot) {
        if snapshot.recency() > self.latest.recency() {
            self.latest.clone_from(snapshot);
            self.unseen.remove_seen(snapshot);
        }
    }
}
