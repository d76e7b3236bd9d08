//! The `debezium_*` files hold what Debezium 3.7.1.Final wrote through Connect's JSON converter.

mod avro;
mod benchmarks;
mod columns;
mod converters;
mod events;
mod registry;
mod scripts;
mod transforms;
mod types;

use std::sync::Arc;

use serde_json::Value as Json;

use super::Encoder;
use crate::config::ConnectorConfig;
use crate::model::*;
use crate::source::{PostgresDialect, database};

fn encoder_for(config: &ConnectorConfig) -> Encoder {
    Encoder::new(config, database(config), &Default::default())
}

fn config(settings: &[(&str, &str)]) -> ConnectorConfig {
    ConnectorConfig::minimal_with(settings).unwrap()
}

/// `mood` is an enum, and a name that starts with `_` an array.
fn column_type(name: &str, modifier: i32) -> ColumnType {
    let class = match name {
        "mood" => TypeClass::Enum { labels: ["sad", "ok", "a,b"].map(String::from).into() },
        "hstore" | "citext" | "ltree" | "geometry" | "geography" | "vector" | "halfvec"
        | "sparsevec" => TypeClass::Extension,
        _ => name.strip_prefix('_').map_or(TypeClass::Builtin, |element| TypeClass::Array {
            element: Box::new(column_type(element, modifier)),
            delimiter: if element == "box" { ';' } else { ',' },
        }),
    };
    ColumnType { name: name.into(), modifier, class }
}

fn required(name: &str, kind: &str, modifier: i32) -> Column {
    Column {
        name: name.into(),
        kind: column_type(kind, modifier),
        nullable: false,
        default: None,
        is_filled: false,
        former_kinds: Vec::new(),
        declaration: None,
        inherited: None,
    }
}

fn nullable(name: &str, kind: &str, modifier: i32) -> Column {
    Column { nullable: true, ..required(name, kind, modifier) }
}

fn numeric(precision: i32, scale: i32) -> i32 {
    (precision << 16 | scale & 0x7FF) + 4
}

/// `public.t`, with the key `id` before `columns`.
fn table(columns: impl IntoIterator<Item = Column>) -> Arc<Table> {
    let columns = [required("id", "int4", -1)].into_iter().chain(columns).collect();
    Arc::new(Table { name: TableName::new("public", "t"), columns, key: vec![0] })
}

fn changed(table: &Table, change: impl FnOnce(&mut Table)) -> Arc<Table> {
    let mut table = table.clone();
    change(&mut table);
    Arc::new(table)
}

const NULL: &str = "\0null";
const UNCHANGED: &str = "\0unchanged";

fn row(values: &[&str]) -> Row {
    values
        .iter()
        .map(|&text| match text {
            NULL => Value::Null,
            UNCHANGED => Value::Unchanged,
            _ => Value::Text(text.as_bytes()),
        })
        .collect()
}

fn insert(values: &[&str]) -> ChangedRows {
    ChangedRows::Insert { new: row(values) }
}

fn identity(values: &[&str]) -> OldRow {
    OldRow { row: row(values), whole: false }
}

fn event<'a>(table: &'a Arc<Table>, rows: &'a ChangedRows) -> Event<'a> {
    Event {
        table,
        kind: EventKind::Change { xid: 7, rows },
        position: Position::new(0x20),
        previous_commit: Some(Position::new(0x10)),
        source_time_micros: 1_700_000_000_123_456,
        file_place: None,
    }
}

fn encode(encoder: &mut Encoder, table: &Arc<Table>, rows: &ChangedRows) -> Result<Records, Fault> {
    let mut records = Records::default();
    let result = encoder.encode(&event(table, rows), &mut records);
    assert_eq!(matches!(result, Ok(true)), !records.is_empty());
    result.map(|_| records)
}

fn first(records: &Records) -> Record<'_> {
    records.iter().next().unwrap()
}

fn parsed(bytes: Option<&[u8]>) -> Json {
    bytes.map_or(Json::Null, |bytes| serde_json::from_slice(bytes).unwrap())
}

/// The value of the first record, as the JSON converter writes it.
fn envelope(
    settings: &[(&str, &str)],
    table: &Arc<Table>,
    rows: &ChangedRows,
) -> Result<Json, Fault> {
    encode(&mut encoder_for(&config(settings)), table, rows)
        .map(|records| parsed(first(&records).value))
}

#[track_caller]
fn halt<T>(result: Result<T, Fault>) -> Halt {
    match result {
        Err(Fault::Halt(halt)) => halt,
        other => panic!("expected a halt, got {:?}", other.map(drop)),
    }
}
