//! Reading the committed records of a topic, with no consumer group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::{ClientSettings, KafkaConfig};
use crate::kafka::client::{Client, Endpoint, Reading, Spans};
use crate::kafka::ffi::{ConfigResource, Consumer, Fetched, Message, OffsetSpec};
use crate::model::{Fault, Halt};
use crate::runtime::StopHandle;

/// After this long without a record, the cluster is asked whether it and the topic are still there.
const SILENCE_MAX: Duration = Duration::from_secs(5);

/// What a reader does when a partition has nothing more that is committed, short of its span's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Stop,
    /// Waits for the transactions that are open within the span.
    Settle,
    /// Waits for records that have yet to be written.
    Follow,
}

/// A client that belongs to no connector: it looks topics up, and opens readers of them.
pub(crate) struct TopicClient {
    pub(in crate::kafka) admin: Client,
}

impl TopicClient {
    pub fn new(
        kafka: &KafkaConfig,
        overrides: &ClientSettings,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        Ok(Self { admin: Arc::new(Endpoint::new(kafka, overrides, stop)?).admin()? })
    }

    /// As [`Client::extents`], but asks nothing for no topics.
    pub fn extents(&self, topics: &[&str]) -> Result<BTreeMap<String, Spans>, Fault> {
        if topics.is_empty() { Ok(BTreeMap::new()) } else { self.admin.extents(topics) }
    }

    pub fn extent(&self, topic: &str) -> Result<Spans, Fault> {
        self.extents(&[topic])?.remove(topic).ok_or_else(|| unknown_topic(&self.admin, topic))
    }

    /// The first offset from this time on, of each partition that has one.
    pub fn offsets_at(&self, topic: &str, millis: i64) -> Result<BTreeMap<i32, i64>, Fault> {
        let mut found =
            self.admin.offsets(&self.admin.describe(&[topic])?, OffsetSpec::Time(millis))?;
        let offsets = found.remove(topic).unwrap_or_default();
        Ok(offsets.into_iter().filter(|&(_, offset)| offset >= 0).collect())
    }

    pub fn cluster_id(&self) -> Result<String, Fault> {
        self.admin.native.cluster_id().ok_or_else(|| self.admin.unreachable("tell its cluster id"))
    }

    /// How long records are safe from compaction; `None` if the topic is not compacted.
    pub fn compaction_lag_millis(&self, topic: &str) -> Result<Option<i64>, Fault> {
        let settings = self.admin.settings(ConfigResource::Topic(topic))?;
        let is_compacted = settings.get("cleanup.policy").is_some_and(|it| it.contains("compact"));
        let lag = settings.get("min.compaction.lag.ms").and_then(|it| it.parse().ok());
        Ok(is_compacted.then(|| lag.unwrap_or(0)))
    }

    pub fn read(&self, topic: &str, spans: &Spans, ending: Ending) -> Result<TopicReader, Fault> {
        self.consumer(ending)?.read(topic, spans)
    }

    pub fn consumer(&self, ending: Ending) -> Result<TopicConsumer, Fault> {
        let reading = if ending == Ending::Follow { Reading::Following } else { Reading::ToEnd };
        Ok(TopicConsumer { client: self.admin.endpoint.consumer(reading)?, ending })
    }
}

/// Reads one topic after another over the same connections.
pub(crate) struct TopicConsumer {
    client: Client,
    ending: Ending,
}

impl TopicConsumer {
    /// An earlier reader of these partitions must have been dropped.
    pub fn read(&self, topic: &str, spans: &Spans) -> Result<TopicReader, Fault> {
        let (client, ending) = (self.client.clone(), self.ending);
        client.describe_one(topic)?.ok_or_else(|| unknown_topic(&client, topic))?;
        let mut consumer = Consumer::new(&client.native);
        let mut ends = BTreeMap::new();
        for (&partition, span) in spans.iter().filter(|(_, span)| !span.is_empty()) {
            let started = consumer.start(topic, partition, span.start);
            started.map_err(|error| client.fault(&format!("read topic {topic}"), &error))?;
            ends.insert(partition, span.end);
        }
        Ok(TopicReader { consumer, client, topic: topic.into(), ends, ending, silent_since: None })
    }
}

pub(crate) struct TopicReader {
    consumer: Consumer,
    client: Client,
    topic: String,
    /// The ends that are yet to be reached.
    ends: BTreeMap<i32, i64>,
    ending: Ending,
    silent_since: Option<Instant>,
}

impl TopicReader {
    pub fn is_done(&self) -> bool {
        self.ends.is_empty()
    }

    /// Gives no more records of this partition.
    pub fn leave(&mut self, partition: i32) {
        self.ends.remove(&partition);
    }

    /// The next record, if one comes within `timeout`. It can return early without one.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<Message<'_>>, Fault> {
        let fetched = self.consumer.poll(timeout);
        let fetched =
            fetched.map_err(|e| self.client.fault(&format!("read topic {}", self.topic), &e))?;
        let Some(fetched) = fetched else {
            if self.silent_since.get_or_insert_with(Instant::now).elapsed() >= SILENCE_MAX {
                self.silent_since = None;
                let found = self.client.describe_one(&self.topic)?;
                found.ok_or_else(|| unknown_topic(&self.client, &self.topic))?;
                if self.ending == Ending::Settle {
                    tracing::info!("waiting for an open transaction in topic {}", self.topic);
                }
            }
            return Ok(None);
        };
        self.silent_since = None;
        let (Fetched::Record(message) | Fetched::End(message)) = &fetched;
        let (partition, offset) = (message.partition(), message.offset());
        let Some(&end) = self.ends.get(&partition) else { return Ok(None) };
        let (is_last, record) = match fetched {
            Fetched::End(_) => (offset >= end || self.ending == Ending::Stop, None),
            Fetched::Record(record) => (offset + 1 >= end, (offset < end).then_some(record)),
        };
        if is_last {
            self.ends.remove(&partition);
        }
        Ok(record)
    }
}

fn unknown_topic(client: &Client, topic: &str) -> Fault {
    let cause = format!("Kafka at {} has no topic {topic}", client.endpoint.address());
    let remedy = "check its name; a table's topic is created with its first record";
    Halt::bad_config(cause, remedy).into()
}
