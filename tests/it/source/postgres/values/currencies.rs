//! `money` has as many decimal places as the database's currency.

use serde_json::{Value, json};

use crate::commands::verify::assert_equal;
use crate::harness::*;

fn in_locale(locale: &str, sql: &str) -> Scenario {
    let mut cluster = Cluster::private(&[]);
    cluster.add_locale(locale);
    cluster.alter("lc_monetary", locale);
    Scenario::on(cluster, sql)
}

/// The row images of `t`, once it has been backfilled and then given a row by `insert`.
fn images(s: &Scenario, insert: &str) -> Vec<Value> {
    let run = s.start_and_backfill();
    s.sql(insert);
    s.catch_up(&run);
    assert_equal(s);
    s.records("t").iter().map(|record| record.after().clone()).collect()
}

#[test]
fn yen_have_no_decimal_places() {
    let mut s = in_locale(
        "ja_JP.UTF-8",
        "CREATE DOMAIN price AS money;
         CREATE TABLE t (id money PRIMARY KEY, many money[], price price);
         INSERT INTO t VALUES (1234, ARRAY[(-5)::money], 70)",
    );
    s.set("decimal.handling.mode", "string");
    let row = |id| json!({"id": id, "many": ["-5"], "price": "70"});
    let insert = "INSERT INTO t VALUES (1235, ARRAY[(-5)::money], 70)";
    assert_eq!(images(&s, insert), [row("1234"), row("1235")]);
}

#[test]
fn dinars_have_three_in_values_and_the_schema() {
    let s = in_locale(
        "ar_KW.UTF-8",
        "CREATE TABLE t (id int PRIMARY KEY, cost money);
         INSERT INTO t VALUES (1, 1.234)",
    );
    let row = |id| json!({"id": id, "cost": "1234"});
    assert_eq!(images(&s, "INSERT INTO t VALUES (2, 1.234)"), [row(1), row(2)]);
    let subject = registry_get(&format!("/subjects/{}-value/versions/latest", s.topic("t")));
    let schema: Value = serde_json::from_str(subject["schema"].as_str().unwrap()).unwrap();
    let fields = &schema["fields"][0]["type"][1]["fields"];
    assert_eq!(fields[1]["type"][1]["scale"], 3, "{fields}");
}

#[test]
fn the_setting_overrides_the_database() {
    let mut s = Scenario::new(
        "CREATE TABLE t (id int PRIMARY KEY, cost money); INSERT INTO t VALUES (1, 12.34)",
    );
    s.set("decimal.handling.mode", "string").set("money.fraction.digits", 0);
    let row = |id| json!({"id": id, "cost": "1234"});
    assert_eq!(images(&s, "INSERT INTO t VALUES (2, 12.34)"), [row(1), row(2)]);
}
