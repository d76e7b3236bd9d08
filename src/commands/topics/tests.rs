//! `tail` against a real broker and registry.

use std::io;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::commands::{Tail, TopicAccess};
use crate::config::KafkaConfig;
use crate::model::HaltCode;
use crate::runtime::StopHandle;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run ./dev test"))
}

/// A tail of a new topic, which has each value in a partition of its own.
fn tail_of(values: &[&[u8]]) -> (Tail, KafkaConfig) {
    let (topic, servers) = (format!("tail{}", uuid::Uuid::new_v4()), variable("TEST_KAFKA"));
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &servers);
    let admin: AdminClient<DefaultClientContext> = config.create().unwrap();
    let new = NewTopic::new(&topic, values.len() as i32, TopicReplication::Fixed(1));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(admin.create_topics([&new], &AdminOptions::new())).unwrap();
    let producer: BaseProducer = config.create().unwrap();
    for (partition, value) in (0..).zip(values) {
        producer
            .send(BaseRecord::<(), _>::to(&topic).partition(partition).payload(*value))
            .unwrap();
    }
    producer.flush(Duration::from_secs(60)).unwrap();
    (Tail { topic, ..Tail::default() }, KafkaConfig::new(servers))
}

fn access(kafka: &KafkaConfig) -> TopicAccess<'_> {
    let registry = Some((variable("TEST_REGISTRY"), Default::default()));
    TopicAccess { kafka, connector: None, registry }
}

/// The bytes that start a record of `schema`.
fn register(schema: &Value) -> Vec<u8> {
    let url =
        format!("{}/subjects/tail{}/versions", variable("TEST_REGISTRY"), uuid::Uuid::new_v4());
    let request = ureq::post(url).config().proxy(None).build().content_type("application/json");
    let mut answer = request.send(json!({"schema": schema.to_string()}).to_string()).unwrap();
    let answer: Value = serde_json::from_reader(answer.body_mut().as_reader()).unwrap();
    [&[0][..], &(answer["id"].as_u64().unwrap() as u32).to_be_bytes()].concat()
}

#[test]
fn an_undecodable_record_fails_the_command_but_hides_no_other() {
    let header = register(&json!({"type": "int", "connect.name": "io.debezium.time.Date"}));
    let (tail, kafka) = tail_of(&[&[&header[..], &[2]].concat(), &header, b"{\"a\": 1}"]);
    let mut output = Vec::new();
    let halt = tail.run(&access(&kafka), &StopHandle::default(), &mut output).unwrap_err();
    assert_eq!(halt.code(), HaltCode::UndecodableRecord);

    let lines = str::from_utf8(&output).unwrap().lines();
    let lines = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut found: Vec<_> = lines.map(|l| json!([l["partition"], l["key"], l["value"]])).collect();
    found.sort_by_key(Value::to_string);
    assert_eq!(found, [json!([0, null, "1970-01-02"]), json!([2, null, {"a": 1}])]);
}

#[test]
fn an_unknown_schema_id_is_reported_with_the_records_place() {
    let (tail, kafka) = tail_of(&[b"\0\x7f\xff\xff\xff"]);
    let halt = tail.run(&access(&kafka), &StopHandle::default(), io::sink()).unwrap_err();
    assert!(halt.cause().contains(&format!("{}, partition 0, offset 0", tail.topic)), "{halt}");
}

#[test]
fn a_closed_pipe_ends_a_following_tail_without_an_error() {
    let (tail, kafka) = tail_of(&[b"text"]);
    let (_, pipe) = io::pipe().unwrap();
    assert_eq!(
        Tail { follows: true, ..tail }.run(&access(&kafka), &StopHandle::default(), pipe),
        Ok(())
    );
}
