//! Puts the last transaction delivered in each checkpoint, by which a source can tell its own log
//! from a restored one.

use crate::model::{Checkpoint, CommitMark, StreamEvent, Transaction};

#[derive(Default)]
pub(super) struct Waymarks {
    begun: Option<CommitMark>,
    /// The last transaction with a captured change, and the last that is sealed.
    changed: Option<CommitMark>,
    sealed: Option<CommitMark>,
}

impl Waymarks {
    /// Before the engine gets the event.
    pub fn follow(&mut self, event: &StreamEvent) {
        if let &StreamEvent::Begin(Transaction { commit, committed_at_micros, .. }) = event {
            self.begun = Some(CommitMark { commit, committed_at_micros });
        }
    }

    pub fn saw_change(&mut self) {
        self.changed = self.begun;
    }

    pub fn seal(&mut self) {
        self.sealed = self.changed;
    }

    /// A source that has no use for one has put none in the checkpoint.
    pub fn stamp(&self, checkpoint: &mut Checkpoint) {
        if let Some(waymark) = &mut checkpoint.waymark {
            waymark.transaction = self.sealed.or(waymark.transaction);
        }
    }
}
