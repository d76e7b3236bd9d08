//! Which consecutive batches share one Kafka transaction.
//!
//! A Kafka transaction has fixed costs, which two kinds of load can spread over several batches.
//! Whoever sends the batches, the pipeline's committer or the simulator, only follows these answers.

use std::time::Duration;

/// librdkafka takes this long to tell the coordinator of a transaction, and sends no record before.
const OPENING: Duration = Duration::from_micros(1300);
const FLUSH_PATIENCE: Duration = Duration::from_micros(300);
const LIGHT_BYTES_MAX: usize = 64 << 10;

/// librdkafka sends a request for each partition, and the broker checks them one after the other.
const MANY_PARTITIONS: usize = 200;
const PARTITIONS_COUNTED_MAX: usize = 2000;
const PATIENCE_PER_PARTITION: Duration = Duration::from_micros(200);
/// So many more full batches fit the producer's queue when it is at its largest.
const JOINED_MAX: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BatchKind {
    /// A few whole transactions, for which the delay matters more than the rate.
    Light,
    Heavy,
    /// A part of a large transaction, which needs all of the timeout, or a batch with a record
    /// that the broker may refuse, which would fail the others too.
    Exclusive,
}

impl BatchKind {
    /// `record_bytes` is `None` for a batch without records.
    pub fn of(record_bytes: Option<usize>, is_whole: bool, may_be_refused: bool) -> Self {
        match record_bytes {
            _ if !is_whole || may_be_refused => Self::Exclusive,
            Some(..=LIGHT_BYTES_MAX) => Self::Light,
            _ => Self::Heavy,
        }
    }
}

/// The batches of one Kafka transaction.
pub(crate) struct Group {
    first: BatchKind,
    joined: usize,
    timeout: Duration,
}

/// How to wait for another batch.
pub(crate) struct Wait {
    /// If set, first sleep this long and then call [`flush_records`](crate::engine::Engine::flush_records).
    pub flush_after: Option<Duration>,
    pub patience: Duration,
}

impl Group {
    /// `timeout` is Kafka's, for a transaction.
    pub fn new(first: BatchKind, timeout: Duration) -> Self {
        Self { first, joined: 0, timeout }
    }

    /// `None` means commit now. The transaction is `age` old, and has records for `partitions`.
    pub fn wait(&self, age: Duration, partitions: usize) -> Option<Wait> {
        let patience = PATIENCE_PER_PARTITION * partitions.min(PARTITIONS_COUNTED_MAX) as u32;
        let is_worth_it = partitions >= MANY_PARTITIONS && age + patience < self.timeout / 20;
        match self.first {
            BatchKind::Light if self.joined == 0 => {
                Some(Wait { flush_after: Some(OPENING), patience: FLUSH_PATIENCE })
            }
            BatchKind::Heavy if self.joined < JOINED_MAX && is_worth_it => {
                Some(Wait { flush_after: None, patience })
            }
            _ => None,
        }
    }

    /// Whether the batch that was waited for joins. If not, it begins the next transaction.
    pub fn admit(&mut self, next: BatchKind) -> bool {
        let joins = next == BatchKind::Light || next == self.first;
        self.joined += usize::from(joins);
        joins
    }
}

#[cfg(test)]
mod tests {
    use super::BatchKind::{Exclusive, Heavy, Light};
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    /// How many of an endless run of `next` join a transaction that begins with `first`.
    fn joined(first: BatchKind, next: BatchKind, partitions: usize, age_seconds: u64) -> usize {
        let (mut group, age) = (Group::new(first, TIMEOUT), Duration::from_secs(age_seconds));
        (0..99).take_while(|_| group.wait(age, partitions).is_some() && group.admit(next)).count()
    }

    #[test]
    fn a_light_batch_takes_one_more_that_is_light() {
        assert_eq!([Light, Heavy, Exclusive].map(|next| joined(Light, next, 1, 0)), [1, 0, 0]);
    }

    #[test]
    fn heavy_batches_are_joined_only_over_many_partitions_and_with_time_to_spare() {
        assert_eq!([Light, Heavy, Exclusive].map(|next| joined(Heavy, next, 200, 0)), [4, 4, 0]);
        assert_eq!([joined(Heavy, Heavy, 199, 0), joined(Heavy, Heavy, 200, 3)], [0, 0]);
    }

    #[test]
    fn a_part_or_a_batch_that_may_be_refused_goes_alone() {
        for kind in [BatchKind::of(Some(1), false, false), BatchKind::of(Some(1), true, true)] {
            assert_eq!(joined(kind, Light, 200, 0), 0);
        }
    }
}
