//! The decoder on events that MySQL 8.4 wrote, and on damaged copies of them.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::fuzz::{decoder, decoder_under, events};
use super::{TableMap, json, key_literal, numbers, times};
use crate::model::{ChangedRows, Column, Halt, Row, SqlType, Value};
use crate::source::mysql::conn::input::Input;
use crate::source::mysql::ddl::definition::Definition;
use crate::source::mysql::ddl::statement::{Body, Statement};

const WRITE: u8 = 30;
const PARTIAL_UPDATE: u8 = 39;

fn decode(table_map: &[u8], kind: u8, event: &[u8]) -> Result<Vec<ChangedRows>, Halt> {
    let mut rows = Vec::new();
    decoder(table_map)?.rows(kind, event, &mut rows).map(|()| rows)
}

fn texts(row: &Row) -> Vec<String> {
    let text = |value| match value {
        Value::Text(text) => String::from_utf8(text.to_vec()).unwrap(),
        _ => "NULL".to_owned(),
    };
    row.values().map(text).collect()
}

fn appended(append: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<String> {
    let mut out = Vec::new();
    append(&mut out).map(|()| String::from_utf8(out).unwrap())
}

#[test]
fn every_type_is_read_and_a_partial_update_is_applied() {
    let [map, insert, update] = events();
    let document = |start, end| {
        let middle = r#"1.5, 1.50, null, "-01:02:03.000000", "base64:type15:yv4=""#;
        format!(r#"{{"a": [{start}, {middle}, {{"k": "\""{end}}}], "pad": "{}"}}"#, "x".repeat(60))
    };
    let row = |document: String| {
        let point = r"\x000000000101000000000000000000f03f0000000000000040";
        format!(
            r"1|-1|18446744073709551615|-12.5000000000|1.1|1e+300|1000000001|0|2024-00-15|-00:00:01.01|{}|{document}|{point}",
            r"0021-01-01 01:02:03.000004|2038-01-19 03:14:07.500|é|語😀|\xab000000|\x00ff|a,b|x,z"
        )
    };
    let inserted = decode(&map, WRITE, &insert).unwrap().remove(0);
    assert_eq!(texts(inserted.new_row().unwrap()).join("|"), row(document("1, 70000", "")));
    let updated = decode(&map, PARTIAL_UPDATE, &update).unwrap().remove(0);
    assert_eq!(Some(&updated.old_row().unwrap().row), inserted.new_row());
    assert_eq!(texts(updated.new_row().unwrap()).join("|"), row(document("2", r#", "new": true"#)));
}

#[divan::bench]
fn binlog_row_of_every_type(bencher: divan::Bencher) {
    let [map, insert, _] = events();
    let (decoder, mut rows) = (decoder(&map).unwrap(), Vec::new());
    bencher.bench_local(|| {
        rows.clear();
        decoder.rows(WRITE, &insert, &mut rows).unwrap();
    });
    assert_eq!(rows.len(), 1);
}

#[test]
fn an_event_that_is_cut_short_gives_no_row() {
    let [map, insert, update] = events();
    for (kind, event) in [(WRITE, insert), (PARTIAL_UPDATE, update)] {
        for length in 0..event.len() {
            let rows = decode(&map, kind, &event[..length]);
            assert!(rows.is_err() || (length < 20 && rows.unwrap().is_empty()), "{length}");
        }
    }
}

#[test]
fn a_table_map_without_names_takes_only_a_definition_that_fits_it() {
    // An unsigned INT, and a VARCHAR(10) in utf8mb4.
    let map = b"\x01\0\0\0\0\0\0\0\x01s\0\x01t\0\x02\x03\x0f\x02\x28\0\x02\x01\x01\x80\x02\x01\x2d";
    let fits = |columns: &str, is_mariadb| {
        let create =
            Statement::read(&format!("CREATE TABLE t ({columns}) CHARSET utf8mb4"), "s", 0);
        let Some(Statement::Create { body: Some(Body::Edits(edits)), .. }) = create else {
            panic!("{columns}")
        };
        let (map, definition) =
            (TableMap::parse(map, is_mariadb).unwrap(), Definition::default().edited(&edits, None));
        assert!(!map.is_complete().unwrap());
        decoder_under(&map, definition.as_ref()).unwrap().is_some()
    };
    assert!(fits("a int unsigned, b varchar(10)", false) && fits("a int, b varchar(10)", true));
    for columns in [
        "a int, b varchar(10)",
        "a bigint unsigned, b varchar(10)",
        "a int unsigned, b varchar(11)",
        "a int unsigned, b varbinary(40)",
        "a int unsigned, b enum('x')",
        "b varchar(10), a int unsigned",
        "a int unsigned",
        "a int unsigned, b varchar(10), c int",
    ] {
        assert!(!fits(columns, false), "{columns}");
    }
}

/// An array of `count` entries that all point to the one after them, so many levels deep.
fn nested_arrays(count: u16, depth: usize) -> Vec<u8> {
    let array = (0..depth).fold(vec![0, 0, 4, 0], |inner: Vec<u8>, _| {
        let offset = 4 + 3 * count;
        let size = offset + u16::try_from(inner.len()).unwrap();
        let entry = [&[2][..], &offset.to_le_bytes()].concat();
        [&count.to_le_bytes()[..], &size.to_le_bytes(), &entry.repeat(count.into()), &inner]
            .concat()
    });
    [vec![2], array].concat()
}

#[test]
fn json_whose_values_overlap_or_nest_without_end_is_refused() {
    let printed = |count, depth| appended(|out| json::append(out, &nested_arrays(count, depth)));
    assert_eq!(printed(1, 99), Some("[".repeat(100) + &"]".repeat(100)));
    assert_eq!(printed(1, 200), None);
    assert_eq!(printed(4, 8), None);
}

#[test]
fn a_key_that_is_no_value_of_its_column_never_reaches_sql() {
    use SqlType::*;
    let literal = |kind: &SqlType, text: &str| {
        let (name, kind) = (String::new(), kind.clone().into());
        key_literal(
            &Column {
                name,
                kind,
                nullable: false,
                default: None,
                is_filled: false,
                former_kinds: Vec::new(),
                declaration: None,
                inherited: None,
            },
            text,
        )
    };
    let labels = || vec!["b".to_owned(), "a".to_owned()];
    for (kind, text, expected) in [
        (Integer { bytes: 8, unsigned: true }, "18446744073709551615", "18446744073709551615"),
        (Decimal { precision: 4, scale: 2 }, "-1.50", "-1.50"),
        (Float { has_scale: false }, "1.1", "1.100000023841858e0"),
        (Bit { bits: 3 }, "101", "5"),
        (Time { digits: 1 }, "-838:59:59.0", "TIME'-838:59:59.0'"),
        (Date, "0000-00-00", "'0000-00-00'"),
        (DateTime { digits: 0 }, "2024-02-29 01:02:03", "'2024-02-29 01:02:03'"),
        (Binary { bytes: 2 }, r"\xab00", "X'ab00'"),
        (Enum { labels: labels() }, "a", "2"),
        (Set { labels: labels() }, "b,a", "3"),
    ] {
        assert_eq!(literal(&kind, text).as_deref(), Some(expected));
        for hostile in [format!("{text}' OR '1"), format!("{text} OR 1"), format!("{text}--")] {
            assert_eq!(literal(&kind, &hostile), None, "{hostile}");
        }
    }
}

/// Bytes to overwrite: mostly with the small and large numbers that make lengths go wrong.
fn damage() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec((any::<Index>(), prop_oneof![0..16_u8, 240..=255_u8, any::<u8>()]), 0..4)
}

fn damaged(mut event: Vec<u8>, damage: Vec<(Index, u8)>) -> Vec<u8> {
    damage.into_iter().for_each(|(index, byte)| *index.get_mut(&mut event) = byte);
    event
}

proptest! {
    #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_events_give_a_halt_or_whole_rows_of_bounded_size(
        of_map in damage(),
        of_rows in damage(),
        is_update: bool,
    ) {
        let [map, insert, update] = events();
        let (kind, event) = if is_update { (PARTIAL_UPDATE, update) } else { (WRITE, insert) };
        let (map, event) = (damaged(map, of_map), damaged(event, of_rows));
        for change in decode(&map, kind, &event).unwrap_or_default() {
            let columns = decoder(&map).unwrap().table.columns.len();
            prop_assert_eq!(change.new_row().unwrap().values().count(), columns);
            prop_assert!(change.size_bytes() < 16 * event.len());
        }
    }

    #[test]
    fn any_bytes_as_json_print_as_little_or_not_at_all(
        tag in 0..16_u8,
        bytes in prop::collection::vec(prop_oneof![0..24_u8, any::<u8>()], 0..80),
    ) {
        let mut out = Vec::new();
        json::append(&mut out, &[&[tag][..], &bytes].concat());
        prop_assert!(out.len() <= 300 + 100 * bytes.len());
    }

    #[test]
    fn a_double_in_json_reads_back_as_itself(bits in 0..0x7FF0_u64 << 48, is_negative: bool) {
        let bits = bits | u64::from(is_negative) << 63;
        let text = appended(|out| json::append(out, &[&[11][..], &bits.to_le_bytes()].concat())).unwrap();
        prop_assert_eq!(serde_json::from_str::<f64>(&text).unwrap().to_bits(), bits);
    }

    #[test]
    fn a_decimal_keeps_its_digits(whole in 0..100_000_000_000_u64, fraction in 0..1000_u16, is_negative: bool) {
        let (high, low) = ((whole / 1_000_000_000) as u8, (whole % 1_000_000_000) as u32);
        let stored = [&[high | 0x80][..], &low.to_be_bytes(), &fraction.to_be_bytes()].concat();
        let stored: Vec<_> = stored.into_iter().map(|byte| if is_negative { !byte } else { byte }).collect();
        let sign = if is_negative && (whole, fraction) != (0, 0) { "-" } else { "" };
        let text = appended(|out| numbers::append_decimal(out, &mut Input(&stored), 14, 3));
        prop_assert_eq!(text, Some(format!("{sign}{whole}.{fraction:03}")));
    }

    #[test]
    fn a_time_keeps_its_sign_and_fraction(
        (hours, minutes, seconds, hundredths) in (0..839_i32, 0..60_i32, 0..60_i32, 1..100_i32),
        is_negative: bool,
    ) {
        let magnitude = (hours << 12 | minutes << 6 | seconds) << 8 | hundredths;
        let stored = (if is_negative { -magnitude } else { magnitude } ^ i32::MIN).to_be_bytes();
        let sign = if is_negative { "-" } else { "" };
        let text = appended(|out| times::append_time(out, &mut Input(&stored), 2));
        prop_assert_eq!(text, Some(format!("{sign}{hours:02}:{minutes:02}:{seconds:02}.{hundredths:02}")));
    }
}
