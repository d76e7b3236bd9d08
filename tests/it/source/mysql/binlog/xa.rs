//! XA transactions, whose rows are logged before it is known whether they commit.

use super::*;

/// A session of its own, which before 8.0.29 can do nothing else until the transaction ends.
fn prepare(s: &Scenario<Mysql>, name: &str, sql: &str) -> Session {
    let session = s.connect();
    session.sql(&format!("XA START '{name}'; {sql}; XA END '{name}'; XA PREPARE '{name}'"));
    session
}

on_stock_and_mariadb!(rows_appear_once_at_the_commit);

#[test]
fn rows_appear_once_at_the_commit_whatever_restarts_come_between() {
    rows_appear_once_at_the_commit(Build::WithGtids);
}

fn rows_appear_once_at_the_commit(build: Build) {
    let s = private_of(build, &[], TABLE);
    let run = s.start_and_backfill();
    prepare(&s, "a", "INSERT INTO t VALUES (1)").sql("XA ROLLBACK 'a'");
    let first = prepare(&s, CANARY, "INSERT INTO t VALUES (2)");
    let undone = prepare(&s, "d", "INSERT INTO t VALUES (4)");
    let second = prepare(
        &s,
        "c",
        "INSERT INTO t VALUES (3); SAVEPOINT s; DELETE FROM t WHERE id = 3; ROLLBACK TO s",
    );
    s.sql("FLUSH BINARY LOGS; INSERT INTO t VALUES (5)");
    s.catch_up(&run);
    assert_eq!(ids(&s), [5]);
    run.kill();

    second.sql("XA COMMIT 'c'");
    undone.sql("XA ROLLBACK 'd'");
    let run = s.start();
    // A name can be used again.
    let third = prepare(&s, "c", "INSERT INTO t VALUES (6)");
    s.sql("XA START 'e'; INSERT INTO t VALUES (7); XA END 'e'; XA COMMIT 'e' ONE PHASE");
    s.catch_up(&run);
    run.kill();

    let run = s.start();
    first.sql(&format!("XA COMMIT '{CANARY}'"));
    third.sql("XA COMMIT 'c'");
    s.catch_up(&run);
    run.kill();
    let run = s.start();
    s.sql("INSERT INTO t VALUES (8)");
    s.catch_up(&run);

    assert_eq!(ids(&s), [5, 3, 7, 2, 6, 8]);
    let state = kafka::read_text(&s.state_topic());
    assert!(state.iter().all(|record| !record.value.to_string().contains(CANARY)));
}

#[test]
fn a_commit_whose_rows_cannot_be_had_is_never_passed_in_silence() {
    let mut s = private(&[], &format!("{TABLE}; CREATE TABLE other (id int PRIMARY KEY)"))
        .without_healing();
    s.set("table.exclude.list", ".*other");
    let early = prepare(&s, "early", "INSERT INTO t VALUES (1)");
    let run = s.start_and_backfill();
    early.sql("XA COMMIT 'early'");
    assert!(run.wait_for_log("drift in table").contains("prepared before capture began"));

    let captured = prepare(&s, "captured", "INSERT INTO t VALUES (2)");
    let uncaptured = prepare(&s, "uncaptured", "INSERT INTO other VALUES (1)");
    s.catch_up(&run);
    run.stop();
    purge(&s);
    let run = s.start();
    uncaptured.sql("XA COMMIT 'uncaptured'");
    s.sql("INSERT INTO t VALUES (3)");
    s.catch_up(&run);
    assert!(!has_drifted(&s, &run, "t"));
    captured.sql("XA COMMIT 'captured'");

    assert!(run.expect_halt("gtids-purged").contains("XA transaction"));
    assert_eq!(ids(&s), [3]);
}
