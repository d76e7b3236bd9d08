//! Values that other tools have lost or changed arrive exactly, or halt, by backfill and by stream.

use serde_json::{Value, json};

use crate::harness::*;

/// A column's type, the SQL of a value, and that value as the harness decodes it.
type Sample<'a> = (&'a str, &'a str, Value);

/// One row of `samples` is backfilled, and a second one streamed.
#[track_caller]
fn assert_arrive(s: &Scenario, samples: &[Sample]) {
    let numbered = || samples.iter().enumerate();
    let columns: String = numbered().map(|(n, (kind, ..))| format!(", c{n} {kind}")).collect();
    let values: String = samples.iter().map(|(_, value, _)| format!(", {value}")).collect();
    s.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY{columns}); INSERT INTO t VALUES (1{values})"
    ));
    let run = s.start_and_backfill();
    s.sql(&format!("INSERT INTO t VALUES (2{values})"));
    s.catch_up(&run);
    let records = s.records("t");
    assert_eq!(ops(&records), "rc");
    for record in &records {
        for (n, (kind, value, expected)) in numbered() {
            // As text, since 0.0 equals -0.0.
            let (found, op) = (record.after()[format!("c{n}")].to_string(), record.op());
            assert_eq!(found, expected.to_string(), "{value} as {kind} in op {op}");
        }
    }
}

/// The value halts the stream and the backfill, and arrives by both once the remedy is taken.
#[track_caller]
fn assert_halts_until_remedied(kind: &str, value: &str, remedied: &str) {
    for op in ["r", "c"] {
        let mut s = Scenario::new(&format!("CREATE TABLE t (id int PRIMARY KEY, odd {kind})"));
        let running = (op == "c").then(|| s.start_and_backfill());
        s.sql(&format!("INSERT INTO t VALUES (1, '{value}')"));
        let message = running.unwrap_or_else(|| s.spawn()).expect_halt("unrepresentable-value");
        assert!(message.contains("column odd of public.t"), "{message}");
        assert!(message.contains("log position") && !message.contains(value), "{message}");
        assert_eq!(ops(&s.records("t")), "");

        let (key, value) = message.split([' ', ',']).find_map(|word| word.split_once('=')).unwrap();
        let run = s.set(key, value).start();
        run.wait_until("the row", || !s.records("t").is_empty());
        s.catch_up(&run);
        let records = s.records("t");
        assert_eq!((&*ops(&records), &records[0].after()["odd"]), (op, &json!(remedied)));
    }
}

const LONG_NUMBER: &str = "1e100 + 0.000000000000000001";

fn with_decimals(mode: &str) -> Scenario {
    let mut s = Scenario::new("");
    s.set("decimal.handling.mode", mode);
    s
}

#[test]
fn decimals_as_strings_keep_every_value() {
    let long = format!("1{}.{}1", "0".repeat(100), "0".repeat(17));
    let samples = [
        ("numeric(12,2) NOT NULL", "'NaN'", json!("NAN")),
        ("numeric(12,2)", "-0.01", json!("-0.01")),
        ("numeric", "'Infinity'", json!("POSITIVE_INFINITY")),
        ("numeric", "'-Infinity'", json!("NEGATIVE_INFINITY")),
        ("numeric", LONG_NUMBER, json!(long)),
    ];
    assert_arrive(&with_decimals("string"), &samples);
}

#[test]
fn decimals_as_doubles_keep_nan_and_the_infinities() {
    let samples = [
        ("numeric(12,2) NOT NULL", "'NaN'", json!("NaN")),
        ("numeric", "'-Infinity'", json!("-inf")),
        ("numeric", LONG_NUMBER, json!(1e100)),
        ("float8", "'NaN'", json!("NaN")),
        ("float8", "'Infinity'", json!("inf")),
        ("float8", "'-0'", json!(-0.0)),
    ];
    assert_arrive(&with_decimals("double"), &samples);
}

#[test]
fn precise_decimals_keep_every_digit() {
    let unscaled = num_bigint::BigInt::from(10).pow(118) + 1_u8;
    let digits = unscaled.to_signed_bytes_be().into_iter().map(|byte| format!("{byte:02x}"));
    let value = format!("\\x{}", digits.collect::<String>());
    let samples = [
        ("numeric", LONG_NUMBER, json!({"scale": 18, "value": value})),
        ("numeric(12,2)", "-0.01", json!("-1")),
    ];
    assert_arrive(&with_decimals("precise"), &samples);
}

#[test]
fn a_precise_decimal_that_is_no_number_halts() {
    assert_halts_until_remedied("numeric", "-Infinity", "NEGATIVE_INFINITY");
    assert_halts_until_remedied("numeric(12,2) NOT NULL", "nan", "NAN");
}

#[test]
fn far_times_are_proleptic_whatever_the_databases_settings() {
    const DAY_MICROS: i64 = 86_400_000_000;
    let samples = [
        ("date", "'infinity'", json!(2_146_033_979)),
        ("date", "'-infinity'", json!(-2_147_472_691)),
        ("date", "'0044-03-15 BC'", json!(-735_160)),
        ("date", "'0001-01-01'", json!(-719_162)),
        ("date", "'20240-01-01'", json!(6_672_980)),
        ("timestamp", "'infinity'", json!(i64::MAX)),
        ("timestamp", "'-infinity'", json!(i64::MIN)),
        ("timestamp", "'0044-03-15 12:00 BC'", json!(-735_160 * DAY_MICROS + DAY_MICROS / 2)),
        ("timestamp", "'0001-01-01'", json!(-719_162 * DAY_MICROS)),
        ("timestamptz", "'infinity'", json!("infinity")),
        ("timestamptz", "'-infinity'", json!("-infinity")),
        ("timestamptz", "'0044-03-15 12:00+00 BC'", json!("-0043-03-15T12:00:00.000000Z")),
        ("timestamptz", "'0001-01-01 00:00+00'", json!("0001-01-01T00:00:00.000000Z")),
        ("timestamptz", "'1850-01-01 00:00+00'", json!("1850-01-01T00:00:00.000000Z")),
    ];
    for settings in [&[][..], &["TimeZone = 'Asia/Kolkata'", "DateStyle = 'SQL, DMY'"]] {
        let s = Scenario::new("");
        for setting in settings {
            s.sql(&format!("ALTER DATABASE {} SET {setting}", s.name));
        }
        assert_arrive(&s, &samples);
    }
}

#[test]
fn a_timestamp_beyond_64_bits_halts() {
    assert_halts_until_remedied("timestamp", "294276-12-31 23:59:59", "+294276-12-31T23:59:59Z");
}

#[test]
fn domains_are_their_base_type_and_array_items_stay_distinct() {
    let s = Scenario::new("CREATE DOMAIN price AS numeric(8,2); CREATE DOMAIN net_price AS price");
    let samples = [
        ("net_price", "1.5", json!("150")),
        ("price[]", "'{1.5,NULL}'", json!(["150", null])),
        ("int[]", "'{}'", json!([])),
        ("text[]", "NULL", json!(null)),
        ("text[]", r#"ARRAY['NULL', NULL, '', 'a,"b}']"#, json!(["NULL", null, "", "a,\"b}"])),
        ("text[]", "ARRAY['{', '{{a}}', 'NULLABLE']", json!(["{", "{{a}}", "NULLABLE"])),
    ];
    assert_arrive(&s, &samples);
}

#[test]
fn an_array_whose_shape_would_be_lost_halts() {
    for text in ["{{1,2},{3,4}}", "[0:1]={7,8}"] {
        assert_halts_until_remedied("int[]", text, text);
    }
}

#[test]
fn a_bit_string_whose_length_would_be_lost_halts() {
    assert_halts_until_remedied("varbit", "0001011101", "0001011101");
}

#[test]
fn money_times_and_intervals_are_exact_on_a_german_server() {
    let mut cluster = Cluster::private(&["IntervalStyle = sql_standard"]);
    cluster.add_locale("de_DE");
    let s = Scenario::on(cluster, "");
    s.sql(&format!(
        "RESET ROLE; ALTER DATABASE {0} SET lc_monetary = 'de_DE'; SET ROLE {0}",
        s.name
    ));
    assert!(s.connect().value("SELECT 1234.56::money").starts_with("1.234,56"));
    let samples = [
        ("money", "-1234567.89", json!("-123456789")),
        ("money[]", "ARRAY[1234.5::money]", json!(["123450"])),
        ("timetz", "'01:02:03.0405+05:30'", json!("19:32:03.0405Z")),
        (
            "interval[]",
            "ARRAY[interval '-1.5 s', NULL, '1 day']",
            json!([-1_500_000, null, 86_400_000_000_i64]),
        ),
    ];
    assert_arrive(&s, &samples);
}
