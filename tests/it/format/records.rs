//! The records that changes give.

use serde_json::Value;

use crate::harness::*;

const ITEMS: &str = "CREATE TABLE t (id int PRIMARY KEY, v text)";

#[test]
fn the_envelope_is_debeziums() {
    let s = Scenario::new(ITEMS);
    let run = s.start_and_backfill();
    let clock = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)";
    let earliest: i64 = s.db.value(clock).parse().unwrap();
    let id = s.db.value("INSERT INTO t VALUES (1, 'a') RETURNING xmin");
    let latest: i64 = s.db.value(clock).parse().unwrap();
    s.catch_up(&run);

    let value = &s.records("t")[0].value;
    let mut fields: Vec<_> = value.as_object().unwrap().keys().collect();
    fields.sort();
    assert_eq!(
        fields,
        ["after", "before", "op", "source", "transaction", "ts_ms", "ts_ns", "ts_us"]
    );
    let source = &value["source"];
    let names = ["connector", "name", "db", "schema", "table", "snapshot"].map(|f| &source[f]);
    assert_eq!(names, ["postgresql", &s.name, &s.name, "public", "t", "false"]);
    assert_eq!(source["txId"].to_string(), id);
    assert!(source["lsn"].as_i64().unwrap() > 0);
    assert!((earliest..=latest).contains(&source["ts_ms"].as_i64().unwrap()));
    assert!(value["ts_ms"].as_i64().unwrap() >= earliest);
    for (subject, name) in [("key", "Key"), ("value", "Envelope")] {
        let latest = registry_get(&format!("/subjects/{}-{subject}/versions/latest", s.topic("t")));
        let schema: Value = serde_json::from_str(latest["schema"].as_str().unwrap()).unwrap();
        assert_eq!([&schema["namespace"], &schema["name"]], [&s.topic("t"), name]);
    }
}

#[test]
fn tombstones_can_be_switched_off() {
    let mut s = Scenario::new(ITEMS);
    s.set("tombstones.on.delete", false);
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1, 'a'); DELETE FROM t");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "cd");
}

#[test]
fn a_truncate_is_skipped_with_a_drift_warning() {
    let s = Scenario::new(ITEMS).without_healing();
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES (1)");
    s.catch_up(&run);
    assert!(!run.log().contains("drift"));
    s.sql("TRUNCATE t");
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);

    assert!(run.wait_for_log("drift").contains("public.t"));
    assert_eq!(ops(&s.records("t")), "cc");
}

#[test]
fn only_the_listed_schemas_and_tables_are_captured() {
    let mut s = Scenario::new("CREATE SCHEMA shop; CREATE SCHEMA hr");
    let tables = ["shop.orders", "shop.orders_old", "shop.secrets", "hr.orders"];
    let write = |s: &Scenario, id| {
        tables.iter().for_each(|table| s.sql(&format!("INSERT INTO {table} VALUES ({id})")));
    };
    tables.iter().for_each(|table| s.sql(&format!("CREATE TABLE {table} (id int PRIMARY KEY)")));
    write(&s, 1);
    s.set("schema.include.list", "shop").set("table.exclude.list", r"shop\.secrets, .*_old");
    let run = s.start_and_backfill();
    write(&s, 2);
    s.catch_up(&run);

    assert_eq!(ops(&s.records("shop.orders")), "rc");
    let topics = kafka::topics(&s.name).into_keys().filter(|topic| topic.starts_with(&s.name));
    assert_eq!(topics.collect::<Vec<_>>(), [s.topic("shop.orders")]);
}

#[test]
fn names_with_quotes_and_semicolons_stay_names() {
    let table = r#""a""; DROP TABLE t; --'""#;
    let mut s = Scenario::new(&format!(
        r#"CREATE TABLE {table} ("k""; --" int PRIMARY KEY); INSERT INTO {table} VALUES (1), (2)"#
    ));
    s.set("schema.name.adjustment.mode", "avro").set("field.name.adjustment.mode", "avro");
    s.set("incremental.snapshot.chunk.size", 1);
    let run = s.start_and_backfill();
    s.sql(&format!("INSERT INTO {table} VALUES (3)"));
    s.catch_up(&run);

    let mut keys = column(&s.records("a___DROP_TABLE_t__--_"), "k_____");
    keys.sort();
    assert_eq!(keys, [1, 2, 3]);
}

#[test]
fn both_password_methods_work() {
    for (method, stored) in [("scram-sha-256", "SCRAM-SHA-256$"), ("md5", "md5")] {
        let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
        let (name, password) = (s.name.clone(), format!("p\\ \"ä={CANARY}"));
        s.sql(&format!(
            "RESET ROLE; SET password_encryption = '{method}'; ALTER ROLE {name} PASSWORD '{password}'"
        ));
        let secret =
            s.db.value(&format!("SELECT rolpassword FROM pg_authid WHERE rolname = '{name}'"));
        assert!(secret.starts_with(stored));
        s.set("database.password", password);
        let run = s.start_and_backfill();
        s.sql("INSERT INTO t VALUES (2)");
        s.catch_up(&run);
        assert_eq!(ops(&s.records("t")), "rc");
    }
}

#[test]
fn the_newest_postgresql_works() {
    let s = Scenario::on(Cluster::newest(&[]), ITEMS);
    s.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rrud-");
    s.assert_topic_equals_table("t");
}
