//! No row value, key, cursor or password is shown. Each process's log is checked as it ends, too.

use serde_json::Value;

use crate::commands::{output_of, status};
use crate::harness::*;

on_both!(
    the_most_detailed_json_log_shows_no_value_or_password,
    a_record_too_large_halts_and_goes_through_once_the_limit_is_raised,
    the_status_shows_a_backfills_progress_and_no_cursor,
    no_error_with_a_row_in_hand_shows_any_of_it,
);

fn the_most_detailed_json_log_shows_no_value_or_password<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE t (id varchar(99) PRIMARY KEY, v varchar(99) DEFAULT '{CANARY}');
         INSERT INTO t (id) SELECT concat('{CANARY}', g) FROM {}",
            D::series(1, 5)
        ),
    );
    s.set("incremental.snapshot.chunk.size", 2).set("schema.change.policy", "evolve");
    let run = Process::spawn(
        Process::rowferry_command()
            .args(["run", &s.connector_file(), "--log-format", "json"])
            .envs([("ROWFERRY_BOOTSTRAP_SERVERS", &*s.bootstrap), ("ROWFERRY_LOG", "trace")]),
    );
    run.wait_for_log("backfill complete");
    s.sql("UPDATE t SET id = concat(id, 'x'); DELETE FROM t; TRUNCATE t");
    s.catch_up(&run);
    run.stop();

    let is_json = |line| serde_json::from_str::<Value>(line).unwrap()["level"].is_string();
    let log = run.log();
    assert!(log.lines().all(is_json));
    assert!(!log.contains(CANARY));
}

fn a_record_too_large_halts_and_goes_through_once_the_limit_is_raised<D: Database>() {
    let mut s = Scenario::on(D::shared(), "CREATE TABLE t (id int PRIMARY KEY, body text)");
    s.set("producer.override.max.request.size", 10_000);
    let run = s.start_and_backfill();
    s.sql(&format!("INSERT INTO t VALUES (1, 'small'), (2, repeat('{CANARY}', 2000))"));
    assert!(run.expect_halt("record-too-large").contains(&s.qualified("t")));
    assert_eq!(s.records("t"), []);

    s.unset("producer.override.max.request.size");
    s.catch_up(&s.start());
    assert_ledger(&s.records("t"), &s.rows("t"));
}

/// The converter, the registry and the broker each refuse a row, in turn.
fn no_error_with_a_row_in_hand_shows_any_of_it<D: Database>() {
    let (kind, unwritable) = D::dialect(("numeric(9, 2)", "'NaN'"), ("bigint unsigned", "~0"));
    let mut s = Scenario::on(
        D::shared(),
        &format!("CREATE TABLE t (id varchar(99) PRIMARY KEY, n {kind}, v text)"),
    );
    s.set("state.max.retries", 0);
    s.start_and_backfill().stop();
    s.sql(&format!("INSERT INTO t VALUES ('{CANARY}', {unwritable}, repeat('{CANARY}', 500))"));
    let assert_halts_unseen = |s: &Scenario<D>, code| {
        let run = Process::spawn(
            Process::rowferry_command()
                .args(["run", &s.connector_file(), "--bootstrap-servers", &s.bootstrap])
                .env("ROWFERRY_LOG", "trace"),
        );
        run.expect_halt(code);
        let stored = kafka::read_text(&s.state_topic());
        let stored: String = stored.iter().map(|record| record.value.to_string()).collect();
        for output in [run.log(), status(s).to_string(), stored] {
            assert!(output.contains(code) && !output.contains(CANARY), "{output}");
        }
        assert_eq!((run.output(), s.records("t")), (String::new(), vec![]));
    };
    assert_halts_unseen(&s, "unrepresentable-value");

    let (setting, mode) = D::dialect(
        ("decimal.handling.mode", "string"),
        ("bigint.unsigned.handling.mode", "precise"),
    );
    s.set(setting, mode).set("value.converter.auto.register.schemas", false);
    assert_halts_unseen(&s, "registry-refused");

    s.set("value.converter", "org.apache.kafka.connect.json.JsonConverter");
    s.set("producer.override.compression.type", "none");
    kafka::create_topic(&s.topic("t"), 1, &[("max.message.bytes", "4000")]);
    assert_halts_unseen(&s, "record-too-large");
}

fn the_status_shows_a_backfills_progress_and_no_cursor<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE t (id varchar(99) PRIMARY KEY); INSERT INTO t SELECT concat('{CANARY}', g) FROM {}; {}",
            D::series(1, 5000),
            D::dialect("ANALYZE t", "ANALYZE TABLE t")
        ),
    );
    s.set("incremental.snapshot.chunk.size", 10).set("snapshot.max.rows.per.second", 20);
    let run = s.start();
    let table = run.wait_for("some rows", || {
        Some(status(&s)["tables"][0].take()).filter(|table| table["rows_sent"].as_u64() > Some(0))
    });
    assert_eq!(table["backfill"], "reading");
    assert!(table["rows_estimate"].as_u64() > Some(2500));
    assert!(output_of(&s, "status", &[], 0).contains(&format!("{}: reading", s.qualified("t"))));
}
