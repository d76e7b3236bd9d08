//! A key keeps its bytes, and so its partition, when its schema is registered again.

use std::collections::BTreeSet;

use serde_json::json;

use crate::commands::verify::assert_equal;
use crate::harness::*;

on_both!(
    keys_keep_the_id_that_is_stored_with_their_topic,
    with_no_id_stored_keys_keep_the_one_in_their_topics_records,
    with_no_id_stored_and_no_record_left_keys_keep_the_one_of_their_exact_schema,
);

fn scenario<D: Database>(partitions: i32) -> Scenario<D> {
    let s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0 FROM {}",
            D::series(1, 100)
        ),
    );
    kafka::create_topic(&s.topic("t"), partitions, &[]);
    s
}

/// Registers the key's schema with a `doc`, and gives its id.
fn document<D: Database>(s: &Scenario<D>, doc: &str) -> u32 {
    let (topic, fields) = (s.topic("t"), json!([{"name": "id", "type": "int"}]));
    let schema =
        json!({"type": "record", "name": "Key", "namespace": topic, "doc": doc, "fields": fields});
    let request =
        ureq::post(format!("{}/subjects/{topic}-key/versions", variable("TEST_REGISTRY")));
    let body = json!({"schema": schema.to_string()}).to_string();
    request.content_type("application/json").send(body).unwrap();
    let latest = registry_get(&format!("/subjects/{topic}-key/versions/latest"));
    latest["id"].as_u64().unwrap().try_into().unwrap()
}

/// Each key's bytes, with its partition.
fn places(records: &[Record]) -> BTreeSet<(Vec<u8>, i32)> {
    records.iter().map(|record| (record.key_bytes.clone().unwrap(), record.partition)).collect()
}

/// Leaves the topic's marker as the first release wrote it.
fn forget_stored_ids<D: Database>(s: &Scenario<D>) {
    let key = format!("topic:{}", s.topic("t"));
    let records = kafka::read_text(&s.state_topic());
    let mut marker = records.into_iter().rfind(|record| record.key == key).unwrap().value;
    marker.as_object_mut().unwrap().remove("key_schemas");
    kafka::produce(&s.state_topic(), key.as_bytes(), marker.to_string().as_bytes());
}

fn expire_records<D: Database>(s: &Scenario<D>) {
    let end = s.records("t").last().unwrap().offset + 1;
    kafka::delete_records_before(&s.topic("t"), end);
}

/// Backfills, does `meanwhile` and registers the schema again, and then changes every row.
#[track_caller]
fn assert_no_key_moves<D: Database>(s: &Scenario<D>, meanwhile: impl Fn(&Scenario<D>)) -> Process {
    s.start_and_backfill().stop();
    let before = places(&s.records("t"));
    assert_eq!(before.len(), 100);
    meanwhile(s);
    let id = document(s, "The order's number");
    assert!(before.iter().all(|(key, _)| key[1..5] != id.to_be_bytes()), "the id is not new");

    let run = s.start();
    s.sql("UPDATE t SET n = 1; DELETE FROM t WHERE id <= 10");
    s.catch_up(&run);
    let records = s.records("t");
    assert_eq!(ops(&records).matches(['u', '-']).count(), 110);
    assert_eq!(places(&records).difference(&before).count(), 0, "keys that have moved");
    run
}

// A schema that is registered before the first run is used, and is not the exact one.

fn keys_keep_the_id_that_is_stored_with_their_topic<D: Database>() {
    let s = scenario::<D>(1);
    document(&s, "A number");
    assert_no_key_moves(&s, expire_records);
}

fn with_no_id_stored_keys_keep_the_one_in_their_topics_records<D: Database>() {
    let s = scenario::<D>(6);
    document(&s, "A number");
    let _run = assert_no_key_moves(&s, forget_stored_ids);
    assert_equal(&s);
}

fn with_no_id_stored_and_no_record_left_keys_keep_the_one_of_their_exact_schema<D: Database>() {
    assert_no_key_moves(&scenario::<D>(1), |s| {
        forget_stored_ids(s);
        expire_records(s);
    });
}
