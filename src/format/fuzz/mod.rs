//! The fuzzers' way to values.
//!
//! The input is five bytes of choices (type, modifier, array, modes and transforms), and a text.

mod avro;
mod samples;

use std::sync::{Arc, LazyLock};

use serde::de::IgnoredAny;

use super::codec::avro::writer::Avro;
use super::codec::{HeaderJson, Json};
use super::types::{Scratch, convert};
use super::{Dialect, Encoder, OfflineSchemas};
use crate::config::{self, ConnectorConfig, Converter, TypeModes};
use crate::model::fuzz::{Script, Target, check_refusal, words};
use crate::model::{
    ChangedRows, Column, ColumnType, Event, EventKind, Fault, OldRow, Position, Records, Row,
    Table, TableName, TypeClass, Value,
};
use crate::source::{MysqlDialect, PostgresDialect};
use samples::{CHAINS, MODIFIERS, TYPES};

pub(crate) const TARGET: Target = Target {
    name: "values",
    run,
    seeds: samples::seeds,
    words: || {
        let list = r#"NULL NaN Infinity -infinity \x \\ \" => ", {} [] () e308 E-400 .000000 +00 :59
                      9223372036854775807 -9223372036854775808 0000-00-00 24:00:00 😀 {"a": \u0000"#;
        [words(list), vec![" BC".into(), "9".repeat(40)]].concat()
    },
};

static CONFIGS: LazyLock<Vec<ConnectorConfig>> =
    LazyLock::new(|| CHAINS.iter().map(|chain| config::fuzz::connector(chain)).collect());

fn run(input: &[u8]) -> bool {
    let mut script = Script(input);
    let mut kind = script.choose(&TYPES).clone();
    kind.modifier = *script.choose(MODIFIERS);
    if script.byte() % 2 == 1 && kind.declared().is_none() {
        let (name, delimiter) =
            (format!("_{}", kind.name), if kind.name == "box" { ';' } else { ',' });
        kind = ColumnType {
            name,
            modifier: -1,
            class: TypeClass::Array { element: kind.into(), delimiter },
        };
    }
    let modes = config::fuzz::type_modes(script.byte());
    // Planning records takes far longer than converting a value, so most inputs do without.
    let config = usize::from(script.byte()).checked_sub(1).and_then(|index| CONFIGS.get(index));
    let (column, text) = (column("payload", kind), script.0);
    let is_converted = convert_for_all(&column, modes, text);
    if let Some(mut config) = config.cloned() {
        config.records.types = modes;
        let (table, row) = outbox(column, text);
        encode(&config, &table, &row).unwrap_or_else(check_refusal);
    }
    is_converted
}

/// Avro's bytes must follow the schema, and say what the JSON says.
fn convert_for_all(column: &Column, modes: TypeModes, text: &[u8]) -> bool {
    let (schema, conversion) = dialect_of([column]).map_column(column, modes);
    let (mut scratch, [mut json, mut avro, mut header]) = (Scratch::default(), Default::default());
    let converted = convert::<Json>(&conversion, text, &mut scratch, &mut json);
    assert_eq!(convert::<Avro>(&conversion, text, &mut scratch, &mut avro), converted);
    assert_eq!(convert::<HeaderJson>(&conversion, text, &mut scratch, &mut header), converted);
    if converted.is_ok() {
        assert_is_json(&json);
        assert!(avro::to_json(&schema, &avro) == json, "Avro differs from {}", json.escape_ascii());
    }
    converted.is_ok()
}

/// The inputs have types of both databases, whatever the configuration says.
fn dialect_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> &'static dyn Dialect {
    let is_declared = columns.into_iter().any(|column| column.kind.declared().is_some());
    if is_declared { &MysqlDialect } else { &PostgresDialect }
}

fn assert_is_json(bytes: &[u8]) {
    serde_json::from_str::<IgnoredAny>(str::from_utf8(bytes).unwrap()).unwrap();
}

fn column(name: &str, kind: ColumnType) -> Column {
    Column {
        name: name.into(),
        kind,
        nullable: true,
        default: None,
        is_filled: false,
        former_kinds: Vec::new(),
        declaration: None,
        inherited: None,
    }
}

/// A table that every transform can take, whose last column has this value.
fn outbox(payload: Column, text: &[u8]) -> (Arc<Table>, Row) {
    let required =
        |name| Column { nullable: false, ..column(name, ColumnType::builtin("text", -1)) };
    let default = String::from_utf8(text.to_vec()).ok().filter(|text| text.len() % 2 == 0);
    let mut columns = Vec::from(["id", "aggregatetype", "aggregateid"].map(required));
    columns.push(Column { default, ..payload });
    let row = [b"1".as_slice(), b"order", b"7", text].map(Value::Text).into_iter().collect();
    (Arc::new(Table { name: TableName::new("public", "outbox"), columns, key: vec![0] }), row)
}

/// Makes the records of an insert, an update and a delete of the row.
fn encode(config: &ConnectorConfig, table: &Arc<Table>, row: &Row) -> Result<(), Fault> {
    let (mut encoder, mut records) = (
        Encoder::offline(config, dialect_of(&table.columns), &OfflineSchemas::default()),
        Records::default(),
    );
    let old = || OldRow { row: row.clone(), whole: true };
    for rows in [
        ChangedRows::Insert { new: row.clone() },
        ChangedRows::Update { old: Some(old()), new: row.clone() },
        ChangedRows::Delete { old: old() },
    ] {
        let event = Event {
            table,
            kind: EventKind::Change { xid: 1, rows: &rows },
            position: Position::new(1),
            previous_commit: None,
            source_time_micros: 1,
            file_place: None,
        };
        encoder.encode(&event, &mut records)?;
    }
    if matches!(config.records.value, Converter::Json { .. }) {
        records.iter().filter_map(|record| record.value).for_each(assert_is_json);
    }
    Ok(())
}

/// Converts each value of a row that a source has read.
pub(crate) fn convert_row(table: &Table, row: &Row) {
    assert_eq!(row.values().count(), table.columns.len());
    for (column, value) in table.columns.iter().zip(row.values()) {
        if let Value::Text(text) = value {
            convert_for_all(column, CONFIGS[0].records.types, text);
        }
    }
}

/// Encodes a row that has this text in every column. An error may show the table's own names.
pub(crate) fn encode_texts(table: &Arc<Table>, text: &[u8]) {
    let row = table.columns.iter().map(|_| Value::Text(text)).collect();
    CONFIGS[..2].iter().for_each(|config| _ = encode(config, table, &row));
}

/// Puts a configuration's transforms and converters to use.
pub(crate) fn encode_samples(config: &ConnectorConfig) {
    for (kind, text) in [("jsonb", r#"{"a": [1]}"#), ("timestamp", "2024-02-29 01:02:03.456")] {
        let (table, row) =
            outbox(column("payload", ColumnType::builtin(kind, -1)), text.as_bytes());
        encode(config, &table, &row).unwrap_or_else(|fault| {
            let halt = fault.into_halt();
            assert_ne!(halt.code(), crate::model::HaltCode::Internal, "{halt}");
        });
    }
}
