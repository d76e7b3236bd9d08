//! Records that are not rows: heartbeats, transaction metadata and logical decoding messages.

use serde_json::json;

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY)";

#[test]
fn heartbeats_come_from_an_idle_database() {
    let mut s = Scenario::new(TABLE);
    s.set("heartbeat.interval.ms", 100);
    let (run, topic) = (s.start(), format!("__debezium-heartbeat.{}", s.name));
    run.wait_until("three heartbeats", || kafka::read_visible(&topic).len() >= 3);
    let beats = kafka::read_visible(&topic);
    assert_eq!((beats[0].partition, &beats[0].key), (0, &json!({"serverName": s.name})));
    assert!(beats[2].value["ts_ms"].as_i64().unwrap() > beats[0].value["ts_ms"].as_i64().unwrap());
}

#[test]
fn a_transactions_records_share_its_id_and_are_counted() {
    let mut s = Scenario::new(&format!(
        "{TABLE}; CREATE TABLE u (id int PRIMARY KEY); INSERT INTO t VALUES (0)"
    ));
    s.set("provide.transaction.metadata", true);
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1); INSERT INTO t VALUES (2)");
    s.catch_up(&run);

    let marks = kafka::read(&format!("{}.transaction", s.name));
    let [begin, end] = [&marks[0].value, &marks[1].value];
    assert_eq!(
        (marks.len(), &begin["status"], &end["event_count"]),
        (2, &json!("BEGIN"), &json!(3))
    );
    let counts = json!([{"data_collection": "public.t", "event_count": 2}, {"data_collection": "public.u", "event_count": 1}]);
    assert_eq!((&end["id"], &end["data_collections"]), (&begin["id"], &counts));
    let block =
        |total, own| json!({"id": begin["id"], "total_order": total, "data_collection_order": own});
    let blocks: Vec<_> =
        s.records("t").iter().map(|record| record.value["transaction"].clone()).collect();
    assert_eq!(blocks, [json!(null), block(1, 1), block(3, 2)]);
}

#[test]
fn each_message_arrives_once_inside_a_transaction_or_not() {
    let s = Scenario::new(TABLE);
    let emit = |transactional: bool, prefix: &str| {
        format!("SELECT pg_logical_emit_message({transactional}, '{prefix}', '{CANARY}')")
    };
    let run = s.start_and_backfill();
    s.sql(&emit(true, "committed"));
    s.sql(&format!("BEGIN; {}; {}; ROLLBACK", emit(true, "undone"), emit(false, "regardless")));
    let topic = format!("{}.message", s.name);
    run.wait_until("both messages", || kafka::read_visible(&topic).len() == 2);
    run.kill();
    s.sql(&emit(true, "later"));
    s.catch_up(&s.start());

    let prefixes: Vec<_> =
        kafka::read(&topic).iter().map(|record| record.key["prefix"].clone()).collect();
    assert_eq!(prefixes, ["committed", "regardless", "later"]);
}

#[test]
fn a_truncate_gives_a_record_if_it_is_not_skipped_and_is_still_drift() {
    let mut s = Scenario::new(TABLE).without_healing();
    s.set("skipped.operations", "none");
    s.start_and_backfill().kill();
    s.sql("TRUNCATE t; INSERT INTO t VALUES (1)");
    let run = s.start();
    s.catch_up(&run);
    run.wait_for_log("it was truncated");

    let records = s.records("t");
    let truncates: Vec<_> = records.iter().filter(|record| record.op() == "t").collect();
    assert_eq!((records.len(), truncates.len()), (2, 1));
    assert_eq!((&truncates[0].key_bytes, truncates[0].after()), (&None, &json!(null)));
}
