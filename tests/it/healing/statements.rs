//! The statements that both databases have.

use super::*;

on_both!(
    a_truncate_deletes_the_rows_that_are_gone_and_says_that_it_was_healed,
    column_changes_flow_and_send_only_the_rows_that_they_change,
    a_large_table_is_sent_once_for_a_new_default_and_not_for_an_empty_column,
    a_table_that_is_swapped_or_created_again_is_replaced,
    a_column_that_takes_anothers_name_is_healed,
    a_new_key_of_an_idle_table_is_healed,
    healing_ends_right_however_often_it_is_killed,
    rows_that_come_back_while_their_ghosts_are_deleted_stay,
);

fn a_truncate_deletes_the_rows_that_are_gone_and_says_that_it_was_healed<D: Database>() {
    let s = filled::<D>(50);
    let run = s.start_and_backfill();
    assert_eq!(heals(&s, &run, "t", "TRUNCATE t; INSERT INTO t VALUES (7, 0, 'back')"), 2 * 49);
    let records = s.records("t");
    let of_key = |id| Vec::from_iter(records.iter().filter(|it| it.key["id"] == id).cloned());
    assert_eq!([ops(&of_key(7)), ops(&of_key(8))], ["rc", "rd-"]);
    assert_eq!(of_key(8)[1].before(), &json!({"id": 8, "v": null, "note": null}));
    let marked = |id| Vec::from_iter(of_key(id).iter().map(|it| it.headers.get(HEADER).cloned()));
    let yes = Some(b"true".to_vec());
    assert_eq!([marked(7), marked(8)], [vec![None, None], vec![None, yes.clone(), yes]]);
    assert_no_drift(&s, &run);
}

fn column_changes_flow_and_send_only_the_rows_that_they_change<D: Database>() {
    let s = filled::<D>(200);
    s.sql("ALTER TABLE t ADD price decimal(9, 1); UPDATE t SET price = CASE WHEN id <= 3 THEN 0.4 ELSE id END");
    let run = s.start_and_backfill();
    let sent = |sql| healed_after(&s, &run, "t", || s.sql(sql)).len();
    assert_eq!(
        sent(D::dialect("ALTER TABLE t ALTER price TYPE int", "ALTER TABLE t MODIFY price int")),
        200
    );
    s.assert_topic_equals_table("t");
    assert_eq!(heals(&s, &run, "t", "ALTER TABLE t ADD size int DEFAULT 5"), 200);
    assert_eq!(heals(&s, &run, "t", "ALTER TABLE t RENAME COLUMN v TO w"), 200);
    let (rewrite, rows) = D::dialect(
        ("ALTER TABLE t ALTER w TYPE int USING CASE WHEN w <= 3 THEN 0 ELSE w END", 3),
        ("ALTER TABLE t MODIFY w int", 0),
    );
    assert_eq!(heals(&s, &run, "t", rewrite), rows);
    assert_no_drift(&s, &run);
}

fn a_large_table_is_sent_once_for_a_new_default_and_not_for_an_empty_column<D: Database>() {
    let s = filled::<D>(70_000);
    s.sql(D::dialect("ANALYZE t", "ANALYZE TABLE t"));
    let run = s.start_and_backfill();
    let sent = |sql| healed_after(&s, &run, "t", || s.sql(sql)).len();
    assert_eq!(
        sent("ALTER TABLE t ADD size int DEFAULT 5; UPDATE t SET v = 0 WHERE id = 1"),
        70_000
    );
    assert!(!run.log().contains("mending"), "it was compared first");
    s.sql("ALTER TABLE t ADD later int; UPDATE t SET later = 1 WHERE id = 1");
    assert_eq!(sent("ALTER TABLE t RENAME COLUMN later TO last"), 1);
}

fn a_table_that_is_swapped_or_created_again_is_replaced<D: Database>() {
    let mut s = filled::<D>(30);
    s.sql("CREATE TABLE next (id int PRIMARY KEY, v int, note varchar(40))");
    s.sql("INSERT INTO next SELECT id + 20, 0, 'new' FROM t");
    let run = s.set("table.include.list", r".*\.t").start_and_backfill();
    let swap = D::dialect(
        "ALTER TABLE t RENAME TO old; ALTER TABLE next RENAME TO t",
        "RENAME TABLE t TO old, next TO t",
    );
    heals(&s, &run, "t", swap);
    heals(
        &s,
        &run,
        "t",
        "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v int, note varchar(40)); INSERT INTO t VALUES (25, 1, 'last')",
    );
    assert_no_drift(&s, &run);
}

fn healing_ends_right_however_often_it_is_killed<D: Database>() {
    let s = filled::<D>(20_000);
    s.start_and_backfill().stop();
    s.sql(&format!("TRUNCATE t; INSERT INTO t SELECT 3 * g, 0, 'x' FROM {}", D::series(1, 2000)));
    s.sql("ALTER TABLE t ADD size int DEFAULT 5");
    for moment in ["healing table", "mending"] {
        let run = s.start();
        run.wait_for_log(moment);
        run.kill();
    }
    let run = s.start();
    s.catch_up(&run);
    await_state(&s, &run, "t", "equal");
    s.assert_topic_equals_table("t");
    assert_eq!(ops(&s.records("t")).matches('d').count(), 18_000);
}

fn rows_that_come_back_while_their_ghosts_are_deleted_stay<D: Database>() {
    let s = filled::<D>(20_000);
    let run = s.start_and_backfill();
    s.sql("TRUNCATE t");
    for first in (1..20_000).step_by(20).take_while(|_| !run.log().contains("equals its topic")) {
        s.sql(&format!("INSERT INTO t SELECT g, 0, 'back' FROM {}", D::series(first, first + 9)));
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    s.catch_up(&run);
    await_state(&s, &run, "t", "equal");
    s.assert_topic_equals_table("t");
    // A row that had been deleted wrongly would have been read again.
    assert_eq!(ops(&s.records("t")).matches('r').count(), 20_000);
}

fn a_column_that_takes_anothers_name_is_healed<D: Database>() {
    let s = filled::<D>(5);
    s.sql("ALTER TABLE t ADD w int; UPDATE t SET w = 0");
    let run = s.start_and_backfill();
    let swap = D::dialect(
        "ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME w TO v; ALTER TABLE t RENAME x TO w",
        "ALTER TABLE t RENAME COLUMN v TO w, RENAME COLUMN w TO v",
    );
    assert_eq!(heals(&s, &run, "t", swap), 5);
    assert_eq!(heals(&s, &run, "t", "ALTER TABLE t DROP v, ADD v int"), 5);
    let dropped = "ALTER TABLE t DROP note; UPDATE t SET w = 9 WHERE id = 1";
    assert_eq!(healed_after(&s, &run, "t", || s.sql(dropped)), []);
    assert_eq!(
        healed_after(&s, &run, "t", || s.sql("ALTER TABLE t ADD note varchar(40)")).len(),
        4
    );
}

fn a_new_key_of_an_idle_table_is_healed<D: Database>() {
    let s = filled::<D>(5);
    let run = s.start_and_backfill();
    let drop = D::dialect("DROP CONSTRAINT t_pkey", "DROP PRIMARY KEY");
    let rekey = format!("ALTER TABLE t {drop}, ADD PRIMARY KEY (v, id)");
    healed_after(&s, &run, "t", || s.sql(&rekey));
    assert_eq!(live_keys(&s.records("t")), 5);
    assert_eq!(verified(&s, &[])["result"], "equal");
}
