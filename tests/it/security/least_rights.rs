//! No privilege is asked for that the configuration does not use.

use crate::commands::verify::assert_equal;
use crate::commands::{output_of, status};
use crate::harness::backfill::request;
use crate::harness::*;

/// A table and a publication of another role's, with these grants to `{user}`.
fn guest(grants: &str) -> Scenario {
    let mut s = Scenario::new(
        "RESET ROLE; CREATE TABLE t (id int PRIMARY KEY, v text, secret text);
         INSERT INTO t VALUES (1, 'a', 's'), (2, 'b', 's'); CREATE PUBLICATION p FOR TABLE t",
    );
    s.sql(&grants.replace("{user}", &s.name));
    s.set("publication.name", "p").set("publication.autocreate.mode", "disabled");
    s
}

const SHOWS_ALL: &str = "GRANT SELECT ON t TO {user}; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
    CREATE POLICY everything ON t FOR SELECT TO {user} USING (true);";

#[track_caller]
fn assert_flows(s: &Scenario, rows: &str) -> Process {
    output_of(s, "check", &[], 0);
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET v = 'z' WHERE id = 1");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rru");
    assert_folds_to(&s.records("t"), &s.rows(rows));
    assert_equal(s);
    run
}

#[test]
fn a_policy_that_shows_every_row_will_do_until_one_could_hide_a_row() {
    let s = guest(SHOWS_ALL);
    let run = assert_flows(&s, "t");

    s.sql("CREATE POLICY few ON t AS RESTRICTIVE USING (id = 1)");
    request(&s, &["--table", "public.t"]);
    let named = run.wait_for("the table to be named", || status(&s)["uncaptured"].get(0).cloned());
    assert!(named["cause"].as_str().unwrap().contains("row security"), "{named}");
    assert_eq!(ops(&s.records("t")), "rru");

    s.sql("DROP POLICY few ON t");
    run.wait_until("the backfill", || ops(&s.records("t")) == "rrurr");
}

#[test]
fn a_policy_that_could_hide_a_row_is_refused() {
    for policy in [
        "ALTER POLICY everything ON t USING (id < 100)",
        "ALTER POLICY everything ON t TO postgres",
        "CREATE POLICY few ON t AS RESTRICTIVE USING (id < 100)",
    ] {
        let s = guest(&format!("{SHOWS_ALL} {policy}"));
        assert!(s.spawn().expect_refusal("permission-denied").contains("row security"), "{policy}");
    }
}

#[test]
fn a_column_that_is_left_out_need_not_be_readable() {
    let mut s = guest("GRANT SELECT (id, v) ON t TO {user}");
    assert!(s.spawn().expect_refusal("permission-denied").contains("column secret"));
    s.set("column.exclude.list", "public.t.secret");
    assert_flows(&s, "(SELECT id, v FROM t)");
}

#[test]
fn a_large_value_that_the_log_leaves_out_is_read_back_with_no_more_rights() {
    for grants in [SHOWS_ALL, "GRANT SELECT (id, v) ON t TO {user};"] {
        let large =
            "ALTER TABLE t ALTER v SET STORAGE EXTERNAL; UPDATE t SET v = repeat('x', 5000)";
        let mut s = guest(&format!("{grants} {large}"));
        s.set("column.exclude.list", "public.t.secret");
        let run = s.start_and_backfill();
        s.sql("UPDATE t SET secret = 'z'");
        s.catch_up(&run);
        run.wait_until("whole rows", || {
            s.records("t").last().unwrap().after()["v"] == "x".repeat(5000)
        });
        assert_equal(&s);
    }
}

#[test]
fn a_table_that_is_not_backfilled_need_not_be_readable() {
    let mut s = guest("");
    s.set("snapshot.mode", "no_data");
    output_of(&s, "check", &[], 0);
    let run = s.start();
    s.sql("UPDATE t SET v = 'z' WHERE id = 1");
    s.catch_up(&run);
    assert_folds_to(&s.records("t"), &s.rows("(SELECT * FROM t WHERE id = 1)"));
    assert_eq!(status(&s)["uncaptured"], serde_json::json!([]));
}

#[test]
fn mysql_needs_no_right_to_lock_tables_that_are_all_in_innodb() {
    let s = Scenario::mysql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    s.sql(&format!("REVOKE LOCK TABLES ON {0}.* FROM {0}", s.name));
    output_of(&s, "check", &[], 0);
    let _run = s.start_and_backfill();
    s.assert_topic_equals_table("t");
}
