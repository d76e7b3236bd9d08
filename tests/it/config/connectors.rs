//! The files in `connectors/`, each run with only its addresses and names replaced.

use serde_json::{Value, json};

use crate::harness::{Database, Process, Scenario, assert_folds_to, kafka, ops};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')";
const CHANGES: &str = "INSERT INTO t VALUES (2, 'b'); DELETE FROM t WHERE id = 1";

fn run_connector(file: &str, before: &str, changes: &str) -> (Scenario, Process) {
    run_in(Scenario::new(before), file, changes)
}

fn run_in<D: Database>(mut s: Scenario<D>, file: &str, changes: &str) -> (Scenario<D>, Process) {
    let file: Value = serde_json::from_str(file).unwrap();
    let config = file["config"].as_object().unwrap();
    let is_local = |key: &str| {
        key.starts_with("database.")
            || key.ends_with(".url")
            || ["slot.name", "topic.prefix"].contains(&key)
    };
    for (key, value) in config {
        if is_local(key) {
            // The scenario has its own value, which shows that the key is spelled right.
            assert!(s.is_set(key), "{key}");
        } else {
            let value = value.as_str().unwrap().replace("shop", &s.name);
            s.set(key, value);
        }
    }
    let run = s.start_and_backfill();
    s.sql(changes);
    s.catch_up(&run);
    assert!(!run.log().contains("WARN"), "{}", run.log());
    (s, run)
}

#[test]
fn the_avro_connector_copies_a_table() {
    let file = include_str!("../../../connectors/postgres-avro.json");
    let (s, _run) = run_connector(file, TABLE, CHANGES);
    s.assert_topic_equals_table("t");
}

#[test]
fn the_mysql_connector_copies_a_table() {
    let file = include_str!("../../../connectors/mysql-avro.json");
    let (s, _run) = run_in(Scenario::mysql(TABLE), file, CHANGES);
    s.assert_topic_equals_table("t");
}

#[test]
fn the_json_connector_writes_envelopes_without_schemas() {
    let file = include_str!("../../../connectors/postgres-json.json");
    let (s, _run) = run_connector(file, TABLE, CHANGES);
    let records = kafka::read_text(&s.topic("t"));
    assert_eq!(ops(&records), "rcd-");
    assert_folds_to(&records, &s.rows("t"));
}

#[test]
fn the_flat_connector_writes_rows_and_tombstones() {
    let file = include_str!("../../../connectors/postgres-flat.json");
    let (s, _run) = run_connector(file, TABLE, CHANGES);
    let mut records = kafka::read_text(&s.topic("t"));
    for record in &mut records[..2] {
        let time = record.value.as_object_mut().unwrap().remove("__source_ts_ms");
        assert!(time.unwrap().is_i64());
    }
    let pairs: Value = records.iter().map(|record| json!([record.key, record.value])).collect();
    let expected = json!([
        [{"id": 1}, {"id": 1, "v": "a", "__op": "r"}],
        [{"id": 2}, {"id": 2, "v": "b", "__op": "c"}],
        [{"id": 1}, null],
    ]);
    assert_eq!((pairs, &records[2].value_bytes), (expected, &None));
}

#[test]
fn the_outbox_connector_writes_each_event_to_its_aggregates_topic() {
    let before = r#"
        CREATE TABLE outbox (
            id int PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb);
        CREATE TABLE orders (id int PRIMARY KEY);
        INSERT INTO outbox VALUES (1, 'order', 'o1', 'Placed', '{"total": 5}')"#;
    let changes = r#"
        INSERT INTO orders VALUES (1);
        INSERT INTO outbox VALUES
            (2, 'order', 'o1', 'Paid', '{}'), (3, 'customer', 'c1', 'Joined', '{"name": "Ada"}');
        DELETE FROM outbox"#;
    let file = include_str!("../../../connectors/postgres-outbox.json");
    let (s, _run) = run_connector(file, before, changes);
    let events = |aggregate: &str| -> Value {
        let records = kafka::read_text(&format!("{}.events.{aggregate}", s.name));
        let event = |record: &kafka::Record| {
            let header = |name| str::from_utf8(&record.headers[name]).unwrap();
            json!([header("id"), header("type"), record.key, record.value])
        };
        records.iter().map(event).collect()
    };
    assert_eq!(
        events("order"),
        json!([["1", "Placed", "o1", {"total": 5}], ["2", "Paid", "o1", {}]])
    );
    assert_eq!(events("customer"), json!([["3", "Joined", "c1", {"name": "Ada"}]]));
    assert!(kafka::topics(&s.topic("")).is_empty());
}
