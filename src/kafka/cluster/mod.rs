//! One connector's view of a Kafka cluster.

pub(crate) mod checks;
pub(crate) mod key_schemas;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::client::admin::Link;
use super::client::endpoint::Endpoint;
use super::client::producer::{Producer, await_delivery};
use super::client::wait::Wait;
use super::consume::last_values::Writer;
use super::consume::signals::{SignalOffsets, SignalReader};
use super::ffi::{Edge, Topic};
use super::sink::Sink;
use super::sink::commit_markers::Markers;
use super::sink::data_topics::{DataTopics, TopicRules};
use super::sink::topic_monitor::Lookout;
use super::state::writer::Journal;
use super::state::{self, Contents, Owner, StateKey, StoredState};
use crate::config::{ConnectorConfig, KafkaConfig, TopicSettings};
use crate::model::{Fault, Halt, HaltCode, LastError, Stored};
use crate::runtime::StopHandle;

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(super) admin: Link,
    pub(super) state_topic: String,
    signal_topic: String,
    debezium_signal_topic: Option<String>,
    pub(super) topic_rules: TopicRules,
}

impl Cluster {
    /// Checks that the cluster answers. Creates nothing.
    pub fn connect(
        kafka: &KafkaConfig,
        connector: &ConnectorConfig,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let mut endpoint = Endpoint::new(kafka, &connector.producer_overrides, stop)?;
        endpoint.rides_out_stalls = connector.retry.is_unlimited();
        Self::connect_to(endpoint, connector)
    }

    pub(super) fn connect_to(
        endpoint: Endpoint,
        connector: &ConnectorConfig,
    ) -> Result<Self, Fault> {
        let admin = Arc::new(endpoint).admin()?;
        admin.describe_one(&connector.state_topic)?;
        Ok(Self {
            admin,
            state_topic: connector.state_topic.clone(),
            signal_topic: connector.signals.topic.clone(),
            debezium_signal_topic: connector.signals.debezium_topic.clone(),
            topic_rules: TopicRules::of(connector),
        })
    }

    /// Reads the state topic to its true end, without fencing anyone or creating anything.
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
        let names: Vec<_> = topics.iter().map(String::as_str).collect();
        let ends = self.admin.offsets(&self.admin.describe(&names)?, Edge::End)?;
        let used =
            |topic: &&String| ends.get(*topic).is_some_and(|e| e.values().any(|&end| end > 0));
        Ok(topics.iter().find(used).cloned())
    }

    pub fn existing(&self, topics: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(self.admin.describe(topics)?.into_keys().collect())
    }

    pub fn delete_topics(&self, topics: &[&str]) -> Result<(), Fault> {
        topics.iter().try_for_each(|topic| self.admin.delete(topic))
    }

    /// Shuts out every other instance of this connector, and only then reads what it has stored.
    pub fn fence(&self) -> Result<(Sink, StoredState), Fault> {
        let (endpoint, topic) = (&self.admin.endpoint, &self.state_topic);
        self.prepare_own_topics()?;
        endpoint.is_nearby.store(self.admin.is_nearby(topic)?, Ordering::Relaxed);
        let replicas = self.admin.describe_one(topic)?.map_or(0, |found| found.replicas);
        endpoint.state_replicas.store(replicas.try_into().unwrap_or(0), Ordering::Relaxed);
        // The id is the state topic's name, so whoever shares the state shares the fence.
        let mut producer = Producer::fence(endpoint, topic, topic)?;
        let mut journal = Journal::open(&mut producer, topic)?;
        // A broker that has lost the lead without knowing it would give an earlier end, and we
        // would resume from an old checkpoint. A read that finds this token has all before it.
        let fence = Owner { token: uuid::Uuid::new_v4().to_string() };
        journal.commit_alone(&mut producer, &StateKey::Fence, &fence.encode())?;
        let contents = state::read(endpoint, topic, Writer::Fenced)?;
        let Some(Contents { topic_id, values, mut stored }) =
            contents.filter(|contents| contents.stored.fence.as_ref() == Some(&fence.token))
        else {
            return Err(Fault::ProducerLost(format!(
                "the state topic {topic} does not show this instance's fence: a broker is behind, \
                 or another instance is starting"
            )));
        };
        journal.inherit(values);
        if stored.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.afresh) {
            self.forget_lost_topics(&mut stored, &mut journal, &mut producer)?;
        }
        let data_topics = DataTopics::new(self.topic_rules.clone(), stored.topics.clone());
        let (lookout, markers) = (Lookout::new(topic, topic_id), Markers::new(topic));
        Ok((Sink::new(producer, journal, data_topics, lookout, markers), stored))
    }

    /// A reset sends every row again, so a topic that has gone is no loss to it.
    fn forget_lost_topics(
        &self,
        stored: &mut StoredState,
        journal: &mut Journal,
        producer: &mut Producer,
    ) -> Result<(), Fault> {
        if stored.topics.is_empty() {
            return Ok(());
        }
        let found = self.admin.describe(&stored.data_topics())?;
        for (name, marker) in std::mem::take(&mut stored.topics) {
            if found.get(&name).is_some_and(|found| marker.is_of(found)) {
                stored.topics.insert(name, marker);
            } else {
                journal.put(producer, &StateKey::Topic(name), None)?;
            }
        }
        Ok(())
    }

    fn prepare_own_topics(&self) -> Result<(), Fault> {
        let missing = self.missing_own_topics()?;
        if !missing.is_empty() {
            let missing = missing.iter().map(|(name, settings)| (*name, settings));
            self.admin.create(&missing.collect::<Vec<_>>())?;
            // Someone else may have created it first.
            state::check_policy(&self.admin, &self.state_topic)?;
        }
        Ok(())
    }

    /// Checks the state topic if it exists, and gives the topics that are yet to be created.
    pub(super) fn missing_own_topics(&self) -> Result<Vec<(&str, TopicSettings)>, Fault> {
        let replication_factor = self.topic_rules.creation.replication_factor();
        let for_state = state::topic_settings(replication_factor);
        let configs = BTreeMap::from([("cleanup.policy".to_owned(), "delete".to_owned())]);
        let for_signals = TopicSettings { partitions: 1, replication_factor, configs };
        let found = self.admin.describe(&[&self.state_topic, &self.signal_topic])?;
        if found.contains_key(&self.state_topic) {
            state::check_partitions(&self.admin, &self.state_topic, &found)?;
            state::check_policy(&self.admin, &self.state_topic)?;
        }
        let mut missing = vec![(&*self.state_topic, for_state), (&*self.signal_topic, for_signals)];
        missing.retain(|&(name, _)| !found.contains_key(name));
        Ok(missing)
    }

    fn signal_topics(&self) -> Vec<&str> {
        [&*self.signal_topic].into_iter().chain(self.debezium_signal_topic.as_deref()).collect()
    }

    /// Reads signals from `offsets`, and partitions that it does not name from their beginning.
    pub fn signal_reader(&self, offsets: &SignalOffsets) -> Result<SignalReader, Fault> {
        SignalReader::new(&self.admin, &self.signal_topics(), offsets)
    }

    /// The offsets from which only later signals are read.
    pub fn end_signal_offsets(&self) -> Result<SignalOffsets, Fault> {
        self.admin.offsets(&self.admin.describe(&self.signal_topics())?, Edge::End)
    }

    /// Returns once the signal is stored.
    pub fn send_signal(&self, key: &str, value: &[u8]) -> Result<(), Fault> {
        let (link, name) = (self.admin.endpoint.plain_producer()?, &self.signal_topic);
        if link.describe_one(name)?.is_none() {
            let cause = format!("the signal topic {name} does not exist");
            let remedy = "start the connector, which creates it, then ask again";
            return Err(Halt::new(HaltCode::TopicMissing, cause, remedy).into());
        }
        store(&link, name, "a signal", key, value)
    }

    /// Stores it without fencing anyone. Before the first start there is nowhere to.
    pub fn put_last_error(&self, last_error: &LastError) -> Result<(), Fault> {
        let (link, name) = (self.admin.endpoint.plain_producer()?, &self.state_topic);
        if link.describe_one(name)?.is_none() {
            return Ok(());
        }
        store(&link, name, "a fault", &StateKey::LastError.to_string(), &last_error.encode())
    }
}

/// Writes one record to the first partition, outside any transaction, and waits until it is stored.
fn store(link: &Link, name: &str, what: &str, key: &str, value: &[u8]) -> Result<(), Fault> {
    let goal = format!("store {what} in topic {name}");
    let topic = Topic::new(&link.client, name);
    let queued = topic.and_then(|topic| topic.produce_plain(key.as_bytes(), Some(value)));
    queued.map_err(|error| link.fault(&goal, &error))?;
    await_delivery(Wait::new(link, &goal), || link.describe_one(name).map(drop))?;
    match (link.client.fatal_error(), link.client.rejection()) {
        (Some(error), _) => Err(link.fault(&goal, &error)),
        (None, Some(rejection)) => Err(link.rejected(&rejection)),
        (None, None) => Ok(()),
    }
}
