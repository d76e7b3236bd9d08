//! Stored state that is gone, damaged or out of reach is never taken for a first start.

use crate::harness::*;

/// Backfills row 1 and stops.
fn after_a_first_run() -> Scenario {
    let s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    s.start_and_backfill().stop();
    s
}

#[test]
fn the_state_topic_is_compacted_and_has_one_partition() {
    let s = after_a_first_run();
    assert_eq!(kafka::topics(&s.name)[&s.state_topic()], 1);
    assert_eq!(kafka::topic_setting(&s.state_topic(), "cleanup.policy"), "compact");
}

#[test]
fn a_state_topic_that_could_lose_state_is_refused() {
    for (partitions, policy) in [(1, "delete"), (1, "compact,delete"), (2, "compact")] {
        let s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY)");
        kafka::create_topic(&s.state_topic(), partitions, &[("cleanup.policy", policy)]);
        assert!(s.spawn().expect_halt("state-topic").contains(&s.state_topic()));
        assert_eq!(s.slot("slot_name"), None);
    }
}

#[test]
fn a_deleted_state_topic_halts_until_the_slot_is_adopted() {
    let mut s = after_a_first_run();
    kafka::delete_topic(&s.state_topic());
    s.sql("INSERT INTO t VALUES (2)");
    for _ in 0..2 {
        assert!(s.spawn().expect_halt("state-missing").contains("slot.adopt"));
    }
    assert_eq!(column(&s.records("t"), "id"), [1]);

    s.set("slot.adopt", true).set("snapshot.mode", "no_data");
    s.catch_up(&s.start());
    assert_eq!(column(&s.records("t"), "id"), [1, 2]);
}

#[test]
fn losing_every_topic_halts_while_the_slot_remains() {
    let s = after_a_first_run();
    kafka::topics(&s.name).keys().for_each(|topic| kafka::delete_topic(topic));
    s.spawn().expect_halt("state-missing");
}

/// Rows 1 and 2 are in the topic once, and a further one follows.
#[track_caller]
fn assert_goes_on(s: &Scenario) {
    let run = s.start();
    s.sql("INSERT INTO t VALUES (3)");
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), [1, 2, 3]);
}

#[track_caller]
fn assert_reset_mends(s: &Scenario, code: &str) {
    assert!(s.spawn().expect_halt(code).contains("rowferry reset"));
    s.command("reset", &["--yes"]).expect_exit(0);
    s.sql("INSERT INTO t VALUES (9)");
    s.catch_up(&s.start());
    s.assert_topic_equals_table("t");
}

fn state_end(s: &Scenario) -> i64 {
    // A marker follows the last record.
    kafka::read_text(&s.state_topic()).last().unwrap().offset + 2
}

#[test]
fn a_broker_that_gives_an_outdated_end_is_not_resumed_from() {
    let mut s = after_a_first_run();
    let outdated = state_end(&s);
    let run = s.start();
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    run.stop();

    let (broker, topic) = (s.proxy(Server::Kafka), s.state_topic());
    broker.intercept(move |m| {
        let name = memchr::memmem::find(&m.bytes, topic.as_bytes());
        if let Some(name) = name.filter(|_| m.kind == Kind::LIST_OFFSETS && !m.from_client) {
            // After the number of partitions, an index, an error code and a timestamp.
            let offset = m.bytes[name + topic.len() + 15..].first_chunk_mut().unwrap();
            *offset = i64::from_be_bytes(*offset).min(outdated).to_be_bytes();
        }
        Verdict::Forward
    });
    let run = s.spawn();
    run.wait_for_log("does not show this instance's fence");
    broker.resume();
    s.sql("INSERT INTO t VALUES (3)");
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), [1, 2, 3]);
}

#[test]
fn a_policy_changed_under_a_run_halts_until_it_is_put_back() {
    let s = after_a_first_run();
    let run = s.start();
    kafka::configure_topic(&s.state_topic(), "cleanup.policy", "delete");
    assert!(run.expect_halt("state-topic").contains("cleanup.policy=delete"));
    s.sql("INSERT INTO t VALUES (2)");
    s.spawn().expect_halt("state-topic");
    kafka::configure_topic(&s.state_topic(), "cleanup.policy", "compact");
    assert_goes_on(&s);
}

#[test]
fn deleted_records_halt_unless_later_ones_say_all_that_they_did() {
    let s = after_a_first_run();
    let (topic, superseded) = (s.state_topic(), state_end(&s));
    let delete_before = |offset| {
        kafka::configure_topic(&topic, "cleanup.policy", "delete");
        kafka::delete_records_before(&topic, offset);
        kafka::configure_topic(&topic, "cleanup.policy", "compact");
    };
    s.start().stop();
    delete_before(superseded);
    s.sql("INSERT INTO t VALUES (2)");
    assert_goes_on(&s);

    // The checkpoint and the State are left, so only the index shows the loss.
    let owner = kafka::read_text(&topic).into_iter().rfind(|record| record.key == "owner");
    delete_before(owner.unwrap().offset + 1);
    assert_reset_mends(&s, "state-format");
}

#[test]
fn added_partitions_are_left_unused_and_records_in_them_halt() {
    let mut s = after_a_first_run();
    s.set("producer.override.metadata.max.age.ms", 100);
    let run = s.start();
    kafka::grow_topic(&s.state_topic(), 7);
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    run.kill();
    assert_goes_on(&s);
    assert!(kafka::read_visible_text(&s.state_topic()).iter().all(|record| record.partition == 0));

    kafka::produce_to(&s.state_topic(), 1, b"checkpoint", b"{}");
    assert_reset_mends(&s, "state-topic");
}

#[test]
fn a_state_topic_deleted_under_a_run_halts() {
    let s = after_a_first_run();
    let run = s.start();
    kafka::delete_topic(&s.state_topic());
    s.sql("INSERT INTO t VALUES (2)");
    let position = s.position();
    run.expect_halt("state-missing");
    assert!(!s.slot_has_reached(&position));
    assert_reset_mends(&s, "state-missing");
}

#[test]
fn a_state_topic_that_a_broker_creates_again_under_a_run_is_filled_again() {
    let s = after_a_first_run();
    let run = s.start();
    s.catch_up(&run);
    run.signal(libc::SIGSTOP);
    kafka::delete_topic(&s.state_topic());
    // With the broker's defaults, as when a consumer asks for it.
    kafka::create_topic(&s.state_topic(), 1, &[]);
    run.signal(libc::SIGCONT);
    s.sql("INSERT INTO t VALUES (2)");
    run.expect_exit(3);
    kafka::configure_topic(&s.state_topic(), "cleanup.policy", "compact");
    // A producer that was in the middle of a commit is lost, and with it the right to write.
    match run.log().contains("all state is stored again") {
        true => assert_goes_on(&s),
        false => assert_reset_mends(&s, "state-missing"),
    }
}

#[test]
fn any_value_of_a_later_release_halts_before_anything_is_written() {
    let s = after_a_first_run();
    let topic = s.state_topic();
    let values = kafka::read_text(&topic).into_iter().map(|it| (it.key_bytes, it.value_bytes));
    let values = std::collections::BTreeMap::from_iter(values);
    assert_eq!(
        values.len(),
        8,
        "a checkpoint, state, status, owner, fence, index, table and topic"
    );
    for (key, value) in values {
        let key = key.unwrap();
        kafka::produce(&topic, &key, br#"{"version": 999}"#);
        assert!(s.spawn().expect_halt("state-format").contains("format version 999"));
        assert_eq!(kafka::read_text(&topic).last().unwrap().value["version"], 999);
        kafka::produce(&topic, &key, &value.unwrap());
    }
    s.sql("INSERT INTO t VALUES (2)");
    assert_goes_on(&s);
}

#[test]
fn a_request_of_a_later_release_halts_and_is_left_unread() {
    let s = after_a_first_run();
    let run = s.start();
    kafka::produce(&format!("rowferry.{}.signals", s.name), b"key", br#"{"version": 999}"#);
    for run in [run].into_iter().chain(std::iter::once_with(|| s.spawn())) {
        assert!(run.expect_halt("state-format").contains("request has format version 999"));
    }
}

#[test]
fn damaged_or_newer_state_halts_and_no_slot_is_created() {
    let s = after_a_first_run();
    s.drop_slot();
    for value in [format!("{{\"version\": \"{CANARY}"), r#"{"version": 999}"#.to_owned()] {
        kafka::produce(&s.state_topic(), b"checkpoint", value.as_bytes());
        s.spawn().expect_halt("state-format");
        assert_eq!(s.slot("slot_name"), None);
    }
}

#[test]
fn state_that_cannot_be_fetched_halts_and_no_slot_is_created() {
    let mut s = after_a_first_run();
    s.drop_slot();
    s.set("errors.max.retries", 0).set("state.max.retries", 0);
    let broker = s.proxy(Server::Kafka);
    broker.when(Verdict::Drop, |message| message.kind == Kind::FETCH);

    assert!(s.spawn().expect_halt("retries-exhausted").contains(&s.state_topic()));
    assert!(broker.intercepted() > 0);
    assert_eq!(s.slot("slot_name"), None);
}
