//! What a worker finds when it starts.

use serde_json::json;

use super::{Worker, ask, config_topic, config_with, definition, ledger, path};
use crate::harness::{Process, Server, kafka, services, variable};

const COMPACT: &[(&str, &str)] = &[("cleanup.policy", "compact")];

#[test]
fn topics_that_are_connects_or_would_lose_records_are_refused_and_left_alone() {
    let s = ledger();
    for (number, (setting, partitions, settings, key, cause)) in [
        ("config", 1, COMPACT, "session-key", "Kafka Connect"),
        ("status", 5, COMPACT, "status-connector-shop", "Kafka Connect"),
        ("config", 2, COMPACT, "", "2 partitions"),
        ("config", 1, &[], "", "cleanup.policy=delete"),
    ]
    .into_iter()
    .enumerate()
    {
        let topic = format!("{}-{number}", s.name);
        kafka::create_topic(&topic, partitions, settings);
        if !key.is_empty() {
            kafka::produce(&topic, key.as_bytes(), b"{}");
        }
        let line = format!("{setting}.storage.topic={topic}");
        let message = Worker::spawn(&s, &line, &[&s.connector_file()]).expect_refusal("bad-config");
        assert!(message.contains(cause) && message.contains(&topic), "{message}");
        assert_eq!(kafka::read_text(&topic).len(), usize::from(!key.is_empty()));
        assert_eq!(kafka::topics(&s.name).len(), number + 1);
    }
}

#[test]
fn a_file_creates_its_connector_which_outlasts_the_worker_and_is_one_groups() {
    let s = ledger();
    let first = Worker::ready(Worker::spawn(&s, "", &[&s.connector_file()]));
    first.await_state(&s, "RUNNING");
    let topic = config_topic(&s);
    for (lines, cause) in [
        (format!("group.id={}-2\nconfig.storage.topic={topic}", s.name), "is in use by group"),
        (format!("config.storage.topic={topic}-2"), "has members that are not"),
        (format!("group.id={}-3\nsession.timeout.ms=1000", s.name), "group.min.session"),
    ] {
        let message = Worker::spawn(&s, &lines, &[]).expect_refusal("bad-config");
        assert!(message.contains(cause), "{message}");
    }
    first.tell(202, "PUT", &s, "/pause");
    first.process.stop();
    s.sql("INSERT INTO ledger VALUES (1)");

    let second = Worker::ready(Worker::spawn(&s, "", &[&s.connector_file()]));
    second.await_state(&s, "PAUSED");
    second.tell(202, "PUT", &s, "/resume");
    second.assert_ledger(&s);
}

#[test]
fn a_strimzi_resource_runs_only_in_the_state_that_it_declares() {
    let s = ledger();
    let resource = |state: &str| {
        let config = definition(&s)["config"].take();
        let (class, name) = (&config["connector.class"], &s.name);
        let file = std::path::Path::new(&s.file("")).with_extension("yaml");
        let text = format!(
            "apiVersion: kafka.strimzi.io/v1\nkind: KafkaConnector\nmetadata:\n  name: {name}\n\
             spec:\n  class: {class}\n  state: {state}\n  config: {config}\n"
        );
        std::fs::write(&file, text).unwrap();
        file.into_os_string().into_string().unwrap()
    };
    let (stopped, running, kafka) =
        (resource("stopped"), resource("running"), variable("TEST_KAFKA"));
    let run = |file: &str| Process::rowferry(&["run", file, "--bootstrap-servers", &kafka]);
    assert!(run(&stopped).expect_refusal("bad-config").contains("spec.state"));
    let first = Worker::ready(Worker::spawn(&s, "", &[&stopped]));
    first.await_state(&s, "STOPPED");
    first.process.stop();
    assert_eq!(first.starts(&s), 0);

    let alone = run(&running);
    alone.wait_for_log("streaming from");
    alone.stop();
    s.sql("INSERT INTO ledger VALUES (1)");
    let second = Worker::ready(Worker::spawn(&s, "", &[&running]));
    second.await_state(&s, "RUNNING");
    second.assert_ledger(&s);
}

#[test]
fn a_record_of_a_later_release_fails_only_its_own_connector() {
    let s = ledger();
    kafka::create_topic(&config_topic(&s), 1, COMPACT);
    kafka::produce(&config_topic(&s), b"rowferry:connector:later", br#"{"version": 2}"#);
    let w = Worker::start(&s, "session.timeout.ms=6000");
    w.expect(201, "PUT", &path(&s, "/config"), config_with(&s, "name", &s.name));
    w.await_state(&s, "RUNNING");
    let later = &w.get("/connectors/later/status")["connector"];
    assert_eq!(later["state"], "FAILED");
    assert!(later["trace"].as_str().unwrap().contains("format version 2"), "{later}");
    w.refusal(500, "PUT", "/connectors/later/pause", json!(null));
    let mut replacement = config_with(&s, "name", "later");
    replacement["slot.name"] = json!(format!("{}_later", s.name));
    assert!(
        w.refusal(500, "PUT", "/connectors/later/config", replacement.clone())
            .contains("version 2")
    );
    Worker::spawn(&s, "", &[&s.file(&replacement.to_string())]).expect_halt("state-format");
    let stored = kafka::read_text(&config_topic(&s));
    assert_eq!(stored.iter().filter(|record| record.key == "rowferry:connector:later").count(), 1);
    w.expect(204, "DELETE", "/connectors/later", json!(null));
    assert_eq!(w.get("/connectors"), json!([s.name]));

    kafka::delete_topic(&config_topic(&s));
    w.process.wait_until("it to be unhealthy", || w.ask("GET", "/health", &json!(null)).0 == 500);
    assert!(w.refusal(500, "PUT", &path(&s, "/pause"), json!(null)).contains("has been deleted"));
    w.process.wait_for_log("leaving group");
    s.sql("INSERT INTO ledger VALUES (1)");
    w.assert_ledger(&s);
}

#[test]
fn without_kafka_it_says_so_and_waits() {
    let mut s = ledger();
    let proxy = s.closed_proxy(Server::Kafka);
    let process = Worker::spawn(&s, &format!("bootstrap.servers={}", s.bootstrap), &[]);
    let listening = process.wait_for_log("listening on");
    let address = listening.rsplit_once("http://").unwrap().1;
    process.wait_until("it to tell why", || {
        let (status, body) = ask(address, "GET", "/health", "");
        assert_eq!((status, &body["status"]), (503, &json!("starting")));
        body["message"].as_str().unwrap().contains(&s.bootstrap)
    });
    proxy.resume();
    Worker::ready(process).process.stop();
}

#[test]
fn an_edit_that_a_killed_worker_left_open_on_redpanda_holds_nothing_up() {
    let mut s = ledger();
    kafka::create_topic(&config_topic(&s), 1, &[("cleanup.policy", "compact")]);
    kafka::abandon_transaction(&config_topic(&s), &[services::BEGIN, (b"rowferry:lost", b"{}")]);
    let broker = s.proxy(Server::Kafka);
    broker.intercept(services::redpanda);
    let w = Worker::start(&s, &format!("bootstrap.servers={}", s.bootstrap));
    w.create(&s);
    w.await_state(&s, "RUNNING");
}
