//! Keeps a transaction's second batch for a partition from overtaking its first.
//!
//! A broker that has no state for a producer accepts any sequence number (KAFKA-15591). If it
//! refuses one batch and accepts the next, the first is lost. It has no state in a partition that
//! we have never written to, or not within `producer.id.expiration.ms`, and a client cannot ask.
//! An open transaction keeps that state from expiring, so it is enough that each transaction's
//! first batch for a partition is in flight alone.
//!
//! librdkafka sees to that itself if the batch has five records, as it counts records against its
//! limit of five requests for a partition. Only larger records have to wait here.

use foldhash::HashMap;

use crate::kafka::ffi::TopicPartition;

const RECORDS_IN_FLIGHT_MAX: usize = 5;
/// More than a request's headers, which count towards a batch's size.
const BATCH_OVERHEAD_BYTES: usize = 2048;

pub(super) struct FirstBatches {
    batch_bytes: usize,
    partitions: HashMap<TopicPartition, FirstBatch>,
}

enum FirstBatch {
    Filling {
        records: usize,
        size_bytes: usize,
    },
    /// It is stored, or librdkafka will send nothing behind it until it is.
    Safe,
}

impl FirstBatches {
    pub fn new(batch_bytes: usize) -> Self {
        Self { batch_bytes, partitions: HashMap::default() }
    }

    /// Says whether a record may be queued now. If not, it may once the queue has been flushed.
    #[inline]
    pub fn admit(&mut self, partition: TopicPartition, record_bytes: usize) -> bool {
        let empty = FirstBatch::Filling { records: 0, size_bytes: BATCH_OVERHEAD_BYTES };
        let first = self.partitions.entry(partition).or_insert(empty);
        let FirstBatch::Filling { records, size_bytes } = first else { return true };
        if *records > 0 && *size_bytes + record_bytes > self.batch_bytes {
            return false;
        }
        *records += 1;
        *size_bytes += record_bytes;
        if *records == RECORDS_IN_FLIGHT_MAX {
            *first = FirstBatch::Safe;
        }
        true
    }

    /// Every record that was admitted is stored.
    pub fn flushed(&mut self) {
        self.partitions.values_mut().for_each(|first| *first = FirstBatch::Safe);
    }

    /// The transaction has ended.
    pub fn clear(&mut self) {
        self.partitions.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_records_never_wait() {
        let mut batches = FirstBatches::new(100_000);
        assert!((0..1000).all(|n| batches.admit((1, n % 3), 19_000)));
    }

    #[test]
    fn a_record_that_would_follow_a_short_first_batch_waits_once_in_each_transaction() {
        for sizes in [&[500_000, 1][..], &[1, 500_000], &[21_000; 5]] {
            let mut batches = FirstBatches::new(100_000);
            let (&last, earlier) = sizes.split_last().unwrap();
            for _transaction in 0..2 {
                assert!(earlier.iter().all(|&size| batches.admit((1, 0), size)));
                assert!(batches.admit((1, 1), last));
                assert!(!batches.admit((1, 0), last));
                batches.flushed();
                assert!(sizes.iter().all(|&size| batches.admit((1, 0), size)));
                batches.clear();
            }
        }
    }
}
