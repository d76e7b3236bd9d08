//! Each everyday type has Debezium's encoding, from the backfill and from the stream alike.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

/// A type, a literal of it, and its value as the harness decodes it.
fn samples() -> Vec<(&'static str, &'static str, Value)> {
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    vec![
        ("smallint", "-32768", json!(-32768)),
        ("integer", "2147483647", json!(i32::MAX)),
        ("bigint", "-9223372036854775808", json!(i64::MIN)),
        ("real", "-1.5", json!(-1.5)),
        ("real", "Infinity", json!("inf")),
        ("float8", "0.30000000000000004", json!(0.1 + 0.2)),
        ("float8", "NaN", json!("NaN")),
        ("numeric(12,2)", "-1234567890.1", json!("-123456789010")),
        ("numeric(40,0)", "1e39", json!(format!("1{}", "0".repeat(39)))),
        // Debezium drops the trailing zeros of a numeric without a scale.
        ("numeric", "1.280", json!({"scale": 2, "value": "\\x0080"})),
        ("boolean", "true", json!(true)),
        ("boolean", "false", json!(false)),
        ("text", "tab\t\\N \"é\" 🚢\r\n", json!("tab\t\\N \"é\" 🚢\r\n")),
        ("text", "", json!("")),
        ("varchar(10)", "NULL", json!("NULL")),
        ("char(4)", "ab", json!("ab  ")),
        ("bytea", "\\x005cff", json!("\\x005cff")),
        ("uuid", uuid, json!(uuid)),
        ("json", r#"{"b":1,  "a":[]}"#, json!(r#"{"b":1,  "a":[]}"#)),
        ("jsonb", r#"{"b":1,  "a":[]}"#, json!(r#"{"a": [], "b": 1}"#)),
        ("date", "2024-02-29", json!(19782)),
        ("date", "1969-12-31", json!(-1)),
        ("time", "23:59:59.999999", json!(86_399_999_999_i64)),
        ("time(3)", "00:00:01.5", json!(1500)),
        ("timestamp", "1969-12-31 23:59:59.999999", json!(-1)),
        ("timestamp(3)", "2024-02-29 00:00:00.123", json!(1_709_164_800_123_i64)),
        ("timestamptz", "2024-02-29 05:30:00.123456+05:30", json!("2024-02-29T00:00:00.123456Z")),
    ]
}

/// Row 1 holds the samples and row 2 NULLs. Both are backfilled, then deleted and inserted again.
fn copy_samples(s: &Scenario) -> Vec<Record> {
    let (mut columns, mut literals) = (String::new(), String::new());
    for (index, (kind, literal, _)) in samples().iter().enumerate() {
        columns += &format!(", c{index} {kind}");
        literals += &format!(", '{literal}'");
    }
    let insert = format!("INSERT INTO t VALUES (1{literals}); INSERT INTO t VALUES (2)");
    s.sql(&format!("CREATE TABLE t (id int PRIMARY KEY{columns}); {insert}"));
    let run = s.start_and_backfill();
    s.sql(&format!("DELETE FROM t; {insert}"));
    s.catch_up(&run);
    let records = s.records("t");
    assert_eq!(ops(&records), "rrd-d-cc");
    records
}

fn assert_samples(records: &[Record]) {
    for record in records.iter().filter(|record| matches!(record.op(), "r" | "c")) {
        for (index, (kind, literal, value)) in samples().into_iter().enumerate() {
            let expected = if record.key["id"] == 1 { value } else { Value::Null };
            let found = record.after().get(format!("c{index}"));
            assert_eq!(found, Some(&expected), "{kind} {literal:?} in op {}", record.op());
        }
    }
}

#[test]
fn everyday_types_are_the_same_from_backfill_and_stream() {
    assert_samples(&copy_samples(&Scenario::new("")));
}

#[test]
fn the_databases_display_settings_change_nothing() {
    let s = Scenario::new("");
    let settings = [
        "TimeZone = 'Asia/Kolkata'",
        "DateStyle = 'SQL, DMY'",
        "extra_float_digits = -3",
        "bytea_output = escape",
        "client_encoding = LATIN1",
    ];
    for setting in settings {
        s.sql(&format!("ALTER DATABASE {} SET {setting}", s.name));
    }
    assert_samples(&copy_samples(&s));
}

#[test]
fn a_key_has_the_same_bytes_from_backfill_and_stream() {
    let s = Scenario::new(
        "CREATE TABLE t (c char(4), b boolean, at timestamptz, n int, PRIMARY KEY (c, b, at));
         INSERT INTO t VALUES ('ab', true, '2024-01-01 00:00+02', 0)",
    );
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET n = 1");
    s.catch_up(&run);
    let records = s.records("t");
    assert_eq!(ops(&records), "ru");
    assert_eq!(records[0].key_bytes, records[1].key_bytes);
}

#[test]
fn pythons_deserializer_reads_every_record() {
    let s = Scenario::new("");
    let records = copy_samples(&s);
    let python = Process::spawn(
        Command::new(variable("TEST_PYTHON"))
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/read_avro.py"))
            .args([variable("TEST_KAFKA"), variable("TEST_REGISTRY"), s.topic("t")]),
    );
    python.expect_exit(0);

    let lines = python.output();
    let read: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(read.len(), records.len());
    for (theirs, ours) in read.iter().zip(&records) {
        assert_eq!(theirs["key"], ours.key);
        assert_eq!(theirs["value"]["source"], ours.value["source"]);
    }
    let decimal = samples().iter().position(|sample| sample.0 == "numeric(12,2)").unwrap();
    assert_eq!(read[6]["value"]["after"][format!("c{decimal}")], "-1234567890.10");
}

#[test]
fn a_value_that_does_not_fit_halts_without_showing_its_row() {
    let s = Scenario::new("CREATE TABLE t (id text PRIMARY KEY, price numeric(12,2))");
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t VALUES ('fine', 1)");
    s.sql(&format!("INSERT INTO t VALUES ('{CANARY}', 'NaN')"));

    let message = run.expect_halt("unrepresentable-value");
    assert!(message.contains("public.t") && message.contains("price"), "{message}");
    assert_eq!(ops(&s.records("t")), "c");
    s.spawn().expect_halt("unrepresentable-value");
}

#[test]
fn a_type_without_a_mapping_arrives_as_its_text() {
    let s = Scenario::new(
        "CREATE TYPE pair AS (a text, b int);
         CREATE TABLE t (id int PRIMARY KEY, odd pair);
         INSERT INTO t VALUES (1, ('a b', 2))",
    );
    let run = s.start_and_backfill();
    s.sql("INSERT INTO t SELECT 2, odd FROM t");
    s.catch_up(&run);
    assert_ledger(&s.records("t"), &s.rows("(SELECT id, odd::text FROM t)"));
}
