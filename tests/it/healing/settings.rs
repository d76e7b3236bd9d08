//! Records that were written under other settings are written again.

use super::*;

on_both!(
    a_change_of_masks_columns_key_or_prefix_is_healed,
    accepted_changes_pass_a_table_that_halts
);

fn a_change_of_masks_columns_key_or_prefix_is_healed<D: Database>() {
    let mut s = filled::<D>(20);
    s.sql("UPDATE t SET v = id + 10; CREATE TABLE same (id int PRIMARY KEY); INSERT INTO same VALUES (1)");
    s.start_and_backfill().stop();
    let mut apply = |name: &str, value: String, rows: &str| {
        let earlier = state_of(&s, "t")["equal_at_millis"].clone();
        let run = s.set(name, value).start();
        run.wait_until("healing", || {
            status(&s)["healing"].as_array().unwrap().iter().all(|it| {
                it["state"] == "equal" && it["equal_at_millis"].as_i64() > earlier.as_i64()
            })
        });
        let records =
            kafka::read(&format!("{}.{}", s.setting("topic.prefix").unwrap(), s.qualified("t")));
        assert_folds_to(&records, &s.rows(&format!("(SELECT {rows} FROM t)")));
        assert_eq!((live_keys(&records), s.records("same").len()), (20, 1), "{name}");
        run.stop();
        s.name.clone()
    };
    apply("column.mask.with.2.chars", r".*\.t\.note".into(), "id, v, '**' AS note");
    apply("column.exclude.list", r".*\.t\.note".into(), "id, v");
    let name = apply("message.key.columns", r".*\.t:v".into(), "id, v");
    apply("topic.prefix", format!("{name}_2"), "id, v");
}

fn accepted_changes_pass_a_table_that_halts<D: Database>() {
    let columns = "(id int PRIMARY KEY, a int, b int, c int, d int)";
    let mut s = Scenario::on(
        D::shared(),
        &format!("CREATE TABLE t {columns}; CREATE TABLE u {columns}; CREATE TABLE free {columns}"),
    );
    let insert = |id| {
        ["t", "u", "free"].map(|table| format!("INSERT INTO {table} (id) VALUES ({id})")).join("; ")
    };
    s.sql(&insert(1));
    let run = s.set("schema.change.halt.list", r".*\.[tu]").start_and_backfill();
    let accept = |options: &[&str]| output_of(&s, "accept", options, 0);

    for column in ["a", "b"] {
        accept(&[
            "--table",
            &s.qualified("t"),
            "--change",
            &format!("column {column} was dropped or renamed"),
        ]);
    }
    run.stop();
    let run = s.start();
    s.sql(&format!("ALTER TABLE t DROP a; ALTER TABLE free DROP a; {}", insert(2)));
    s.sql(&format!("ALTER TABLE t DROP b, DROP c; ALTER TABLE u DROP d; {}", insert(3)));
    assert!(run.expect_halt("schema-change").contains("column c"));
    assert_eq!(column(&s.records("t"), "id"), [1, 2]);

    let accepted = accept(&["--all"]);
    assert!(
        accepted.contains(".u: column d was dropped") && !accepted.contains("free"),
        "{accepted}"
    );
    let run = s.start();
    s.catch_up(&run);
    assert_eq!(column(&s.records("u"), "id"), [1, 2, 3]);
    assert_eq!(accept(&["--all"]), "no schema change is waiting\n");
    s.sql(&format!("ALTER TABLE t DROP d; {}", insert(4)));
    assert!(run.expect_halt("schema-change").contains("column d"));
}
