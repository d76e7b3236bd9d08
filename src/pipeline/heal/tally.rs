//! What a pass has found, and how many topics the next one may compare.
//!
//! A fault among several topics may lie in any of them. So none is blamed, and the next pass takes
//! half as many, until the fault meets one topic alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::engine::heal_protocol::{Outcome, Verdicts};
use crate::model::{Fault, HaltCode};

/// Each takes some milliseconds however small it is, and none has a verdict until all have.
const TOPICS_MAX: usize = 256;

/// How many topics a healer's pass may compare. Clones share the number.
#[derive(Clone)]
pub(super) struct TopicLimit(Arc<AtomicUsize>);

impl Default for TopicLimit {
    fn default() -> Self {
        Self(Arc::new(TOPICS_MAX.into()))
    }
}

impl TopicLimit {
    pub fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, count: usize) {
        self.0.store(count.clamp(1, TOPICS_MAX), Ordering::Relaxed);
    }
}

pub(super) struct Tally {
    pub verdicts: Verdicts,
    /// How many topics a fault may now concern: the first that have no verdict. Before there are
    /// any, a fault is taken for the first topic's.
    pub at_work: usize,
    pub limit: TopicLimit,
}

impl Tally {
    pub fn new(limit: TopicLimit) -> Self {
        Self { verdicts: Verdicts::new(), at_work: 0, limit }
    }

    pub fn judge(&mut self, place: usize, outcome: Outcome) {
        self.verdicts.insert(place, outcome.into());
    }

    pub fn fail(&mut self, fault: Fault) {
        if self.at_work > 0 {
            self.limit.set(self.at_work / 2);
        }
        let first_left = (0..).find(|place| !self.verdicts.contains_key(place));
        match first_left.filter(|_| self.at_work <= 1) {
            Some(place) => self.judge(place, outcome_of(fault)),
            None => tracing::debug!("{} topics cannot be compared at once: {fault}", self.at_work),
        }
    }
}

fn outcome_of(fault: Fault) -> Outcome {
    match fault {
        Fault::Halt(halt) if halt.code() != HaltCode::NotCaughtUp => {
            Outcome::Incomparable(format!("{}; to mend that, {}", halt.cause(), halt.remedy()))
        }
        other => Outcome::Postponed(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Halt;

    #[test]
    fn a_fault_is_blamed_only_on_a_topic_that_it_meets_alone() {
        let fail_with = |at_work| {
            let mut tally = Tally { at_work, ..Tally::new(TopicLimit::default()) };
            tally.judge(0, Outcome::Equal);
            tally.fail(Halt::internal("a cause").into());
            let is_blamed = |it: &Outcome| matches!(it, Outcome::Incomparable(_));
            let blamed = tally.verdicts.iter().filter(|it| is_blamed(&it.1.outcome));
            (Vec::from_iter(blamed.map(|it| *it.0)), tally.limit.get())
        };
        let expected = [(vec![1], TOPICS_MAX), (vec![1], 1), (vec![], 1), (vec![], 20)];
        assert_eq!([0, 1, 2, 41].map(fail_with), expected);
    }
}
