//! Values that other tools have lost or changed arrive exactly, or halt, by backfill and by stream.

use serde_json::{Value, json};

use crate::harness::*;

/// Backfills the rows, deletes them and streams them. Gives their one image, in the order given.
#[track_caller]
fn arrive(s: &Scenario<Mysql>, rows: &[&str]) -> (Vec<Value>, Process) {
    let insert = format!("INSERT INTO t VALUES ({})", rows.join("), ("));
    s.sql(&insert);
    let run = s.start_and_backfill();
    s.sql(&format!("DELETE FROM t; {insert}"));
    s.catch_up(&run);
    let records = s.records("t");
    let created = records.iter().filter(|record| record.op() == "c");
    let images = created.map(|created| {
        let own = records.iter().filter(|record| record.key_bytes == created.key_bytes);
        let own: Vec<_> = own.cloned().collect();
        assert_eq!(ops(&own), "rd-c", "{}", created.key);
        assert_eq!([own[0].after(), own[1].before()], [created.after(); 2]);
        created.after().clone()
    });
    let versions = registry_get(&format!("/subjects/{}-value/versions", s.topic("t")));
    assert_eq!(versions, json!([1]));
    (images.collect(), run)
}

/// The row halts the backfill and the stream, and arrives by both once the remedy is taken.
#[track_caller]
fn assert_halts_until_remedied(columns: &str, value: &str, setting: (&str, &str), remedied: Value) {
    for op in ["r", "c"] {
        let mut s = Scenario::mysql(&format!("SET sql_mode = ''; CREATE TABLE t ({columns})"));
        s.set(setting.0, setting.1);
        let running = (op == "c").then(|| s.start_and_backfill());
        s.sql(&format!("INSERT INTO t VALUES (1, '{value}')"));
        let message = running.unwrap_or_else(|| s.spawn()).expect_halt("unrepresentable-value");
        assert!(message.contains(&format!("column odd of {}.t", s.name)), "{message}");
        assert!(!message.contains(value) && (op == "r" || message.contains("GTID")), "{message}");
        assert_eq!(ops(&s.records("t")), "");

        let (key, value) = message.split([' ', ',']).find_map(|word| word.split_once('=')).unwrap();
        let run = s.set(key, value).start();
        run.wait_until("the row", || !s.records("t").is_empty());
        let records = s.records("t");
        assert_eq!((&*ops(&records), &records[0].after()["odd"]), (op, &remedied));
    }
}

const DATES: &str = "SET sql_mode = 'ALLOW_INVALID_DATES';
    CREATE TABLE t (id int PRIMARY KEY, d date,
        dt datetime(6) NOT NULL DEFAULT '0000-00-00 00:00:00', ts timestamp NULL)";
const YEAR_21: &str = "3, '0021-01-01', '1969-12-31 23:59:59.999999', NULL";

#[test]
fn zero_dates_become_null_or_on_request_1970_with_a_warning_and_early_years_stay() {
    let mut s = Scenario::mysql(DATES);
    s.set("zero.date.handling.mode", "replace");
    let rows = [
        "1, '0000-00-00', '0000-00-00', '0000-00-00'",
        "2, '2024-00-15', '1970-01-01', NULL",
        YEAR_21,
        "4, '2023-02-31', '2024-02-30 10:00:00', '1970-01-01 00:00:01+00:00'",
    ];
    let (images, run) = arrive(&s, &rows);
    let expected = [
        json!({"id": 1, "d": null, "dt": 0, "ts": null}),
        json!({"id": 2, "d": null, "dt": 0, "ts": null}),
        json!({"id": 3, "d": -711_857, "dt": -1, "ts": null}),
        json!({"id": 4, "d": null, "dt": 0, "ts": "1970-01-01T00:00:01Z"}),
    ];
    assert_eq!(images, expected);
    assert_eq!(run.log().matches("zero or impossible date").count(), 1, "{}", run.log());
}

#[test]
fn early_years_are_adjusted_on_request() {
    let mut s = Scenario::mysql(DATES);
    s.set("enable.time.adjuster", true);
    assert_eq!(arrive(&s, &[YEAR_21]).0[0]["d"], 18_628);
}

#[test]
fn a_zero_date_halts_on_request_and_in_a_key() {
    let mode = "zero.date.handling.mode";
    let (plain, keyed) =
        ("id int PRIMARY KEY, odd date", "id int, odd date, PRIMARY KEY (id, odd)");
    assert_halts_until_remedied(plain, "2024-00-15", (mode, "halt"), Value::Null);
    assert_halts_until_remedied(keyed, "2024-00-15", (mode, "replace"), json!(0));
}

#[test]
fn unsigned_integers_are_exact_and_chunks_cross_the_signed_range() {
    let mut s = Scenario::mysql(
        "CREATE TABLE t (id bigint unsigned PRIMARY KEY, a integer unsigned, b mediumint unsigned,
            c tinyint unsigned, f tinyint(1), m mediumint)",
    );
    s.set("bigint.unsigned.handling.mode", "precise").set("incremental.snapshot.chunk.size", 1);
    let rows = [
        "18446744073709551615, 4294967295, 16777215, 255, -1, -1",
        "9223372036854775808, 0, 0, 0, 2, -8388608",
        "1, 1, 1, 1, 0, 8388607",
    ];
    let expected = [
        json!({"id": "18446744073709551615", "a": 4294967295_u32, "b": 16777215, "c": 255, "f": -1, "m": -1}),
        json!({"id": "9223372036854775808", "a": 0, "b": 0, "c": 0, "f": 2, "m": -8388608}),
        json!({"id": "1", "a": 1, "b": 1, "c": 1, "f": 0, "m": 8388607}),
    ];
    assert_eq!(arrive(&s, &rows).0, expected);
}

#[test]
fn an_unsigned_bigint_beyond_a_long_halts() {
    let (columns, value) = ("id int PRIMARY KEY, odd bigint unsigned", "9223372036854775808");
    assert_halts_until_remedied(
        columns,
        value,
        ("bigint.unsigned.handling.mode", "long"),
        json!(value),
    );
}

#[test]
fn labels_padded_keys_and_negative_times_are_kept() {
    let s = Scenario::mysql(
        "CREATE TABLE t (id binary(4) PRIMARY KEY, e enum('a,b', 'it''s', '1'), s set('x','y','z'),
            tm time(6), hundredths time(2), y year)",
    );
    let rows = [
        "0xAB000000, 'a,b', 'x,z', '-00:00:00.500000', '-00:00:01.01', 0",
        "0x00000000, '1', '', '-838:59:59', '838:59:59', 2155",
    ];
    let expected = [
        json!({"id": "\\xab000000", "e": "a,b", "s": "x,z", "tm": -500_000, "hundredths": -1_010_000, "y": 0}),
        json!({"id": "\\x00000000", "e": "1", "s": "", "tm": -3_020_399_000_000_i64,
               "hundredths": 3_020_399_000_000_i64, "y": 2155}),
    ];
    assert_eq!(arrive(&s, &rows).0, expected);
}

#[test]
fn a_time_that_is_no_time_of_day_halts_where_the_field_is_one() {
    let (columns, mode) = ("id int PRIMARY KEY, odd time", ("time.precision.mode", "connect"));
    assert_halts_until_remedied(columns, "25:00:01", mode, json!(90_001_000_000_i64));
}

#[test]
fn no_time_zone_moves_a_value() {
    let mut s = Scenario::on(
        Mysql::private(&["--default-time-zone=+08:00"]),
        "CREATE TABLE t (id int PRIMARY KEY, ts timestamp NULL, dt datetime)",
    );
    s.set("database.connectionTimeZone", "America/New_York");
    let images = arrive(&s, &["1, '2024-06-01 08:00:00', '2024-06-01 08:00:00'"]).0;
    assert_eq!(
        images,
        [json!({"id": 1, "ts": "2024-06-01T00:00:00Z", "dt": 1_717_228_800_000_i64})]
    );
}

#[test]
fn a_byte_that_is_no_character_halts_unless_its_column_is_left_out() {
    for op in ["r", "c"] {
        let mut s = Scenario::mysql("CREATE TABLE t (id int PRIMARY KEY, odd text CHARSET cp1250)");
        let running = (op == "c").then(|| s.start_and_backfill());
        s.sql("INSERT INTO t VALUES (1, _cp1250 x'4181')");
        let message = running.unwrap_or_else(|| s.spawn()).expect_halt("unrepresentable-value");
        assert!(
            message.contains("column odd") && message.contains("column.exclude.list"),
            "{message}"
        );
        let run = s.set("column.exclude.list", r".*\.odd").start();
        run.wait_until("the row", || ops(&s.records("t")) == op);
    }
}

#[test]
fn a_characters_second_code_is_kept_in_a_value_and_halts_in_a_key() {
    for (charset, first, second, character) in
        [("cp932", "81E0", "8790", "≒"), ("sjis", "815F", "5C", "\\")]
    {
        let s = Scenario::mysql(&format!(
            "CREATE TABLE t (id varchar(4) PRIMARY KEY, v text) CHARSET {charset} COLLATE {charset}_bin;
             INSERT INTO t VALUES (x'{first}', x'{second}')"
        ));
        let run = s.start_and_backfill();
        assert_eq!(s.records("t")[0].after(), &json!({"id": character, "v": character}));
        s.sql(&format!("INSERT INTO t VALUES (x'{second}', '')"));
        assert!(run.expect_halt("unrepresentable-value").contains("column id"));
    }
}

#[test]
fn a_generated_key_that_the_catalog_hides_is_the_key_both_ways() {
    let s = Scenario::on(
        Mysql::private(&["--show-gipk-in-create-table-and-information-schema=OFF"]),
        "SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (v int); INSERT INTO t VALUES (5)",
    );
    let run = s.start_and_backfill();
    s.sql("UPDATE t SET v = 6");
    s.catch_up(&run);
    let keys: Vec<_> = s.records("t").into_iter().map(|record| record.key).collect();
    assert_eq!(keys, [json!({"my_row_id": 1}), json!({"my_row_id": 1})]);
}

#[test]
fn a_column_that_was_added_and_renamed_while_stopped_may_have_filled_rows() {
    let s = Scenario::mysql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        .without_healing();
    s.start_and_backfill().stop();
    s.sql("ALTER TABLE t ADD a int DEFAULT 5; INSERT INTO t VALUES (2, 6); ALTER TABLE t RENAME COLUMN a TO b");
    s.start().wait_for_log("existing rows gained a value for the new column a");
}

#[test]
fn an_image_that_lacks_columns_halts() {
    for image in ["MINIMAL", "NOBLOB"] {
        let s = Scenario::mysql(
            "CREATE TABLE t (id int PRIMARY KEY, n int, b blob); INSERT INTO t VALUES (1, 1, 'b')",
        );
        let run = s.start_and_backfill();
        s.sql(&format!("SET binlog_row_image = {image}; UPDATE t SET n = 2"));
        assert!(run.expect_refusal("source-settings").contains("binlog_row_image=FULL"));
        assert_eq!(ops(&s.records("t")), "r");
    }
}

#[test]
fn hidden_and_generated_columns_and_a_stand_in_key_are_the_same_both_ways() {
    let s = Scenario::mysql(
        "CREATE TABLE t (b varchar(9) NOT NULL, a int NOT NULL, j json, stored_one int AS (a + 1) STORED,
            virtual_one int AS (a + 2), unseen int DEFAULT 7 INVISIBLE, e enum('😀', 'a\\\\b\\n') DEFAULT 'a\\\\b\\n',
            UNIQUE (j_first), UNIQUE z (a, b), UNIQUE m (b, a), j_first int AS (j->'$[0]'), INDEX ((a * 2)),
            INDEX ((CAST(j AS unsigned ARRAY))))",
    );
    let images = arrive(&s, &["'x', 1, '[4, 5]', DEFAULT, DEFAULT, '😀', DEFAULT"]).0;
    let expected = json!({"b": "x", "a": 1, "j": "[4,5]", "stored_one": 2, "virtual_one": 3,
                          "unseen": 7, "e": "😀", "j_first": 4});
    assert_eq!(images, [expected]);
    assert_eq!(s.records("t")[0].key.to_string(), r#"{"a":1,"b":"x"}"#);
}
