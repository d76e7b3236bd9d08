//! An addition flows; a change that would break consumers halts before any record of it.

use serde_json::json;

use crate::harness::*;

on_both!(
    an_added_column_flows,
    rows_keep_the_columns_they_were_written_with_when_the_catalog_is_ahead,
    a_dropped_column_halts,
    a_changed_type_halts,
    a_key_moved_to_another_column_halts,
    accepting_lets_one_change_through_and_evolve_lets_all,
);

fn an_added_column_flows<D: Database>() {
    let s = Scenario::on(D::shared(), "CREATE TABLE t (id int PRIMARY KEY)");
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1); ALTER TABLE t ADD v text; INSERT INTO t VALUES (2, 'new')");
    s.catch_up(&run);

    assert_ledger(&s.records("t"), &[json!({"id": 1}), json!({"id": 2, "v": "new"})]);
    let versions = |side| registry_get(&format!("/subjects/{}-{side}/versions", s.topic("t")));
    assert_eq!([versions("key"), versions("value")], [json!([1]), json!([1, 2])]);
}

fn rows_keep_the_columns_they_were_written_with_when_the_catalog_is_ahead<D: Database>() {
    let s = Scenario::on(D::shared(), "CREATE TABLE t (id int PRIMARY KEY)");
    s.start_and_backfill().stop();
    s.sql("INSERT INTO t VALUES (1)");
    s.sql("ALTER TABLE t ADD v int; INSERT INTO t VALUES (2, NULL)");
    s.sql("UPDATE t SET v = 0");
    s.sql(D::dialect("ALTER TABLE t ALTER v SET NOT NULL", "ALTER TABLE t MODIFY v int NOT NULL"));
    let run = s.start();
    s.catch_up(&run);

    let records = s.records("t");
    assert_ledger(&records[..2], &[json!({"id": 1}), json!({"id": 2, "v": null})]);
    s.assert_topic_equals_table("t");
}

/// Makes `change` between two inserts, with rowferry running and with it stopped.
fn assert_halts_after_earlier_transactions<D: Database>(change: &str, named: &str) {
    for while_running in [true, false] {
        let s = Scenario::on(
            D::shared(),
            "CREATE TABLE t (id int PRIMARY KEY, other int NOT NULL, note text)",
        )
        .halting();
        let mut run = s.start_and_backfill();
        s.sql(&format!("INSERT INTO t VALUES (1, 1, '{CANARY}')"));
        s.catch_up(&run);
        if !while_running {
            run.stop();
        }
        s.sql(&format!("INSERT INTO t VALUES (2, 2, '{CANARY}')"));
        s.sql(&format!(
"INSERT INTO t (id, other) VALUES (3, 3); {change}; INSERT INTO t (id, other) VALUES (4, 4)"));
        let after_change = D::end_of_log(&s);
        if !while_running {
            run = s.spawn();
        }

        let message = run.expect_halt("schema-change");
        assert!(message.contains(&s.qualified("t")) && message.contains(named), "{message}");
        s.spawn().expect_halt("schema-change");
        // On MySQL, the insert before the change is a transaction of its own.
        assert_eq!(column(&s.records("t"), "id"), D::dialect(&[1, 2][..], &[1, 2, 3]));
        assert!(!D::has_passed(&s, &after_change));
    }
}

fn a_dropped_column_halts<D: Database>() {
    assert_halts_after_earlier_transactions::<D>("ALTER TABLE t DROP note", "note");
}

fn a_changed_type_halts<D: Database>() {
    let change = D::dialect(
        "ALTER TABLE t ALTER other TYPE text",
        "ALTER TABLE t MODIFY other text NOT NULL",
    );
    assert_halts_after_earlier_transactions::<D>(change, "other");
}

fn a_key_moved_to_another_column_halts<D: Database>() {
    let change = &format!(
        "ALTER TABLE t DROP {}, ADD PRIMARY KEY (other)",
        D::dialect("CONSTRAINT t_pkey", "PRIMARY KEY")
    );
    assert_halts_after_earlier_transactions::<D>(change, "key");
}

fn accept<D: Database>(s: &Scenario<D>) -> Process {
    s.command("accept", &["--table", &s.qualified("t")])
}

fn accepting_lets_one_change_through_and_evolve_lets_all<D: Database>() {
    let mut s = Scenario::on(
        D::shared(),
        "CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t (id) VALUES (1)",
    )
    .halting();
    s.start_and_backfill().stop();
    accept(&s).expect_refusal("bad-config");
    s.sql("ALTER TABLE t DROP a; INSERT INTO t (id) VALUES (2)");
    s.sql("ALTER TABLE t DROP b; INSERT INTO t VALUES (3)");
    assert!(s.spawn().expect_halt("schema-change").contains("column a"));
    accept(&s).expect_exit(0);
    assert!(s.spawn().expect_halt("schema-change").contains("column b"));
    assert_eq!(column(&s.records("t"), "id"), [1, 2]);

    s.set("schema.change.policy", "evolve");
    s.catch_up(&s.start());
    assert_eq!(s.records("t")[2].after(), &json!({"id": 3}));
}
