//! Puts the last transaction delivered in each checkpoint, by which a source can tell its own log
//! from a restored one.

use crate::model::{Checkpoint, CommitMark, StreamEvent, Transaction};

#[derive(Default)]
pub(super) struct Waymarks {
    begun: Option<CommitMark>,
    /// The last transaction that has ended or given a change, and the last that is sealed.
    entered: Option<CommitMark>,
    sealed: Option<CommitMark>,
}

impl Waymarks {
    /// Before the engine gets the event.
    pub fn follow(&mut self, event: &StreamEvent) {
        match *event {
            StreamEvent::Begin(Transaction { commit, committed_at_micros, .. }) => {
                self.begun = Some(CommitMark { commit, committed_at_micros });
            }
            // Even one with no captured change, as only the log after it is searched for those.
            StreamEvent::Commit { .. } => self.entered = self.begun,
            _ => {}
        }
    }

    /// From here on, a part of the transaction can be committed.
    pub fn saw_change(&mut self) {
        self.entered = self.begun;
    }

    pub fn seal(&mut self) {
        self.sealed = self.entered;
    }

    /// A source that has no use for one has put none in the checkpoint.
    pub fn stamp(&self, checkpoint: &mut Checkpoint) {
        if let Some(history_mark) = &mut checkpoint.history_mark {
            history_mark.transaction = self.sealed.or(history_mark.transaction);
        }
    }
}
