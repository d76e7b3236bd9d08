//! A backfill under writes: changes that overtake a chunk, and chunks that would overtake changes.

use crate::harness::backfill::*;
use crate::harness::*;

on_both!(
    an_update_a_delete_and_a_key_change_drop_their_rows_from_a_waiting_chunk,
    a_truncate_discards_the_last_chunk_and_the_table_is_read_again,
    a_last_chunk_that_is_discarded_does_not_finish_its_table,
    a_hot_table_finishes_and_no_key_goes_back_in_time,
    a_column_added_between_chunks_flows_and_a_dropped_one_halts,
    a_locked_table_holds_up_neither_the_stream_nor_other_tables,
    an_outbox_repeats_no_event_and_loses_none_even_across_a_kill,
    an_outbox_repeats_none_of_very_many_events_that_overtake_its_backfill,
    events_during_a_keyless_outboxs_backfill_show_as_drift,
    each_keyless_row_arrives_once_under_steady_writes_and_a_kill,
    changes_that_a_keyless_read_did_not_see_follow_its_rows,
    a_keyless_table_past_the_size_limit_halts_until_at_least_once_is_chosen,
);

fn an_update_a_delete_and_a_key_change_drop_their_rows_from_a_waiting_chunk<D: Database>() {
    let mut s = Scenario::on(D::shared(), FOUR_ROWS);
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("UPDATE t SET v = 'new' WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET id = 9 WHERE id = 3");
    s.catch_up(&run);
    database.resume();
    run.wait_for_log("backfill complete");

    assert_eq!(ops(&s.records("t")), "ud-d-cr");
    s.assert_topic_equals_table("t");
}

fn a_truncate_discards_the_last_chunk_and_the_table_is_read_again<D: Database>() {
    let mut s = Scenario::on(D::shared(), FOUR_ROWS);
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("TRUNCATE t; INSERT INTO t VALUES (2, 'again')");
    s.catch_up(&run);
    database.resume();
    run.wait_for_log("backfill complete");

    assert_eq!(ops(&s.records("t")), "cr");
    s.assert_topic_equals_table("t");
}

fn a_last_chunk_that_is_discarded_does_not_finish_its_table<D: Database>() {
    let mut s = Scenario::on(D::shared(), FOUR_ROWS);
    s.set("incremental.snapshot.chunk.size", 4);
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    // More keys than the drop cap, which is ten chunks' worth.
    let late = D::series(100, 200);
    s.db.transaction(&format!(
        "UPDATE t SET v = 'new' WHERE id = 2; INSERT INTO t SELECT g, 'late' FROM {late}"
    ));
    run.wait_for_log("after too many changes at once");
    database.resume();
    run.wait_for_log("backfill complete");

    assert_eq!(ids_read(&s, "t"), [1, 2, 3, 4]);
    s.assert_topic_equals_table("t");
}

fn a_hot_table_finishes_and_no_key_goes_back_in_time<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0 FROM {}",
            D::series(1, 300)
        ),
    );
    s.set("incremental.snapshot.chunk.size", 5).set("snapshot.mode", "no_data");
    let run = s.start();
    // Each transaction alone passes the drop cap.
    let writer = Writer::start(s.connect(), |n| format!("UPDATE t SET n = {n} WHERE id % 5 = 0"));
    request(&s, &["--table", &s.qualified("t")]);
    run.wait_for_log("backfill complete");
    writer.finish();
    s.catch_up(&run);

    assert_never_goes_back(&s.records("t"));
    s.assert_topic_equals_table("t");
}

fn a_column_added_between_chunks_flows_and_a_dropped_one_halts<D: Database>() {
    for (change, halts) in [("ADD w int", false), ("DROP v", true)] {
        let mut s = Scenario::on(
            D::shared(),
            "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'marker'), (3, 'c')",
        ).halting();
        s.set("incremental.snapshot.chunk.size", 1).set("snapshot.max.pending.chunks", 1);
        let (run, database) = start_with_chunk_held(&mut s, "marker");
        s.sql(&format!("ALTER TABLE t {change}"));
        database.resume();
        if halts {
            assert!(run.expect_halt("schema-change").contains("column v"));
            assert_eq!(ids_read(&s, "t"), [1]);
        } else {
            run.wait_for_log("backfill complete");
            assert_eq!(ids_read(&s, "t"), [1, 2, 3]);
            assert_eq!(s.records("t")[2].after(), &s.rows("t")[2]);
        }
    }
}

fn a_locked_table_holds_up_neither_the_stream_nor_other_tables<D: Database>() {
    let mut s = Scenario::on(
        D::own(),
        &format!("{FOUR_ROWS}; CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)"),
    );
    s.set("snapshot.mode", "no_data").set("snapshot.max.threads", 1);
    let run = s.start();
    let holder = s.connect();
    holder.sql(D::dialect("BEGIN; LOCK TABLE t", "LOCK TABLES t WRITE"));
    request(&s, &["--table", &s.qualified("t"), "--table", &s.qualified("u")]);
    run.wait_for_log(&format!("backfilled {}", s.qualified("u")));
    s.sql("INSERT INTO u VALUES (2)");
    s.catch_up(&run);
    assert_eq!((ops(&s.records("u")), ops(&s.records("t"))), ("rc".into(), String::new()));

    holder.sql(D::dialect("COMMIT", "UNLOCK TABLES"));
    run.wait_for_log("backfill complete");
    s.assert_topic_equals_table("t");
}

/// An outbox with two events, and their topic.
fn outbox<D: Database>() -> (Scenario<D>, String) {
    let mut s = Scenario::on(D::shared(),
        "CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, aggregateid text, payload text);
         INSERT INTO outbox VALUES (1, 'a', 'k', 'marker'), (90000, 'a', 'k', 'old')",
    );
    let topic = s.topic("events");
    s.set("transforms", "outbox")
        .set("transforms.outbox.type", "io.debezium.transforms.outbox.EventRouter");
    s.set("transforms.outbox.route.topic.replacement", &topic);
    (s, topic)
}

fn an_outbox_repeats_no_event_and_loses_none_even_across_a_kill<D: Database>() {
    let (mut s, topic) = outbox::<D>();
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("INSERT INTO outbox VALUES (2, 'a', 'k', 'kept'), (3, 'a', 'k', 'deleted'); DELETE FROM outbox WHERE id = 3");
    s.catch_up(&run);
    run.kill();
    database.resume();
    s.start_and_backfill();

    let payloads: Vec<_> = kafka::read(&topic).into_iter().map(|record| record.value).collect();
    assert_eq!(payloads, ["kept", "deleted", "marker", "old"]);
}

fn an_outbox_repeats_none_of_very_many_events_that_overtake_its_backfill<D: Database>() {
    let (mut s, topic) = outbox::<D>();
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql(&format!("INSERT INTO outbox SELECT g, 'a', 'k', 'new' FROM {}", D::series(2, 34_001)));
    s.catch_up(&run);
    run.kill();
    database.resume();
    s.start_and_backfill();
    assert_eq!(kafka::read_bytes(&topic).len(), 34_002);
}

fn events_during_a_keyless_outboxs_backfill_show_as_drift<D: Database>() {
    let (mut s, _) = outbox::<D>();
    s.sql(D::dialect(
        "ALTER TABLE outbox DROP CONSTRAINT outbox_pkey",
        "ALTER TABLE outbox DROP PRIMARY KEY",
    ));
    let (run, _database) = start_with_chunk_held(&mut s, "marker");
    s.sql("INSERT INTO outbox VALUES (2, 'a', 'k', 'deleted'); DELETE FROM outbox WHERE id = 2");
    run.wait_for_log("misses events whose rows are gone");
}

fn keyless_log<D: Database>() -> Scenario<D> {
    let rows = format!("SELECT -g % 10, 'marker' FROM {}", D::series(1, 3000));
    Scenario::on(
        D::shared(),
        &format!("CREATE TABLE log (n int, note text); INSERT INTO log {rows}"),
    )
}

fn each_keyless_row_arrives_once_under_steady_writes_and_a_kill<D: Database>() {
    let mut s = keyless_log::<D>();
    let writer = Writer::start(s.connect(), |n| format!("INSERT INTO log VALUES ({n}, '')"));
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.catch_up(&run);
    run.kill();
    assert_eq!(s.records("log"), []);

    database.resume();
    hold_chunk(&database, "marker");
    let run = s.start();
    run.wait_until("the second read", || database.intercepted() > 0);
    s.sql("INSERT INTO log VALUES (0, 'after the snapshot')");
    s.catch_up(&run);
    database.resume();
    run.wait_for_log("backfill complete");
    writer.finish();
    s.catch_up(&run);

    assert_ledger(&s.records("log"), &s.rows("log"));
}

fn changes_that_a_keyless_read_did_not_see_follow_its_rows<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        "CREATE TABLE log (n int, note text); INSERT INTO log VALUES (1, 'marker'), (2, '')",
    );
    s.sql(D::dialect("ALTER TABLE log REPLICA IDENTITY FULL", ""));
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("UPDATE log SET n = 3 WHERE n = 1");
    s.catch_up(&run);
    database.resume();
    run.wait_for_log("backfill complete");

    let records = s.records("log");
    assert_eq!((ops(&records), column(&records, "n")), ("rru".into(), vec![1, 2, 3]));
    assert_eq!(records[0].key_bytes, None);
}

fn a_keyless_table_past_the_size_limit_halts_until_at_least_once_is_chosen<D: Database>() {
    let mut s = keyless_log::<D>();
    s.set("snapshot.keyless.max.bytes", 10_000);
    assert!(s.spawn().expect_halt("keyless-too-large").contains(&s.qualified("log")));
    assert_eq!(s.records("log"), []);

    s.set("snapshot.keyless.oversize", "at_least_once");
    s.start_and_backfill();
    assert_ledger(&s.records("log"), &s.rows("log"));
}
