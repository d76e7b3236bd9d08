//! Puts times in each checkpoint, from which `status` tells the lag and whether we are alive.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::model::{Checkpoint, Position};

/// An idle pipeline stores its checkpoint this often, as a sign of life.
pub(crate) const PULSE: Duration = Duration::from_secs(5);
const HEADS_MAX: usize = 1024;

#[derive(Default)]
pub(super) struct Freshness {
    /// Ends that the log had, each with the last time at which it had it.
    heads: VecDeque<(Position, i64)>,
    /// The commit time of the open source transaction.
    pub open_micros: Option<i64>,
    caught_up_at_millis: Option<i64>,
    pulsed_at: Option<Instant>,
}

impl Freshness {
    pub fn saw_head(&mut self, head: Position, now_millis: i64) {
        if self.heads.back().is_some_and(|&(last, _)| last == head) {
            self.heads.pop_back();
        } else if self.heads.len() == HEADS_MAX {
            self.heads.pop_front();
        }
        self.heads.push_back((head, now_millis));
    }

    pub fn seal(&mut self) {
        let committed_at = self.open_micros.take().map(|micros| micros / 1000);
        self.caught_up_at_millis = self.caught_up_at_millis.max(committed_at);
    }

    /// True once for each pulse that passes with no commit.
    pub fn take_pulse(&mut self) -> bool {
        let is_due = self.pulsed_at.is_none_or(|pulsed_at| pulsed_at.elapsed() >= PULSE);
        if is_due {
            self.pulsed_at = Some(Instant::now());
        }
        is_due
    }

    pub fn stamp(&mut self, checkpoint: &mut Checkpoint, now_millis: i64) {
        while let Some(&(_, at)) =
            self.heads.front().filter(|(head, _)| Some(*head) <= checkpoint.position)
        {
            self.caught_up_at_millis = self.caught_up_at_millis.max(Some(at));
            self.heads.pop_front();
        }
        checkpoint.caught_up_at_millis =
            checkpoint.caught_up_at_millis.max(self.caught_up_at_millis);
        checkpoint.stored_at_millis = Some(now_millis);
        self.pulsed_at = Some(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_that_of_the_last_head_reached_or_whole_transaction_delivered() {
        let mut freshness = Freshness::default();
        let stamped = |freshness: &mut Freshness, lsn| {
            let mut checkpoint =
                Checkpoint { position: Some(Position::new(lsn)), ..Checkpoint::default() };
            freshness.stamp(&mut checkpoint, 99);
            checkpoint.caught_up_at_millis
        };
        for (head, at) in [(100, 10), (100, 20), (200, 50)] {
            freshness.saw_head(Position::new(head), at);
        }
        assert_eq!(stamped(&mut freshness, 99), None);
        freshness.open_micros = Some(30_000);
        assert_eq!(stamped(&mut freshness, 100), Some(20));
        freshness.seal();
        assert_eq!(stamped(&mut freshness, 150), Some(30));
        assert_eq!(stamped(&mut freshness, 200), Some(50));
    }
}
