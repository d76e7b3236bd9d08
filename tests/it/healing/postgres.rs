//! Changes that only PostgreSQL leaves out of its log.

use super::*;

fn scenario(sql: &str) -> Scenario {
    let mut s = Scenario::new(sql);
    s.set("table.discovery.interval.ms", 300);
    s
}

#[test]
fn a_renamed_label_or_a_changed_composite_is_healed_wherever_the_type_is() {
    let s = scenario(
        "CREATE TYPE a AS ENUM ('one', 'two'); CREATE TYPE b AS ENUM ('one'); CREATE TYPE c AS ENUM ('one');
         CREATE DOMAIN d AS c; CREATE TYPE pair AS (x int, y int);
         CREATE TABLE t (id int PRIMARY KEY, a a, b b[], d d, pair pair);
         INSERT INTO t (id, a) VALUES (1, 'one'), (2, 'two'); INSERT INTO t (id, b) VALUES (3, '{one}');
         INSERT INTO t (id, d) VALUES (4, 'one'); INSERT INTO t (id, pair) VALUES (5, (1, 2));",
    );
    let run = s.start_and_backfill();
    for (sql, id, column, value) in [
        (
            "ALTER TYPE a RENAME VALUE 'one' TO 'uno'; ALTER TYPE a ADD VALUE 'three'",
            1,
            "a",
            json!("uno"),
        ),
        ("ALTER TYPE b RENAME VALUE 'one' TO 'uno'", 3, "b", json!(["uno"])),
        ("ALTER TYPE c RENAME VALUE 'one' TO 'uno'", 4, "d", json!("uno")),
        ("ALTER TYPE pair ADD ATTRIBUTE z int", 5, "pair", json!("(1,2,)")),
    ] {
        assert_eq!(healed_after(&s, &run, "t", || s.sql(sql)).len(), 1, "{sql}");
        let last = s.records("t").pop().unwrap();
        assert_eq!([&last.after()["id"], &last.after()[column]], [&json!(id), &value]);
    }
}

#[test]
fn keys_that_pass_each_other_under_a_deferrable_key_are_healed() {
    let s = scenario(
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v int); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t SELECT g, g FROM generate_series(1, 20) g",
    );
    let run = s.start_and_backfill();
    s.sql("DELETE FROM t WHERE id > 10");
    s.sql("UPDATE t SET id = 0 WHERE id = 1");
    s.catch_up(&run);
    assert!(!run.log().contains("healing"));
    assert_eq!(heals(&s, &run, "t", "UPDATE t SET id = id + 1"), 8);
}

#[test]
fn a_time_out_of_the_publication_is_healed_however_long() {
    let mut s = filled::<Cluster>(10);
    s.start_and_backfill().stop();
    let publication = s.db.value(
        "SELECT pubname FROM pg_publication_tables WHERE tablename = 't' ORDER BY 1 LIMIT 1",
    );
    let run = s.set("publication.autocreate.mode", "disabled").start();
    let [leave, join] =
        ["DROP", "ADD"].map(|verb| format!("ALTER PUBLICATION {publication} {verb} TABLE t"));
    heals(
        &s,
        &run,
        "t",
        &format!("{leave}; DELETE FROM t WHERE id = 1; UPDATE t SET v = 0; {join}"),
    );
    s.sql(&format!("{leave}; DELETE FROM t WHERE id = 2"));
    await_state(&s, &run, "t", "gone");
    heals(&s, &run, "t", &join);
    assert_no_drift(&s, &run);
}

#[test]
fn an_alteration_that_changes_no_row_reads_none() {
    let s = filled::<Cluster>(10);
    let run = s.start_and_backfill();
    s.sql("ALTER TABLE t ADD later int, ALTER v SET DEFAULT 1, ALTER v SET NOT NULL");
    await_state(&s, &run, "t", "healing");
    await_state(&s, &run, "t", "uncompared");
    assert_eq!(s.records("t").len(), 10);
}

#[test]
fn a_read_that_row_security_would_cut_short_deletes_nothing() {
    let s = filled::<Cluster>(10);
    let run = s.start_and_backfill();
    s.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    heal(&s, "t", &[]);
    assert!(await_state(&s, &run, "t", "drifted")["cause"].to_string().contains("row security"));
    s.sql("ALTER TABLE t DISABLE ROW LEVEL SECURITY");
    heal(&s, "t", &[]);
    await_state(&s, &run, "t", "equal");
    assert_eq!(ops(&s.records("t")), "r".repeat(10));
}
