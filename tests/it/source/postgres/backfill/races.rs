//! Changes that overtake a chunk, and chunks that would overtake changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::*;

const LARGE_VALUE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, body text);
    ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    INSERT INTO t VALUES (1, 0, 'marker' || repeat('x', 20000)), (5, 0, 'other' || repeat('y', 20000))";

#[test]
fn an_update_that_lacks_a_large_value_does_not_drop_the_only_whole_copy() {
    let mut s = Scenario::new(LARGE_VALUE);
    s.set("unchanged.toast.handling", "placeholder");
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("UPDATE t SET n = 1 WHERE id = 1");
    s.catch_up(&run);
    database.resume();
    run.wait_for_log("backfill complete");

    assert_eq!(ops(&s.records("t")), "urr");
    s.assert_topic_equals_table("t");
}

#[test]
fn a_row_that_moves_behind_the_cursor_without_its_large_value_is_read_again() {
    let mut s = Scenario::new(LARGE_VALUE);
    s.set("unchanged.toast.handling", "placeholder").set("incremental.snapshot.chunk.size", 1);
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("UPDATE t SET id = 0 WHERE id = 5");
    s.catch_up(&run);
    database.resume();
    run.wait_for_log("backfill complete");

    s.assert_topic_equals_table("t");
}

#[test]
fn a_commit_that_queries_cannot_see_yet_is_not_overwritten_even_after_a_restart() {
    let mut s = Scenario::on(Cluster::private(&["synchronous_commit = local"]), FOUR_ROWS);
    s.set("snapshot.mode", "no_data");
    let database = s.proxy(Server::Postgres);
    let run = s.start();
    let admin = s.cluster.connect("postgres");
    let name_standby = |name: &str| {
        admin.sql(&format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"));
        admin.sql("SELECT pg_reload_conf()");
        wait_until("the setting", || admin.value("SHOW synchronous_standby_names") == name);
    };
    name_standby("absent");
    // The checkpointer is what tells committing sessions of the standby.
    admin.sql("CHECKPOINT");
    let writer = s.connect();
    let writer = thread::spawn(move || {
        writer.sql("SET synchronous_commit = on; UPDATE t SET v = 'new' WHERE id = 1");
    });
    run.wait_until("the update to be delivered", || s.records("t").len() == 1);
    assert_eq!(s.db.value("SELECT v FROM t WHERE id = 1"), "marker");
    run.kill();

    // Counts the looks at the server, so that the backfill is known to have had its chance.
    request(&s, &["--table", "public.t"]);
    let run = s.start();
    run.wait_for_log("backfilling public.t");
    let looks = Arc::new(AtomicUsize::new(0));
    let counter = looks.clone();
    database.intercept(move |message| {
        let is_look = usize::from(message.kind == Kind::DATA_ROW);
        counter.fetch_add(is_look, Ordering::SeqCst);
        Verdict::Forward
    });
    run.wait_until("many looks", || {
        looks.load(Ordering::SeqCst) > 100 || run.log().contains("backfill complete")
    });
    name_standby("");
    writer.join().unwrap();
    run.wait_for_log("backfill complete");

    s.assert_topic_equals_table("t");
}

#[test]
fn a_prepared_transaction_that_commits_under_a_waiting_chunk_drops_its_row() {
    let mut s = Scenario::on(Cluster::private(&["max_prepared_transactions = 1"]), FOUR_ROWS);
    s.set("snapshot.mode", "no_data");
    s.start().stop();
    s.sql("BEGIN; UPDATE t SET v = 'new' WHERE id = 2; PREPARE TRANSACTION 'p'");
    request(&s, &["--table", "public.t"]);
    let (run, database) = start_with_chunk_held(&mut s, "marker");
    s.sql("COMMIT PREPARED 'p'");
    s.catch_up(&run);
    database.resume();
    run.wait_for_log("backfill complete");

    assert_eq!(ops(&s.records("t")), "urrr");
    s.assert_topic_equals_table("t");
}

#[test]
fn a_chunk_waits_for_asynchronous_commits_that_it_has_seen() {
    let cluster = Cluster::private(&["synchronous_commit = off", "wal_writer_delay = 3s"]);
    let mut s = Scenario::on(
        cluster,
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)",
    );
    s.set("snapshot.mode", "no_data");
    let database = s.proxy(Server::Postgres);
    let run = s.start();
    database.when(Verdict::Hold, |message| message.contains("LOCK TABLE"));
    request(&s, &["--table", "public.t"]);
    run.wait_until("a read to start", || database.intercepted() > 0);
    s.sql("UPDATE t SET n = 1");
    s.sql("UPDATE t SET n = 2");
    database.resume();
    run.wait_for_log("backfill complete");
    s.catch_up(&run);

    assert_eq!(column(&s.records("t"), "n"), [1, 2, 2]);
}

#[test]
fn unflushed_log_on_an_idle_server_does_not_hold_a_chunk_back() {
    // Nothing here flushes the log unasked: the background writer's own record waits for its delay.
    let cluster = Cluster::private(&["autovacuum = off", "bgwriter_delay = 10s"]);
    let mut s =
        Scenario::on(cluster, &format!("{FOUR_ROWS}; CREATE TABLE other (id int PRIMARY KEY)"));
    s.set("snapshot.mode", "no_data").set("table.include.list", "public.t");
    let database = s.proxy(Server::Postgres);
    let run = s.start();
    database.when(Verdict::Hold, |message| message.contains("LOCK TABLE"));
    request(&s, &["--table", "public.t"]);
    run.wait_until("a read to start", || database.intercepted() > 0);
    let open = s.connect();
    open.sql("BEGIN; INSERT INTO other VALUES (1)");
    let transactions = || s.db.value("SELECT pg_snapshot_xmax(pg_current_snapshot())");
    let before = transactions();
    database.resume();
    run.wait_for_log("backfill complete");

    assert_eq!(ids_read(&s, "t"), [1, 2, 3, 4]);
    assert_ne!(transactions(), before, "the log was flushed by something else");
}

#[test]
fn it_backfills_from_a_standby_under_writes() {
    let mut s = Scenario::on(
        Cluster::newest(&["hot_standby_feedback = on"]),
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0 FROM generate_series(1, 2000) g;
         CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES (0);
         CREATE PUBLICATION dbz_publication FOR TABLE t, log",
    );
    let standby = s.cluster.standby();
    s.point_at(Server::Postgres, standby.port);
    s.set("incremental.snapshot.chunk.size", 50);
    let writer = Writer::start(s.connect(), |n| {
        format!("UPDATE t SET n = {n} WHERE id % 97 = {n} % 97; INSERT INTO log VALUES ({n})")
    });
    let run = s.spawn();
    // A slot on a standby is ready only once the primary has logged its running transactions.
    let primary = s.cluster.connect("postgres");
    run.wait_until("the slot", || {
        primary.sql("SELECT pg_log_standby_snapshot()");
        run.log().contains("streaming")
    });
    run.wait_for_log("backfill complete");
    writer.finish();
    let reached =
        format!("SELECT confirmed_flush_lsn >= '{}' FROM pg_replication_slots", s.position());
    let on_standby = standby.connect("postgres");
    run.wait_until("the slot to catch up", || on_standby.holds(&reached));

    assert_never_goes_back(&s.records("t"));
    s.assert_topic_equals_table("t");
    assert_ledger(&s.records("log"), &s.rows("log"));
}
