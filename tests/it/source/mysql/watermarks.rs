//! A commit is in the binlog before it is visible, and visible before it is in `gtid_executed`.
//! Each gap is held open here on a real server.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use crate::harness::backfill::*;
use crate::harness::*;

const ONE_ROW: &str = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)";
/// With no replica to answer, each commit then stops between the binlog and the engine.
const STOP_COMMITS: &str = "SET GLOBAL rpl_semi_sync_source_enabled = ON";
const LET_COMMITS_GO: &str = "SET GLOBAL rpl_semi_sync_source_enabled = OFF";

fn semisynchronous(sql: &str) -> Scenario<Mysql> {
    let options = ["--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-timeout=600000"];
    let mut s = Scenario::on(Mysql::private(&options), sql);
    let table = s.qualified("t");
    s.set("snapshot.mode", "no_data").set("table.include.list", table);
    s
}

/// Returns once the statement's commit is in the binlog, behind those that are waiting already.
fn commit_in_turn(s: &Scenario<Mysql>, session: Session, sql: &'static str) -> JoinHandle<()> {
    let owners = || s.db.value("SELECT @@GLOBAL.gtid_owned").matches('#').count();
    let before = owners();
    let commit = thread::spawn(move || session.sql(sql));
    wait_until("the commit to begin", || owners() > before);
    // This waits for whoever is writing to the binlog.
    s.sql("SHOW BINARY LOGS");
    commit
}

#[test]
fn a_commit_that_queries_cannot_see_yet_is_not_overwritten_even_after_a_restart() {
    let mut s = semisynchronous(ONE_ROW);
    let database = s.proxy(Server::Mysql);
    let run = s.start();
    let position = s.cluster.position();
    s.sql(STOP_COMMITS);
    let update = commit_in_turn(&s, s.connect(), "UPDATE t SET n = 1");
    run.wait_until("the update to be delivered", || s.records("t").len() == 1);
    assert_eq!((s.db.value("SELECT n FROM t"), s.cluster.position()), ("0".into(), position));

    // Counts the looks at the server, so that the backfill is known to have had its chance.
    request(&s, &["--table", &s.qualified("t")]);
    run.wait_for_log("backfilling");
    let looks = Arc::new(AtomicUsize::new(0));
    let counter = looks.clone();
    database.intercept(move |message| {
        counter.fetch_add(message.contains("gtid_executed").into(), Ordering::SeqCst);
        Verdict::Forward
    });
    run.wait_until("many looks", || {
        looks.load(Ordering::SeqCst) > 100 || run.log().contains("backfill complete")
    });
    assert_eq!(column(&s.records("t"), "n"), [1]);
    run.kill();
    let run = s.set("state.max.retries", 0).spawn();
    run.wait_for_log("lacks transactions that have been delivered");
    s.sql(LET_COMMITS_GO);
    update.join().unwrap();
    run.wait_for_log("backfill complete");

    assert_eq!(column(&s.records("t"), "n"), [1, 1]);
}

#[test]
fn a_chunk_waits_for_a_commit_that_it_sees_before_gtid_executed_does() {
    assert!((0..5).any(|_| race_a_group_commit()), "the race could not be forced");
}

/// Two transactions commit as one group. The first is visible at once, but neither GTID is executed
/// until the second has been through InnoDB, which takes seconds over a full-text index. The chunk
/// is read in between, with the stream held back. Gives whether that came about.
fn race_a_group_commit() -> bool {
    let mut s = semisynchronous(&format!(
        "{ONE_ROW}; CREATE TABLE gate (id int PRIMARY KEY);
         CREATE TABLE slow (id int PRIMARY KEY, body mediumtext, FULLTEXT (body))"
    ));
    let database = s.proxy(Server::Mysql);
    let run = s.start();
    let (quick, slow) = (s.connect(), s.connect());
    quick.sql("BEGIN; UPDATE t SET n = 1; UPDATE t SET n = 2");
    let words = format!("SELECT g, repeat('some words ', 10000) FROM {}", Mysql::series(1, 200));
    slow.sql(&format!("BEGIN; INSERT INTO slow {words}"));
    let mut is_planned = false;
    database.when(Verdict::Hold, move |message| {
        is_planned |= message.contains("DESC LIMIT 1");
        is_planned && message.contains("START TRANSACTION")
    });
    request(&s, &["--table", &s.qualified("t")]);
    run.wait_until("the read to start", || database.intercepted() > 0);

    // The two queue up behind a third, and so make one group.
    let position = s.cluster.position() + 1;
    s.sql(STOP_COMMITS);
    let gate = commit_in_turn(&s, s.connect(), "INSERT INTO gate VALUES (1)");
    run.wait_until("the stream to pass it", || s.stored_position() == Some(position));
    database.when(Verdict::Hold, |message| matches!(message.kind, Kind::Binlog(_)));
    let commits = [gate, commit_in_turn(&s, quick, "COMMIT"), commit_in_turn(&s, slow, "COMMIT")];
    s.sql(LET_COMMITS_GO);
    wait_until("the update to be visible", || s.db.holds("SELECT n = 2 FROM t"));
    let is_forced = s.cluster.position() == position;
    database.release(Kind::QUERY);

    // The other bound: no GTID is executed before its rows are visible, however slow they are.
    wait_until("the group to be executed", || s.cluster.position() == position + 2);
    assert_eq!(s.db.value("SELECT count(*) FROM slow"), "200");
    commits.into_iter().for_each(|commit| commit.join().unwrap());
    database.resume();
    run.wait_for_log("backfill complete");
    s.catch_up(&run);

    let versions = column(&s.records("t"), "n");
    assert!(versions == [1, 2] || versions == [1, 2, 2], "{versions:?}");
    is_forced
}

#[test]
fn the_server_shows_every_executed_transaction_whether_it_is_xa_or_not() {
    let s = Scenario::on(Mysql::own(), "CREATE TABLE t (id serial PRIMARY KEY)");
    let xa = "XA START 'x'; INSERT INTO t VALUES (); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'";
    for (sql, gtids, writers) in [("INSERT INTO t VALUES ()", 1, 3), (xa, 2, 1)] {
        s.sql("TRUNCATE t");
        let executed = || {
            let last = s.db.value("SELECT substring_index(@@gtid_executed, '-', -1)");
            last.parse::<u64>().unwrap()
        };
        let start = executed();
        let write =
            |session: Session| thread::spawn(move || (0..1000).for_each(|_| session.sql(sql)));
        let writers: Vec<_> = (0..writers).map(|_| write(s.connect())).collect();
        while !writers.iter().all(JoinHandle::is_finished) {
            let committed = (executed() - start) / gtids;
            assert!(s.db.holds(&format!("SELECT count(*) >= {committed} FROM t")), "{sql}");
        }
        writers.into_iter().for_each(|writer| writer.join().unwrap());
    }
}

/// Makes some commit always seem to be under way, and holds a read once it has its table's lock.
fn never_quiet(database: &Proxy) {
    let mut locking = HashSet::new();
    database.intercept(move |message| {
        if message.kind != Kind::QUERY {
            return Verdict::Forward;
        }
        let is_owned = message.bytes[5..] == *b"SELECT @@GLOBAL.gtid_owned";
        let has_asked_for_lock = locking.remove(&message.connection);
        if message.contains("LOCK TABLES `") {
            locking.insert(message.connection);
        } else if is_owned && has_asked_for_lock {
            return Verdict::Hold;
        } else if is_owned {
            message.bytes = b"\x0b\0\0\0\x03SELECT 'x'".to_vec();
        }
        Verdict::Forward
    });
}

#[test]
fn a_keyless_table_on_a_busy_server_waits_for_its_writers_and_is_locked_only_for_its_snapshot() {
    let mut s = Scenario::on(
        Mysql::own(),
        "CREATE TABLE log (n int); INSERT INTO log VALUES (0); CREATE TABLE t (id int PRIMARY KEY)",
    );
    s.set("snapshot.include.collection.list", s.qualified("log"));
    let open = s.connect();
    open.sql("BEGIN; INSERT INTO log VALUES (1)");
    let database = s.proxy(Server::Mysql);
    never_quiet(&database);
    let run = s.start();
    run.wait_for_log("waits for a moment in which no transaction is writing to it");
    s.sql("SET lock_wait_timeout = 1; INSERT INTO log VALUES (2); INSERT INTO t VALUES (1)");
    s.catch_up(&run);
    assert_eq!([ops(&s.records("log")), ops(&s.records("t"))], ["", "c"]);

    open.sql("COMMIT");
    run.wait_until("the snapshot", || database.intercepted() > 0);
    assert!(s.db.try_sql("INSERT INTO log VALUES (3)").is_err(), "a write passed the snapshot");
    s.sql("INSERT INTO t VALUES (2)");
    // Its rows are read with the lock given up.
    database.when(Verdict::Hold, |message| message.contains("WHERE TRUE"));
    database.release(Kind::QUERY);
    run.wait_until("the rows to be asked for", || database.intercepted() > 0);
    s.sql("INSERT INTO log VALUES (4)");
    database.resume();
    run.wait_for_log("backfill complete");
    s.catch_up(&run);
    assert_ledger(&s.records("log"), &s.rows("log"));
}

#[test]
fn a_commit_just_before_a_keyless_snapshot_arrives_once_even_without_the_right_to_lock() {
    let mut s = Scenario::on(Mysql::own(), "CREATE TABLE log (n int); INSERT INTO log VALUES (0)");
    s.sql(&format!("REVOKE LOCK TABLES ON {0}.* FROM {0}", s.name));
    let database = s.proxy(Server::Mysql);
    database.when(Verdict::Hold, |message| message.contains("SELECT 1 FROM `"));
    let run = s.start();
    run.wait_until("the snapshot to be asked for", || database.intercepted() > 0);
    s.sql("INSERT INTO log VALUES (1)");
    database.resume();
    run.wait_for_log("backfill complete");
    s.catch_up(&run);

    assert_ledger(&s.records("log"), &s.rows("log"));
}

#[test]
fn it_backfills_from_a_replica_under_writes() {
    let mut s = Scenario::on(
        Mysql::own(),
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0 FROM {};
             CREATE TABLE log (n int); INSERT INTO log VALUES (0)",
            Mysql::series(1, 2000)
        ),
    );
    let replica = s.cluster.replica();
    s.point_at(Server::Mysql, replica.port);
    s.set("incremental.snapshot.chunk.size", 50);
    let writer = Writer::start(s.connect(), |n| {
        format!("UPDATE t SET n = {n} WHERE id % 97 = {n} % 97; INSERT INTO log VALUES ({n})")
    });
    let run = s.start_and_backfill();
    writer.finish();
    s.catch_up(&run);

    assert_never_goes_back(&s.records("t"));
    s.assert_topic_equals_table("t");
    assert_ledger(&s.records("log"), &s.rows("log"));
}
