//! A table whose keys are scattered over its pages, which is read in the order of the pages.

use std::collections::BTreeSet;

use super::*;
use crate::commands::verify::assert_equal;

const ROWS: i64 = 12_000;

/// `n` is a row's place. Rows have many sizes, and some pages are empty.
fn scattered(partitioning: &str) -> Scenario {
    let mut s = Scenario::new(&format!(
        "CREATE TABLE t (id text PRIMARY KEY, n int, version int, pad text) {partitioning};
         INSERT INTO t SELECT md5(g::text), g, 0, repeat('x', (ARRAY[1, 1900, 700, 1200])[g / 500 % 4 + 1])
         FROM generate_series(-2000, {ROWS}) g;
         DELETE FROM t WHERE n < 1"
    ));
    s.set("snapshot.max.threads", 1).set("incremental.snapshot.chunk.size", 1024);
    s.set("snapshot.max.chunk.bytes", 300_000);
    s
}

fn places_read(s: &Scenario) -> Vec<i64> {
    column(&reads(&s.records("t")), "n")
}

/// Starts a run, and kills it after its first rows.
fn read_a_part(s: &mut Scenario) -> Proxy {
    let database = s.proxy(Server::Postgres);
    let mut rows = 0;
    database.when(Verdict::Hold, move |message| {
        rows +=
            usize::from(message.kind == Kind::Postgres(b'd') && message.bytes.ends_with(b"x\n"));
        rows == 3000 && message.bytes.ends_with(b"x\n")
    });
    // The first keys may have a partition of their own.
    let is_late = |record: &Record| record.value["after"]["id"].as_str() >= Some("1");
    let run = s.start();
    run.wait_until("some rows", || {
        database.intercepted() > 0 && s.records("t").iter().any(is_late)
    });
    run.kill();
    database.intercept(|_| Verdict::Forward);
    database.resume();
    database
}

#[test]
fn each_row_is_sent_once_in_the_order_of_the_pages_through_a_kill() {
    let one_partition = "PARTITION BY HASH (id);
        CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)";
    for partitioning in ["", one_partition] {
        let mut s = scattered(partitioning);
        let stored = s.db.value("SELECT string_agg(n::text, ' ' ORDER BY ctid) FROM t");
        let _database = read_a_part(&mut s);
        let _run = s.start_and_backfill();
        assert!(
            places_read(&s).into_iter().eq(stored.split(' ').map(|n| n.parse::<i64>().unwrap()))
        );
    }
}

#[test]
fn rows_that_move_behind_the_cursor_are_not_lost() {
    let moves = [
        // These go to the pages that were emptied, which have been read.
        "UPDATE t SET version = 1 WHERE n > 10000 AND n % 4 = 0",
        "DELETE FROM t WHERE n < 300; CLUSTER t USING t_pkey",
    ];
    for (statement, skipped) in [(moves[0], "none"), (moves[0], "u"), (moves[1], "none")] {
        let mut s = scattered("");
        s.sql("VACUUM t");
        let _database = read_a_part(&mut s);
        s.sql(statement);
        s.set("skipped.operations", skipped).set("healing.enabled", false);
        let run = s.start_and_backfill();
        s.catch_up(&run);
        if skipped == "none" {
            assert_equal(&s);
        } else {
            assert!(BTreeSet::from_iter(places_read(&s)).into_iter().eq(1..=ROWS));
        }
    }
}

#[test]
fn a_table_whose_updates_are_not_all_sent_is_read_by_key() {
    let mut s = scattered("");
    s.set("skipped.operations", "u").unset("snapshot.max.chunk.bytes");
    let _run = s.start_and_backfill();
    let by_key = s.db.value("SELECT string_agg(n::text, ' ' ORDER BY id) FROM t");
    assert!(places_read(&s).into_iter().eq(by_key.split(' ').map(|n| n.parse::<i64>().unwrap())));
}

#[test]
fn a_partition_that_is_rewritten_starts_again_alone() {
    let mut s = scattered(
        "PARTITION BY RANGE (id);
         CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('1');
         CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM ('1') TO (MAXVALUE)",
    );
    s.set("healing.enabled", false);
    let _database = read_a_part(&mut s);
    s.sql("CLUSTER t_1 USING t_1_pkey");
    let _run = s.start_and_backfill();
    let places = places_read(&s);
    assert!(BTreeSet::from_iter(places.clone()).into_iter().eq(1..=ROWS));
    let first: i64 = s.db.value("SELECT min(n)::text FROM t_0").parse().unwrap();
    assert!(places.len() > ROWS as usize && places.iter().filter(|&&n| n == first).count() == 1);
}
