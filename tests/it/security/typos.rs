//! A protective setting with a slip in it is refused before any row is sent.

use serde_json::json;

use super::secrets::{assert_no_secret, await_row, await_uncaptured};
use crate::commands::output_of;
use crate::harness::*;

const MASK: &str = "column.mask.with.4.chars";
const EXCLUDE: &str = "column.exclude.list";

on_both!(
    a_pattern_that_just_misses_its_column_is_refused,
    a_key_that_just_misses_a_protective_one_is_refused,
    a_slip_halts_before_the_first_row_of_a_table_or_column_that_comes_later,
    a_pattern_works_ahead_of_its_column_and_after_it_and_check_names_it,
    a_pattern_that_exhausts_the_regex_engine_lets_nothing_through,
);

fn users<D: Database>() -> Scenario<D> {
    let mut s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE users (id int PRIMARY KEY, ssn text); INSERT INTO users VALUES (1, '{CANARY}')"
        ),
    );
    s.set("table.discovery.interval.ms", 200);
    s
}

fn a_pattern_that_just_misses_its_column_is_refused<D: Database>() {
    let mut s = users::<D>();
    let (ssn, snn) = (s.qualified("users") + ".ssn", s.qualified("users") + ".snn");
    for (key, pattern) in [
        (MASK, "users.ssn"),
        (EXCLUDE, &snn),
        ("column.truncate.to.2.chars", &(s.qualified("user") + ".ssn")),
    ] {
        s.set(key, pattern);
        let report = output_of(&s, "check", &[], 1);
        for message in [report, s.spawn().expect_refusal("bad-config")] {
            assert!(message.contains(pattern) && message.contains(&ssn), "{message}");
        }
        assert!(kafka::topics(&s.topic("users")).is_empty());
        s.unset(key);
    }
    let run = s.set(MASK, &ssn).start();
    assert_eq!(await_row(&s, &run, "users", 1), json!({"id": 1, "ssn": "****"}));
}

fn a_key_that_just_misses_a_protective_one_is_refused<D: Database>() {
    let mut s = users::<D>();
    let ssn = s.qualified("users") + ".ssn";
    for (key, meant) in [
        ("column.exlude.list", EXCLUDE),
        ("columns.mask.with.4.chars", "column.mask.with."),
        (&format!("column.maks.hash.SHA-256.with.salt.{CANARY}"), "column.mask.hash."),
        ("table.exclude.lists", "table.exclude.list"),
    ] {
        s.set(key, &ssn);
        let check = s.command("check", &[]);
        check.expect_exit(2);
        assert!(check.log().contains(meant), "{}", check.log());
        assert!(s.spawn().expect_refusal("bad-config").contains(meant));
        s.unset(key);
    }
    assert!(kafka::topics(&s.name).is_empty());
}

fn a_slip_halts_before_the_first_row_of_a_table_or_column_that_comes_later<D: Database>() {
    for (table, sql) in [
        ("users", "ALTER TABLE users ADD passport text"),
        ("staff", "CREATE TABLE staff (id int PRIMARY KEY, passport text)"),
    ] {
        let mut s = users::<D>();
        let (ssn, table_name) = (s.qualified("users") + ".ssn", s.qualified(table));
        let run = s.set(MASK, format!("{ssn},{table_name}.pasport")).start_and_backfill();
        s.sql(&format!("{sql}; INSERT INTO {table} (id, passport) VALUES (2, '{CANARY}')"));
        assert!(run.expect_refusal("bad-config").contains(&format!("{table_name}.passport")));

        let run = s.set(MASK, format!("{ssn},{table_name}.passport")).start();
        assert_eq!(await_row(&s, &run, table, 2)["passport"], "****");
        assert_no_secret(&s);
    }
}

fn a_pattern_works_ahead_of_its_column_and_after_it_and_check_names_it<D: Database>() {
    let mut s = users::<D>();
    let [ssn, dob] = ["ssn", "dob"].map(|column| format!("{}.{column}", s.qualified("users")));
    s.set(MASK, &ssn).set(EXCLUDE, &dob);
    let idle = format!("`{dob}` in {EXCLUDE} matches no column");
    assert!(output_of(&s, "check", &[], 0).contains(&idle));

    // Once `dob` has gone, its pattern is one letter from `job`.
    let run = s.start_and_backfill();
    s.sql(&format!(
        "ALTER TABLE users ADD job text, ADD dob text;
         INSERT INTO users VALUES (2, '{CANARY}', 'cook', '{CANARY}')"
    ));
    assert_eq!(await_row(&s, &run, "users", 2), json!({"id": 2, "ssn": "****", "job": "cook"}));
    s.sql("ALTER TABLE users DROP dob; INSERT INTO users VALUES (3, '', 'cook')");
    await_row(&s, &run, "users", 3);
    run.stop();

    assert!(output_of(&s, "check", &[], 0).contains(&idle));
    let run = s.start();
    s.sql("INSERT INTO users VALUES (4, '', 'cook')");
    assert_eq!(await_row(&s, &run, "users", 4), json!({"id": 4, "ssn": "****", "job": "cook"}));
    assert_no_secret(&s);
}

fn a_pattern_that_exhausts_the_regex_engine_lets_nothing_through<D: Database>() {
    // The first branch backtracks without end, so the second, which matches, is never tried.
    let (name, pattern) = ("a".repeat(40), r".*\.((a|aa|a?)*(?=b)\2|a+)");
    let mut s = users::<D>();
    s.sql(&format!("ALTER TABLE users RENAME COLUMN ssn TO {name}"));
    s.set(EXCLUDE, pattern);
    assert!(output_of(&s, "check", &[], 1).contains("backtracks too much"));
    assert!(s.spawn().expect_refusal("bad-config").contains("backtracks too much"));

    s.unset(EXCLUDE).set("table.exclude.list", pattern);
    s.sql(&format!(
        "ALTER TABLE users RENAME TO {name}; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
    ));
    let run = s.start_and_backfill();
    assert!(await_uncaptured(&s, &run, &name).contains("backtracks too much"));
    assert_no_secret(&s);
}
