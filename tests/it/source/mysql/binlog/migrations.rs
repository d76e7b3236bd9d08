//! Online migration tools, which fill a copy of a table and then swap the two.

use super::*;

const ORIGINAL: &str = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)";

/// What gh-ost runs. It follows the binlog itself, so it writes each change a second time.
fn gh_ost(s: &Scenario<Mysql>, alteration: &str, id: i64, cut_over: &str) {
    s.sql(&format!(
        "DROP /* gh-ost */ TABLE IF EXISTS `_t_ghc`;
         CREATE /* gh-ost */ TABLE `_t_ghc` (id int PRIMARY KEY); INSERT INTO `_t_ghc` VALUES (1);
         CREATE /* gh-ost */ TABLE `_t_gho` LIKE `t`; ALTER /* gh-ost */ TABLE `_t_gho` {alteration};
         INSERT IGNORE INTO `_t_gho` (id) SELECT id FROM t;
         INSERT INTO t (id) VALUES ({id}); REPLACE INTO `_t_gho` (id) VALUES ({id});
         CREATE /* gh-ost */ TABLE `_t_del` (id int PRIMARY KEY); DROP /* gh-ost */ TABLE IF EXISTS `_t_del`;
         {cut_over};
         DROP /* gh-ost */ TABLE IF EXISTS `_t_ghc`; DROP /* gh-ost */ TABLE IF EXISTS `_t_del`"
    ));
}

const ATOMIC: &str = "RENAME /* gh-ost */ TABLE `t` TO `_t_del`, `_t_gho` TO `t`";
const TWO_STEP: &str = "ALTER TABLE `t` RENAME `_t_del`; ALTER TABLE `_t_gho` RENAME `t`";

#[test]
fn a_swap_is_judged_as_the_alteration_that_it_makes() {
    let s = Scenario::mysql(ORIGINAL).without_healing().halting();
    let run = s.start_and_backfill();
    gh_ost(&s, "ADD a int", 2, ATOMIC);
    s.sql(
        "INSERT INTO t VALUES (3, 3, 3);
         CREATE TABLE `_t_new` LIKE t; ALTER TABLE `_t_new` ADD b int;
         CREATE TRIGGER pt_osc_ins AFTER INSERT ON t FOR EACH ROW
           REPLACE INTO `_t_new` (id, v, a) VALUES (NEW.id, NEW.v, NEW.a);
         INSERT LOW_PRIORITY IGNORE INTO `_t_new` (id, v, a) SELECT * FROM t LOCK IN SHARE MODE;
         INSERT INTO t VALUES (4, 4, 4); ANALYZE TABLE `_t_new` /* pt-online-schema-change */;
         RENAME TABLE `t` TO `_t_old`, `_t_new` TO `t`;
         DROP TABLE IF EXISTS `_t_old`; DROP TRIGGER IF EXISTS pt_osc_ins;
         INSERT INTO t VALUES (5, 5, 5, 5)",
    );
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rcccc");
    assert_eq!(s.records("t")[4].after()["b"], 5);
    assert!(run.wait_for_log("drift in table").contains("online migration"));
    run.stop();

    gh_ost(&s, "DROP v", 6, TWO_STEP);
    s.sql("INSERT INTO t (id) VALUES (7)");
    assert!(s.spawn().expect_halt("schema-change").contains("column v was dropped"));
    accept(&s, "t");
    s.catch_up(&s.start());

    assert_eq!(ids(&s), [1, 2, 3, 4, 5, 6, 7]);
    let topics = kafka::topics(&s.topic("")).into_keys();
    assert_eq!(Vec::from_iter(topics), [s.topic("t")]);
}

#[test]
fn a_table_that_is_named_like_a_working_copy_is_captured_if_it_is_listed_by_name() {
    let mut s = Scenario::mysql(
        "CREATE TABLE _a_old (id int PRIMARY KEY); CREATE TABLE _b_old LIKE _a_old",
    );
    s.set("table.include.list", format!(r"{0}\..*,{0}\._a_old", s.name));
    let run = s.start_and_backfill();
    s.sql("INSERT INTO _a_old VALUES (1); INSERT INTO _b_old VALUES (1)");
    s.catch_up(&run);

    assert_eq!((s.records("_a_old").len(), s.records("_b_old").len()), (1, 0));
    assert!(run.wait_for_log("is not captured").contains("_b_old"));
}
