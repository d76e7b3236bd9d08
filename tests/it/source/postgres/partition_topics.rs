//! `publish.via.partition.root=false`: a topic for each partition.

use serde_json::json;

use crate::commands::verify::assert_equal;
use crate::commands::{output_of, status};
use crate::harness::*;
use crate::healing::{assert_no_drift, await_state, healed_after};

fn by_partitions(sql: &str) -> Scenario {
    let mut s = Scenario::new(sql);
    s.set("publish.via.partition.root", false).set("table.discovery.interval.ms", 200);
    s
}

#[test]
fn rows_move_between_topics_and_a_new_partition_misses_no_change() {
    let mut s = by_partitions(
        "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
         CREATE TABLE t_a PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE t_mid PARTITION OF t FOR VALUES FROM (10) TO (5000) PARTITION BY RANGE (id);
         CREATE TABLE t_b PARTITION OF t_mid FOR VALUES FROM (10) TO (5000);
         INSERT INTO t SELECT g, g FROM generate_series(1, 1500) g",
    );
    s.set("incremental.snapshot.chunk.size", 400);
    assert!(output_of(&s, "check", &[], 0).contains("2 captured"));
    s.start_and_backfill().stop();
    s.sql("UPDATE t SET id = 2000 WHERE id = 1");
    s.sql("CREATE TABLE t_c PARTITION OF t FOR VALUES FROM (5000) TO (6000)");
    s.sql("INSERT INTO t VALUES (5000, 1); UPDATE t SET v = 2 WHERE id = 5000");
    s.sql("DELETE FROM t WHERE id = 5000");
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t_a")), "rrrrrrrrrd-");
    assert_eq!(ops(&s.records("t_b")), "r".repeat(1491) + "c");
    assert_eq!(ops(&s.records("t_c")), "cud-");
    assert!(s.records("t").is_empty() && s.records("t_mid").is_empty());

    healed_after(&s, &run, "t_a", || s.sql("ALTER TABLE t ALTER v TYPE int USING v % 3"));
    s.assert_topic_equals_table("t_a");
    await_state(&s, &run, "t_b", "equal");
    assert_equal(&s);
    let kept = s.rows("t_a");
    s.sql("DROP TABLE t_a");
    await_state(&s, &run, "t_a", "gone");
    assert_folds_to(&s.records("t_a"), &kept);
    assert_no_drift(&s, &run);
}

#[test]
fn a_first_partition_has_its_parents_masks_and_its_own_identity() {
    let mut s = by_partitions("CREATE TABLE t (id int, secret text) PARTITION BY LIST (id)");
    s.set("column.mask.with.3.chars", "public.t.secret");
    s.start().stop();
    s.sql("CREATE TABLE other (id int PRIMARY KEY)");
    let run = s.set("table.discovery.interval.ms", 3_600_000).start();
    s.sql("CREATE TABLE t_a PARTITION OF t (PRIMARY KEY (id)) DEFAULT");
    s.sql(&format!("INSERT INTO t VALUES (1, '{CANARY}')"));
    s.catch_up(&run);
    assert_eq!(s.records("t_a")[0].after(), &json!({"id": 1, "secret": "***"}));
    run.stop();

    let run = s.start();
    s.sql("DELETE FROM t");
    s.catch_up(&run);
    assert!(ops(&s.records("t_a")).contains("d-"));
}

#[test]
fn a_parent_without_its_partitions_and_an_overruled_setting_are_named() {
    let mut s = by_partitions(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE TABLE t_a PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)",
    );
    s.set("table.include.list", "public.t");
    assert!(output_of(&s, "check", &[], 1).contains("under its partitions' names"));

    s.unset("publish.via.partition.root").start_and_backfill().stop();
    let run =
        s.set("publish.via.partition.root", false).set("table.include.list", "public.t.*").start();
    let warning = run.wait_for_log("publish.via.partition.root=false has no effect");
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rc");
    s.sql(warning.split_once("run: ").unwrap().1);
    run.wait_until("the partition's backfill", || s.records("t_a").len() == 2);
    assert_eq!(status(&s)["uncaptured"], json!([]));
}
