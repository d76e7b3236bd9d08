//! A real standby takes over.

use super::*;

const PHYSICAL_SLOT: &str = "standby";

/// A connector that lists both servers, the standby first.
fn pair(sql: &str) -> (Scenario, Cluster) {
    let mut s = Scenario::on(Cluster::at_least(17, &["autovacuum = off"]), sql);
    let standby = s.cluster.syncing_standby(PHYSICAL_SLOT);
    let ports = [standby.port, s.cluster.port];
    list_hosts(&mut s, &ports);
    s.set("slot.failover", true);
    (s, standby)
}

/// The copy is kept only once the slot has moved past what the standby had already let go.
fn await_slot_copy(s: &Scenario, run: &Process, standby: &Cluster) {
    let (primary, standby) = (s.cluster.connect("postgres"), standby.connect("postgres"));
    run.wait_until("the standby to copy the slot", || {
        primary.sql("SELECT pg_log_standby_snapshot()");
        // It wakes the worker that copies slots.
        standby.sql("SELECT pg_reload_conf()");
        standby.holds("SELECT NOT temporary FROM pg_replication_slots WHERE synced")
    });
}

fn advice(s: &Scenario) -> String {
    let report: serde_json::Value =
        serde_json::from_str(&output_of(s, "check", &["--json"], 0)).unwrap();
    let findings = report["checks"].as_array().unwrap().iter();
    let warnings = findings.filter(|it| it["subject"] == "failover" && it["verdict"] == "warn");
    warnings.map(|finding| finding.to_string()).collect()
}

#[test]
fn a_failover_slot_leaves_no_gap_in_the_stream_or_the_backfill() {
    const ROWS: i64 = 8000;
    let (mut s, standby) = pair(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT generate_series(1, {ROWS}), 0;
         CREATE TABLE ledger (id int PRIMARY KEY)"
    ));
    s.cluster.alter("synchronized_standby_slots", PHYSICAL_SLOT);
    standby.connect("postgres").sql("SELECT pg_create_physical_replication_slot('rejoining')");
    standby.alter("synchronized_standby_slots", "rejoining");
    s.set("incremental.snapshot.chunk.size", 20).set("snapshot.max.rows.per.second", 20);
    let writes = |from: i64| {
        move |n| {
            let (id, step) = (from + n, n * 37 % ROWS);
            format!("INSERT INTO ledger VALUES ({id}); UPDATE t SET v = {id} WHERE id = {step}")
        }
    };
    let run = s.start();
    run.wait_for_log("backfilled public.ledger");
    let writer = Writer::start(s.connect(), writes(0));
    await_slot_copy(&s, &run, &standby);
    run.wait_until("a chunk", || s.records("t").iter().any(|record| record.op() == "r"));
    writer.finish();
    // The connector misses these until the standby has taken over.
    run.signal(libc::SIGSTOP);
    (1..=5).map(writes(1_000_000)).for_each(|sql| s.sql(&sql));
    standby.await_replication(&s.cluster);
    s.cluster.crash();
    run.signal(libc::SIGCONT);
    run.wait_for_log("no host is the primary");
    standby.promote();
    let _old = move_to(&mut s, standby);
    let writer = Writer::start(s.connect(), writes(2_000_000));

    // The new primary waits for the old one to rejoin.
    run.wait_for_log("no standby is reading");
    s.cluster.alter("synchronized_standby_slots", "");
    run.wait_for_log("timeline 2 has all that was delivered");
    s.catch_up(&run);
    assert!(!run.log().contains("backfill complete"));
    run.stop();
    let run = s.unset("snapshot.max.rows.per.second").start_and_backfill();
    writer.finish();
    s.catch_up(&run);

    assert_ledger(&s.records("ledger"), &s.rows("ledger"));
    s.assert_topic_equals_table("t");
    let read: Vec<_> = s.records("t").into_iter().filter(|record| record.op() == "r").collect();
    let distinct = std::collections::BTreeSet::from_iter(column(&read, "id"));
    assert_eq!(distinct.len(), read.len(), "the backfill began again");
    assert_eq!(status(&s)["drift"].to_string(), "[]");
}

#[test]
fn check_leads_to_a_slot_that_outlives_a_primary_which_keeps_running() {
    let (mut s, standby) = pair(TABLE);
    s.set("slot.failover", false);
    deliver(&s, "INSERT INTO t VALUES (1)");
    assert!(advice(&s).contains("set slot.failover=true"));
    s.set("slot.failover", true);
    let warnings = advice(&s);
    assert!(warnings.contains("is empty") && warnings.contains("no usable copy"), "{warnings}");
    standby.alter("sync_replication_slots", "off");
    assert!(advice(&s).contains("give it sync_replication_slots=on"));
    standby.alter("sync_replication_slots", "on");
    s.cluster.alter("synchronized_standby_slots", PHYSICAL_SLOT);

    let run = s.start();
    await_slot_copy(&s, &run, &standby);
    assert_eq!(advice(&s), "");
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    standby.promote();
    let old = move_to(&mut s, standby);
    s.sql("INSERT INTO t VALUES (3)");
    run.wait_for_log("has replaced");
    s.catch_up(&run);
    assert_eq!(ids(&s), [1, 2, 3]);
    assert!(advice(&s).contains("is a primary too"));

    run.stop();
    let away = s.closed_proxy(Server::Postgres);
    list_hosts(&mut s, &[old.port, away.port()]);
    s.set("state.max.retries", 0).spawn().wait_for_log("has been replaced, as the server is on");
    list_hosts(&mut s, &[old.port]);
    assert!(s.set("state.max.retries", 0).spawn().expect_halt("source-changed").contains("later"));
}

#[test]
fn a_promotion_that_lost_a_delivered_commit_halts_though_the_log_has_grown_past_it() {
    let (mut s, mut standby) = pair(TABLE);
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1)");
    await_slot_copy(&s, &run, &standby);
    standby.await_replication(&s.cluster);
    standby.stop();
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    run.stop();
    s.cluster.crash();
    standby.start();

    list_hosts(&mut s, &[standby.port]);
    standby.promote();
    let _old = move_to(&mut s, standby);
    s.sql("INSERT INTO t VALUES (3)");
    write_far_ahead(&s);
    assert!(output_of(&s, "check", &[], 1).contains("[source-changed]"));
    assert!(s.spawn().expect_halt("source-changed").contains("left timeline 1 at"));
    assert_eq!(ids(&s), [1, 2]);
    reset(&s);
    assert_eq!(s.slot("failover").unwrap(), "t");
}

#[test]
fn one_address_that_leads_to_the_standby_early_waits_for_its_promotion() {
    let (mut s, standby) = pair(TABLE);
    s.cluster.alter("synchronized_standby_slots", PHYSICAL_SLOT);
    let run = s.start_and_backfill();
    await_slot_copy(&s, &run, &standby);
    run.stop();
    s.sql("INSERT INTO t VALUES (1)");
    standby.await_replication(&s.cluster);

    list_hosts(&mut s, &[standby.port]);
    let run = s.set("state.max.retries", 0).spawn();
    run.wait_for_log("awaits a promotion");
    standby.promote();
    run.wait_until("the row", || ids(&s) == [1]);
}

#[test]
fn a_promoted_standby_without_the_slot_halts_until_a_reset_sends_one_row_and_removes_the_other() {
    let mut s = Scenario::on(Cluster::private(&[]), TABLE);
    let standby = s.cluster.standby();
    let ports = [s.cluster.port, standby.port];
    list_hosts(&mut s, &ports);
    deliver(&s, "INSERT INTO t VALUES (1)");
    s.sql("DELETE FROM t; INSERT INTO t VALUES (2)");
    standby.await_replication(&s.cluster);
    s.cluster.crash();
    standby.promote();
    let _old = move_to(&mut s, standby);

    assert!(s.spawn().expect_halt("slot-missing").contains("the stored position is 0/"));
    assert_eq!((s.slot("slot_name"), ids(&s)), (None, vec![1]));
    s.create_slot();
    let position = s.slot("confirmed_flush_lsn").unwrap();
    let message = s.spawn().expect_halt("slot-ahead");
    assert!(message.contains(&format!("is at {position}, past the stored position 0/")));
    reset(&s);
    assert_eq!((ids(&s), ops(&s.records("t")).as_str()), (vec![1, 2], "crd-"));
}
