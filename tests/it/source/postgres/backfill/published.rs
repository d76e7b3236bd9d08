//! The backfill shows what the stream shows, and no more.

use serde_json::json;

use super::*;

const GENERATED: &str =
    "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED, n int);
    ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t (id, n) VALUES (1, 1)";

fn images(s: &Scenario) -> Vec<serde_json::Value> {
    s.records("t").iter().map(|record| record.after().clone()).collect()
}

#[test]
fn a_column_list_and_a_row_filter_apply_to_the_backfill() {
    let s = Scenario::on(
        Cluster::newest(&[]),
        "CREATE TABLE t (id int PRIMARY KEY, secret text, n int);
         INSERT INTO t VALUES (1, 's', 1), (11, 's', 1);
         CREATE PUBLICATION dbz_publication FOR TABLE t (id, n) WHERE (id > 10)",
    );
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 2");
    s.catch_up(&run);
    assert_eq!(images(&s), [json!({"id": 11, "n": 1}), json!({"id": 11, "n": 2})]);
}

#[test]
fn publications_that_disagree_halt() {
    let mut s = Scenario::on(
        Cluster::newest(&[]),
        "CREATE TABLE t (id int PRIMARY KEY, secret text); INSERT INTO t VALUES (1, 's');
         CREATE PUBLICATION narrow FOR TABLE t (id); CREATE PUBLICATION wide FOR TABLE t",
    );
    s.set("publication.name", "narrow,wide");
    assert!(s.spawn().expect_halt("publication").contains("public.t"));
    assert_eq!(s.records("t"), []);
}

#[test]
fn a_generated_column_is_in_both_paths_or_in_neither() {
    for cluster in [Cluster::shared(), Cluster::newest(&[])] {
        let s = Scenario::on(cluster, GENERATED);
        let run = s.start_and_backfill();
        s.sql("UPDATE t SET n = 2");
        s.catch_up(&run);
        if s.db.holds("SELECT current_setting('server_version_num')::int >= 180000") {
            assert_eq!(column(&s.records("t"), "twice"), [2, 4]);
        } else {
            run.wait_for_log("generated column twice of public.t is left out");
            assert_eq!(images(&s), [json!({"id": 1, "n": 1}), json!({"id": 1, "n": 2})]);
        }
    }
}

#[test]
fn a_generated_column_that_cannot_be_published_does_not_break_updates() {
    let s = Scenario::on(Cluster::newest(&[]), &GENERATED.replace("STORED", "VIRTUAL"));
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 2");
    run.wait_for_log("public.t is captured insert-only");
}

#[test]
fn a_table_is_not_read_while_row_security_would_hide_rows() {
    let hide = "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY odd ON t USING (id % 2 = 1)";
    let mut s = Scenario::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); {hide}"
    ));
    assert!(s.spawn().expect_refusal("permission-denied").contains("BYPASSRLS"));

    s.set("snapshot.mode", "no_data");
    let run = s.start();
    request(&s, &["--table", "public.t"]);
    run.wait_for_log("only the rows of public.t that row security allows");
    assert_eq!(s.records("t"), []);
    s.sql("ALTER TABLE t NO FORCE ROW LEVEL SECURITY");
    run.wait_for_log("backfill complete");
    assert_eq!(column(&s.records("t"), "id"), [1, 2]);
}

#[test]
fn a_partitioned_table_has_one_topic_and_its_attach_and_detach_are_noticed() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
         CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE t2 (v text, id int NOT NULL);
         INSERT INTO t2 VALUES ('already here', 11); INSERT INTO t VALUES (3, 'old')",
    );
    s.set("table.include.list", "public.t,public.t1").set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    s.sql("ALTER TABLE t ATTACH PARTITION t2 FOR VALUES FROM (10) TO (20); UPDATE t SET id = 12 WHERE id = 1");
    wait_for_nth(&run, 2, "backfill complete");
    assert_eq!(ids_read(&s, "t"), [3, 11, 12]);
    s.assert_topic_equals_table("t");
    let streamed: Vec<_> = s.records("t").into_iter().filter(|record| record.op() != "r").collect();
    assert_eq!(
        (ops(&streamed), streamed[4].after()),
        ("ccd-c".into(), &json!({"id": 12, "v": "a"}))
    );
    assert_eq!(kafka::topics(&s.topic("t")).len(), 1);

    s.sql("TRUNCATE t2");
    run.wait_for_log("a partition was truncated");
    s.sql("ALTER TABLE t DETACH PARTITION t1");
    run.wait_for_log("a partition was detached");
}

#[test]
fn a_new_empty_partition_repeats_no_row_and_is_no_drift() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE log (id int) PARTITION BY LIST (id);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE log1 PARTITION OF log FOR VALUES IN (1);
         INSERT INTO t VALUES (1); INSERT INTO log VALUES (1)",
    ).without_healing();
    s.set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    s.sql("CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); CREATE TABLE log2 PARTITION OF log FOR VALUES IN (2)");
    wait_for_nth(&run, 2, "backfill complete");
    assert_eq!((ids_read(&s, "t"), ids_read(&s, "log")), (vec![1], vec![1]));
    assert!(!run.log().contains("drift"));

    s.sql("CREATE TABLE log3 AS SELECT 3 AS id; ALTER TABLE log ATTACH PARTITION log3 FOR VALUES IN (3)");
    run.wait_for_log("drift in table public.log");
}
