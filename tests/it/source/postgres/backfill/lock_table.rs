//! A table with more partitions and indexes than the server's lock table has room for.

use super::*;
use crate::commands::output_of;
use crate::commands::verify::assert_equal;

const PARTITIONS: i64 = 200;
const FULL: &str = "out of shared memory";

/// `t` has two rows in each partition, and 7 indexes besides any key.
fn crowded(key: &str) -> Scenario {
    let small = ["max_locks_per_transaction = 10", "max_connections = 20", "max_wal_senders = 4"];
    let s = Scenario::on(
        Cluster::private(&[&small[..], &["autovacuum = off"]].concat()),
        &format!("CREATE TABLE t (id int {key}, n int) PARTITION BY RANGE (id)"),
    );
    s.sql(&"CREATE INDEX ON t (n);".repeat(7));
    for first in (0..PARTITIONS).map(|n| 2 * n) {
        s.sql(&format!(
            "CREATE TABLE t_{first} PARTITION OF t FOR VALUES FROM ({first}) TO ({first} + 2);
             INSERT INTO t VALUES ({first}, 0), ({first} + 1, 0)"
        ));
    }
    s
}

/// Nothing has filled the lock table so far, though one query of the whole table does.
#[track_caller]
fn assert_never_full(s: &Scenario) {
    let admin = s.cluster.connect("postgres");
    assert!(!admin.value("SELECT pg_read_file('../log')").contains(FULL));
    assert!(format!("{:?}", s.db.try_sql("SELECT count(*) FROM t")).contains(FULL));
}

fn start(s: &Scenario) -> Process {
    let run = s.start();
    run.wait_until("the backfill to end", || {
        assert!(!run.log().contains("53200") && !run.log().contains(FULL));
        run.log().contains("backfill complete")
    });
    run
}

#[test]
fn a_keyed_table_is_checked_backfilled_and_verified_within_it() {
    let s = crowded("PRIMARY KEY");
    output_of(&s, "check", &[], 0);
    let run = start(&s);
    assert_eq!(ids_read(&s, "t"), Vec::from_iter(0..2 * PARTITIONS));
    s.sql("UPDATE t SET n = 1 WHERE id = 7");
    s.catch_up(&run);
    assert_equal(&s);
    assert_never_full(&s);
}

#[test]
fn a_keyless_table_that_may_be_read_only_through_its_parent_is_backfilled_within_it() {
    let s = crowded("");
    s.sql(&format!(
        "REVOKE SELECT ON ALL TABLES IN SCHEMA public FROM {0}; GRANT SELECT ON t TO {0}",
        s.name
    ));
    let _run = start(&s);
    assert_eq!(ids_read(&s, "t"), Vec::from_iter(0..2 * PARTITIONS));
    assert_never_full(&s);
}

#[test]
fn a_backfill_killed_between_partitions_sends_each_row_once() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY HASH (id);
         CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER 0);
         CREATE TABLE t_1 PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER 1);
         CREATE TABLE t_2 PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER 2);
         INSERT INTO t SELECT generate_series(1, 300)",
    );
    // This one can be read only through its parent.
    s.sql(&format!("REVOKE SELECT ON t_1 FROM {}", s.name));
    s.set("incremental.snapshot.chunk.size", 10).set("snapshot.max.rows.per.second", 50);
    let run = s.start();
    run.wait_until("some rows", || !s.records("t").is_empty());
    run.kill();
    s.unset("snapshot.max.rows.per.second");
    let run = s.start();
    run.wait_until("every row", || s.records("t").len() >= 300);
    assert_eq!(ids_read(&s, "t"), Vec::from_iter(1..=300));
}
