//! Builds the checkpoint of each commit. No other code edits one on its way to Kafka.

use std::collections::VecDeque;
use std::time::Duration;

use crate::engine::output::Output;
use crate::model::{
    Checkpoint, CommitMark, Position, SplitTransaction, Transaction, TransactionSet,
};

/// An idle pipeline stores its checkpoint this often, so that `status` can tell that it is alive.
pub(crate) const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
const HEADS_MAX: usize = 1024;

pub(crate) struct CheckpointBuilder {
    /// The last one built, plus the signal offsets since.
    checkpoint: Checkpoint,
    /// Whether it must be stored even if the position has not moved.
    is_stale: bool,
    pub stale_at: Duration,
    /// Ends of the log, each with the last wall time at which it was seen. They give the lag.
    heads: VecDeque<(Position, i64)>,
    /// The commit time of the open source transaction, once it has had a change.
    open_micros: Option<i64>,
    caught_up_at_millis: Option<i64>,
    /// The last transaction that has begun, that has ended or had a change, and that is sealed.
    /// The source looks for the sealed one to tell its own log from a restored one.
    begun: Option<CommitMark>,
    entered: Option<CommitMark>,
    sealed: Option<CommitMark>,
}

/// How far the stream has been applied.
pub(crate) struct Progress {
    pub frontier: Position,
    pub last_commit: Option<Position>,
    pub unseen: TransactionSet,
    pub splits: Vec<SplitTransaction>,
}

impl CheckpointBuilder {
    pub fn new(stored: Checkpoint) -> Self {
        Self {
            caught_up_at_millis: stored.caught_up_at_millis,
            checkpoint: stored,
            is_stale: false,
            stale_at: Duration::ZERO,
            heads: VecDeque::new(),
            open_micros: None,
            begun: None,
            entered: None,
            sealed: None,
        }
    }

    pub fn last(&self) -> &Checkpoint {
        &self.checkpoint
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    pub fn tick(&mut self, now: Duration) {
        if self.stale_at <= now {
            (self.is_stale, self.stale_at) = (true, now + CHECKPOINT_INTERVAL);
        }
    }

    pub fn saw_signal(&mut self, topic: String, partition: i32, offset: i64) {
        self.checkpoint.signal_offsets.entry(topic).or_default().insert(partition, offset + 1);
        self.is_stale = true;
    }

    pub fn saw_head(&mut self, head: Position, wall_millis: i64) {
        if self.heads.back().is_some_and(|&(last, _)| last == head) {
            self.heads.pop_back();
        } else if self.heads.len() == HEADS_MAX {
            self.heads.pop_front();
        }
        self.heads.push_back((head, wall_millis));
    }

    pub fn saw_begin(&mut self, &Transaction { commit, committed_at_micros, .. }: &Transaction) {
        self.begun = Some(CommitMark { commit, committed_at_micros });
    }

    /// From its first change on, a part of the transaction can be committed.
    #[inline]
    pub fn saw_change(&mut self, source_time_micros: i64) {
        (self.entered, self.open_micros) = (self.begun, Some(source_time_micros));
    }

    /// A transaction with no captured change counts too: only the log after it is searched again.
    pub fn saw_commit(&mut self) {
        self.entered = self.begun;
    }

    /// Only a whole transaction shows that Kafka has caught up with its commit time.
    pub fn seal(&mut self, is_whole: bool) {
        self.sealed = self.entered;
        let committed_at = self.open_micros.take_if(|_| is_whole).map(|micros| micros / 1000);
        self.caught_up_at_millis = self.caught_up_at_millis.max(committed_at);
    }

    pub fn build(
        &mut self,
        progress: Progress,
        now: Duration,
        out: &mut impl Output,
    ) -> Checkpoint {
        let Progress { frontier, last_commit, unseen, splits } = progress;
        self.reach(frontier);
        let checkpoint = &mut self.checkpoint;
        (checkpoint.position, checkpoint.last_commit) = (Some(frontier), last_commit);
        checkpoint.resume_token = out.resume_token(frontier);
        (checkpoint.split, checkpoint.unseen) = (splits, unseen);
        // A split transaction passes unnoticed if none of its tables is captured any more.
        checkpoint.forget_passed_splits(|token, id| out.has_passed(token, id));
        checkpoint.partly_delivered.take_if(|part| frontier > part.commit);
        if let Some(mark) = &mut checkpoint.history_mark {
            mark.transaction = self.sealed.or(mark.transaction);
        }
        checkpoint.caught_up_at_millis = self.caught_up_at_millis;
        checkpoint.stored_at_millis = Some(out.wall_millis());
        (self.is_stale, self.stale_at) = (false, now + CHECKPOINT_INTERVAL);
        checkpoint.clone()
    }

    fn reach(&mut self, frontier: Position) {
        while let Some(&(_, at)) = self.heads.front().filter(|(head, _)| *head <= frontier) {
            self.caught_up_at_millis = self.caught_up_at_millis.max(Some(at));
            self.heads.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_that_of_the_last_head_reached_or_whole_transaction_delivered() {
        let mut builder = CheckpointBuilder::new(Checkpoint::default());
        let caught_up_at = |builder: &mut CheckpointBuilder, frontier| {
            builder.reach(Position::new(frontier));
            builder.caught_up_at_millis
        };
        for (head, at) in [(100, 10), (100, 20), (200, 50)] {
            builder.saw_head(Position::new(head), at);
        }
        assert_eq!(caught_up_at(&mut builder, 99), None);
        builder.saw_change(30_000);
        builder.seal(false);
        assert_eq!(caught_up_at(&mut builder, 100), Some(20));
        builder.seal(true);
        assert_eq!(caught_up_at(&mut builder, 150), Some(30));
        assert_eq!(caught_up_at(&mut builder, 200), Some(50));
    }
}
