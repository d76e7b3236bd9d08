//! `tail` prints the records that its options choose.

use serde_json::{Value, json};

use super::{Converter, lines, on_topic};
use crate::harness::{CANARY, Process, Scenario, Server, kafka};

const ROWS: &str = "
    CREATE TABLE t (id int PRIMARY KEY, price numeric(4,2), day date);
    INSERT INTO t VALUES (1, 1.5, '2024-06-01'), (2, 2, NULL);";

#[track_caller]
fn tail(s: &Scenario, options: &[&str]) -> Vec<Value> {
    lines(&on_topic("tail", &s.topic("t"), &[options, &["--exit"]].concat()), 0)
}

#[test]
fn records_are_chosen_by_key_and_operation_under_every_converter() {
    for converter in Converter::ALL {
        let s = converter.scenario(ROWS);
        let run = s.start_and_backfill();
        s.sql("UPDATE t SET price = 3; DELETE FROM t WHERE id = 2");
        s.catch_up(&run);
        for (options, count) in [
            (&["--key", "2"][..], 4),
            (&["--key", r#"{"id": 1}"#], 2),
            (&["--key", "3"], 0),
            (&["--op", "u,d"], 3),
            (&["--op", "r", "--key", "1"], 1),
        ] {
            assert_eq!(tail(&s, options).len(), count, "{converter:?} {options:?}");
        }
        if matches!(converter, Converter::Avro | Converter::JsonWithSchemas) {
            let row = json!({"id": 1, "price": "1.50", "day": "2024-06-01"});
            assert_eq!(tail(&s, &[])[0]["value"]["after"], row);
        }
    }
}

#[test]
fn reading_starts_and_ends_where_it_is_told_to() {
    let s = Scenario::new(ROWS);
    let run = s.start_and_backfill();
    let time = s.db.value("SELECT clock_timestamp()");
    s.sql("INSERT INTO t VALUES (3), (4)");
    s.catch_up(&run);
    let third = s.records("t")[2].offset;
    let ids =
        |lines: Vec<Value>| Value::from_iter(lines.iter().map(|line| line["key"]["id"].clone()));
    assert_eq!(ids(tail(&s, &["--from-time", &time])), json!([3, 4]));
    assert_eq!(ids(tail(&s, &["--from-time", "2999-01-01"])), json!([]));
    assert_eq!(ids(tail(&s, &["--from-end"])), json!([]));
    let range = ["--from-offset", "0:1", "--to-offset", &third.to_string()];
    assert_eq!(ids(lines(&on_topic("tail", &s.topic("t"), &range), 0)), json!([2, 3]));

    let following = on_topic("tail", &s.topic("t"), &["--from-end"]);
    let mut id = 4;
    following.wait_until("a new record", || {
        id += 1;
        s.sql(&format!("INSERT INTO t VALUES ({id})"));
        !following.output().is_empty()
    });
    following.stop();
    assert!(lines(&following, 0)[0]["key"]["id"].as_i64() > Some(4));
}

#[test]
fn bad_input_is_refused_by_name() {
    let mut s = Scenario::new(ROWS);
    s.start_and_backfill().stop();
    let topic = s.topic("t");
    for command in ["tail", "replay"] {
        let refusal =
            |topic, options| on_topic(command, topic, options).expect_refusal("bad-config");
        assert!(refusal("no-such-topic", &[]).contains("no-such-topic"));
        assert!(refusal(&topic, &["--to-offset", "99"]).contains("offset 99"));
        assert!(refusal(&topic, &["--to-offset", "7:0"]).contains("partition 7"));
    }
    let time = on_topic("tail", &topic, &["--from-time", "noon"]);
    time.expect_exit(2);
    assert!(time.log().contains("ISO 8601"));

    kafka::produce(&topic, b"1", &[b"\xff", CANARY.as_bytes()].concat());
    for (command, options) in [("tail", &["--exit"][..]), ("replay", &[])] {
        let process = on_topic(command, &topic, options);
        process.expect_halt("undecodable-record");
        assert!(process.log().contains(&format!("topic {topic}, partition 0, offset 3")));
        assert_eq!(process.output().lines().count(), 2);
    }

    let _closed = s.closed_proxy(Server::Kafka);
    let on_closed =
        |command| Process::rowferry(&[command, &topic, "--bootstrap-servers", &s.bootstrap]);
    for process in [on_closed("tail"), on_closed("replay"), s.command("verify", &[])] {
        assert!(process.expect_halt("retries-exhausted").contains(&s.bootstrap));
    }
}
