//! `INHERITS` trees, whose rows go to the topic of their root.

use std::thread;

use serde_json::json;

use crate::commands::verify::assert_equal;
use crate::commands::{output_of, status};
use crate::harness::*;
use crate::healing::{assert_no_drift, await_state, healed_after};

const ROOT: &str = "CREATE TABLE t (id int PRIMARY KEY, v text);
    CREATE TABLE old (PRIMARY KEY (id)) INHERITS (t); INSERT INTO old VALUES (1, 'old');";
const NEW: &str = "CREATE TABLE new (PRIMARY KEY (id)) INHERITS (t)";

fn tree(sql: &str) -> Scenario {
    let mut s = Scenario::new(sql);
    s.set("table.discovery.interval.ms", 200);
    s
}

/// Only a superuser's connector creates the publication of all tables' inserts.
pub(super) fn make_superuser(s: &Scenario) {
    s.sql(&format!("RESET ROLE; ALTER ROLE {0} SUPERUSER; SET ROLE {0}", s.name));
}

#[test]
fn every_row_of_a_tree_is_in_its_roots_topic_with_the_roots_columns() {
    let mut s = tree(
        "CREATE TABLE t (id int PRIMARY KEY, v text, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
         CREATE SCHEMA unselected; CREATE TABLE unselected.a (PRIMARY KEY (id)) INHERITS (t);
         CREATE TABLE below (own int DEFAULT 7) INHERITS (unselected.a); ALTER TABLE below REPLICA IDENTITY FULL;
         CREATE TABLE turned (big text, v text, id int PRIMARY KEY); ALTER TABLE turned INHERIT t;
         INSERT INTO t VALUES (0, 'own'); INSERT INTO below VALUES (1, 'deep');
         INSERT INTO unselected.a SELECT g, 'a' FROM generate_series(10, 1200) g;
         UPDATE t SET big = repeat('large', 3000) WHERE id = 10; INSERT INTO turned VALUES ('b', 'v', 2)",
    );
    s.set("schema.include.list", "public").set("incremental.snapshot.chunk.size", 500);
    s.set("skipped.operations", "none");
    let report = output_of(&s, "check", &[], 0);
    assert!(
        report.contains("1 captured") && report.contains("column own of public.below"),
        "{report}"
    );
    let run = s.start_and_backfill();
    assert_ledger(&s.records("t"), &s.rows("t"));
    s.sql("UPDATE t SET v = 'new' WHERE id < 11");
    s.catch_up(&run);
    s.sql("UPDATE t SET id = id + 3 WHERE id < 3; DELETE FROM t WHERE id IN (4, 11)");
    s.sql("INSERT INTO turned VALUES ('big', 'v', 6); INSERT INTO below VALUES (7, 'v')");
    s.catch_up(&run);
    assert!(!ops(&s.records("t")[1194..]).contains('r'), "the large value was read again");
    s.assert_topic_equals_table("t");
    assert_equal(&s);
    assert_eq!(kafka::topics(&format!("{}.public", s.name)).len(), 1);

    // Few enough differ for their keys to be looked up.
    let rewrite =
        "ALTER TABLE t ALTER v TYPE text USING CASE WHEN id IN (3, 6, 99) THEN 'x' ELSE v END";
    assert_eq!(healed_after(&s, &run, "t", || s.sql(rewrite)).len(), 3);
    assert_eq!(healed_after(&s, &run, "t", || s.sql("TRUNCATE ONLY t")).len(), 2);
    s.assert_topic_equals_table("t");
    let kept = s.rows("t");
    healed_after(&s, &run, "t", || s.sql("TRUNCATE turned; DROP TABLE below"));
    assert_folds_to(&s.records("t"), &kept);
    assert!(s.records("t").iter().all(|record| record.op() != "t"));
    assert_no_drift(&s, &run);
}

#[test]
fn what_a_child_was_given_before_it_was_found_arrives() {
    for has_inserts in [false, true] {
        let mut s = tree(ROOT);
        s.set("table.include.list", "public.t");
        if has_inserts {
            make_superuser(&s);
        }
        s.start_and_backfill().stop();
        s.sql(&format!("{NEW}; INSERT INTO new SELECT generate_series(2, 5)"));
        // Its counts reach the server's statistics when it ends.
        s.connect().sql("UPDATE new SET v = 'early' WHERE id = 2; DELETE FROM new WHERE id = 3");
        let run = s.start();
        run.wait_for_log("a child had updates or deletes while those were not published");
        await_state(&s, &run, "t", "equal");
        s.sql("DELETE FROM t WHERE id = 4");
        s.catch_up(&run);
        s.assert_topic_equals_table("t");
        assert_eq!(ops(&s.records("t")).matches('c').count(), if has_inserts { 4 } else { 0 });
    }
}

#[test]
fn a_child_without_an_identity_is_named_and_healed_and_its_writes_do_not_fail() {
    let s = tree(&format!(
        "{ROOT} CREATE TABLE bare () INHERITS (t); INSERT INTO bare VALUES (2), (3)"
    ));
    let run = s.start_and_backfill();
    let warning =
        run.wait_for_log("public.bare, which inherits from public.t, is captured insert-only");
    let write =
        || s.connect().sql("UPDATE t SET v = 'new' WHERE id = 2; DELETE FROM t WHERE id = 3");
    assert_eq!(healed_after(&s, &run, "t", write).len(), 3);
    healed_after(&s, &run, "t", || s.sql(warning.split_once("like it: ").unwrap().1));
    s.sql("UPDATE t SET v = 'streamed' WHERE id = 2");
    s.catch_up(&run);
    assert!(ops(&s.records("t")).ends_with('u'));
    s.assert_topic_equals_table("t");
}

#[test]
fn a_keyless_child_is_sent_once_or_is_drift() {
    const TREE: &str =
        "CREATE TABLE t (n int); CREATE TABLE old () INHERITS (t); INSERT INTO old VALUES (0)";
    const CHILD: &str = "CREATE TABLE new () INHERITS (t); INSERT INTO new VALUES (1), (1)";
    let s = tree(TREE);
    s.start_and_backfill().stop();
    s.sql(CHILD);
    s.start().wait_for_log("drift in table public.t");

    // The child's creation is decoded while no query sees it.
    let mut s = Scenario::on(Cluster::private(&["synchronous_commit = local"]), TREE);
    make_superuser(&s);
    let run = s.set("table.discovery.interval.ms", 200).start_and_backfill();
    s.cluster.alter("synchronous_standby_names", "absent");
    s.cluster.connect("postgres").sql("CHECKPOINT");
    let writer = s.connect();
    let writer =
        thread::spawn(move || writer.sql(&format!("SET synchronous_commit = on; {CHILD}")));
    let is_sent = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')
        AND (SELECT sent_lsn >= pg_current_wal_flush_lsn() FROM pg_stat_replication)";
    let admin = s.cluster.connect("postgres");
    run.wait_until("the commit to be sent", || admin.holds(is_sent));
    s.cluster.alter("synchronous_standby_names", "");
    writer.join().unwrap();
    run.wait_until("the child to be published", || {
        s.db.holds("SELECT count(*) = 1 FROM pg_publication_rel WHERE prrelid = 'new'::regclass")
    });
    s.sql("INSERT INTO new VALUES (2)");
    s.catch_up(&run);
    assert_ledger(&s.records("t"), &s.rows("t"));
    assert_no_drift(&s, &run);
}

#[test]
fn a_child_that_left_while_the_connector_was_down_has_its_last_changes_sent() {
    let other = "CREATE TABLE other (key int PRIMARY KEY, n int); INSERT INTO other VALUES (1)";
    let mut s = tree(&format!("{ROOT} {NEW}; {other}"));
    s.set("schema.change.halt.list", "public.other").start_and_backfill().stop();
    // A first run halts here, when it has stored that the children have left.
    s.sql("ALTER TABLE other DROP n; INSERT INTO other VALUES (2)");
    s.sql("INSERT INTO old VALUES (2); INSERT INTO new VALUES (3)");
    let kept = s.rows("t");
    s.sql("DROP TABLE old; ALTER TABLE new NO INHERIT t");
    s.sql("INSERT INTO new VALUES (4)");
    s.spawn().expect_halt("schema-change");
    output_of(&s, "accept", &["--table", "public.other"], 0);
    let run = s.start();
    await_state(&s, &run, "t", "equal");
    s.sql("DELETE FROM new WHERE id = 3");
    s.catch_up(&run);
    assert_folds_to(&s.records("t"), &kept);
    s.assert_topic_equals_table("new");
}

#[test]
fn children_follow_a_root_that_is_renamed() {
    let s = tree(ROOT);
    let run = s.start_and_backfill();
    s.sql("INSERT INTO old VALUES (2)");
    s.catch_up(&run);
    s.sql("ALTER TABLE t RENAME TO u");
    run.wait_until("the new name's backfill", || s.records("u").len() == 2);
    s.sql("INSERT INTO old VALUES (3)");
    s.catch_up(&run);
    assert_eq!([ops(&s.records("t")), ops(&s.records("u"))], ["rc", "rrc"]);
    assert_eq!(healed_after(&s, &run, "u", || s.sql("TRUNCATE u")).len(), 6);
    assert_no_drift(&s, &run);
}

#[test]
fn a_connector_whose_children_have_topics_keeps_them() {
    let mut s = tree(&format!("{ROOT} INSERT INTO t VALUES (0)"));
    s.set("publish.via.inheritance.root", false).start_and_backfill().stop();
    let run = s.unset("publish.via.inheritance.root").start();
    s.sql("INSERT INTO old VALUES (2)");
    s.catch_up(&run);
    assert_eq!([ops(&s.records("t")), ops(&s.records("old"))], ["r", "rc"]);
    assert!(output_of(&s, "check", &[], 0).contains("2 captured"));
    run.stop();
    output_of(&s, "reset", &["--yes"], 0);
    assert_eq!([ops(&s.records("t")), ops(&s.records("old"))], ["rr", "rcrr"]);

    let run = s.set("publish.via.inheritance.root", true).start();
    run.wait_until("the child's rows", || s.records("t").len() == 4);
    s.assert_topic_equals_table("t");
}

#[test]
fn no_child_gets_round_a_row_filter_or_an_exclusion() {
    let sql = format!(
        "{ROOT} CREATE PUBLICATION dbz_publication FOR TABLE ONLY t WHERE (id > 5), ONLY old;
         CREATE TABLE u (key int PRIMARY KEY); CREATE TABLE hidden (PRIMARY KEY (key), a int, b int) INHERITS (u);
         ALTER PUBLICATION dbz_publication ADD TABLE u; INSERT INTO hidden VALUES (1)"
    );
    let mut s = Scenario::on(Cluster::at_least(15, &[]), &sql);
    let run = s.set("table.exclude.list", "public.hidden,public.old").start_and_backfill();
    s.sql("INSERT INTO old VALUES (2); INSERT INTO hidden VALUES (2); INSERT INTO u VALUES (3)");
    s.catch_up(&run);
    assert_eq!((s.records("t").len(), column(&s.records("u"), "key")), (0, vec![3]));
    assert_eq!(status(&s)["uncaptured"][1]["table"], json!("public.u"));
    run.stop();

    let run = s.unset("table.exclude.list").set("table.include.list", "public.t").start();
    s.sql("INSERT INTO old VALUES (3)");
    s.catch_up(&run);
    assert!(s.records("t").is_empty());
}

#[test]
fn children_that_appear_under_live_writes_and_kills_leave_the_topic_equal() {
    let mut s = tree(&format!("{ROOT} INSERT INTO old SELECT generate_series(-3000, -1)"));
    s.set("incremental.snapshot.chunk.size", 200);
    make_superuser(&s);
    let writer = Writer::start(s.connect(), |n| {
        let (child, id) = (n / 60, n + 1);
        format!(
            "CREATE TABLE IF NOT EXISTS c{child} (PRIMARY KEY (id)) INHERITS (t); INSERT INTO c{child} VALUES ({id});
             UPDATE t SET v = '{n}' WHERE id IN ({n}, -{n}); DELETE FROM t WHERE id = {n} - 3 AND id % 4 = 0"
        )
    });
    for children in [2, 4] {
        let run = s.start();
        run.wait_until("children", || {
            s.db.holds(&format!("SELECT to_regclass('c{children}') IS NOT NULL"))
        });
        run.kill();
    }
    let last = writer.finish() + 1;
    let run = s.start();
    run.wait_until("the topic to be equal", || {
        let verify = s.command("verify", &["--json"]);
        wait_until("verify to end", || !verify.is_running());
        verify.output().contains(r#""clean":true"#)
    });
    s.assert_topic_equals_table("t");
    let records = Vec::from_iter(s.records("t").into_iter().filter(|it| it.op() == "c"));
    let inserted = column(&records, "id");
    assert_eq!(inserted, Vec::from_iter(inserted[0]..=last));
    assert_no_drift(&s, &run);
}
