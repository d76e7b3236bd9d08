//! A backfill in parallel, on request, across kills and reconnects, and within its bounds.

use crate::harness::backfill::*;
use crate::harness::*;

on_both!(
    existing_rows_are_read_once_wherever_the_last_chunk_ends,
    a_restart_does_not_read_the_table_again,
    no_data_streams_without_the_existing_rows,
    changes_flow_while_a_killed_backfill_resumes_in_each_range,
    a_reconnect_with_a_chunk_in_hand_sends_no_chunk_twice,
    a_chunk_ends_at_its_byte_bound_and_the_next_starts_there,
    a_request_takes_effect_once_whether_the_pipeline_is_up_or_down,
);

fn with_rows<D: Database>(count: i64) -> Scenario<D> {
    let rows = format!("SELECT g, concat('v', g) FROM {} WHERE g > 0", D::series(0, count));
    Scenario::on(
        D::shared(),
        &format!("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t {rows}"),
    )
}

fn existing_rows_are_read_once_wherever_the_last_chunk_ends<D: Database>() {
    for count in [0, 1, 100, 101] {
        let mut s = with_rows::<D>(count);
        s.set("incremental.snapshot.chunk.size", 10);
        let _run = s.start_and_backfill();
        let records = s.records("t");
        assert_eq!(ops(&records), "r".repeat(count as usize));
        assert_ledger(&records, &s.rows("t"));
    }
}

fn a_restart_does_not_read_the_table_again<D: Database>() {
    let s = with_rows::<D>(3);
    s.start_and_backfill().stop();
    s.sql("INSERT INTO t (id) VALUES (4)");
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rrrc");
}

fn no_data_streams_without_the_existing_rows<D: Database>() {
    let mut s = with_rows::<D>(3);
    s.set("snapshot.mode", "no_data");
    let run = s.start();
    s.sql("INSERT INTO t (id) VALUES (4)");
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), [4]);
}

fn changes_flow_while_a_killed_backfill_resumes_in_each_range<D: Database>() {
    let mut s = Scenario::on(D::shared(), &wide::<D>());
    s.set("snapshot.max.rows.per.second", 1000);
    let run = s.start();
    let writer =
        Writer::start(s.connect(), |_| "UPDATE t SET v = v + 1 WHERE id % 4000 = 0".into());
    s.catch_up(&run);
    run.wait_until("some of the rows", || reads(&kafka::read_visible(&s.topic("t"))).len() >= 1000);
    run.kill();
    assert!(!run.log().contains("backfill complete"));
    let first = column(&reads(&kafka::read_visible(&s.topic("t"))), "id");
    assert!(!first.is_sorted(), "the table was read as one range");

    s.unset("snapshot.max.rows.per.second");
    let run = s.start_and_backfill();
    writer.finish();
    s.catch_up(&run);
    let mut ids = ids_read(&s, "t");
    ids.retain(|id| id % 4000 != 0);
    assert!(
        ids.into_iter().eq((1..=8000).filter(|id| id % 4000 != 0)),
        "a row was read twice or never"
    );
    s.assert_topic_equals_table("t");
}

fn a_reconnect_with_a_chunk_in_hand_sends_no_chunk_twice<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        &format!("{}; UPDATE t SET pad = 'marker' WHERE id = 3000", wide::<D>()),
    );
    s.set("incremental.snapshot.chunk.size", 500);
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    database.cut();
    run.wait_for_log("retrying");
    database.resume();
    run.wait_for_log("backfill complete");

    assert!(ids_read(&s, "t").into_iter().eq(1..=8000));
}

fn a_chunk_ends_at_its_byte_bound_and_the_next_starts_there<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, body {});
         INSERT INTO t SELECT g, repeat('x', CASE WHEN g > 20 THEN 200000 ELSE 10 END) FROM {}",
            D::dialect("text", "mediumtext"),
            D::series(1, 40)
        ),
    );
    s.set("snapshot.max.chunk.bytes", 300_000);
    s.start_and_backfill();

    let records = s.records("t");
    assert!(column(&records, "id").into_iter().eq(1..=40));
    // The rows of one chunk share the time at which they were read.
    let mut times: Vec<_> = records.iter().map(|record| &record.value["source"]["ts_us"]).collect();
    times.dedup();
    assert!(times.len() >= 10, "{} chunks", times.len());
}

fn a_request_takes_effect_once_whether_the_pipeline_is_up_or_down<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')",
    );
    s.set("snapshot.mode", "no_data");
    send_notices(&mut s);
    let run = s.start();
    request(&s, &["--table", &s.qualified("t"), "--where", "id > 2"]);
    run.wait_for_log("backfill complete");
    run.kill();
    request(&s, &["--table", &s.qualified("t"), "--where", "v = 'a'"]);
    s.start_and_backfill().kill();
    s.sql("INSERT INTO t VALUES (4, '')");
    s.catch_up(&s.start());

    let records = s.records("t");
    assert_eq!(column(&records, "id"), [3, 1, 4]);
    assert_eq!(records[0].value["source"]["snapshot"], "incremental");
    assert_eq!(notices(&s), ["STARTED", "TABLE_SCAN_COMPLETED", "COMPLETED"].repeat(2));
}
