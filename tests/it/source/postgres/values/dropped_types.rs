//! A change is decoded after its column's type has left the catalog.

use serde_json::{Value, json};

use crate::commands::status;
use crate::harness::*;

/// The column `v` of the records that `while_down` gives.
fn values_after(setup: &str, while_down: &[&str]) -> Vec<Value> {
    let mut s = Scenario::new(setup).without_healing();
    s.set("schema.change.policy", "evolve");
    s.start_and_backfill().stop();
    while_down.iter().for_each(|sql| s.sql(sql));
    let run = s.start();
    s.catch_up(&run);
    assert!(!status(&s)["drift"].to_string().contains("label"));
    s.records("t").iter().map(|record| record.after()["v"].clone()).collect()
}

#[test]
fn an_array_of_a_swapped_enum_stays_an_array() {
    for (labels, name) in [("'new'", "stage"), ("'new', 'old'", "stage"), ("'new'", "phase")] {
        let swap = format!(
            "ALTER TYPE stage RENAME TO stage_was; CREATE TYPE {name} AS ENUM ({labels});
             ALTER TABLE t ALTER v TYPE {name}[] USING v::text[]::{name}[]; DROP TYPE stage_was"
        );
        let values = values_after(
            "CREATE TYPE stage AS ENUM ('new', 'old'); CREATE TABLE t (id int PRIMARY KEY, v stage[])",
            &["INSERT INTO t VALUES (1, '{new}')", &swap, "INSERT INTO t VALUES (2, '{new}')"],
        );
        assert_eq!(values, [json!(["new"]), json!(["new"])]);
    }
}

#[test]
fn an_enum_swapped_for_one_with_the_same_labels_has_no_label_renamed() {
    let swap = "ALTER TYPE stage RENAME TO stage_was; CREATE TYPE stage AS ENUM ('new');
        ALTER TABLE t ALTER v TYPE stage USING v::text::stage; DROP TYPE stage_was";
    let values = values_after(
        "CREATE TYPE stage AS ENUM ('new'); CREATE TABLE t (id int PRIMARY KEY, v stage)",
        &["INSERT INTO t VALUES (1, 'new')", swap, "INSERT INTO t VALUES (2, 'new')"],
    );
    assert_eq!(values, ["new", "new"]);
}

#[test]
fn a_swapped_domain_keeps_its_base_type() {
    for (suffix, literal, expected) in [("", "7", json!(7)), ("[]", "'{7}'", json!([7]))] {
        let swap = format!(
            "ALTER DOMAIN amount RENAME TO amount_was; CREATE DOMAIN amount AS int;
             ALTER TABLE t ALTER v TYPE amount{suffix}; DROP DOMAIN amount_was"
        );
        let insert = |id| format!("INSERT INTO t VALUES ({id}, {literal})");
        let values = values_after(
            &format!(
                "CREATE DOMAIN amount AS int; CREATE TABLE t (id int PRIMARY KEY, v amount{suffix})"
            ),
            &[&insert(1), &swap, &insert(2)],
        );
        assert_eq!(values, [expected.clone(), expected]);
    }
}
