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

/// A topic's handle, and one of its partitions.
pub(crate) type TopicPartition = (usize, i32);

/// What each partition has been given in the open transaction.
#[derive(Default)]
pub(crate) struct Sent(HashMap<TopicPartition, Amount>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub records: usize,
    /// Of their keys and values.
    pub size_bytes: usize,
}

impl Amount {
    fn plus_record(self, size_bytes: usize) -> Self {
        Self { records: self.records + 1, size_bytes: self.size_bytes + size_bytes }
    }
}

/// What the delivery reports of the open transaction have shown.
#[derive(Default)]
pub(super) struct Stored(HashMap<TopicPartition, Prefix>);

/// A partition's first records, which are all in its log.
#[derive(Default)]
struct Prefix {
    amount: Amount,
    end_offset: i64,
}

/// A record that librdkafka calls delivered.
struct Report {
    /// What [`Sent::number`] gave it.
    number: usize,
    /// Below zero if no broker named one.
    offset: i64,
    size_bytes: usize,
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
    pub fn number(&mut self, partition: TopicPartition, size_bytes: usize) -> usize {
        let amount = self.0.entry(partition).or_default();
        std::mem::replace(amount, amount.plus_record(size_bytes)).records
    }

    /// What each partition still has in the queue or in flight.
    pub(super) fn outstanding(&self, stored: &Stored) -> Vec<Amount> {
        let outstanding = |(partition, sent): (_, &Amount)| {
            let stored = stored.amount(partition);
            Amount {
                records: sent.records.saturating_sub(stored.records),
                size_bytes: sent.size_bytes.saturating_sub(stored.size_bytes),
            }
        };
        self.0.iter().map(outstanding).collect()
    }

    pub fn partitions(&self) -> usize {
        self.0.len()
    }

    /// A partition with records that are not confirmed. Call it only once the queue is empty.
    pub(super) fn shortfall(&self, stored: &Stored) -> Option<Shortfall> {
        self.0.iter().find_map(|(&partition, &Amount { records: sent, .. })| {
            let stored = stored.amount(&partition).records;
            (stored != sent).then_some(Shortfall { partition, sent, stored })
        })
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Stored {
    fn add(&mut self, partition: TopicPartition, reports: impl Iterator<Item = Report>) {
        let prefix = self.0.entry(partition).or_default();
        for Report { number, offset, size_bytes } in reports {
            if number == prefix.amount.records && offset >= prefix.end_offset {
                *prefix = Prefix {
                    amount: prefix.amount.plus_record(size_bytes),
                    end_offset: offset + 1,
                };
            }
        }
    }

    fn amount(&self, partition: &TopicPartition) -> Amount {
        self.0.get(partition).map(|prefix| prefix.amount).unwrap_or_default()
    }

    pub fn end_offset(&self, partition: TopicPartition) -> Option<i64> {
        self.0.get(&partition).map(|prefix| prefix.end_offset)
    }

    pub fn clear(&mut self) {
        self.0.clear();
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
    let partition: TopicPartition = (first.rkt.addr(), first.partition);
    let report = |it: &sys::rd_kafka_message_t| Report {
        number: it._private.addr(),
        offset: it.offset,
        size_bytes: it.key_len + it.len,
    };
    stored.add(partition, messages.map(report));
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
        assert_eq!([(1, 0), (1, 0), (1, 7), (1, 0)].map(|it| sent.number(it, 10)), [0, 1, 0, 2]);
        stored.add((1, 7), [Report { number: 0, offset: 0, size_bytes: 10 }].into_iter());
        stored.add(
            (1, 0),
            reports.iter().map(|&(number, offset)| Report { number, offset, size_bytes: 10 }),
        );
        let count = sent.shortfall(&stored).map(|shortfall| shortfall.stored);
        let outstanding_bytes = sent.outstanding(&stored).into_iter().map(|it| it.size_bytes);
        assert_eq!(outstanding_bytes.sum::<usize>(), 30 - 10 * count.unwrap_or(3));
        count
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
