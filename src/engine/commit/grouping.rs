//! Which consecutive batches share one Kafka transaction.
//!
//! A Kafka transaction has fixed costs, which two kinds of load can spread over several batches.
//! Whoever sends the batches, the pipeline's committer or the simulator, only follows these answers.

use std::time::Duration;

/// librdkafka takes this long to tell the coordinator of a transaction, and sends no record before.
const OPENING: Duration = Duration::from_micros(1300);
const FLUSH_PATIENCE: Duration = Duration::from_micros(300);
const LIGHT_BYTES_MAX: usize = 64 << 10;
const HEAVY_BYTES_MIN: usize = 1 << 20;

/// A transaction spends about six round trips on itself, which is then a seventeenth of its time.
const ROUND_TRIPS_PER_GROUP: u32 = 100;
const ROUND_TRIPS_TIME_MAX: Duration = Duration::from_secs(1);
/// The broker checks each partition, and writes it a marker, one after the other.
const TIME_PER_PARTITION: Duration = Duration::from_millis(1);
const PARTITIONS_COUNTED_MAX: usize = 2000;
/// The next batch is awaited for this share of a group's time.
const PATIENCE_SHARE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BatchKind {
    /// A few whole transactions, for which the delay matters more than the rate.
    Light,
    Medium,
    /// So large that more is likely to be waiting behind it.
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
            Some(HEAVY_BYTES_MIN..) => Self::Heavy,
            _ => Self::Medium,
        }
    }
}

/// How long Kafka allows a transaction, and how quick it has been.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub timeout: Duration,
    pub round_trip: Duration,
    /// How long the last transaction with a heavy batch took, if there has been one.
    pub last_heavy: Option<Duration>,
}

impl Pace {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, round_trip: Duration::ZERO, last_heavy: None }
    }
}

/// The batches of one Kafka transaction.
pub(crate) struct Group {
    first: BatchKind,
    last: BatchKind,
    joined: usize,
    has_asked: bool,
    pace: Pace,
}

/// How to wait for another batch.
pub(crate) struct Wait {
    /// If none has come by then, call [`flush_records`](crate::engine::Engine::flush_records).
    pub flush_after: Duration,
    /// How long to wait after that.
    pub patience: Duration,
}

impl Group {
    pub fn new(first: BatchKind, pace: Pace) -> Self {
        Self { first, last: first, joined: 0, has_asked: false, pace }
    }

    /// `None` means commit now. The transaction is `age` old, and has records for `partitions`.
    pub fn wait(&self, age: Duration, partitions: usize) -> Option<Wait> {
        let Pace { timeout, round_trip, last_heavy } = self.pace;
        let allowed = (round_trip * ROUND_TRIPS_PER_GROUP).min(ROUND_TRIPS_TIME_MAX)
            + TIME_PER_PARTITION * partitions.min(PARTITIONS_COUNTED_MAX) as u32;
        // Batches are queued faster than a slow link takes them, so their age does not show that.
        let has_time =
            age < allowed.min(timeout / 20) && last_heavy.is_some_and(|took| took < timeout / 10);
        match self.last {
            _ if self.has_asked => None,
            BatchKind::Light if self.joined == 0 => {
                Some(Wait { flush_after: OPENING, patience: FLUSH_PATIENCE })
            }
            BatchKind::Heavy if has_time => {
                let patience = allowed / PATIENCE_SHARE;
                Some(Wait { flush_after: patience, patience })
            }
            _ => None,
        }
    }

    /// No batch came by itself. One that has to be asked for has none behind it, so it is the last.
    pub fn asked(&mut self) {
        self.has_asked = true;
    }

    /// Whether the batch that was waited for joins. If not, it begins the next transaction.
    pub fn admit(&mut self, next: BatchKind) -> bool {
        let joins = match next {
            BatchKind::Light => true,
            BatchKind::Medium | BatchKind::Heavy => self.first == BatchKind::Heavy,
            BatchKind::Exclusive => false,
        };
        if joins {
            (self.last, self.joined) = (next, self.joined + 1);
        }
        joins
    }
}

#[cfg(test)]
mod tests {
    use super::BatchKind::{Exclusive, Heavy, Light, Medium};
    use super::*;

    const MILLI: Duration = Duration::from_millis(1);
    const NEARBY: Pace =
        Pace { timeout: Duration::from_secs(60), round_trip: MILLI, last_heavy: Some(MILLI) };

    /// How many of an endless run of `next`, 10 ms apart, join a transaction that begins with `first`.
    fn joined(first: BatchKind, next: BatchKind, pace: Pace, partitions: usize) -> usize {
        let mut group = Group::new(first, pace);
        let joins =
            |&n: &u32| group.wait(MILLI * 10 * n, partitions).is_some() && group.admit(next);
        (0..999).take_while(joins).count()
    }

    #[test]
    fn a_light_batch_takes_one_more_that_is_light() {
        let nexts = [Light, Medium, Heavy, Exclusive];
        assert_eq!(nexts.map(|next| joined(Light, next, NEARBY, 1)), [1, 0, 0, 0]);
    }

    #[test]
    fn heavy_batches_are_joined_until_a_smaller_one_comes() {
        let nexts = [Light, Medium, Heavy, Exclusive];
        assert_eq!(nexts.map(|next| joined(Heavy, next, NEARBY, 0)), [1, 1, 10, 0]);
        assert_eq!(nexts.map(|next| joined(Medium, next, NEARBY, 0)), [0; 4]);
    }

    #[test]
    fn the_dearer_a_transaction_the_more_are_joined() {
        let distant = |millis| Pace { round_trip: MILLI * millis, ..NEARBY };
        assert_eq!([5, 300].map(|millis| joined(Heavy, Heavy, distant(millis), 0)), [50, 100]);
        assert_eq!([1000, 9000].map(|count| joined(Heavy, Heavy, NEARBY, count)), [110, 210]);
    }

    #[test]
    fn a_batch_that_was_asked_for_joins_and_is_the_last() {
        let mut group = Group::new(Heavy, NEARBY);
        group.asked();
        assert!(group.admit(Heavy));
        assert!(group.wait(Duration::ZERO, 1000).is_none());
    }

    #[test]
    fn none_is_joined_without_time_to_spare() {
        for last_heavy in [None, Some(NEARBY.timeout / 10)] {
            assert_eq!(joined(Heavy, Heavy, Pace { last_heavy, ..NEARBY }, 1000), 0);
        }
        assert_eq!(joined(Heavy, Heavy, Pace { timeout: MILLI * 1000, ..NEARBY }, 1000), 5);
    }

    #[test]
    fn a_part_or_a_batch_that_may_be_refused_goes_alone() {
        for kind in [BatchKind::of(Some(1), false, false), BatchKind::of(Some(1), true, true)] {
            assert_eq!(joined(kind, Light, NEARBY, 200), 0);
        }
    }
}
