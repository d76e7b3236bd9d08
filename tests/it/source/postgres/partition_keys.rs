//! A partitioned table whose partitions have keys, while it has none itself.

use crate::commands::verify::assert_equal;
use crate::commands::{output_of, status};
use crate::harness::*;

const TABLE: &str = "
    CREATE TABLE t (id int NOT NULL, yr int NOT NULL, v text) PARTITION BY RANGE (yr);
    CREATE TABLE t_a PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (2030) TO (2031);
    CREATE TABLE t_b PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (2031) TO (2032);
    INSERT INTO t VALUES (1, 2030, 'a'), (2, 2031, 'b');";
const CHANGES: &str = "UPDATE t SET v = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2";

#[test]
fn each_partition_has_its_own_keyed_topic() {
    for role in ["NOSUPERUSER", "SUPERUSER"] {
        let mut s = Scenario::new(TABLE);
        s.sql(&format!("RESET ROLE; ALTER ROLE {0} {role}; SET ROLE {0}", s.name));
        s.set("table.discovery.interval.ms", 200);
        let run = s.start_and_backfill();
        s.sql(CHANGES);
        s.sql("INSERT INTO t VALUES (1, 2031, 'the same id')");
        s.sql(
            "CREATE TABLE t_c PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (2032) TO (2033);
             INSERT INTO t VALUES (1, 2032, 'later')",
        );
        run.wait_until("the new partition", || !s.records("t_c").is_empty());
        s.catch_up(&run);
        let found = ["t", "t_a", "t_b"].map(|table| ops(&s.records(table)));
        assert_eq!(found, ["", "ru", "rd-c"], "{role}");
        ["t_a", "t_b", "t_c"].iter().for_each(|table| s.assert_topic_equals_table(table));
        assert_equal(&s);
    }
}

#[test]
fn a_publication_by_the_root_gives_keyed_changes_and_names_what_they_lack() {
    let s = Scenario::new(&format!(
        "{TABLE} CREATE PUBLICATION dbz_publication FOR TABLE t WITH (publish_via_partition_root)"
    ));
    let run = s.start_and_backfill();
    s.sql(CHANGES);
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rrud-");
    s.assert_topic_equals_table("t");
    assert!(!run.log().contains("refuses"));
    // The same id in two partitions would be one key.
    assert_eq!(status(&s)["uncaptured"][0]["table"], "public.t");
    assert!(output_of(&s, "verify", &[], 1).contains("only its partitions have a key"));
}

#[test]
fn a_parent_that_is_selected_without_its_partitions_is_named() {
    let mut s = Scenario::new(TABLE);
    s.set("table.include.list", "public.t");
    let run = s.start_and_backfill();
    let named = run.wait_for("the table to be named", || status(&s)["uncaptured"].get(0).cloned());
    assert!(named["cause"].as_str().unwrap().contains("only its partitions have a key"), "{named}");
    s.sql(CHANGES);
}
