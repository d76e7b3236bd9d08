//! Masks and exclusions follow a table or a column to another name, and cover a copy.

use serde_json::{Value, json};

use super::secrets::{assert_no_secret, await_row, await_uncaptured};
use crate::commands::output_of;
use crate::commands::verify::assert_equal;
use crate::harness::*;

const COLUMNS: &str = "(id int PRIMARY KEY, name text, ssn text, card text)";

on_both!(
    a_renamed_table_stays_protected,
    a_renamed_column_stays_protected,
    swapped_tables_stay_protected,
    swapped_columns_stay_protected,
    a_table_that_takes_the_name_of_a_dropped_one_stays_protected,
    a_partition_that_leaves_its_table_stays_protected,
    a_copy_is_protected_until_the_settings_say_that_it_is_none,
    a_column_that_may_be_a_protected_one_is_left_out_and_named,
);

/// Masks `users.ssn` and leaves out `users.card`. `sql` makes that table, which is given row 1.
fn protected<D: Database>(sql: &str) -> Scenario<D> {
    let mut s = Scenario::on(D::shared(), &format!("{sql}; {}", insert("users", 1)));
    let users = s.qualified("users");
    s.set("column.mask.with.4.chars", format!("{users}.ssn"));
    s.set("column.exclude.list", format!("{users}.card"));
    s.set("table.discovery.interval.ms", 200).set("schema.change.policy", "evolve");
    s
}

fn users<D: Database>() -> Scenario<D> {
    protected(&format!("CREATE TABLE users {COLUMNS}"))
}

/// With an open table of the same columns, which is no copy, as it is there from the start.
fn users_and_guests<D: Database>() -> Scenario<D> {
    protected(&format!("CREATE TABLE users {COLUMNS}; CREATE TABLE guests {COLUMNS}"))
}

fn insert(table: &str, id: i64) -> String {
    format!("INSERT INTO {table} VALUES ({id}, 'Ann', '{CANARY}', '{CANARY}')")
}

fn masked(id: i64) -> Value {
    json!({"id": id, "name": "Ann", "ssn": "****"})
}

/// Makes `change` under a running connector, and in a second scenario while it is down. Row 2 is
/// written to `table` with the change, and row 3 after a restart. Each of `ids` has to arrive there
/// as `expected`.
#[track_caller]
fn assert_follows<D: Database>(
    scenario: impl Fn() -> Scenario<D>,
    change: &str,
    (table, ids): (&str, &[i64]),
    expected: impl Fn(i64) -> Value,
) {
    for is_down in [false, true] {
        let s = scenario();
        let mut run = s.start_and_backfill();
        if is_down {
            run.stop();
        }
        s.sql(&format!("{change}; {}", insert(table, 2)));
        if is_down {
            run = s.start();
        }
        for &id in ids {
            assert_eq!(await_row(&s, &run, table, id), expected(id), "down: {is_down}");
        }
        run.kill();
        s.sql(&insert(table, 3));
        let run = s.start();
        assert_eq!(await_row(&s, &run, table, 3), expected(3), "down: {is_down}");
        assert_no_secret(&s);
    }
}

fn a_renamed_table_stays_protected<D: Database>() {
    // With a column renamed too, it does not pass for a copy.
    let change = "ALTER TABLE users RENAME TO people; ALTER TABLE people RENAME COLUMN ssn TO tax";
    let expected = |id| json!({"id": id, "name": "Ann", "tax": "****"});
    assert_follows(users::<D>, change, ("people", &[1, 2]), expected);
}

fn a_renamed_column_stays_protected<D: Database>() {
    let change = format!(
        "ALTER TABLE users RENAME COLUMN ssn TO tax; {};
         ALTER TABLE users RENAME COLUMN card TO pan",
        insert("users", 9)
    );
    let expected = |id| json!({"id": id, "name": "Ann", "tax": "****"});
    assert_follows(users::<D>, &change, ("users", &[2, 9]), expected);
}

fn swapped_tables_stay_protected<D: Database>() {
    let change = D::dialect(
        "ALTER TABLE users RENAME TO spare; ALTER TABLE guests RENAME TO users;
         ALTER TABLE spare RENAME TO guests",
        "RENAME TABLE users TO spare, guests TO users, spare TO guests",
    );
    assert_follows(users_and_guests::<D>, change, ("guests", &[1, 2]), masked);
}

fn swapped_columns_stay_protected<D: Database>() {
    let change = "ALTER TABLE users RENAME COLUMN ssn TO spare;
        ALTER TABLE users RENAME COLUMN name TO ssn; ALTER TABLE users RENAME COLUMN spare TO name";
    let expected = |id| json!({"id": id, "ssn": "****", "name": "****"});
    assert_follows(users::<D>, change, ("users", &[2]), expected);
}

fn a_table_that_takes_the_name_of_a_dropped_one_stays_protected<D: Database>() {
    let change = "DROP TABLE guests; ALTER TABLE users RENAME TO guests";
    assert_follows(users_and_guests::<D>, change, ("guests", &[1, 2]), masked);

    let other = "CREATE TABLE guests (id int PRIMARY KEY, a text, b text, c text)";
    let scenario = || protected::<D>(&format!("CREATE TABLE users {COLUMNS}; {other}"));
    assert_follows(scenario, change, ("guests", &[1, 2]), masked);
}

fn a_partition_that_leaves_its_table_stays_protected<D: Database>() {
    let (parts, change) = D::dialect(
        (
            "PARTITION BY RANGE (id); CREATE TABLE early PARTITION OF users DEFAULT".to_owned(),
            "ALTER TABLE users DETACH PARTITION early",
        ),
        (
            format!("PARTITION BY HASH (id) (PARTITION p); CREATE TABLE early {COLUMNS}"),
            "ALTER TABLE users EXCHANGE PARTITION p WITH TABLE early",
        ),
    );
    let scenario = || protected::<D>(&format!("CREATE TABLE users {COLUMNS} {parts}"));
    assert_follows(scenario, change, ("early", &[1, 2]), masked);
}

fn a_copy_is_protected_until_the_settings_say_that_it_is_none<D: Database>() {
    let like = D::dialect("(LIKE users INCLUDING ALL)", "LIKE users");
    let change = format!("CREATE TABLE backup {like}; INSERT INTO backup SELECT * FROM users");
    assert_follows(users::<D>, &change, ("backup", &[1, 2]), masked);

    let mut s = users::<D>();
    let run = s.start_and_backfill();
    s.sql("CREATE TABLE backup AS SELECT * FROM users");
    assert_eq!(await_row(&s, &run, "backup", 1), masked(1));
    let [backup, users] = ["backup", "users"].map(|table| s.qualified(table));
    let notice = format!("{backup}.ssn is protected like {users}.ssn");
    assert!(output_of(&s, "check", &[], 0).contains(&notice));
    assert_equal(&s);
    run.stop();

    let run = s.set("column.unprotected.list", format!("{backup}.ssn")).start();
    s.sql(&format!("INSERT INTO backup VALUES (2, 'Ann', 'open', '{CANARY}')"));
    assert_eq!(await_row(&s, &run, "backup", 2), json!({"id": 2, "name": "Ann", "ssn": "open"}));
    assert_no_secret(&s);
}

fn a_column_that_may_be_a_protected_one_is_left_out_and_named<D: Database>() {
    let mut s = users::<D>();
    let run = s.start_and_backfill();
    s.sql(&format!(
        "ALTER TABLE users RENAME COLUMN ssn TO tax; ALTER TABLE users RENAME COLUMN name TO title;
         INSERT INTO users VALUES (2, 'Ann', '{CANARY}', '{CANARY}')"
    ));
    assert_eq!(await_row(&s, &run, "users", 2), json!({"id": 2}));
    assert!(await_uncaptured(&s, &run, "users").contains("column.unprotected.list"));
    assert!(output_of(&s, "check", &[], 1).contains("is left out"));
    run.stop();

    let users = s.qualified("users");
    s.set("column.mask.with.2.chars", format!("{users}.tax"));
    let run = s.set("column.unprotected.list", format!("{users}.title")).start();
    s.sql(&insert("users", 3));
    assert_eq!(await_row(&s, &run, "users", 3), json!({"id": 3, "title": "Ann", "tax": "**"}));
    output_of(&s, "check", &[], 0);
    assert_no_secret(&s);
}
