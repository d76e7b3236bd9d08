//! What is kept from being sent by `table.exclude.list` or a publication stays so under a new name.

use serde_json::json;

use super::secrets::{assert_no_secret, await_row, await_uncaptured};
use crate::commands::output_of;
use crate::harness::*;

on_both!(
    an_excluded_table_is_held_back_under_a_new_name_until_the_settings_let_it_go,
    a_copy_of_an_excluded_table_is_held_back,
    an_excluded_table_that_takes_the_place_of_one_that_has_been_sent_is_sent,
    an_excluded_table_that_is_dropped_leaves_no_stored_state,
);

fn scenario<D: Database>() -> Scenario<D> {
    let mut s = Scenario::on(
        D::shared(),
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, '');
             CREATE TABLE keys_of (id int PRIMARY KEY, token text); INSERT INTO keys_of VALUES (1, '{CANARY}')"
        ),
    );
    s.set("table.exclude.list", s.qualified("keys_of")).set("table.discovery.interval.ms", 200);
    s
}

/// Makes `change`, which leaves the secret in `vault`, and gives the run that has held it back.
#[track_caller]
fn assert_held_back<D: Database>(s: &Scenario<D>, change: &str, is_down: bool) -> Process {
    let mut run = s.start_and_backfill();
    s.catch_up(&run);
    for (id, change) in [(2, format!("{change};")), (3, String::new())] {
        if is_down {
            run.stop();
        }
        s.sql(&format!(
            "{change} INSERT INTO vault VALUES ({id}, '{CANARY}'); INSERT INTO t VALUES ({id}, '')"
        ));
        if is_down {
            run = s.start();
        }
        await_row(s, &run, "t", id);
        assert!(await_uncaptured(s, &run, "vault").contains(&s.qualified("keys_of")));
    }
    assert!(output_of(s, "check", &[], 1).contains("which is excluded"));
    assert!(output_of(s, "verify", &[], 1).contains("vault: uncaptured"));
    assert_no_secret(s);
    run
}

fn an_excluded_table_is_held_back_under_a_new_name_until_the_settings_let_it_go<D: Database>() {
    // With a column renamed too, it does not pass for a copy.
    let change =
        "ALTER TABLE keys_of RENAME TO vault; ALTER TABLE vault RENAME COLUMN token TO code";
    for is_down in [false, true] {
        let mut s = scenario::<D>();
        assert_held_back(&s, change, is_down).stop();
        let run = s.set("column.unprotected.list", s.qualified("vault") + "..*").start();
        await_row(&s, &run, "vault", 3);
        s.assert_topic_equals_table("vault");
        run.wait_until("the table to be named no more", || {
            crate::commands::status(&s)["uncaptured"].as_array().is_none_or(Vec::is_empty)
        });
    }
}

fn a_copy_of_an_excluded_table_is_held_back<D: Database>() {
    for is_down in [false, true] {
        assert_held_back(&scenario::<D>(), "CREATE TABLE vault AS SELECT * FROM keys_of", is_down);
    }
}

fn an_excluded_table_that_takes_the_place_of_one_that_has_been_sent_is_sent<D: Database>() {
    let mut s = scenario::<D>();
    s.sql("CREATE TABLE staged (id int PRIMARY KEY, v text); INSERT INTO staged VALUES (2, 'new')");
    s.set("table.exclude.list", r".*\.(keys_of|staged)").set("schema.change.policy", "evolve");
    let run = s.start_and_backfill();
    s.sql("DROP TABLE t; ALTER TABLE staged RENAME TO t");
    assert_eq!(await_row(&s, &run, "t", 2), json!({"id": 2, "v": "new"}));
}

fn an_excluded_table_that_is_dropped_leaves_no_stored_state<D: Database>() {
    let s = scenario::<D>();
    let (run, key) = (s.start(), format!("columns:{}", json!([D::schema(&s.name), "keys_of"])));
    let is_stored = || {
        let records = kafka::read_visible_text(&s.state_topic());
        records.iter().rfind(|record| record.key == key).is_some_and(|it| it.value_bytes.is_some())
    };
    run.wait_until("its columns to be stored", is_stored);
    s.sql("DROP TABLE keys_of");
    run.wait_until("its columns to be forgotten", || !is_stored());
}

#[test]
fn a_new_partition_is_no_copy_of_its_excluded_parent() {
    let mut s = Scenario::new(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); INSERT INTO p VALUES (1)",
    );
    s.set("table.exclude.list", "public.p").set("table.discovery.interval.ms", 200);
    let run = s.start_and_backfill();
    s.sql("CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); INSERT INTO p VALUES (2)");
    assert_eq!(await_row(&s, &run, "p2", 2), json!({"id": 2}));
}

#[test]
fn a_copy_of_a_table_that_is_published_in_part_is_held_back() {
    let mut s = Scenario::on(
        Cluster::at_least(15, &[]),
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, token text); INSERT INTO t VALUES (1, '{CANARY}');
         CREATE PUBLICATION dbz_publication FOR TABLE t (id)"
        ),
    );
    let run = s.set("table.discovery.interval.ms", 200).start_and_backfill();
    s.sql("CREATE TABLE vault (LIKE t INCLUDING ALL); INSERT INTO vault SELECT * FROM t");
    assert!(await_uncaptured(&s, &run, "vault").contains("published only in part"));
    s.catch_up(&run);
    assert_no_secret(&s);
}
