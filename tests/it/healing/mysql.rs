//! Changes that only MySQL leaves out of its log.

use super::*;

#[test]
fn cascades_are_healed_with_a_record_for_each_row_that_they_reach() {
    let s = Scenario::mysql(
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3), (4);
         CREATE TABLE child (parent int, n int, PRIMARY KEY (parent, n),
             FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
         CREATE TABLE orphan (id int PRIMARY KEY, parent int,
             FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE SET NULL ON UPDATE SET NULL);
         INSERT INTO child VALUES (1, 1), (1, 2), (2, 1), (3, 1); INSERT INTO orphan VALUES (1, 1), (3, 3)",
    );
    let run = s.start_and_backfill();
    if s.db.holds("SELECT version() >= '9.6'") {
        s.sql("DELETE FROM parent WHERE id = 1");
        s.catch_up(&run);
    } else {
        assert_eq!(heals(&s, &run, "child", "DELETE FROM parent WHERE id = 1"), 4);
        assert_eq!(heals(&s, &run, "child", "UPDATE parent SET id = 9 WHERE id = 2"), 3);
        assert_eq!(heals(&s, &run, "child", "DELETE FROM parent WHERE id = 4"), 0);
        await_state(&s, &run, "orphan", "equal");
    }
    s.assert_topic_equals_table("child");
    s.assert_topic_equals_table("orphan");
    assert_no_drift(&s, &run);
}

#[test]
fn an_online_migration_and_writes_logged_as_statements_are_healed() {
    let s = filled::<Mysql>(100);
    let run = s.start_and_backfill();
    let migration = "CREATE TABLE _t_gho LIKE t; INSERT INTO _t_gho SELECT * FROM t WHERE id > 2;
        RENAME TABLE t TO _t_del, _t_gho TO t";
    assert_eq!(heals(&s, &run, "t", migration), 4);
    let writes = "SET SESSION binlog_format = STATEMENT; INSERT INTO t VALUES (0, 0, ''); UPDATE t SET v = 0 WHERE id = 5;
        DELETE FROM t WHERE id = 6; SET SESSION binlog_format = ROW";
    assert_eq!(heals(&s, &run, "t", writes), 4);
    assert_no_drift(&s, &run);
}

#[test]
fn a_table_that_can_no_longer_be_seen_is_not_taken_for_dropped() {
    let mut s = filled::<Mysql>(5);
    let run = s.set("dropped.rows.delete.list", ".*").start_and_backfill();
    s.sql(&format!("CREATE TABLE other (id int PRIMARY KEY); GRANT SELECT ON other TO {0}; REVOKE SELECT ON {0}.* FROM {0}", s.name));
    run.stop();
    let run = s.start();
    await_state(&s, &run, "t", "gone");
    assert_eq!(ops(&s.records("t")), "rrrrr");
}

#[test]
fn ghosts_go_though_a_parents_keys_never_stop_changing() {
    let mut s = Scenario::mysql(&format!(
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3);
         CREATE TABLE child (id int PRIMARY KEY, parent int,
             FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
         INSERT INTO child SELECT g, least(g, 2) FROM {}",
        Mysql::series(1, 50)
    ));
    let run = s.set("table.include.list", r".*\.child").start_and_backfill();
    let _writer =
        Writer::start(s.connect(), |_| "UPDATE parent SET id = id + 1 WHERE id > 2".to_owned());
    s.sql("DELETE FROM parent WHERE id = 1");
    run.wait_until("the ghost to go", || live_keys(&s.records("child")) == 49);
}
