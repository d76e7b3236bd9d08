//! A zero date in a NOT NULL column arrives as null, never as a date that the row does not hold.

use serde_json::{Value, json};

use crate::commands::verify::assert_equal;
use crate::harness::*;

const TABLE: &str = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';
    CREATE TABLE t (id int PRIMARY KEY, d date NOT NULL,
        dt datetime NOT NULL DEFAULT '2000-01-01 00:00:00', ts timestamp NOT NULL);
    INSERT INTO t VALUES (1, '1970-01-02', '1970-01-01 00:00:01', '1970-01-01 00:00:01')";
const ZEROS: &str = "INSERT INTO t VALUES (2, '0000-00-00', '0000-00-00', '0000-00-00'),
    (3, '2024-00-15', '2023-02-31 10:00:00', '0000-00-00')";

fn real(id: i64) -> Value {
    json!({"id": id, "d": 1, "dt": 1000, "ts": "1970-01-01T00:00:01Z"})
}

fn nulls(id: i64) -> Value {
    json!({"id": id, "d": null, "dt": null, "ts": null})
}

fn images(s: &Scenario<Mysql>) -> Vec<Value> {
    s.records("t").iter().map(|record| record.after().clone()).collect()
}

#[test]
fn a_backfill_sends_null() {
    let s = Scenario::mysql(&format!("{TABLE}; {ZEROS}"));
    let _run = s.start_and_backfill();
    assert_eq!(images(&s), [real(1), nulls(2), nulls(3)]);
    assert_equal(&s);
}

#[test]
fn the_stream_sends_null_and_the_field_stays_optional_after_a_restart() {
    let s = Scenario::mysql(TABLE);
    let run = s.start_and_backfill();
    s.sql(ZEROS);
    s.catch_up(&run);
    run.kill();

    let run = s.start();
    s.sql("INSERT INTO t SELECT 4, d, dt, ts FROM t WHERE id = 1; DELETE FROM t WHERE id = 2");
    s.catch_up(&run);
    assert_eq!(images(&s)[..4], [real(1), nulls(2), nulls(3), real(4)]);
    assert_eq!(*s.records("t")[4].before(), nulls(2));
    let versions = registry_get(&format!("/subjects/{}-value/versions", s.topic("t")));
    assert_eq!(versions, json!([1, 2]));
    assert_equal(&s);
}

#[test]
fn a_stand_in_is_sent_on_request() {
    let mut s = Scenario::mysql(&format!("{TABLE}; {ZEROS}"));
    s.set("zero.date.handling.mode", "replace").start_and_backfill().stop();
    let expected =
        json!({"id": 2, "d": 0, "dt": 946_684_800_000_i64, "ts": "1970-01-01T00:00:00Z"});
    assert_eq!(images(&s)[1], expected);
}
