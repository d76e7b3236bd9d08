//! The settings by which the user has rowferry write to the source, or read its built-in tables.

use crate::harness::*;

on_both!(the_users_statements_run_and_cannot_change_what_is_read);

fn the_users_statements_run_and_cannot_change_what_is_read<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        "CREATE TABLE t (id int PRIMARY KEY, note varchar(20)); INSERT INTO t VALUES (1, 'é'), (2, 'b');
         CREATE TABLE beats (id int PRIMARY KEY, n int, note varchar(20))",
    );
    let (beats, note) = (s.qualified("beats"), D::dialect("current_setting('app.note')", "@note"));
    let initial = D::dialect(
        "SET app.note = 'a;;b'; SET client_encoding = 'LATIN1'",
        "SET @note = 'a;;b'; SET NAMES latin1; SET sql_select_limit = 1, autocommit = 0",
    );
    if D::dialect(false, true) {
        s.sql(&format!("GRANT UPDATE ON {beats} TO {}", s.name));
    }
    let action = format!("UPDATE {beats} SET n = n + 1, note = {note}");
    s.set("heartbeat.interval.ms", 50).set("heartbeat.action.query", action);
    let run = s.set("database.initial.statements", initial).start_and_backfill();
    s.sql("INSERT INTO beats VALUES (1, 0, '')");
    run.wait_until("three heartbeats", || ops(&s.records("beats")).starts_with("cuuu"));
    assert_eq!(s.rows("beats")[0]["note"], "a;b");
    s.assert_topic_equals_table("t");
    run.stop();

    let failing = format!("SELECT \"{CANARY}\".x FROM {beats}");
    let run = s.set("heartbeat.action.query", &failing).start();
    run.wait_for_log("heartbeat.action.query fails");
    s.sql("INSERT INTO t VALUES (3, 'c')");
    s.catch_up(&run);
    assert_eq!(run.log().matches("heartbeat.action.query fails").count(), 1);
    run.stop();
    s.assert_topic_equals_table("t");

    s.set("database.initial.statements", format!("SELECT 1; {failing}"));
    assert!(s.spawn().expect_refusal("bad-config").contains("statement 2 of database.initial"));
}

#[test]
fn replica_identities_are_set_unless_that_could_make_updates_fail() {
    let mut s = Scenario::new(
        "CREATE TABLE full_a (v int); INSERT INTO full_a VALUES (1);
         CREATE TABLE full_parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE part PARTITION OF full_parts DEFAULT;
         CREATE TABLE full_busy (id int PRIMARY KEY);
         CREATE TABLE full_unselected (id int PRIMARY KEY);
         CREATE TABLE indexed (id int NOT NULL CONSTRAINT by_id UNIQUE);
         CREATE TABLE keyless (v int); ALTER TABLE keyless REPLICA IDENTITY FULL",
    );
    let identities = |s: &Scenario| {
        s.db.value(
            "SELECT string_agg(relreplident::text, '' ORDER BY relname::text COLLATE \"C\") FROM pg_class
             WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p')",
        )
    };
    s.set("table.exclude.list", "public.full_unselected").set("table.discovery.interval.ms", 300);
    let wanted = "public.full_.*:FULL, public.indexed:INDEX BY_ID,public.keyless:default";
    let reader = s.connect();
    reader.sql("BEGIN; SELECT FROM full_busy");
    let run = s.set("replica.identity.autoset.values", wanted).start_and_backfill();
    run.wait_for_log("public.keyless is not set to DEFAULT");
    run.wait_for_log("public.full_busy is not set to FULL");
    assert_eq!(identities(&s), "fdfdiff");
    reader.sql("COMMIT");
    s.sql("CREATE TABLE later (v int); UPDATE full_a SET v = 2");
    run.wait_until("the table to be free", || identities(&s) == "fffdifdf");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("full_a")), "ru");
}

#[test]
fn a_published_column_list_or_a_generated_column_keeps_its_tables_replica_identity() {
    let mut s = Scenario::on(
        Cluster::newest(&[]),
        "CREATE TABLE t (id int PRIMARY KEY, a int, b int); CREATE PUBLICATION other FOR TABLE t (id, a);
         CREATE TABLE g (id int PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a) VIRTUAL);
         CREATE PUBLICATION whole FOR TABLE g",
    );
    let run = s.set("replica.identity.autoset.values", "public.[tg]:FULL").start_and_backfill();
    run.wait_for_log("a publication has a column list");
    run.wait_for_log("it has a generated column");
    s.sql("UPDATE t SET a = 1; UPDATE g SET a = 1");
}

#[test]
fn a_slot_that_is_dropped_on_stop_has_the_next_start_copy_the_tables_again() {
    let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    s.set("slot.drop.on.stop", true).start_and_backfill().kill();
    s.sql("INSERT INTO t VALUES (2)");
    let run = s.start();
    s.catch_up(&run);
    run.stop();
    assert_eq!(s.slot("1"), None);
    s.sql("INSERT INTO t VALUES (3)");
    let _run = s.start_and_backfill();
    assert_eq!(ops(&s.records("t")), "rcrrr");
}

#[test]
fn mysqls_builtin_tables_are_captured_only_on_request() {
    let mut s = Scenario::on(Mysql::own(), "CREATE TABLE t (id int PRIMARY KEY)");
    s.sql(&format!("GRANT SELECT ON sys.* TO {}", s.name));
    s.unset("database.include.list").set("table.include.list", r".*\.t,sys.sys_config");
    let topic = format!("{}.sys.sys_config", s.name);
    s.start_and_backfill().stop();
    assert_eq!(kafka::read_bytes(&topic).len(), 0);
    let run = s.set("table.ignore.builtin", false).start_and_backfill();
    s.sql("INSERT INTO sys.sys_config (variable) VALUES ('a')");
    let rows: usize = s.db.value("SELECT count(*) FROM sys.sys_config").parse().unwrap();
    run.wait_until("its rows", || kafka::read_bytes(&topic).len() == rows);
}
