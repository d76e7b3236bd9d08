//! Records that are too large for their topic or the producer.

use serde_json::json;

use crate::commands::{output_of, status};
use crate::harness::*;
use crate::worker::observe::Served;

on_both!(
    a_row_over_the_topics_limit_halts_and_goes_through_once_that_is_raised,
    dead_letters_stand_for_just_the_rows_that_the_broker_refuses,
);

/// Text of about so many bytes, which no codec can more than halve.
fn noise<D: Database>(bytes: i64) -> String {
    let joined = D::dialect(
        "string_agg(md5(g::text), '')",
        "group_concat(left(sha2(g, 256), 32) SEPARATOR '')",
    );
    format!("(SELECT {joined} FROM {})", D::series(1, bytes / 32))
}

fn scenario<D: Database>() -> Scenario<D> {
    let table = D::dialect(
        "CREATE TABLE t (id int PRIMARY KEY, body text)",
        "SET group_concat_max_len = 1 << 30; CREATE TABLE t (id int PRIMARY KEY, body longtext)",
    );
    Scenario::on(D::shared(), table)
}

fn keep_dead_letters<D: Database>(s: &mut Scenario<D>) -> String {
    let topic = format!("{}.dead", s.name);
    s.set("errors.tolerance", "all").set("errors.deadletterqueue.topic.name", &topic);
    topic
}

fn a_row_over_the_topics_limit_halts_and_goes_through_once_that_is_raised<D: Database>() {
    let s = scenario::<D>();
    s.start_and_backfill().stop();
    s.sql("INSERT INTO t VALUES (0, 'before')");
    s.sql(&format!("INSERT INTO t VALUES (1, concat('{CANARY}', {}))", noise::<D>(3_200_000)));
    s.sql("INSERT INTO t VALUES (2, 'after')");
    let message = s.spawn().expect_halt("record-too-large");
    for part in [&format!("table {} ", s.qualified("t")), "of 3200", "at log position"] {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(column(&s.records("t"), "id"), [0]);

    kafka::configure_topic(&s.topic("t"), "max.message.bytes", "4000000");
    s.catch_up(&s.start());
    assert_ledger(&s.records("t"), &s.rows("t"));
}

fn dead_letters_stand_for_just_the_rows_that_the_broker_refuses<D: Database>() {
    let mut s = scenario::<D>();
    let dead = keep_dead_letters(&mut s);
    s.set("errors.deadletterqueue.context.headers.enable", true);
    for side in ["key", "value"] {
        s.set(&format!("{side}.converter"), "org.apache.kafka.connect.json.JsonConverter");
        s.set(&format!("{side}.converter.schemas.enable"), false);
    }
    kafka::create_topic(&s.topic("t"), 1, &[("max.message.bytes", "100000")]);
    let (huge, large) = (noise::<D>(640_000), noise::<D>(160_000));
    s.sql(&format!("INSERT INTO t VALUES (1, concat('{CANARY}', {huge})), (2, 'small')"));
    let served = Served::start(&s, "");
    served.run.wait_for_log("backfill complete");
    // The fifth is as large as the fourth until it is compressed.
    s.sql(&format!("INSERT INTO t VALUES (3, 'small'), (4, {large}), (5, repeat('x', 160000))"));
    s.catch_up(&served.run);
    let restarts = || served.run.log().matches("starting again").count();
    let earlier_restarts = restarts();
    s.sql(&format!("INSERT INTO t VALUES (6, {huge}), (7, {huge})"));
    s.catch_up(&served.run);
    assert_eq!(restarts(), earlier_restarts, "rows that are beyond hope need no try");

    let records = kafka::read_text(&s.topic("t"));
    assert_eq!(column(&records, "id"), [2, 3, 5]);
    assert_whole_transactions(&records);
    let letters = kafka::read_text(&dead);
    let summary = |letter: &Record| json!([letter.key["id"], letter.value["op"]]);
    assert_eq!(
        json!(letters.iter().map(summary).collect::<Vec<_>>()),
        json!([[1, "r"], [4, "c"], [6, "c"], [7, "c"]])
    );
    let Record { value, headers, .. } = &letters[1];
    assert_eq!(value["table"], s.qualified("t"));
    assert!(value["size_bytes"].as_u64() > Some(160_000));
    assert!(value["position"].as_str().unwrap().contains(D::dialect(&['/'][..], &[':', '-', '='])));
    assert_eq!(headers["__connect.errors.topic"], s.topic("t").as_bytes());
    assert!(!letters[0].value.to_string().contains(CANARY));
    served.wait_for_metric("dead_letters_total", "", |count| count == 4.0);
    assert_eq!(status(&s)["drift"][0]["table"], s.qualified("t"));

    kafka::configure_topic(&s.topic("t"), "max.message.bytes", "1000000");
    output_of(&s, "backfill", &["--table", &s.qualified("t")], 0);
    served.run.wait_until("the rows", || kafka::read_visible_text(&s.topic("t")).len() == 10);
    assert_folds_to(&kafka::read_text(&s.topic("t")), &s.rows("t"));
}

#[test]
fn small_records_get_through_a_topic_whose_limit_is_below_a_batch() {
    let s = scenario::<Cluster>();
    kafka::create_topic(&s.topic("t"), 1, &[("max.message.bytes", "20000")]);
    s.sql("INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 3000) g");
    let run = s.start();
    run.wait_for_log("going on with batch.size=");
    run.wait_until("the rows", || kafka::read_visible(&s.topic("t")).len() >= 3000);
    assert_ledger(&s.records("t"), &s.rows("t"));
}

#[test]
fn a_dead_letter_leaves_out_a_key_that_is_too_large_and_can_stand_for_a_message() {
    let mut s = scenario::<Cluster>();
    let dead = keep_dead_letters(&mut s);
    s.set("message.key.columns", "public.t:body").set("producer.override.max.request.size", 50_000);
    s.sql("ALTER TABLE t REPLICA IDENTITY FULL");
    let run = s.start_and_backfill();
    s.sql(
        "INSERT INTO t VALUES (1, repeat('k', 60000)), (2, 'small');
         SELECT pg_logical_emit_message(true, 'note', repeat('m', 60000))",
    );
    s.catch_up(&run);

    assert_eq!(column(&s.records("t"), "id"), [2]);
    let stored = kafka::read_bytes(&dead);
    let summary = |letter: &Record| {
        let value: serde_json::Value =
            serde_json::from_slice(letter.value_bytes.as_ref().unwrap()).unwrap();
        json!([value["op"], value["key_omitted"], letter.key_bytes.is_some()])
    };
    assert_eq!(
        json!(stored.iter().map(summary).collect::<Vec<_>>()),
        json!([["c", true, false], ["m", false, true]])
    );
}
