//! What Kafka has refused as too large, remembered from one try to the next.
//!
//! A topic limits a batch once it is compressed, so only the broker knows what is too large, and
//! its refusal spoils the whole Kafka transaction. So each refusal teaches something, and the
//! pipeline starts again at once:
//!
//! | Refused | Next time |
//! |---|---|
//! | Several records | Batches are smaller |
//! | One that is a [`Suspect`] | It is stopped when it is encoded, where its row is known |
//! | A smaller one | Records of its size are suspects |
//!
//! A refusal that teaches nothing halts.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::kafka::{Oversize, SizeLimit};

/// Half of a topic's default limit.
const SUSPECT_BYTES: usize = 512 << 10;

/// A record that is large enough to be refused by itself.
#[derive(Clone, Copy)]
pub(crate) struct Suspect {
    /// Of its bytes, which hold the time at which it was encoded.
    pub digest: u64,
    /// Of what it was made from, which is the same at every try.
    pub identity: u64,
    pub size_bytes: usize,
    /// Whether a dead letter went in its place.
    pub is_replaced: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Refusals(Arc<Mutex<Lessons>>);

struct Lessons {
    is_new: bool,
    batch_bytes: Option<usize>,
    suspect_bytes: usize,
    /// The smallest record that the producer has refused.
    over_producer_bytes: usize,
    /// The identities that topics have refused.
    over_topic: HashSet<u64>,
    topics: HashSet<String>,
}

impl Default for Lessons {
    fn default() -> Self {
        Self {
            is_new: false,
            batch_bytes: None,
            suspect_bytes: SUSPECT_BYTES,
            over_producer_bytes: usize::MAX,
            over_topic: HashSet::new(),
            topics: HashSet::new(),
        }
    }
}

impl Refusals {
    fn lock(&self) -> MutexGuard<'_, Lessons> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `suspects` are those that were on their way.
    pub fn learn(&self, oversize: Oversize, suspects: &[Suspect]) {
        let Oversize { topic, records, size_bytes, digest, limit } = oversize;
        let lessons = &mut *self.lock();
        let suspect = suspects.iter().find(|suspect| suspect.digest == digest);
        lessons.is_new = match (suspect, limit) {
            _ if records > 1 => {
                let smaller = lessons.batch_bytes.unwrap_or(usize::MAX).min(size_bytes) / 2;
                lessons.batch_bytes = Some(smaller.max(1));
                tracing::warn!(
                    "topic {topic} refused a batch of {records} records as too large; going on \
                     with batch.size={smaller}"
                );
                smaller > 0
            }
            (Some(suspect), SizeLimit::Producer) => {
                lower(&mut lessons.over_producer_bytes, suspect.size_bytes)
            }
            (Some(suspect), SizeLimit::Topic) => {
                lessons.topics.insert(topic);
                lessons.over_topic.insert(suspect.identity)
            }
            // The next try's record may differ by a few bytes.
            (None, _) => {
                size_bytes < lessons.suspect_bytes
                    && lower(&mut lessons.suspect_bytes, size_bytes / 2)
            }
        };
    }

    /// Whether the last try ended in a refusal that the next will not meet.
    pub fn take_news(&self) -> bool {
        std::mem::take(&mut self.lock().is_new)
    }

    pub fn batch_bytes(&self) -> Option<usize> {
        self.lock().batch_bytes
    }

    pub fn suspect_bytes(&self) -> usize {
        self.lock().suspect_bytes
    }

    pub fn limit_passed_by(&self, suspect: &Suspect) -> Option<SizeLimit> {
        let lessons = self.lock();
        if suspect.size_bytes >= lessons.over_producer_bytes {
            return Some(SizeLimit::Producer);
        }
        lessons.over_topic.contains(&suspect.identity).then_some(SizeLimit::Topic)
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

    const SUSPECT: Suspect =
        Suspect { digest: 1, identity: 2, size_bytes: 900, is_replaced: false };

    /// How many tries the same refusal is worth.
    fn tries(refusals: &Refusals, records: usize, limit: SizeLimit, suspects: &[Suspect]) -> usize {
        let oversize = Oversize { topic: "t".into(), records, size_bytes: 900, digest: 1, limit };
        let teaches = |_: &usize| {
            refusals.learn(oversize.clone(), suspects);
            refusals.take_news()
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
        assert_eq!((refusals.batch_bytes(), refusals.suspect_bytes()), (Some(1), 450));
    }

    #[test]
    fn a_topics_refusal_holds_for_one_row_until_its_dead_letter_commits() {
        let refusals = Refusals::default();
        tries(&refusals, 1, SizeLimit::Topic, &[SUSPECT]);
        assert_eq!(refusals.limit_passed_by(&SUSPECT), Some(SizeLimit::Topic));
        assert_eq!(refusals.limit_passed_by(&Suspect { identity: 3, ..SUSPECT }), None);
        refusals.forget([SUSPECT.identity]);
        assert_eq!(refusals.limit_passed_by(&SUSPECT), None);
    }
}
