//! What Kafka has refused as too large, remembered across restarts of the pipeline.
//!
//! A topic limits a batch once it is compressed, so only the broker knows what is too large, and
//! its refusal spoils the whole Kafka transaction. So each refusal is recorded, and the pipeline
//! starts again at once:
//!
//! | Refused | Next time |
//! |---|---|
//! | Several records | Batches are smaller |
//! | One that is a [`LargeRecord`] | It is stopped when it is encoded, where its row is known |
//! | A smaller one | Records of its size are suspects |
//!
//! A refusal that changes none of these halts.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::kafka::{Oversize, SizeLimit};
use crate::runtime::lock;

/// Half of a topic's default limit.
const LARGE_BYTES: usize = 512 << 10;

/// A record that is large enough to be refused by itself.
#[derive(Clone, Copy)]
pub(crate) struct LargeRecord {
    /// Of its bytes, which hold the time at which it was encoded.
    pub digest: u64,
    /// Of what it was made from, which is the same at every try.
    pub identity: u64,
    pub size_bytes: usize,
    /// Whether a dead letter went in its place.
    pub is_replaced: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Refusals(Arc<Mutex<Limits>>);

struct Limits {
    is_new: bool,
    batch_bytes: Option<usize>,
    large_bytes: usize,
    /// The smallest record that the producer has refused.
    over_producer_bytes: usize,
    /// The identities that topics have refused.
    over_topic: HashSet<u64>,
    topics: HashSet<String>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            is_new: false,
            batch_bytes: None,
            large_bytes: LARGE_BYTES,
            over_producer_bytes: usize::MAX,
            over_topic: HashSet::new(),
            topics: HashSet::new(),
        }
    }
}

impl Refusals {
    fn lock(&self) -> MutexGuard<'_, Limits> {
        lock(&self.0)
    }

    /// `large_records` are those that were on their way.
    pub fn learn(&self, oversize: Oversize, large_records: &[LargeRecord]) {
        let Oversize { topic, records, size_bytes, digest, limit } = oversize;
        let limits = &mut *self.lock();
        let large = large_records.iter().find(|large| large.digest == digest);
        limits.is_new = match (large, limit) {
            _ if records > 1 => {
                let smaller = limits.batch_bytes.unwrap_or(usize::MAX).min(size_bytes) / 2;
                limits.batch_bytes = Some(smaller.max(1));
                tracing::warn!(
                    "topic {topic} refused a batch of {records} records as too large; going on \
                     with batch.size={smaller}"
                );
                smaller > 0
            }
            (Some(large), SizeLimit::Producer) => {
                lower(&mut limits.over_producer_bytes, large.size_bytes)
            }
            (Some(large), SizeLimit::Topic) => {
                limits.topics.insert(topic);
                limits.over_topic.insert(large.identity)
            }
            // The next try's record may differ by a few bytes.
            (None, _) => {
                size_bytes < limits.large_bytes && lower(&mut limits.large_bytes, size_bytes / 2)
            }
        };
    }

    /// Whether the last run ended in a refusal that the next one will avoid.
    pub fn take_new(&self) -> bool {
        std::mem::take(&mut self.lock().is_new)
    }

    pub fn batch_bytes(&self) -> Option<usize> {
        self.lock().batch_bytes
    }

    pub fn large_bytes(&self) -> usize {
        self.lock().large_bytes
    }

    pub fn limit_passed_by(&self, large: &LargeRecord) -> Option<SizeLimit> {
        let limits = self.lock();
        if large.size_bytes >= limits.over_producer_bytes {
            return Some(SizeLimit::Producer);
        }
        limits.over_topic.contains(&large.identity).then_some(SizeLimit::Topic)
    }

    pub fn has_refused(&self, topic: &str) -> bool {
        self.lock().topics.contains(topic)
    }

    /// Their dead letters have committed. If the rows come again, the limit may have been raised.
    pub fn forget(&self, identities: impl IntoIterator<Item = u64>) {
        for identity in identities {
            self.lock().over_topic.remove(&identity);
        }
    }
}

fn lower(bound: &mut usize, to: usize) -> bool {
    let is_lower = to < *bound;
    *bound = to.min(*bound);
    is_lower
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUSPECT: LargeRecord =
        LargeRecord { digest: 1, identity: 2, size_bytes: 900, is_replaced: false };

    /// How many tries the same refusal is worth.
    fn tries(
        refusals: &Refusals,
        records: usize,
        limit: SizeLimit,
        large_records: &[LargeRecord],
    ) -> usize {
        let oversize = Oversize { topic: "t".into(), records, size_bytes: 900, digest: 1, limit };
        let teaches = |_: &usize| {
            refusals.learn(oversize.clone(), large_records);
            refusals.take_new()
        };
        (0..100).take_while(teaches).count()
    }

    #[test]
    fn no_refusal_is_retried_for_ever() {
        let refusals = Refusals::default();
        assert_eq!(tries(&refusals, 2, SizeLimit::Topic, &[]), 9);
        assert_eq!(tries(&refusals, 1, SizeLimit::Topic, &[]), 1);
        assert_eq!(tries(&refusals, 1, SizeLimit::Topic, &[SUSPECT]), 1);
        assert_eq!(tries(&refusals, 1, SizeLimit::Producer, &[SUSPECT]), 1);
        assert_eq!((refusals.batch_bytes(), refusals.large_bytes()), (Some(1), 450));
    }

    #[test]
    fn a_topics_refusal_holds_for_one_row_until_its_dead_letter_commits() {
        let refusals = Refusals::default();
        tries(&refusals, 1, SizeLimit::Topic, &[SUSPECT]);
        assert_eq!(refusals.limit_passed_by(&SUSPECT), Some(SizeLimit::Topic));
        assert_eq!(refusals.limit_passed_by(&LargeRecord { identity: 3, ..SUSPECT }), None);
        refusals.forget([SUSPECT.identity]);
        assert_eq!(refusals.limit_passed_by(&SUSPECT), None);
    }
}
