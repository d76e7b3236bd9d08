//! A server goes back in time on its own timeline, with the slot.

use super::*;

/// Delivers row 1, runs `sql`, and takes a snapshot of the disk.
fn with_snapshot(sql: &str) -> (Scenario, Cluster) {
    with_snapshot_on(Cluster::private(&["autovacuum = off"]), sql)
}

fn with_snapshot_on(cluster: Cluster, sql: &str) -> (Scenario, Cluster) {
    let mut s = Scenario::on(cluster, TABLE);
    deliver(&s, "INSERT INTO t VALUES (1)");
    s.sql(sql);
    s.cluster.stop();
    let snapshot = s.cluster.disk_snapshot();
    s.cluster.start();
    s.db = s.connect();
    (s, snapshot)
}

fn restore(s: &mut Scenario, mut snapshot: Cluster) {
    snapshot.start();
    move_to(s, snapshot);
}

#[test]
fn a_restore_that_lost_a_delivered_commit_halts_before_and_after_the_log_has_grown_past_it() {
    let (mut s, snapshot) = with_snapshot("");
    write_far_ahead(&s);
    deliver(&s, "INSERT INTO t VALUES (2)");
    restore(&mut s, snapshot);
    assert!(s.spawn().expect_halt("source-changed").contains("log ends at"));

    // The same writes put another commit at, or very near, the same place.
    write_far_ahead(&s);
    s.sql("INSERT INTO t VALUES (3)");
    write_far_ahead(&s);
    let confirmed = s.slot("confirmed_flush_lsn");
    assert!(s.spawn().expect_halt("source-changed").contains("lacks the transaction"));
    assert_eq!((ids(&s), s.slot("confirmed_flush_lsn")), (vec![1, 2], confirmed));
    reset(&s);
}

#[test]
fn a_restore_that_lost_nothing_halts_only_if_a_new_commit_would_be_skipped() {
    let (mut s, snapshot) = with_snapshot("");
    let harmless = snapshot.disk_snapshot();
    write_far_ahead(&s);
    deliver(&s, "");

    restore(&mut s, snapshot);
    s.sql("INSERT INTO t VALUES (2)");
    (0..2).for_each(|_| write_far_ahead(&s));
    assert!(s.spawn().expect_halt("source-changed").contains("was never delivered"));

    restore(&mut s, harmless);
    (0..2).for_each(|_| write_far_ahead(&s));
    deliver(&s, "INSERT INTO t VALUES (3)");
    assert_eq!(ids(&s), [1, 3]);
}

#[test]
fn a_transaction_with_no_captured_change_does_not_hide_a_restore() {
    let (mut s, snapshot) = with_snapshot("");
    write_far_ahead(&s);
    deliver(&s, "SELECT pg_logical_emit_message(true, 'other', '')");
    restore(&mut s, snapshot);
    s.sql("INSERT INTO t VALUES (2)");
    (0..2).for_each(|_| write_far_ahead(&s));
    s.spawn().expect_halt("source-changed");
}

#[test]
fn a_server_with_room_for_one_sender_can_be_retraced() {
    let cluster = Cluster::private(&["autovacuum = off", "max_wal_senders = 1"]);
    let (mut s, snapshot) = with_snapshot_on(cluster, "");
    write_far_ahead(&s);
    deliver(&s, "");
    restore(&mut s, snapshot);
    assert_eq!(s.db.value("SHOW max_wal_senders"), "1");
    (0..2).for_each(|_| write_far_ahead(&s));
    deliver(&s, "INSERT INTO t VALUES (3)");
    assert_eq!(ids(&s), [1, 3]);
}

#[test]
fn a_restore_that_sets_only_the_slot_back_goes_on() {
    let (mut s, snapshot) = with_snapshot("INSERT INTO t VALUES (2)");
    deliver(&s, "");
    restore(&mut s, snapshot);
    write_far_ahead(&s);
    deliver(&s, "INSERT INTO t VALUES (3)");
    assert_eq!(ids(&s), [1, 2, 3]);
}
