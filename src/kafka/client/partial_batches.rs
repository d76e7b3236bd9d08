//! Counts the queued records that may sit in partial batches, to time a flush.
//!
//! librdkafka sends a partition's next batch only when fewer than five of its records are in flight.
//! While records that are due wait for that, its thread busy-polls, which takes a whole core. A
//! flush makes every record due. So the producer first waits for the full batches, which leave by
//! themselves, and flushes only the rest, which would otherwise wait for `linger.ms`.

use foldhash::HashMap;

use crate::kafka::ffi::TopicPartition;

pub(super) struct PartialBatches {
    batch_bytes: usize,
    partitions: HashMap<TopicPartition, Tail>,
    records_max: usize,
}

/// A partition's last full batch and the records after it. Its real partial batch lies within these.
#[derive(Default)]
struct Tail {
    last_full_records: usize,
    open_records: usize,
    open_bytes: usize,
}

impl PartialBatches {
    pub fn new(batch_bytes: usize) -> Self {
        Self { batch_bytes, partitions: HashMap::default(), records_max: 0 }
    }

    #[inline]
    pub fn add(&mut self, partition: TopicPartition, key_and_value_bytes: usize) {
        self.records_max += 1;
        let tail = self.partitions.entry(partition).or_default();
        tail.open_records += 1;
        tail.open_bytes += key_and_value_bytes;
        if tail.open_bytes >= self.batch_bytes {
            self.records_max -= tail.last_full_records;
            *tail = Tail { last_full_records: tail.open_records, ..Tail::default() };
        }
    }

    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// The most records that can stay queued without a flush.
    pub fn records_max(&self) -> usize {
        self.records_max
    }

    /// The queue is being flushed.
    pub fn clear(&mut self) {
        self.partitions.clear();
        self.records_max = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partial_batches(records: impl IntoIterator<Item = (TopicPartition, usize)>) -> usize {
        let mut partial_batches = PartialBatches::new(100);
        records.into_iter().for_each(|(partition, bytes)| partial_batches.add(partition, bytes));
        partial_batches.records_max()
    }

    #[test]
    fn only_the_end_of_each_partition_may_linger() {
        assert_eq!(partial_batches([((1, 0), 10); 95]), 15);
        assert_eq!(partial_batches((0..95).map(|partition| ((1, partition), 10))), 95);
    }

    #[test]
    fn small_records_behind_a_large_one_all_count() {
        let sizes = [500, 500].into_iter().chain([1; 99]);
        assert_eq!(partial_batches(sizes.map(|bytes| ((1, 0), bytes))), 100);
    }
}
