//! The ends that the binlog was seen to have, which tell how much of it a query is sure to see.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::coordinates::Coordinates;

const ENDS_MAX: usize = 4096;

#[derive(Default)]
pub(crate) struct Ends {
    /// In rising order, each with when it was first seen.
    seen: VecDeque<(Coordinates, Instant)>,
    visible: Option<Coordinates>,
}

impl Ends {
    /// Every transaction before this has been made visible. It never falls.
    pub fn visible(&self) -> Option<&Coordinates> {
        self.visible.as_ref()
    }

    /// The log ended at `end`, and after that at most so many transactions had yet to be visible.
    /// Those are the last, as they commit in order, and each step from one end of a file to the
    /// next has a transaction at least.
    pub fn saw_committing(&mut self, end: Coordinates, mut committing: u64, now: Instant) {
        let mut index = self.add(end, now);
        while let Some(later) = index.filter(|_| committing > 0) {
            index = later.checked_sub(1);
            let is_step = index.is_some_and(|it| self.seen[it].0.file == self.seen[later].0.file);
            committing -= u64::from(is_step);
        }
        self.settle(index);
    }

    /// The log ended at `end`, and whatever is in it for `delay` has been made visible.
    pub fn saw_delayed(&mut self, end: Coordinates, delay: Duration, now: Instant) {
        self.add(end, now);
        self.settle(
            self.seen.iter().rposition(|(_, at)| now.saturating_duration_since(*at) >= delay),
        );
    }

    /// The index of the last end that is no later. Several connections look, so not in order.
    fn add(&mut self, end: Coordinates, now: Instant) -> Option<usize> {
        let packed = end.packed();
        if self.seen.back().is_none_or(|(last, _)| last.packed() < packed) {
            if self.seen.len() == ENDS_MAX {
                self.seen.pop_front();
            }
            self.seen.push_back((end, now));
        }
        self.seen.iter().rposition(|(seen, _)| seen.packed() <= packed)
    }

    fn settle(&mut self, index: Option<usize>) {
        if let Some(index) = index {
            self.seen.drain(..index);
            self.visible = self.seen.front().map(|(end, _)| end.clone());
        }
    }
}
