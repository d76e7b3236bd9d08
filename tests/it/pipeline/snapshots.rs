//! The first load of existing rows, in each `snapshot.mode`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::*;

fn with_rows(count: u32) -> Scenario {
    Scenario::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v text);
         INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, {count}) g"
    ))
}

#[test]
fn initial_only_ends_by_itself_and_leaves_no_slot_to_hold_log() {
    let mut s = with_rows(3);
    s.set("snapshot.mode", "initial_only");
    s.spawn().expect_exit(0);
    assert_eq!(s.slot("slot_name"), None);
    s.spawn().expect_exit(0);
    assert_ledger(&s.records("t"), &s.rows("t"));
}

#[test]
fn a_crash_between_the_slot_and_the_first_chunk_still_backfills() {
    // First before rowferry hears that the slot exists, then before it hears that the stream is up.
    for request in ["pg_create_logical_replication_slot", "START_REPLICATION"] {
        let mut s = with_rows(50);
        let postgres = s.proxy(Server::Postgres);
        let mut asked = false;
        postgres.when(Verdict::Hold, move |m| {
            asked |= m.contains(request);
            asked && !m.from_client && [Kind::DATA_ROW, Kind::STREAM_START].contains(&m.kind)
        });
        let run = s.spawn();
        run.wait_until("the slot", || postgres.intercepted() > 0);
        run.kill();
        assert!(s.slot("slot_name").is_some());
        assert_eq!(kafka::read_visible(&s.topic("t")), []);
        postgres.cut();
        postgres.resume();

        let _run = s.start_and_backfill();
        assert_ledger(&s.records("t"), &s.rows("t"));
    }
}

#[test]
fn a_large_first_position_and_a_frame_at_zero_do_not_stall_the_backfill() {
    let mut cluster = Cluster::private(&[]);
    cluster.stop();
    cluster.run_on_data("pg_resetwal", &["--next-wal-file=000000010000ABCD00000000"]);
    cluster.start();
    let mut s = Scenario::on(cluster, "CREATE TABLE t (id int PRIMARY KEY)");
    s.sql("INSERT INTO t SELECT generate_series(1, 100)");
    assert!(s.position().starts_with("ABCD/"));
    s.set("incremental.snapshot.chunk.size", 10);
    let postgres = s.proxy(Server::Postgres);
    let (zeroed, was_zeroed) = std::sync::mpsc::channel();
    let mut zeroed = Some(zeroed);
    postgres.intercept(move |message| {
        if let Some(zeroed) = zeroed.take_if(|_| message.kind == Kind::Keepalive) {
            message.bytes[6..14].fill(0);
            zeroed.send(()).unwrap();
        }
        Verdict::Forward
    });

    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (101)");
    s.catch_up(&run);
    assert_eq!(was_zeroed.try_recv(), Ok(()));
    assert_ledger(&s.records("t"), &s.rows("t"));
}

#[test]
fn always_reads_the_tables_again_at_each_start() {
    let mut s = with_rows(2);
    s.set("snapshot.mode", "always");
    s.start_and_backfill().stop();
    s.start_and_backfill();
    assert_eq!(column(&s.records("t"), "id"), [1, 2, 1, 2]);
}

#[test]
fn always_reads_the_tables_again_though_the_first_commit_fails() {
    let mut s = with_rows(2);
    s.set("snapshot.mode", "always");
    s.start_and_backfill().stop();
    let (postgres, broker) = (s.proxy(Server::Postgres), s.proxy(Server::Kafka));
    let is_streaming = Arc::new(AtomicBool::new(false));
    let seen = is_streaming.clone();
    postgres.intercept(move |message| {
        seen.fetch_or(message.contains("START_REPLICATION"), Ordering::SeqCst);
        Verdict::Forward
    });
    broker.when(Verdict::Drop, move |m| {
        is_streaming.load(Ordering::SeqCst) && m.kind == Kind::END_TRANSACTION && m.from_client
    });
    let run = s.spawn();
    run.wait_for_log("outcome is unknown");
    broker.resume();
    run.wait_for_log("backfill complete");
    assert_eq!(column(&s.records("t"), "id"), [1, 2, 1, 2]);
}

#[test]
fn the_first_load_can_be_limited_to_some_tables_and_rows_while_all_changes_flow() {
    let mut s = with_rows(3);
    s.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)");
    s.set("snapshot.include.collection.list", "public.t");
    s.set("snapshot.select.statement.overrides", "public.t");
    let statement = "snapshot.select.statement.overrides.public.t";
    s.set(statement, "SELECT * FROM public.t WHERE absent > 1");
    assert!(s.spawn().expect_refusal("bad-config").contains(statement));
    s.assert_nothing_created();

    s.set(statement, "SELECT * FROM public.t WHERE t.id > 1 ORDER BY id DESC");
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t (id) VALUES (0); INSERT INTO u VALUES (2)");
    s.catch_up(&run);
    assert_eq!(column(&s.records("t"), "id"), [2, 3, 0]);
    assert_eq!(column(&s.records("u"), "id"), [2]);
}
