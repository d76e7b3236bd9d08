//! Reads and administers the test broker, never through a proxy.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use super::avro::decode;
use super::environment::variable;
use super::wait::{DEADLINE, wait_for, wait_until};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub headers: BTreeMap<String, Vec<u8>>,
    pub key_bytes: Option<Vec<u8>>,
    pub value_bytes: Option<Vec<u8>>,
    /// Decoded from Avro; null where there are no bytes.
    pub key: Value,
    pub value: Value,
}

type Decode = fn(&[u8]) -> Value;

impl Record {
    fn new(message: &BorrowedMessage, decode: Decode) -> Self {
        let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
        Self {
            topic: message.topic().to_owned(),
            partition: message.partition(),
            offset: message.offset(),
            headers: headers.map(|h| (h.key.into(), h.value.unwrap_or_default().into())).collect(),
            key_bytes: message.key().map(Vec::from),
            value_bytes: message.payload().map(Vec::from),
            key: message.key().map_or(Value::Null, decode),
            value: message.payload().map_or(Value::Null, decode),
        }
    }

    /// The envelope's `op`, or `-` for a tombstone.
    pub fn op(&self) -> &str {
        if self.value_bytes.is_none() { "-" } else { self.value["op"].as_str().unwrap() }
    }

    pub fn before(&self) -> &Value {
        &self.value["before"]
    }

    pub fn after(&self) -> &Value {
        &self.value["after"]
    }
}

fn client_config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", variable("TEST_KAFKA"));
    config
}

fn consumer(isolation: &str) -> BaseConsumer {
    let mut config = client_config();
    config.set("isolation.level", isolation).set("enable.partition.eof", "true");
    config.set("group.id", "tests").set("enable.auto.commit", "false");
    config.set("fetch.wait.max.ms", "20").set("fetch.queue.backoff.ms", "10").create().unwrap()
}

/// Each partition's end as `consumer` may see it. A topic that does not exist has no partitions.
fn ends(consumer: &BaseConsumer, topic: &str) -> Vec<i64> {
    // A new partition has no leader for a moment.
    wait_for("the topic's end offsets", || {
        let metadata = consumer.fetch_metadata(Some(topic), DEADLINE).ok()?;
        let partitions = 0..metadata.topics()[0].partitions().len().try_into().unwrap();
        partitions.map(|p| Some(consumer.fetch_watermarks(topic, p, DEADLINE).ok()?.1)).collect()
    })
}

/// Every committed record, by partition and then by offset. It first waits for the transactions
/// that are open now, because a commit becomes visible a moment after it is answered.
pub fn read(topic: &str) -> Vec<Record> {
    read_settled(topic, decode)
}

/// As [`read`], for the JSON and string converters. Text that is not JSON reads as a string.
pub fn read_text(topic: &str) -> Vec<Record> {
    read_settled(topic, decode_text)
}

/// As [`read`], with nothing decoded.
pub fn read_bytes(topic: &str) -> Vec<Record> {
    read_settled(topic, |_| Value::Null)
}

fn decode_text(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_else(|_| str::from_utf8(bytes).unwrap().into())
}

fn read_settled(topic: &str, decode: Decode) -> Vec<Record> {
    let written = ends(&consumer("read_uncommitted"), topic);
    let consumer = consumer("read_committed");
    wait_until("open transactions to end", || {
        ends(&consumer, topic).iter().zip(&written).all(|(stable, written)| stable >= written)
    });
    read_with(&consumer, topic, decode)
}

/// What a `read_committed` consumer can see right now.
pub fn read_visible(topic: &str) -> Vec<Record> {
    read_with(&consumer("read_committed"), topic, decode)
}

pub fn read_visible_text(topic: &str) -> Vec<Record> {
    read_with(&consumer("read_committed"), topic, decode_text)
}

fn read_with(consumer: &BaseConsumer, topic: &str, decode: Decode) -> Vec<Record> {
    let mut assignment = TopicPartitionList::new();
    let mut unfinished: Vec<i32> = (0..).take(ends(consumer, topic).len()).collect();
    for &partition in &unfinished {
        assignment.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
    }
    consumer.assign(&assignment).unwrap();
    let (mut records, started) = (Vec::new(), Instant::now());
    while !unfinished.is_empty() {
        match consumer.poll(DEADLINE).expect("the broker stopped answering") {
            Ok(message) => records.push(Record::new(&message, decode)),
            Err(KafkaError::PartitionEOF(finished)) => unfinished.retain(|&p| p != finished),
            // One of several brokers may be dead.
            Err(KafkaError::MessageConsumption(RDKafkaErrorCode::BrokerTransportFailure))
                if started.elapsed() < DEADLINE => {}
            Err(error) => panic!("reading {topic}: {error}"),
        }
    }
    records.sort_by_key(|record| (record.partition, record.offset));
    records
}

/// Each topic whose name contains `text`, with its number of partitions.
pub fn topics(text: &str) -> BTreeMap<String, usize> {
    let metadata = admin().inner().fetch_metadata(None, DEADLINE).unwrap();
    let topics = metadata.topics().iter().filter(|topic| topic.name().contains(text));
    topics.map(|topic| (topic.name().to_owned(), topic.partitions().len())).collect()
}

fn admin() -> AdminClient<DefaultClientContext> {
    client_config().create().unwrap()
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(DEADLINE)).operation_timeout(Some(DEADLINE))
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

pub fn create_topic(topic: &str, partitions: i32, settings: &[(&str, &str)]) {
    let mut new = NewTopic::new(topic, partitions, TopicReplication::Fixed(1));
    new.config = settings.to_vec();
    block_on(admin().create_topics([&new], &options())).unwrap().remove(0).unwrap();
    wait_until("the topic to appear", || topics(topic).contains_key(topic));
}

pub fn grow_topic(topic: &str, partitions: usize) {
    let grown = NewPartitions::new(topic, partitions);
    block_on(admin().create_partitions([&grown], &options())).unwrap().remove(0).unwrap();
    wait_until("the partitions to appear", || topics(topic)[topic] == partitions);
}

/// Its other settings go back to the broker's.
pub fn configure_topic(topic: &str, name: &str, value: &str) {
    let settings = AlterConfig::new(ResourceSpecifier::Topic(topic)).set(name, value);
    block_on(admin().alter_configs([&settings], &options())).unwrap().remove(0).unwrap();
    wait_until("the setting to show", || topic_setting(topic, name) == value);
}

/// The broker that leads partition 0, and how many replicas it has and are in sync.
#[allow(dead_code, reason = "tests/brokers uses it")]
pub fn leadership(topic: &str) -> Option<(i32, usize, usize)> {
    let metadata = admin().inner().fetch_metadata(Some(topic), Duration::from_secs(5)).ok()?;
    let partition = metadata.topics()[0].partitions().first()?;
    Some((partition.leader(), partition.replicas().len(), partition.isr().len()))
}

pub fn delete_topic(topic: &str) {
    block_on(admin().delete_topics(&[topic], &options())).unwrap().remove(0).unwrap();
    wait_until("the topic to go", || !topics(topic).contains_key(topic));
}

/// Deletes every topic whose name contains `text`. It reports nothing, as it runs during panics.
pub fn delete_topics(text: &str) {
    let admin = admin();
    if let Ok(metadata) = admin.inner().fetch_metadata(None, Duration::from_secs(30)) {
        let names = metadata.topics().iter().map(|topic| topic.name());
        let names: Vec<_> = names.filter(|name| name.contains(text)).collect();
        let _ = block_on(admin.delete_topics(&names, &options()));
    }
}

/// Does to partition 0 what retention would.
pub fn delete_records_before(topic: &str, offset: i64) {
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
    block_on(admin().delete_records(&offsets, &options())).unwrap();
}

pub fn topic_setting(topic: &str, name: &str) -> String {
    let resource = ResourceSpecifier::Topic(topic);
    let mut answers = block_on(admin().describe_configs([&resource], &options())).unwrap();
    answers.remove(0).unwrap().get(name).unwrap().value.clone().unwrap()
}

/// Writes one record, outside any transaction.
pub fn produce(topic: &str, key: &[u8], value: &[u8]) {
    produce_to(topic, 0, key, value);
}

pub fn produce_to(topic: &str, partition: i32, key: &[u8], value: &[u8]) {
    let producer: BaseProducer = client_config().create().unwrap();
    producer.send(BaseRecord::to(topic).partition(partition).key(key).payload(value)).unwrap();
    producer.flush(DEADLINE).unwrap();
}

/// Leaves a transaction open under the topic's name, as a killed instance does. Each record is a
/// batch of its own.
pub fn abandon_transaction(topic: &str, records: &[(&[u8], &[u8])]) {
    let mut config = client_config();
    config.set("transactional.id", topic).set("transaction.timeout.ms", "600000");
    let producer: BaseProducer = config.create().unwrap();
    producer.init_transactions(DEADLINE).unwrap();
    producer.begin_transaction().unwrap();
    for &(key, value) in records {
        producer.send(BaseRecord::to(topic).partition(0).key(key).payload(value)).unwrap();
        producer.flush(DEADLINE).unwrap();
    }
}
