//! One connector's access to a Kafka cluster: reading its state, fencing, and sending signals.

mod checks;
mod key_schemas;
mod optional_topics;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::client::{Admin, Client, Endpoint, Offsets, Producer, Reading, await_plain_delivery};
use super::consume::last_values::Writer;
use super::consume::{Ending, PartitionReader, SignalReader, TopicClient};
use super::ffi::{ConfigResource, OffsetSpec, Topic};
use super::sink::{LostTopics, Sink, TopicRules};
use super::state::{self, Contents, Owner, StateKey, StateWriter, StoredState, TopicMarker};
use crate::config::{ConnectorConfig, KafkaConfig, TopicSettings};
use crate::model::{Fault, Halt, HaltCode, LastError, Stored};
use crate::runtime::{StopHandle, lock};
pub(crate) use checks::Contents as TopicContents;
pub(crate) use key_schemas::KeySchemaLookup;

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(super) admin: Admin,
    state_topic: String,
    signal_topic: String,
    debezium_signal_topic: Option<String>,
    topic_rules: TopicRules,
}

impl Cluster {
    /// Checks that the cluster answers. Creates nothing.
    pub fn connect(
        kafka: &KafkaConfig,
        connector: &ConnectorConfig,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let mut endpoint = Endpoint::new(kafka, &connector.producer_overrides, stop)?;
        endpoint.waits_out_stalls = connector.retry.is_unlimited();
        Self::connect_to(endpoint, connector)
    }

    pub(super) fn connect_to(
        endpoint: Endpoint,
        connector: &ConnectorConfig,
    ) -> Result<Self, Fault> {
        let admin = Admin::new(endpoint);
        let client = admin.client()?;
        client.describe_one(&connector.state_topic)?;
        client.check_transactions()?;
        Ok(Self {
            admin,
            state_topic: connector.state_topic.clone(),
            signal_topic: connector.signals.topic.clone(),
            debezium_signal_topic: connector.signals.debezium_topic.clone(),
            topic_rules: TopicRules::of(connector),
        })
    }

    /// Reads the state topic to its high watermark, without fencing anyone or creating anything.
    ///
    /// An instance can be writing meanwhile, so this says who owns the connector and how it is
    /// doing. Only what [`Self::fence`] reads can be resumed from.
    pub fn read_state(&self) -> Result<StoredState, Fault> {
        let contents = state::read(&self.admin.endpoint, &self.state_topic, Writer::Unfenced)?;
        Ok(contents.map(|contents| contents.stored).unwrap_or_default())
    }

    pub fn check_state_topic_is_ours(&self) -> Result<(), Fault> {
        state::check_is_ours(&self.admin.endpoint, &self.state_topic)
    }

    /// The first of `topics` that exists and has ever held a record.
    pub fn has_records(&self, topics: &[String]) -> Result<Option<String>, Fault> {
        let ends = self
            .admin
            .client()?
            .offsets(&self.admin.client()?.describe(topics)?, OffsetSpec::End)?;
        let used =
            |topic: &&String| ends.get(*topic).is_some_and(|e| e.values().any(|&end| end > 0));
        Ok(topics.iter().find(used).cloned())
    }

    /// Those of `topics` that have been deleted or replaced, without that being accepted.
    pub fn lost_topics(
        &self,
        topics: impl Iterator<Item = String>,
        stored: &StoredState,
    ) -> Result<LostTopics, Fault> {
        let names = Vec::from_iter(topics.filter(|name| stored.topics.contains_key(name)));
        if names.is_empty() {
            return Ok(LostTopics::new());
        }
        let found = self.admin.client()?.describe(&names)?;
        let loss = |name: String| {
            let (marker, found) = (stored.topics.get(&name), found.get(&name));
            let halt = self.topic_rules.marker_in_force(&name, marker, found).err()?;
            Some((name, halt))
        };
        Ok(names.into_iter().filter_map(loss).collect())
    }

    /// Those of `topics` whose loss has been accepted, and that have had no committed record since.
    pub fn emptied<'a>(
        &self,
        topics: impl Iterator<Item = &'a String>,
        stored: &StoredState,
    ) -> Result<BTreeSet<String>, Fault> {
        let mut emptied = BTreeSet::new();
        for (name, marker) in topics.filter_map(|name| stored.topics.get_key_value(name)) {
            if self.topic_rules.accepts_loss(name, marker) && self.is_emptied(name, marker)? {
                emptied.insert(name.clone());
            }
        }
        Ok(emptied)
    }

    fn is_emptied(&self, name: &str, marker: &TopicMarker) -> Result<bool, Fault> {
        let topics = TopicClient { admin: self.admin.client()? };
        let Some(found) = topics.admin.describe_one(name)? else { return Ok(true) };
        let spans = topics.extent(name)?;
        if marker.is_of(&found) {
            return Ok(spans.values().all(|span| span.end == 0));
        }
        // It is a copy, or has only what an interrupted run has left aborted.
        let mut reader = topics.read(name, &spans, Ending::Stop)?;
        while !reader.is_done() {
            if reader.poll(Duration::from_secs(1))?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn existing(&self, topics: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(self.admin.client()?.describe(topics)?.into_keys().collect())
    }

    pub fn partition_reader(&self) -> Result<PartitionReader, Fault> {
        Ok(PartitionReader(self.admin.endpoint.consumer(Reading::ToEnd)?))
    }

    /// The topic's `max.message.bytes`, if the cluster tells it.
    pub fn batch_bytes_max(&self, topic: &str) -> Option<usize> {
        self.admin
            .client()
            .ok()?
            .setting(ConfigResource::Topic(topic), "max.message.bytes")
            .ok()??
            .parse()
            .ok()
    }

    pub fn delete_topics(&self, topics: &[&str]) -> Result<(), Fault> {
        topics.iter().try_for_each(|topic| self.admin.client()?.delete(topic))
    }

    /// Fences every other instance of this connector, and only then reads what it has stored.
    pub fn fence(&self) -> Result<(Sink, StoredState), Fault> {
        let (endpoint, topic) = (&self.admin.endpoint, &self.state_topic);
        self.prepare_own_topics()?;
        *lock(&endpoint.round_trip) = self.admin.client()?.round_trip(topic)?;
        let replicas = self.admin.client()?.describe_one(topic)?.map_or(0, |found| found.replicas);
        endpoint.state_replicas.store(replicas.try_into().unwrap_or(0), Ordering::Relaxed);
        // The transactional id is the state topic's name, so instances that share it fence each other.
        let mut producer = Producer::fence(endpoint, topic, topic)?;
        let mut state_writer = StateWriter::open(&mut producer, topic)?;
        // A stale leader would give an earlier end offset, and we would resume from an old
        // checkpoint. A read that finds this token has seen every record before it.
        let fence = Owner { token: uuid::Uuid::new_v4().to_string() };
        state_writer.commit_fence(&mut producer, &fence)?;
        let contents = state::read(endpoint, topic, Writer::Fenced)?;
        let Some(Contents { topic_id, values, mut stored }) =
            contents.filter(|contents| contents.stored.fence.as_ref() == Some(&fence.token))
        else {
            return Err(Fault::ProducerLost(format!(
                "the state topic {topic} does not show this instance's fence: a broker is behind, \
                 or another instance is starting"
            )));
        };
        state_writer.inherit(values);
        if stored.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.afresh) {
            self.forget_lost_topics(&mut stored, &mut state_writer, &mut producer)?;
        }
        let rules = self.topic_rules.clone();
        Ok((Sink::new(producer, state_writer, rules, &stored, (topic, topic_id)), stored))
    }

    /// A reset sends every row again, so a topic that has gone is no loss to it.
    fn forget_lost_topics(
        &self,
        stored: &mut StoredState,
        state_writer: &mut StateWriter,
        producer: &mut Producer,
    ) -> Result<(), Fault> {
        if stored.topics.is_empty() {
            return Ok(());
        }
        let found = self.admin.client()?.describe_known(&stored.data_topics())?;
        for (name, marker) in std::mem::take(&mut stored.topics) {
            if found.get(&name).is_some_and(|found| marker.is_of(found)) {
                stored.topics.insert(name, marker);
            } else {
                state_writer.put(producer, &StateKey::Topic(name), None)?;
            }
        }
        Ok(())
    }

    fn prepare_own_topics(&self) -> Result<(), Fault> {
        let missing = self.missing_own_topics()?;
        if !missing.is_empty() {
            self.admin.client()?.create(missing)?;
            // Someone else may have created it first.
            state::check_policy(&self.admin.client()?, &self.state_topic)?;
        }
        Ok(())
    }

    /// Checks the state topic if it exists, and gives the topics that are yet to be created.
    fn missing_own_topics(&self) -> Result<Vec<(&str, TopicSettings)>, Fault> {
        let replication_factor = self.topic_rules.creation.replication_factor();
        let for_state = state::topic_settings(replication_factor);
        let configs = BTreeMap::from([("cleanup.policy".to_owned(), "delete".to_owned())]);
        let for_signals = TopicSettings {
            partitions: 1,
            replication_factor,
            configs,
            ..TopicSettings::default()
        };
        let found = self.admin.client()?.describe(&[&self.state_topic, &self.signal_topic])?;
        if found.contains_key(&self.state_topic) {
            state::check_partitions(&self.admin.client()?, &self.state_topic, &found)?;
            state::check_policy(&self.admin.client()?, &self.state_topic)?;
        }
        let mut missing = vec![(&*self.state_topic, for_state), (&*self.signal_topic, for_signals)];
        missing.retain(|&(name, _)| !found.contains_key(name));
        Ok(missing)
    }

    fn signal_topics(&self) -> Vec<&str> {
        [&*self.signal_topic].into_iter().chain(self.debezium_signal_topic.as_deref()).collect()
    }

    /// Reads signals from `offsets`, and partitions that it does not name from their beginning.
    pub fn signal_reader(&self, offsets: &Offsets) -> Result<SignalReader, Fault> {
        SignalReader::new(&self.admin, &self.signal_topics(), offsets)
    }

    /// The offsets from which only later signals are read.
    pub fn end_signal_offsets(&self) -> Result<Offsets, Fault> {
        self.admin
            .client()?
            .offsets(&self.admin.client()?.describe(&self.signal_topics())?, OffsetSpec::End)
    }

    /// Returns once the signal is stored.
    pub fn send_signal(&self, key: &str, value: &[u8]) -> Result<(), Fault> {
        let (client, name) = (self.admin.endpoint.plain_producer()?, &self.signal_topic);
        if client.describe_one(name)?.is_none() {
            let cause = format!("the signal topic {name} does not exist");
            let remedy = "start the connector, which creates it, then ask again";
            return Err(Halt::new(HaltCode::TopicMissing, cause, remedy).into());
        }
        store(&client, name, "a signal", key, value)
    }

    /// Stores it without fencing anyone. Does nothing if the state topic does not exist yet.
    pub fn put_last_error(&self, last_error: &LastError) -> Result<(), Fault> {
        let (client, name) = (self.admin.endpoint.plain_producer()?, &self.state_topic);
        if client.describe_one(name)?.is_none() {
            return Ok(());
        }
        store(&client, name, "a fault", &StateKey::LastError.to_string(), &last_error.encode())
    }
}

/// Writes one record to the first partition, outside any transaction, and waits until it is stored.
fn store(client: &Client, name: &str, what: &str, key: &str, value: &[u8]) -> Result<(), Fault> {
    let goal = format!("store {what} in topic {name}");
    Topic::new(&client.native, name)
        .and_then(|topic| topic.produce_plain(key.as_bytes(), Some(value)))
        .map_err(client.failed_to(&goal))?;
    await_plain_delivery(client, &goal, || client.describe_one(name).map(drop))
}
