//! The slot follows Kafka and never holds log for nothing. A gap in the log always halts.

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY)";
const NOISE: &str = "CREATE TABLE IF NOT EXISTS busy (pad text);
                     INSERT INTO busy SELECT repeat('x', 500) FROM generate_series(1, 20000)";

/// Delivers row 1 and stops.
fn after_one_row(mut s: Scenario) -> Scenario {
    s.set("table.include.list", "public.t");
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1)");
    s.catch_up(&run);
    run.stop();
    s
}

#[test]
fn an_idle_slot_follows_a_busy_server_without_writing_to_it() {
    let mut s = Scenario::on(Cluster::private(&["autovacuum = off"]), TABLE);
    s.set("table.include.list", "public.t");
    let run = s.start_and_backfill();
    let other_database = s.cluster.connect("postgres");
    for busy in [&s.db, &other_database] {
        busy.sql(NOISE);
        let position = s.position();
        let next_transaction = "SELECT pg_snapshot_xmax(pg_current_snapshot())";
        let before = s.db.value(next_transaction);
        s.catch_up(&run);
        run.wait_until("the log to be released", || {
            other_database.sql("CHECKPOINT");
            s.slot(&format!("restart_lsn >= '{position}'")).unwrap() == "t"
        });
        assert_eq!(s.db.value(next_transaction), before, "something wrote to the source");
    }

    run.kill();
    s.sql("INSERT INTO t VALUES (1)");
    s.catch_up(&s.start());
    assert_eq!(column(&s.records("t"), "id"), [1]);
}

#[test]
fn a_recreated_slot_halts_with_both_positions() {
    let s = after_one_row(Scenario::new(TABLE));
    s.sql("DELETE FROM t; INSERT INTO t VALUES (2)");
    s.drop_slot();
    s.create_slot();
    let position = s.slot("confirmed_flush_lsn").unwrap();
    s.sql("INSERT INTO t VALUES (3)");

    let message = s.spawn().expect_halt("slot-ahead");
    assert!(message.contains(&position) && message.matches('/').count() >= 2, "{message}");
    assert_eq!(s.slot("confirmed_flush_lsn"), Some(position));
    assert_eq!(column(&s.records("t"), "id"), [1]);
}

#[test]
fn a_missing_slot_halts_and_is_not_replaced() {
    let s = after_one_row(Scenario::new(TABLE));
    s.drop_slot();
    assert!(s.spawn().expect_halt("slot-missing").contains(&s.name));
    assert_eq!(s.slot("slot_name"), None);
}

#[test]
fn a_slot_whose_log_was_removed_halts() {
    let s = after_one_row(Scenario::on(Cluster::private(&[]), TABLE));
    let admin = s.cluster.connect("postgres");
    admin.sql("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'");
    admin.sql("SELECT pg_reload_conf()");
    wait_until("the slot to be lost", || {
        s.sql("INSERT INTO t SELECT max(id) + 1 FROM t");
        admin.sql("SELECT pg_switch_wal(); CHECKPOINT");
        s.slot("wal_status").unwrap() == "lost"
    });
    s.spawn().expect_halt("slot-lost");
    assert_eq!(column(&s.records("t"), "id"), [1]);
}

#[test]
fn a_promoted_standby_without_the_slot_halts() {
    let mut s = after_one_row(Scenario::on(Cluster::private(&[]), TABLE));
    let standby = s.cluster.standby();
    let promoted = standby.connect("postgres");
    assert!(promoted.holds("SELECT pg_promote()"));
    s.point_at(Server::Postgres, standby.port);
    s.spawn().expect_halt("slot-missing");
    assert_eq!(promoted.value("SELECT count(*) FROM pg_replication_slots"), "0");
}

#[test]
fn another_server_at_the_address_halts() {
    let mut s = after_one_row(Scenario::new(TABLE));
    let (other, name) = (Cluster::private(&[]), s.name.clone());
    other.connect("postgres").sql(&format!("CREATE DATABASE {name}"));
    let database = other.connect(&name);
    database.sql(&format!("{TABLE}; CREATE PUBLICATION dbz_publication FOR TABLE t"));
    database.sql(&format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"));
    s.set("database.user", "postgres").point_at(Server::Postgres, other.port);
    s.spawn().expect_halt("source-changed");
}

#[test]
fn no_free_slot_is_retried_and_then_halts() {
    let mut s = Scenario::on(Cluster::private(&["max_replication_slots = 1"]), TABLE);
    s.sql("SELECT pg_create_physical_replication_slot('taken')");
    s.set("state.max.retries", 2);
    let run = s.spawn();
    assert!(run.expect_halt("slot-unavailable").contains("max_replication_slots"));
    assert_eq!(run.log().matches("retrying").count(), 2);

    s.sql("SELECT pg_drop_replication_slot('taken'); INSERT INTO t VALUES (1)");
    let _run = s.start_and_backfill();
    s.assert_topic_equals_table("t");
}

#[test]
fn a_slot_that_a_stranger_reads_is_retried_and_then_halts() {
    let mut s = Scenario::new(TABLE);
    s.sql("CREATE PUBLICATION dbz_publication FOR TABLE t");
    s.create_slot();
    let address = format!("host=127.0.0.1 port={} user=postgres dbname={}", s.cluster.port, s.name);
    let stranger = Process::spawn(
        s.cluster
            .program("pg_recvlogical")
            .args(["--dbname", &address, "--slot", &s.name, "--start", "--no-loop", "--file=-"])
            .args(["--option=proto_version=1", "--option=publication_names=dbz_publication"]),
    );
    stranger.wait_until("the slot to be in use", || s.slot("active").unwrap() == "t");

    s.set("state.max.retries", 2);
    let run = s.spawn();
    run.expect_halt("slot-unavailable");
    assert_eq!(run.log().matches("retrying").count(), 2);
    assert!(stranger.is_running(), "the other reader was thrown out");
}

#[test]
fn a_change_to_a_relation_that_was_never_announced_halts() {
    for (change, ids) in [("INSERT INTO t VALUES (2)", &[1, 2][..]), ("TRUNCATE t", &[1])] {
        let mut s = after_one_row(Scenario::new(TABLE)).without_healing();
        let postgres = s.proxy(Server::Postgres);
        postgres.when(Verdict::Drop, |message| message.kind == Kind::RELATION);
        s.sql(change);
        let position = s.position();

        s.spawn().expect_halt("protocol");
        assert!(!s.slot_has_reached(&position));
        assert_eq!(column(&s.records("t"), "id"), [1]);

        postgres.resume();
        let run = s.start();
        s.catch_up(&run);
        assert_eq!(column(&s.records("t"), "id"), ids);
        assert_eq!(run.log().contains("drift"), change == "TRUNCATE t");
    }
}

#[test]
fn another_connector_does_not_take_a_stopped_ones_slot() {
    let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY)");
    s.start_and_backfill().stop();
    let other = format!("{}_other", s.name);
    s.set("state.topic", &other).set("topic.prefix", &other).set("publication.name", &other);
    assert!(s.spawn().expect_halt("state-missing").contains("slot.name"));
}

#[test]
fn the_standby_that_we_stream_from_can_be_promoted() {
    let mut s = Scenario::on(
        Cluster::newest(&["hot_standby_feedback = on"]),
        "CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION dbz_publication FOR TABLE t",
    );
    let standby = s.cluster.standby();
    s.point_at(Server::Postgres, standby.port);
    let run = s.spawn();
    let (primary, promoted) = (s.cluster.connect("postgres"), standby.connect(&s.name));
    run.wait_until("the slot", || {
        primary.sql("SELECT pg_log_standby_snapshot()");
        run.log().contains("backfill complete")
    });
    promoted.sql("SELECT pg_promote()");
    promoted.sql("INSERT INTO t VALUES (1)");
    run.wait_until("a new start", || run.log().matches("streaming").count() == 2);
    promoted.sql("INSERT INTO t VALUES (2)");
    run.wait_until("both rows", || column(&s.records("t"), "id") == [1, 2]);
}
