//! Tests against a real broker. Only `faults` uses librdkafka's mock, to inject errors.

mod compacted_log;
mod faults;
mod signals;
mod sink;
mod state;
mod stores;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use super::client::Endpoint;
use super::ffi::OffsetSpec;
use super::*;
use crate::config::{ConnectorConfig, KafkaConfig, TopicSettings};
use crate::model::*;
use crate::runtime::StopHandle;

const LONG: Duration = Duration::from_secs(60);

fn servers() -> String {
    std::env::var("TEST_KAFKA").expect("TEST_KAFKA is not set: run ./dev test")
}

/// A connector with a name, and so topics, of its own.
struct Fixture {
    connector: ConnectorConfig,
    cluster: Cluster,
}

impl Fixture {
    fn new() -> Self {
        Self::with(&[])
    }

    /// `NAME` in a value stands for the connector's name.
    fn with(settings: &[(&str, &str)]) -> Self {
        let connector = connector(settings);
        let kafka = KafkaConfig::new(servers());
        let cluster = Cluster::connect(&kafka, &connector, &StopHandle::default()).unwrap();
        Self { connector, cluster }
    }

    /// Another view of the same connector, which gives up a stalled wait soon.
    fn with_short_timeout(&self) -> Cluster {
        Cluster::connect_to(short_timeout_endpoint(&servers()), &self.connector).unwrap()
    }

    fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.connector.name)
    }

    fn sink(&self) -> Sink {
        self.cluster.fence().unwrap().0
    }

    fn exists(&self, topic: &str) -> bool {
        self.cluster.admin.client().unwrap().describe_one(topic).unwrap().is_some()
    }

    fn create(&self, topic: &str, partitions: i32, configs: &[(&str, &str)]) {
        let configs = configs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let settings = TopicSettings {
            partitions,
            replication_factor: 1,
            configs,
            ..TopicSettings::default()
        };
        self.cluster.admin.client().unwrap().create(vec![(topic, settings)]).unwrap();
    }

    fn delete(&self, topic: &str) {
        let admin: AdminClient<DefaultClientContext> = client_config().create().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(admin.delete_topics(&[topic], &AdminOptions::new())).unwrap();
        eventually(|| !self.exists(topic));
    }

    fn ends(&self, topic: &str) -> BTreeMap<i32, i64> {
        let admin = self.cluster.admin.client().unwrap();
        admin.offsets(&admin.describe(&[topic]).unwrap(), OffsetSpec::End).unwrap()[topic].clone()
    }

    /// What the `rdkafka` crate's own `read_committed` consumer finds, once no transaction is open.
    fn committed(&self, topic: &str) -> Vec<OwnedMessage> {
        let ends = &self.ends(topic);
        let mut config = client_config();
        config.set("group.id", "tests").set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
        let consumer: BaseConsumer = config.create().unwrap();
        let mut assignment = TopicPartitionList::new();
        for (&partition, &end) in ends {
            eventually(|| consumer.fetch_watermarks(topic, partition, LONG).unwrap().1 >= end);
            assignment.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        let (mut records, mut unfinished) = (Vec::new(), ends.clone());
        while !unfinished.is_empty() {
            match consumer.poll(LONG).unwrap() {
                Ok(record) => records.push(record.detach()),
                Err(KafkaError::PartitionEOF(partition)) => drop(unfinished.remove(&partition)),
                Err(error) => panic!("{error}"),
            }
        }
        records
    }

    fn committed_keys(&self, topic: &str) -> Vec<String> {
        let key = |record: OwnedMessage| String::from_utf8(record.key().unwrap().into()).unwrap();
        self.committed(topic).into_iter().map(key).collect()
    }
}

fn connector(settings: &[(&str, &str)]) -> ConnectorConfig {
    let name = format!("unit{}", uuid::Uuid::new_v4().simple());
    let all = [("name", "NAME"), ("topic.prefix", "NAME")].iter().chain(settings);
    let all: Vec<_> = all.map(|&(key, value)| (key, value.replace("NAME", &name))).collect();
    let all: Vec<_> = all.iter().map(|(key, value)| (*key, value.as_str())).collect();
    ConnectorConfig::minimal_with(&all).unwrap()
}

fn short_timeout_endpoint(servers: &str) -> Endpoint {
    let kafka = KafkaConfig::new(servers);
    let mut endpoint = Endpoint::new(&kafka, &Default::default(), &StopHandle::default()).unwrap();
    endpoint.stall_timeout = Duration::from_secs(3);
    endpoint
}

fn client_config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", servers());
    config
}

/// Writes a record as another program would, outside of any transaction.
fn write_raw(topic: &str, partition: i32, key: &str, value: &str) {
    write_with(&client_config().create().unwrap(), topic, partition, key, value);
}

fn write_with(producer: &BaseProducer, topic: &str, partition: i32, key: &str, value: &str) {
    producer.client().fetch_metadata(Some(topic), LONG).unwrap();
    producer.send(BaseRecord::to(topic).partition(partition).key(key).payload(value)).unwrap();
    producer.flush(LONG).unwrap();
}

fn records(topic: &str, keys: &[&str], value: &[u8]) -> Records {
    let (topic, mut records) = (Arc::from(topic), Records::default());
    for key in keys {
        records.push(Record {
            partition_key: None,
            topic: &topic,
            key: Some(key.as_bytes()),
            value: Some(value),
            headers: &[],
            stamp: Stamp::default(),
        });
    }
    records
}

fn checkpoint(lsn: u64) -> Checkpoint {
    Checkpoint { position: Some(Position::new(lsn)), ..Checkpoint::default() }
}

#[track_caller]
fn halt<T>(result: Result<T, Fault>) -> Halt {
    match result.err() {
        Some(Fault::Halt(halt)) => halt,
        other => panic!("expected a halt, found {other:?}"),
    }
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < LONG, "the condition never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}
