//! The sink: rows and everything that is stored about them, in one Kafka transaction.

mod accumulator;
mod commit_markers;
pub(super) mod copier;
mod data_topics;
mod oversize;
mod topic_monitor;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::client::Producer;
use super::ffi::Run;
use super::state::{Owner, StateKey, StateWriter, StoredState};
use crate::model::{
    AcceptedTable, Amendment, Audit, Checkpoint, ColumnHistory, DeliveredKeys, Fault, Halt,
    HaltCode, Record, Records, SchemaPage, State, Status, Stored, TableName,
};
use crate::runtime::Scale;
use accumulator::Accumulator;
pub(crate) use accumulator::Compressed;
use commit_markers::CommitMarkers;
use data_topics::DataTopics;
pub(crate) use data_topics::LostTopics;
pub(super) use data_topics::TopicRules;
pub(crate) use oversize::{Oversize, SizeLimit};
use topic_monitor::TopicMonitor;

/// With fewer topics in a batch, the producer's queue has enough for each.
const ACCUMULATED_TOPICS_MIN: usize = 64;
const ACCUMULATED_BYTES_MAX: usize = 11 << 20;
/// Of records, for each round of requests that sends what has accumulated.
const ROUND_BYTES: usize = 4 << 20;
/// Before compression, until the link's speed is known.
const FIRST_RELEASE_BYTES: usize = 24 << 20;
/// Sending what has accumulated may take this share of the transaction's timeout.
const RELEASE_TIMEOUT_SHARE: u32 = 20;

/// Writes join one open transaction, which the first of them begins.
///
/// After a failed write nothing commits until [`Sink::abort`], which must also follow a caught
/// panic. After [`Fault::ProducerLost`] or a failed commit nothing ever does: fence again.
pub(crate) struct Sink {
    producer: Producer,
    state_writer: StateWriter,
    topic_monitor: TopicMonitor,
    markers: CommitMarkers,
    data_topics: DataTopics,
    accumulator: Accumulator,
    /// How much may accumulate, before compression, for the link to carry it in good time.
    release_bytes_max: usize,
    /// The record that the producer has refused as too large.
    oversize: Option<Oversize>,
}

impl Sink {
    pub(super) fn new(
        producer: Producer,
        state_writer: StateWriter,
        rules: TopicRules,
        stored: &StoredState,
        (state_topic, state_topic_id): (&str, String),
    ) -> Self {
        Self {
            producer,
            state_writer,
            topic_monitor: TopicMonitor::new(state_topic, state_topic_id),
            markers: CommitMarkers::new(state_topic),
            data_topics: DataTopics::new(rules, stored.topics.clone()),
            accumulator: Accumulator::default(),
            release_bytes_max: FIRST_RELEASE_BYTES,
            oversize: None,
        }
    }

    /// Queues `records`, creating the topics that are new. Waits while the queue is full.
    pub fn send(&mut self, records: &Records) -> Result<(), Fault> {
        self.release()?;
        self.produce_all(records).map_err(|fault| self.producer.fail(fault))
    }

    /// Creates those of the records' topics that are new.
    pub fn open_topics(&mut self, records: &Records) -> Result<(), Fault> {
        self.producer.check_usable()?;
        self.markers.wait(&self.producer.client);
        if records.topics().all(|name| self.data_topics.get(name).is_some()) {
            return Ok(());
        }
        let opened = self.data_topics.open(records, &mut self.producer);
        opened.map_err(|fault| self.producer.fail(fault))
    }

    /// `None` if the records are better sent as they are, or have a topic that is not open.
    pub fn compress(&self, records: &Records) -> Result<Option<Compressed>, Halt> {
        let topics = HashSet::from_iter(records.topics());
        let is_wanted = topics.len().max(self.accumulator.topics()) >= ACCUMULATED_TOPICS_MIN
            && topics.iter().all(|name| self.data_topics.get(name).is_some());
        is_wanted.then(|| Compressed::of(records)).transpose()
    }

    /// Adds the records to the transaction, and holds them until a release, a send or the commit.
    pub fn accumulate(&mut self, records: Compressed) {
        self.accumulator.add(records);
    }

    /// How much more may be held compressed. With none, it is time to release.
    pub fn room_bytes(&self) -> usize {
        let bytes_max = self.producer.queue_scale.of(ACCUMULATED_BYTES_MAX);
        bytes_max.saturating_sub(self.accumulator.compressed_bytes)
    }

    pub fn is_release_due(&self) -> bool {
        self.room_bytes() == 0 || self.accumulator.plain_bytes > self.release_bytes_max
    }

    /// Sends what has accumulated, in rounds of requests, and waits until Kafka has stored it.
    pub fn release_with(
        &mut self,
        mut after_round: impl FnMut(&Self) -> Result<(), Halt>,
    ) -> Result<(), Fault> {
        let (plain_bytes, started) = (self.accumulator.plain_bytes, Instant::now());
        if plain_bytes == 0 {
            return Ok(());
        }
        let mut queued_bytes = 0;
        while let Some(mut bucket) = self.accumulator.take_bucket() {
            let queued = bucket.try_for_each(|records| {
                let records = records?;
                queued_bytes += records.size_bytes();
                self.produce_all(&records)
            });
            queued.map_err(|fault| self.producer.fail(fault))?;
            // A flush at any other point would cost each of the bucket's topics a second request.
            if queued_bytes >= ROUND_BYTES {
                queued_bytes = 0;
                self.producer.flush()?;
                after_round(self).map_err(|halt| self.producer.fail(halt.into()))?;
            }
        }
        self.producer.flush()?;
        let allowed = self.transaction_timeout() / RELEASE_TIMEOUT_SHARE;
        self.release_bytes_max =
            (plain_bytes as f64 * allowed.div_duration_f64(started.elapsed())) as usize;
        Ok(())
    }

    fn release(&mut self) -> Result<(), Fault> {
        self.release_with(|_| Ok(()))
    }

    pub fn scale_queue(&mut self, scale: Scale) {
        self.producer.queue_scale = scale;
    }

    /// Waits until Kafka has stored all that has been sent.
    pub fn drain(&mut self) -> Result<(), Fault> {
        self.release()?;
        self.producer.flush()
    }

    /// How many partitions the open transaction has records for.
    pub fn written_partitions(&self) -> usize {
        self.producer.written_partitions().max(self.accumulator.topics())
    }

    pub fn round_trip(&self) -> Duration {
        self.producer.round_trip.unwrap_or_default()
    }

    pub fn transaction_timeout(&self) -> Duration {
        self.producer.transaction_timeout
    }

    /// The cause of a failure, if it was a record's or a batch's size.
    pub fn oversize(&self) -> Option<Oversize> {
        match self.producer.client.native.rejection() {
            Some(rejection) => Oversize::for_topic(rejection),
            None => self.oversize.clone(),
        }
    }

    pub fn put_owner(&mut self, token: &str) -> Result<(), Fault> {
        self.put(&StateKey::Owner, Some(&Owner { token: token.to_owned() }.encode()))
    }

    pub fn put_status(&mut self, status: &Status) -> Result<(), Fault> {
        self.amend_status(status, &Amendment::whole(status.clone()))
    }

    /// `status` is what the amendment makes of the last one.
    pub fn amend_status(
        &mut self,
        status: &Status,
        amendment: &Amendment<Status>,
    ) -> Result<(), Fault> {
        let amendments = std::slice::from_ref(amendment);
        self.state_writer.amend(&mut self.producer, &StateKey::Status, status, amendments)
    }

    pub fn put_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.put(&StateKey::Checkpoint, Some(&checkpoint.encode()))
    }

    /// Stores the backfill's progress. `state` is what the amendments make of the last one.
    pub fn amend_state(
        &mut self,
        state: &State,
        amendments: &[Amendment<State>],
    ) -> Result<(), Fault> {
        self.state_writer.amend(&mut self.producer, &StateKey::Backfill, state, amendments)
    }

    /// `None` forgets the table.
    pub fn put_table(
        &mut self,
        name: &TableName,
        table: Option<&AcceptedTable>,
    ) -> Result<(), Fault> {
        self.put(&StateKey::Table(name.clone()), table.map(Stored::encode).as_deref())
    }

    pub fn put_history(&mut self, history: &ColumnHistory) -> Result<(), Fault> {
        let value = (!history.is_forgotten).then(|| history.encode());
        self.put(&StateKey::Columns(history.table.clone()), value.as_deref())
    }

    pub fn put_audit(&mut self, audit: &Audit) -> Result<(), Fault> {
        self.put(&StateKey::Audit(audit.table.clone()), Some(&audit.encode()))
    }

    pub fn put_schema_page(&mut self, page: &SchemaPage) -> Result<(), Fault> {
        self.put(&StateKey::SchemaPage(page.index), Some(&page.encode()))
    }

    /// A page that is empty is deleted.
    pub fn put_delivered(&mut self, keys: &DeliveredKeys) -> Result<(), Fault> {
        let value = (!keys.digests.is_empty()).then(|| keys.encode());
        self.put(&StateKey::Delivered(keys.table.clone(), keys.page), value.as_deref())
    }

    fn put(&mut self, key: &StateKey, value: Option<&[u8]>) -> Result<(), Fault> {
        self.state_writer.put(&mut self.producer, key, value)
    }

    fn produce_all(&mut self, records: &Records) -> Result<(), Fault> {
        self.open_topics(records)?;
        let mut rest = records.iter().peekable();
        while let Some(name) = rest.peek().map(|record| record.topic) {
            let topic = self.data_topics.get(name);
            let topic =
                topic.ok_or_else(|| Halt::internal(format!("topic {name} did not open")))?;
            let (mut run, mut new_schema) = (Run::new(&topic.topic), None);
            while new_schema.is_none()
                && let Some(record) = rest.next_if(|record| Arc::ptr_eq(record.topic, name))
            {
                let Record { key, value, headers, mut stamp, partition_key, .. } = record;
                stamp.partition =
                    stamp.partition.or(partition_key.map(|key| topic.topic.partition_of(key)));
                new_schema = topic.new_schema_of(key);
                let queued = self.producer.produce_in(&mut run, key, value, headers, stamp);
                queued.inspect_err(|fault| {
                    if matches!(fault, Fault::Halt(halt) if halt.code() == HaltCode::RecordTooLarge)
                    {
                        self.oversize = Some(Oversize::for_producer(record));
                    }
                })?;
            }
            self.producer.queue(&mut run)?;
            new_schema.into_iter().for_each(|id| self.data_topics.add_key_schema(name, id));
        }
        Ok(())
    }

    /// Does nothing if nothing has been written.
    pub fn commit(&mut self) -> Result<(), Fault> {
        self.release()?;
        let Self { producer, state_writer, topic_monitor, data_topics, .. } = self;
        let checked = topic_monitor.check_if_due(&producer.client, data_topics, state_writer);
        checked.map_err(|halt| producer.fail(halt.into()))?;
        // Written last, so that a long transaction does not hold up readers of the state topic.
        for (name, marker) in data_topics.pending() {
            state_writer.put(producer, &StateKey::Topic(name.clone()), Some(&marker.encode()))?;
        }
        state_writer.index_if_due(producer)?;
        self.producer.commit()?;
        if self.state_writer.has_uncommitted() {
            self.markers.committed();
        }
        self.state_writer.committed();
        self.data_topics.committed();
        Ok(())
    }

    /// The data topics that are gone, if a commit has checked them since the last call.
    pub fn take_lost_topics(&mut self) -> Option<&LostTopics> {
        self.topic_monitor.take_lost()
    }

    /// Aborts the open transaction, if Kafka answers within two seconds.
    pub fn abort(&mut self) {
        self.producer.abort();
        self.state_writer.aborted();
        self.accumulator = Accumulator::default();
        self.oversize = None;
        self.data_topics.aborted();
    }
}

/// An open transaction would hold up every `read_committed` consumer until it timed out.
impl Drop for Sink {
    fn drop(&mut self) {
        self.abort();
    }
}
