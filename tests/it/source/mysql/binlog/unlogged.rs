//! Changes whose rows the binlog does not carry.

use super::*;

fn with_rows(tables: &[&str]) -> String {
    let create = |table| {
        format!("CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1);")
    };
    tables.iter().map(create).collect()
}

#[test]
fn a_truncate_a_rename_and_a_drop_each_halt_until_accepted() {
    let s = Scenario::mysql(&with_rows(&["t", "renamed", "dropped"])).without_healing().halting();
    let mut run = s.start_and_backfill();
    s.sql(&format!(
        "CREATE TABLE unused (id int PRIMARY KEY); TRUNCATE unused; DROP TABLE unused;
         /* {CANARY} */ truncate -- it's\n /*!50000 TABLE */ `{}` . `t`; INSERT INTO t VALUES (2);
         SET sql_mode = 'ANSI_QUOTES';
         ALTER TABLE \"renamed\" COMMENT 'RENAME TO x', RENAME# y\n\"other\"; INSERT INTO t VALUES (3);
         DROP TABLES/**/IF EXISTS absent, dropped; INSERT INTO t VALUES (4);
         DROP TABLE IF EXISTS dropped",
        s.name
    ));
    let changes = [("t", "truncated"), ("renamed", "renamed to"), ("dropped", "dropped")];
    for (step, (table, change)) in changes.into_iter().enumerate() {
        let message = run.expect_halt("schema-change");
        assert!(message.contains(&s.qualified(table)) && message.contains(change), "{message}");
        assert_eq!(ids(&s).len(), step + 1);
        accept(&s, table);
        run = s.spawn();
    }
    s.catch_up(&run);
    run.wait_until("the renamed table's rows", || !s.records("other").is_empty());
    assert_eq!(ids(&s), [1, 2, 3, 4]);
    assert!(has_drifted(&s, &run, "dropped"));
}

#[test]
fn under_evolve_they_are_drift_whatever_the_character_set() {
    let partitioned = "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
                       CREATE TABLE narrowed (id int PRIMARY KEY, v int);
                       CREATE TABLE filled LIKE narrowed; CREATE TABLE converted LIKE narrowed";
    let tables = with_rows(&["t", "é", "swapped", "spare", "untouched"]);
    let mut s = private(&[], &format!("{tables} {partitioned}; INSERT INTO spare VALUES (2)"))
        .without_healing();
    s.set("schema.change.policy", "evolve").set("table.exclude.list", ".*spare");
    let run = s.start_and_backfill();
    // The second byte of the character in the comment is a backslash.
    s.sql(
        "SET NAMES sjis; SET @s = CONCAT('ALTER TABLE t COMMENT ''', _sjis x'955C', ''', RENAME u');
         PREPARE p FROM @s; EXECUTE p;
         SET NAMES latin1; SET @s = CONCAT('TRUNCATE ', _latin1 x'E9'); PREPARE p FROM @s; EXECUTE p;
         SET NAMES utf8mb4;
         RENAME TABLE swapped TO passing, spare TO swapped, passing TO spare;
         RENAME TABLE untouched TO passing, passing TO untouched;
         ALTER TABLE parts TRUNCATE PARTITION p0; ALTER TABLE narrowed DROP v;
         ALTER TABLE filled ADD c int DEFAULT 5; ALTER TABLE converted MODIFY v tinyint;
         ALTER TABLE untouched ADD c int, ADD KEY (c)",
    );
    s.catch_up(&run);

    for table in ["t", "é", "swapped", "parts", "narrowed", "filled", "converted"] {
        assert!(has_drifted(&s, &run, table), "{table}");
    }
    assert!(run.log().contains(&format!("it was renamed to {}", s.qualified("u"))));
    assert!(!has_drifted(&s, &run, "untouched") && !has_drifted(&s, &run, "passing"));
    run.wait_until("the newcomer's rows", || column(&s.records("swapped"), "id") == [1, 1, 2]);
    s.sql(&format!("DROP DATABASE {}", s.name));
    run.wait_for_log(&format!("{}: its database was dropped", s.qualified("untouched")));
}

#[test]
fn a_truncate_that_consumers_asked_for_is_a_record_and_no_halt() {
    let mut s = Scenario::mysql(&with_rows(&["t"])).without_healing();
    s.set("skipped.operations", "none");
    let run = s.start_and_backfill();
    // Only the backfill sees the new column before the second truncate.
    s.sql("TRUNCATE t; INSERT INTO t VALUES (2); ALTER TABLE t ADD v int");
    // An insert that the stream brought during the read would drop its row from the chunk.
    s.catch_up(&run);
    s.command("backfill", &["--table", &s.qualified("t")]).expect_exit(0);
    run.wait_until("the backfill", || s.records("t").len() == 4);
    s.sql("TRUNCATE t; INSERT INTO t VALUES (3, 3)");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rtcrtc");
}

#[test]
fn a_write_that_is_logged_as_a_statement_halts_if_it_names_a_captured_table() {
    let s = private(
        &[],
        &format!(
            "{TABLE}; CREATE DATABASE tools; CREATE TABLE tools.sums (n int); CREATE TABLE tools.inbox (n int)"
        ),
    ).without_healing();
    let table = s.qualified("t");
    s.sql(&format!(
        "CREATE TRIGGER tools.pass_on AFTER INSERT ON tools.inbox FOR EACH ROW INSERT INTO {table} VALUES (NEW.n)"
    ));
    let run = s.start_and_backfill();
    let legacy = s.connect();
    legacy.sql(&format!(
        "SET binlog_format = STATEMENT; SET @n = 1; REPLACE INTO tools.sums SELECT COUNT(*) + @n FROM {table}"
    ));
    s.catch_up(&run);
    assert!(!has_drifted(&s, &run, "t"));
    legacy.sql("INSERT INTO tools.inbox VALUES (1)");
    assert!(run.wait_for_log(&format!("drift in table {table}")).contains("trigger"));

    s.sql("CREATE FUNCTION f() RETURNS int DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END");
    let drift = || {
        s.catch_up(&run);
        let records = kafka::read_text(&s.state_topic());
        records.iter().rfind(|record| record.key == "status").unwrap().value["drift"].clone()
    };
    let before = drift();
    legacy.sql(&format!("INSERT INTO tools.sums VALUES ({}.f())", s.name));
    assert_ne!(drift(), before);

    s.sql("INSERT INTO t VALUES (2)");
    legacy.sql(&format!("/* {CANARY} */ UPDATE `t` SET id = 3 WHERE id = 2"));
    s.sql("INSERT INTO t VALUES (4)");
    assert!(run.expect_halt("statement-logged").contains(&table));
    assert_eq!(ids(&s), [2]);

    accept(&s, "t");
    let run = s.start();
    s.catch_up(&run);
    let verify = s.command("verify", &["--repair"]);
    run.wait_until("the repair", || !verify.is_running());
    s.assert_topic_equals_table("t");
}

#[test]
fn a_cascade_is_drift_in_each_table_that_it_can_reach() {
    let mut s = Scenario::mysql(
        "CREATE TABLE parent (id int PRIMARY KEY, v int);
         CREATE TABLE child (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE);
         CREATE TABLE grandchild (id int PRIMARY KEY, c int, FOREIGN KEY (c) REFERENCES child (id) ON DELETE SET NULL);
         CREATE TABLE follower (id int PRIMARY KEY, p int);
         CREATE TABLE strict (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES parent (id));
         INSERT INTO parent VALUES (1, 0), (2, 0), (3, 0), (4, 0); INSERT INTO child VALUES (1, 1);
         INSERT INTO grandchild VALUES (1, 1); INSERT INTO follower VALUES (1, 2)",
    ).without_healing();
    s.set("table.exclude.list", ".*parent");
    let run = s.start_and_backfill();
    // Since 9.6 the server logs these rows, and the topics are simply right.
    let is_logged =
        s.db.values(
            "SHOW VARIABLES WHERE variable_name = 'innodb_native_foreign_keys' AND value = 'OFF'",
        )
        .len()
            == 1;
    let assert_drifted = |expected: &[&str]| {
        s.catch_up(&run);
        for table in ["child", "grandchild", "follower", "strict"] {
            assert_eq!(
                has_drifted(&s, &run, table),
                expected.contains(&table) && !is_logged,
                "{table}"
            );
            if is_logged {
                s.assert_topic_equals_table(table);
            }
        }
    };
    s.sql("UPDATE parent SET v = 1; SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 3; SET foreign_key_checks = 1");
    assert_drifted(&[]);
    s.sql("ALTER TABLE follower ADD FOREIGN KEY (p) REFERENCES parent (id) ON UPDATE CASCADE; UPDATE parent SET v = 2");
    assert_drifted(&[]);
    s.sql("UPDATE parent SET id = 20 WHERE id = 2");
    assert_drifted(&["follower"]);
    s.sql("DELETE FROM parent WHERE id = 1; DELETE FROM parent WHERE id = 4");
    assert_drifted(&["follower", "child", "grandchild"]);
    assert_eq!(run.log().matches("drift in table").count(), if is_logged { 0 } else { 3 });
}
