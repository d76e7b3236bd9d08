//! Schema changes as only PostgreSQL makes them. The rest are in `behaviour`.

use serde_json::json;

use crate::harness::*;

fn accept(s: &Scenario) -> Process {
    s.command("accept", &["--table", "public.t"])
}

#[test]
fn ordinary_migrations_pass_every_compatibility_level_and_a_new_type_can_be_let_through() {
    let levels = ["BACKWARD", "BACKWARD_TRANSITIVE", "FULL"];
    for (level, while_running) in
        levels.into_iter().flat_map(|level| [(level, true), (level, false)])
    {
        let s = Scenario::new(
            "CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE other (id int PRIMARY KEY);
             INSERT INTO t VALUES (1, 1)",
        )
        .without_healing()
        .halting();
        let mut run = s.start_and_backfill();
        let subject = format!("{}-value", s.topic("t"));
        set_compatibility(&subject, level);
        if !while_running {
            run.stop();
        }
        for migration in [
            "ADD a int NOT NULL DEFAULT 0; INSERT INTO t VALUES (2, 2)",
            "ADD u uuid NOT NULL DEFAULT gen_random_uuid(); INSERT INTO t VALUES (3, 3)",
            "ALTER a DROP DEFAULT; INSERT INTO t VALUES (4, 4, 4)",
        ] {
            s.sql(&format!("ALTER TABLE t {migration}"));
            if while_running {
                s.catch_up(&run);
            }
        }
        s.sql("ALTER TABLE t ALTER v TYPE text; INSERT INTO t VALUES (5, 'five', 5); INSERT INTO other VALUES (1)");
        if !while_running {
            run = s.spawn();
        }
        assert!(
            run.expect_halt("schema-change").contains("column v changed type from int4 to text")
        );
        assert!(run.log().contains("drift in table public.t: existing rows gained a value"));
        assert_eq!(column(&s.records("t"), "id"), [1, 2, 3, 4]);

        accept(&s).expect_exit(0);
        let refusal = s.spawn().expect_halt("registry-refused");
        assert!(
            refusal.contains("after.v has another type") && refusal.contains("compatibility"),
            "{refusal}"
        );
        set_compatibility(&subject, "NONE");
        s.catch_up(&s.start());
        assert_eq!(column(&s.records("t"), "id"), [1, 2, 3, 4, 5]);
        assert_eq!(s.records("other").len(), 1);
    }
}

#[test]
fn widenings_flow_and_stay_backward_compatible() {
    let s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, s smallint, n int NOT NULL, f real, v varchar(3), d numeric(4,2));
         INSERT INTO t VALUES (1, 1, 1, 1, 'a', 1)",
    );
    let run = s.start_and_backfill();
    set_compatibility(&format!("{}-value", s.topic("t")), "BACKWARD_TRANSITIVE");
    s.sql(
        "ALTER TABLE t ALTER s TYPE int, ALTER n TYPE bigint, ALTER n DROP NOT NULL, ALTER f TYPE float8,
            ALTER v TYPE text, ALTER d TYPE numeric(9,2);
         INSERT INTO t VALUES (2, 70000, 5000000000, 0.1, 'longer', 1234567.89)",
    );
    s.catch_up(&run);
    let expected = json!({"id": 2, "s": 70000, "n": 5_000_000_000_i64, "f": 0.1, "v": "longer", "d": "123456789"});
    assert_eq!(s.records("t")[1].after(), &expected);
}

#[test]
fn a_nullable_column_with_any_kind_of_default_is_drift() {
    let s =
        Scenario::new("CREATE TABLE t (id int PRIMARY KEY); CREATE DOMAIN level AS int DEFAULT 7")
            .without_healing();
    s.sql("INSERT INTO t VALUES (1)");
    let run = s.start_and_backfill();
    s.sql(
        "ALTER TABLE t ADD at timestamptz DEFAULT now(), ADD plain int, ADD tags text[] DEFAULT '{}', ADD l level;
         INSERT INTO t VALUES (2)",
    );
    run.wait_for_log("existing rows gained a value for the new column at, tags, l");
}

#[test]
fn a_rewrite_that_logs_no_rows_is_drift_and_a_vacuum_is_not() {
    let mut s =
        Scenario::new("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
            .without_healing();
    s.set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    s.sql("VACUUM FULL t");
    // Once this table has been found, the vacuum has been seen too.
    s.sql("CREATE TABLE later (id int PRIMARY KEY)");
    run.wait_for_log("backfilled public.later");
    assert!(!run.log().contains("drift"));

    s.sql("ALTER TABLE t ALTER n TYPE int USING n * 2");
    run.wait_for_log("drift in table public.t: an ALTER TABLE rewrote its rows");
}

#[test]
fn changes_made_under_a_passing_name_are_reported_and_read_again() {
    let s =
        Scenario::new("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
            .without_healing();
    s.start_and_backfill().stop();
    s.sql("ALTER TABLE t RENAME TO work; UPDATE work SET n = 1; ALTER TABLE work RENAME TO t");
    let run = s.start();
    run.wait_for_log("drift in table public.t: it was written to under the name public.work");
    run.wait_for_log("backfilled public.t");
    s.catch_up(&run);
    run.wait_until("the row", || column(&s.records("t"), "n") == [0, 1]);
}

#[test]
fn a_rebuilt_index_keeps_the_key_and_a_renamed_label_is_drift() {
    let mut s = Scenario::new(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (a int NOT NULL UNIQUE, b int NOT NULL UNIQUE, m mood);
         ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1, 'sad')",
    ).without_healing();
    s.set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    s.sql("REINDEX INDEX CONCURRENTLY t_a_key");
    s.sql("INSERT INTO t VALUES (2, 3)");
    s.catch_up(&run);
    assert_eq!(s.records("t")[1].key, json!({"a": 2}));
    s.sql("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'");
    run.wait_for_log("a label or a field of one of its types may have been renamed");
}

#[test]
fn an_excluded_column_may_change_but_not_take_a_name_that_shows_it() {
    let mut s =
        Scenario::new("CREATE TABLE t (id int PRIMARY KEY, hide_a int, hide_b int, hide_c text)")
            .halting();
    s.set("column.exclude.list", "public.t.hide_.*");
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1)");
    s.sql("ALTER TABLE t DROP hide_a, ALTER hide_b TYPE text; INSERT INTO t VALUES (2)");
    s.sql(&format!("ALTER TABLE t RENAME hide_c TO c; INSERT INTO t VALUES (3, '', '{CANARY}')"));

    assert!(run.expect_halt("schema-change").contains("hide_c"));
    assert_ledger(&s.records("t"), &[json!({"id": 1}), json!({"id": 2})]);
}
