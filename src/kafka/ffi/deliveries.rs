//! Delivery reports: checks that the brokers have stored every record of a transaction.
//!
//! A report of success is not enough: when a batch succeeds, librdkafka reports the batches before
//! it as delivered too, even those that the broker refused. Only an offset shows that a record is in
//! the log. So each record is numbered within its partition, and counts as stored once it has been
//! reported in order, with an offset beyond that of the record before it.

use std::slice;

use foldhash::HashMap;

use super::{Code, sys, text};
use crate::model::digest;

/// What librdkafka keeps for each queued record, beside its bytes.
pub(crate) const RECORD_OVERHEAD_BYTES: usize = 200;

/// A topic's handle, and one of its partitions.
pub(crate) type TopicPartition = (usize, i32);

/// How many records each partition has been given in the open transaction.
#[derive(Default)]
pub(crate) struct Sent(HashMap<TopicPartition, usize>);

/// What the delivery reports of the open transaction have shown.
#[derive(Default)]
pub(super) struct Stored {
    prefixes: HashMap<TopicPartition, Prefix>,
    /// The room in the queue that those records have left, but for their headers'.
    pub freed_bytes: usize,
}

/// A partition's first records, which are all in its log.
#[derive(Default)]
struct Prefix {
    records: usize,
    end_offset: i64,
}

/// A record that librdkafka calls delivered.
struct Report {
    /// What [`Sent::number`] gave it.
    number: usize,
    /// Below zero if no broker named one.
    offset: i64,
}

/// A partition whose log may lack records.
#[derive(Debug, PartialEq)]
pub(crate) struct Shortfall {
    pub partition: TopicPartition,
    pub sent: usize,
    pub stored: usize,
}

/// A batch of records that was not stored.
#[derive(Clone, Debug)]
pub(crate) struct Rejection {
    pub code: Code,
    pub topic: String,
    pub records: usize,
    pub size_bytes: usize,
    /// Of the first record.
    pub digest: u64,
}

impl Sent {
    /// Counts a record, and gives its number within the partition.
    #[inline]
    pub fn number(&mut self, partition: TopicPartition) -> usize {
        let count = self.0.entry(partition).or_default();
        *count += 1;
        *count - 1
    }

    pub fn partitions(&self) -> usize {
        self.0.len()
    }

    /// A partition with records that are not confirmed. Call it only once the queue is empty.
    pub(super) fn shortfall(&self, stored: &Stored) -> Option<Shortfall> {
        self.0.iter().find_map(|(&partition, &sent)| {
            let stored = stored.prefixes.get(&partition).map_or(0, |prefix| prefix.records);
            (stored != sent).then_some(Shortfall { partition, sent, stored })
        })
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Stored {
    fn add(&mut self, partition: TopicPartition, reports: impl Iterator<Item = Report>) {
        let prefix = self.prefixes.entry(partition).or_default();
        for Report { number, offset } in reports {
            if number == prefix.records && offset >= prefix.end_offset {
                *prefix = Prefix { records: number + 1, end_offset: offset + 1 };
            }
        }
    }

    pub fn end_offset(&self, partition: TopicPartition) -> Option<i64> {
        self.prefixes.get(&partition).map(|prefix| prefix.end_offset)
    }

    pub fn clear(&mut self) {
        self.prefixes.clear();
        self.freed_bytes = 0;
    }
}

/// Adds a successful batch to `stored`.
///
/// # Safety
/// `event` is a live delivery report.
pub(super) unsafe fn note_delivery(event: *mut sys::rd_kafka_event_t, stored: &mut Stored) {
    // SAFETY: the caller's promise; the event owns its messages, and outlives this function.
    let next = || unsafe { sys::rd_kafka_event_message_next(event).as_ref() };
    let mut messages = std::iter::from_fn(next).peekable();
    // A report is for one partition.
    let Some(first) = messages.peek() else { return };
    let mut freed_bytes = 0;
    let partition: TopicPartition = (first.rkt.addr(), first.partition);
    let report = |it: &sys::rd_kafka_message_t| {
        freed_bytes += it.key_len + it.len + RECORD_OVERHEAD_BYTES;
        Report { number: it._private.addr(), offset: it.offset }
    };
    stored.add(partition, messages.map(report));
    stored.freed_bytes += freed_bytes;
}

impl Rejection {
    pub fn is_too_large(&self) -> bool {
        matches!(self.code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
    }

    /// `None` for records that were dropped because others had failed.
    ///
    /// # Safety
    /// `event` is a live report of a failed delivery.
    pub(super) unsafe fn of(event: *mut sys::rd_kafka_event_t) -> Option<Self> {
        // SAFETY: the caller's promise; the event owns its messages, and they their topic.
        unsafe {
            let code = Code::from(sys::rd_kafka_event_error(event));
            if matches!(code, Code::PurgeQueue | Code::PurgeInflight) {
                return None;
            }
            let mut rejection =
                Self { code, topic: String::new(), records: 0, size_bytes: 0, digest: 0 };
            while let Some(message) = sys::rd_kafka_event_message_next(event).as_ref() {
                if rejection.records == 0 {
                    rejection.topic = text(sys::rd_kafka_topic_name(message.rkt));
                    let bytes = |start: *mut std::ffi::c_void, length| match length {
                        0 => &[][..],
                        _ => slice::from_raw_parts(start.cast::<u8>(), length),
                    };
                    let key = bytes(message.key, message.key_len);
                    rejection.digest = digest(key, bytes(message.payload, message.len));
                }
                rejection.records += 1;
                rejection.size_bytes += message.key_len + message.len;
            }
            Some(rejection)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of three records count as stored, if not all.
    fn stored_of_three(reports: &[(usize, i64)]) -> Option<usize> {
        let (mut sent, mut stored) = (Sent::default(), Stored::default());
        assert_eq!([(1, 0), (1, 0), (1, 7), (1, 0)].map(|it| sent.number(it)), [0, 1, 0, 2]);
        stored.add((1, 7), [Report { number: 0, offset: 0 }].into_iter());
        stored.add((1, 0), reports.iter().map(|&(number, offset)| Report { number, offset }));
        sent.shortfall(&stored).map(|shortfall| shortfall.stored)
    }

    #[test]
    fn records_of_other_producers_may_lie_between_ours() {
        assert_eq!(stored_of_three(&[(0, 0), (1, 1), (2, 9)]), None);
    }

    #[test]
    fn a_record_without_a_report_or_an_offset_is_not_stored() {
        assert_eq!(stored_of_three(&[(0, 0), (1, 1)]), Some(2));
        assert_eq!(stored_of_three(&[(0, -1001), (1, 0), (2, 1)]), Some(0));
    }

    #[test]
    fn records_out_of_order_or_in_a_truncated_log_are_not_stored() {
        assert_eq!(stored_of_three(&[(1, 0), (0, 1), (2, 2)]), Some(1));
        assert_eq!(stored_of_three(&[(0, 5), (1, 6), (2, 6)]), Some(2));
    }
}
