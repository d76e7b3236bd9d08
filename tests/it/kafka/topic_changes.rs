//! A data topic that is deleted, replaced or given more partitions never loses rows or order unsaid.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)";

fn after_a_first_run() -> Scenario {
    let s = Scenario::new(TABLE);
    s.start_and_backfill().stop();
    s
}

fn replace_topic(s: &Scenario) {
    kafka::delete_topic(&s.topic("t"));
    kafka::create_topic(&s.topic("t"), 1, &[]);
}

/// Does to the settings what a halt or a warning says.
#[track_caller]
fn accept(s: &mut Scenario, message: &str) {
    let (before, _) = message.split_once(" to topic.changes.accepted").unwrap();
    s.set("topic.changes.accepted", before.rsplit(' ').next().unwrap());
}

#[track_caller]
fn assert_remedy_refills(s: &mut Scenario, halt: &str) {
    accept(s, halt);
    let run = s.start();
    s.command("backfill", &["--table", "public.t"]).expect_exit(0);
    run.wait_until("the first row", || column(&s.records("t"), "id").contains(&1));
    s.catch_up(&run);
    s.assert_topic_equals_table("t");
}

#[test]
fn a_topic_deleted_between_runs_halts_until_that_is_accepted() {
    let mut s = after_a_first_run();
    kafka::delete_topic(&s.topic("t"));
    s.sql("INSERT INTO t VALUES (2)");
    let halt = s.spawn().expect_halt("topic-missing");
    assert!(kafka::topics(&s.topic("t")).is_empty());
    assert_remedy_refills(&mut s, &halt);
}

#[test]
fn a_topic_deleted_under_a_run_halts_and_a_reset_makes_it_anew() {
    let s = Scenario::new(TABLE);
    let run = s.start_and_backfill();
    kafka::delete_topic(&s.topic("t"));
    s.sql("INSERT INTO t VALUES (2)");
    let position = s.position();

    assert!(run.expect_halt("topic-missing").contains(&s.topic("t")));
    assert!(kafka::topics(&s.topic("t")).is_empty());
    assert!(!s.slot_has_reached(&position));
    s.command("reset", &["--yes"]).expect_exit(0);
    s.assert_topic_equals_table("t");
}

#[test]
fn a_topic_that_a_broker_does_not_know_for_a_moment_is_not_taken_for_deleted() {
    let mut s = after_a_first_run();
    let (broker, topic) = (s.proxy(Server::Kafka), s.topic("t"));
    let run = s.start();
    s.catch_up(&run);
    // The name follows its error code and its length in an answer to a request for metadata.
    let entry = |code: u8| [&[0, code, topic.len() as u8 + 1], topic.as_bytes()].concat();
    let (known, unknown, mut since) = (entry(0), entry(3), None);
    broker.intercept(move |answer| {
        if !answer.from_client && answer.kind == Kind::Kafka(3) && answer.contains(&topic) {
            let since = since.get_or_insert_with(Instant::now);
            if since.elapsed() < Duration::from_millis(500) {
                answer.replace(&known, &unknown);
            }
        }
        Verdict::Forward
    });
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), [1, 2]);
}

#[test]
fn a_topic_replaced_between_runs_halts_and_accepting_that_accepts_nothing_later() {
    let mut s = after_a_first_run();
    replace_topic(&s);
    let check = s.command("check", &[]);
    check.wait_until("the finding", || check.output().contains("deleted and created again"));
    s.sql("INSERT INTO t VALUES (2)");
    let halt = s.spawn().expect_halt("topic-missing");
    assert_eq!(s.records("t"), []);
    assert_remedy_refills(&mut s, &halt);

    replace_topic(&s);
    s.sql("INSERT INTO t VALUES (3)");
    s.spawn().expect_halt("topic-missing");
    s.set("topic.changes.accepted", "all");
    s.catch_up(&s.start());
    assert_eq!(column(&s.records("t"), "id"), [3]);
}

#[test]
fn a_topic_replaced_under_a_run_halts() {
    let mut s = Scenario::new(TABLE);
    let run = s.start_and_backfill();
    replace_topic(&s);
    let halt = run.expect_halt("topic-missing");
    assert!(halt.contains("deleted and created again"), "{halt}");
    assert_remedy_refills(&mut s, &halt);
}

#[test]
fn keys_stay_in_their_partitions_until_a_topics_growth_is_accepted() {
    let mut s = Scenario::new(TABLE);
    s.sql("INSERT INTO t SELECT g, 0 FROM generate_series(2, 50) g");
    s.set("topic.creation.default.partitions", 2);
    let places_after_an_update = |s: &Scenario, run: &Process| {
        s.sql("UPDATE t SET n = n + 1");
        s.catch_up(run);
        let mut places = BTreeMap::<_, BTreeSet<_>>::new();
        for record in s.records("t") {
            places.entry(record.key_bytes).or_default().insert(record.partition);
        }
        places.values().map(BTreeSet::len).max().unwrap()
    };
    let run = s.start_and_backfill();
    kafka::grow_topic(&s.topic("t"), 5);
    // By then the producer has heard of the new partitions too.
    let warning = run.wait_for_log("has grown from 2 to 5 partitions");
    assert_eq!(places_after_an_update(&s, &run), 1);
    run.stop();
    assert_eq!(places_after_an_update(&s, &s.start()), 1);
    s.assert_topic_equals_table("t");

    accept(&mut s, &warning);
    assert_eq!(places_after_an_update(&s, &s.start()), 2);
}

#[test]
fn accepting_a_topics_growth_does_not_accept_its_loss() {
    let mut s = after_a_first_run();
    kafka::grow_topic(&s.topic("t"), 2);
    s.sql("INSERT INTO t VALUES (2)");
    let run = s.start();
    accept(&mut s, &run.wait_for_log("has grown from 1 to 2 partitions"));
    run.stop();
    replace_topic(&s);
    s.sql("INSERT INTO t VALUES (3)");
    s.spawn().expect_halt("topic-missing");
}

#[test]
fn the_heartbeat_topic_may_be_replaced() {
    let mut s = Scenario::new(TABLE);
    s.set("heartbeat.interval.ms", 100);
    let topic = format!("__debezium-heartbeat.{}", s.name);
    s.start_and_backfill().stop();
    kafka::delete_topic(&topic);
    kafka::create_topic(&topic, 1, &[]);
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&s.start());
    assert_eq!(column(&s.records("t"), "id"), [1, 2]);
}

#[test]
fn a_reset_does_not_delete_a_topic_that_is_wrongly_named_as_the_state_topic() {
    let mut s = Scenario::new(TABLE);
    s.sql("INSERT INTO t SELECT g, 0 FROM generate_series(2, 50) g");
    s.set("topic.creation.default.partitions", 3);
    s.start_and_backfill().stop();
    let topic = s.topic("t");
    s.set("state.topic", &topic);
    for command in ["reset", "retire"] {
        s.command(command, &["--yes"]).wait_for_log("holds none of rowferry's records");
    }
    assert_eq!(s.records("t").len(), 50);
}

#[test]
fn a_keyless_tables_lost_topic_is_refilled_with_each_row_once() {
    let mut s = Scenario::new(
        "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t VALUES (1), (1), (2), (3)",
    );
    let (topic, run) = (s.topic("t"), s.start_and_backfill());
    let ask = |s: &Scenario| s.command("backfill", &["--topic", &topic]).expect_exit(0);
    let sent = |s: &Scenario| {
        let mut values = column(&s.records("t"), "v");
        values.sort_unstable();
        values
    };
    kafka::delete_topic(&topic);
    ask(&s);
    let halt = run.expect_halt("topic-missing");
    // As when a supervisor starts it again before the loss is accepted.
    ask(&s);
    s.spawn().expect_halt("topic-missing");
    s.sql("INSERT INTO t VALUES (4), (1); DELETE FROM t WHERE v = 2");
    s.sql("UPDATE t SET v = 5 WHERE v = 3");
    ask(&s);
    accept(&mut s, &halt);
    // An interrupted refill leaves aborted records.
    let broker = s.proxy(Server::Kafka);
    let own = topic.clone();
    let mut has_sent = false;
    broker.when(Verdict::Hold, move |it| {
        has_sent |= it.from_client && it.kind == Kind::PRODUCE && it.contains(&own);
        has_sent && it.from_client && it.kind == Kind::END_TRANSACTION
    });
    let run = s.spawn();
    run.wait_until("the refill's commit", || broker.intercepted() > 0);
    run.kill();
    broker.cut();
    broker.resume();
    s.sql("INSERT INTO t VALUES (9); DELETE FROM t WHERE v = 9");
    let run = s.start();
    run.wait_for_log("backfill complete");
    s.sql("INSERT INTO t VALUES (6)");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rrrrrc");
    assert_eq!(sent(&s), [1, 1, 1, 4, 5, 6]);

    // The topic has rows now, so a request no longer stands for the changes.
    run.stop();
    s.set("topic.changes.accepted", "all").sql("INSERT INTO t VALUES (7)");
    ask(&s);
    s.start().wait_for_log("backfill complete");
    assert_eq!(ops(&s.records("t")), "rrrrrccrrrrrrr");
}
