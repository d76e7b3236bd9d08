//! Stops a record that Kafka would refuse as too large: it halts, or becomes a dead letter.

use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;

use foldhash::quality::FixedState;

use super::refusals::{LargeRecord, Refusals};
use crate::config::ConnectorConfig;
use crate::format::{DeadLetter, Origin};
use crate::kafka::{Cluster, SizeLimit};
use crate::model::{EventKind, Halt, HaltCode, Record, Records, RecordsMark, digest};

const ZSTD_LEVEL: i32 = 3;

pub(crate) struct OversizeFilter {
    config: Arc<ConnectorConfig>,
    cluster: Cluster,
    refusals: Refusals,
    large_bytes: usize,
    /// Of the records that have not been handed over, and how many of them are sealed.
    large_records: Vec<LargeRecord>,
    sealed: usize,
}

impl OversizeFilter {
    pub fn new(config: Arc<ConnectorConfig>, cluster: Cluster, refusals: Refusals) -> Self {
        let large_bytes = refusals.large_bytes();
        Self { config, cluster, refusals, large_bytes, large_records: Vec::new(), sealed: 0 }
    }

    /// Judges the records since `mark`, and says how many became dead letters.
    #[inline]
    pub fn judge(
        &mut self,
        origin: Origin<'_>,
        records: &mut Records,
        mark: RecordsMark,
    ) -> Result<u64, Halt> {
        if records.bytes_since(mark) < self.large_bytes {
            return Ok(0);
        }
        self.judge_large(origin, records, mark)
    }

    #[cold]
    fn judge_large(
        &mut self,
        origin: Origin<'_>,
        records: &mut Records,
        mark: RecordsMark,
    ) -> Result<u64, Halt> {
        let limits: Vec<_> = records.since(mark).map(|record| self.note(origin, record)).collect();
        if limits.iter().all(Option::is_none) {
            return Ok(0);
        }
        let mut own = Records::default();
        records.move_tail(mark, &mut own);
        for (record, limit) in own.iter().zip(&limits) {
            let Some(limit) = *limit else {
                records.push(record);
                continue;
            };
            let (halt, config) = (too_large(origin, record, limit), &self.config);
            let Some(topic) = &config.oversize.dead_letter_topic else { return Err(halt) };
            tracing::warn!("{}; a dead letter goes to topic {topic} in its place", halt.cause());
            DeadLetter { origin, record, halt: &halt }.write(config, topic, records);
        }
        Ok(limits.iter().flatten().count() as u64)
    }

    /// Keeps the record as a suspect, and gives the limit that it is known to be over.
    fn note(&mut self, origin: Origin<'_>, record: Record<'_>) -> Option<SizeLimit> {
        let mut large = LargeRecord {
            digest: digest(record.key.unwrap_or_default(), record.value.unwrap_or_default()),
            identity: identity(origin, record),
            size_bytes: record.size_bytes(),
            is_replaced: false,
        };
        let limit = self.refusals.limit_passed_by(&large);
        let limit = limit.or_else(|| self.is_surely_refused(record).then_some(SizeLimit::Topic));
        large.is_replaced = limit.is_some();
        self.large_records.push(large);
        limit
    }

    /// Predicts a refusal, so that a topic with many such records does not cost a restart for each.
    /// No codec of the producer's does much better than this one. The limit is asked for each time,
    /// as it may have been raised.
    fn is_surely_refused(&self, record: Record<'_>) -> bool {
        if !self.refusals.has_refused(record.topic) {
            return false;
        }
        let compressed_bytes = || -> usize {
            let parts = [record.key, record.value].into_iter().flatten();
            parts.flat_map(|bytes| zstd::bulk::compress(bytes, ZSTD_LEVEL)).map(|z| z.len()).sum()
        };
        let bound = self.cluster.batch_bytes_max(record.topic).map(|limit| limit + limit / 4);
        bound.is_some_and(|bound| record.size_bytes() > bound && compressed_bytes() > bound)
    }

    pub fn seal(&mut self) {
        self.sealed = self.large_records.len();
    }

    pub fn take_sealed(&mut self) -> Vec<LargeRecord> {
        self.large_records.drain(..mem::take(&mut self.sealed)).collect()
    }
}

fn identity(origin: Origin<'_>, record: Record<'_>) -> u64 {
    let content = match origin {
        Origin::Message(message) => [None, Some(&*message.content)],
        Origin::Row(event) => match event.kind {
            EventKind::Read { row, .. } => [None, Some(row.packed())],
            EventKind::Change { rows, .. } => {
                [rows.old_row().map(|old| old.row.packed()), rows.new_row().map(|new| new.packed())]
            }
        },
    };
    FixedState::default().hash_one((content, record.topic, record.key, record.value.is_some()))
}

fn too_large(origin: Origin<'_>, record: Record<'_>, limit: SizeLimit) -> Halt {
    let (topic, size_bytes) = (record.topic, record.size_bytes());
    let (what, place) = match origin {
        Origin::Row(event) => (format!("table {}", event.table.name), event.place()),
        Origin::Message(message) => {
            ("a logged message".to_owned(), format!("at log position {}", message.position))
        }
    };
    let (limit, raise) = match limit {
        SizeLimit::Producer => (
            format!("the producer's max.request.size, for topic {topic}"),
            "producer.override.max.request.size and the topic's max.message.bytes",
        ),
        SizeLimit::Topic => {
            (format!("the max.message.bytes of topic {topic}"), "the topic's max.message.bytes")
        }
    };
    // With room for the batch around it.
    let enough_bytes = (size_bytes + size_bytes / 8).next_multiple_of(1 << 20);
    Halt::new(
        HaltCode::RecordTooLarge,
        format!("a record of {size_bytes} bytes from {what} is over {limit}, {place}"),
        format!(
            "raise {raise} to {enough_bytes}, then start again; errors.tolerance=all with \
             errors.deadletterqueue.topic.name skips such records"
        ),
    )
}
