//! Debezium's key and envelope for a table, as trees.

use std::collections::HashMap;

use super::fallback_value::{default, mark, zero};
use super::source_block::source;
use crate::config::{
    ConnectorConfig, Converter, DatabaseConfig, NameAdjustment, Operation, RecordConfig,
};
use crate::format::codec::serializer::Side;
use crate::format::plan::program::NoEvent;
use crate::format::types::mapping::map_column;
use crate::model::{Column, Halt, HaltCode, Table};
use crate::transform::{
    ColumnValue, Constant, Draft, Expression, Fact, Image, Kind, NEW_KEY_HEADER, Node,
    OLD_KEY_HEADER, Schema, Unit, field_name, schema_name, treat_field, treat_key_field,
};

/// The kinds of record that a table's events give. Within one kind, all have the same fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordKind {
    Read,
    Create,
    /// The log has no old row.
    BareUpdate,
    Update,
    Delete,
    Tombstone,
    Truncate,
    /// A change of key gives these three.
    MovedOut,
    MovedOutTombstone,
    MovedIn,
}

impl RecordKind {
    pub const COUNT: usize = Self::MovedIn as usize + 1;

    /// `None` for a backfilled row.
    pub fn operation(self) -> Option<Operation> {
        match self {
            Self::Read => None,
            Self::Truncate => Some(Operation::Truncate),
            Self::Create | Self::MovedIn => Some(Operation::Create),
            Self::BareUpdate | Self::Update => Some(Operation::Update),
            Self::Delete | Self::Tombstone | Self::MovedOut | Self::MovedOutTombstone => {
                Some(Operation::Delete)
            }
        }
    }

    pub fn is_tombstone(self) -> bool {
        matches!(self, Self::Tombstone | Self::MovedOutTombstone)
    }
}

/// A table's records before any transform.
pub(crate) struct Layout<'a> {
    table: &'a Table,
    config: &'a ConnectorConfig,
    pub topic: String,
    /// The columns of the records' key, which need not be the table's.
    pub key_columns: Vec<usize>,
}

impl<'a> Layout<'a> {
    pub fn of(table: &'a Table, config: &'a ConnectorConfig) -> Result<Self, Halt> {
        config.records.columns.check_decidable(table)?;
        let key_columns = config.records.columns.key(table);
        check_field_names(table, &key_columns, &config.records)?;
        Ok(Self { table, config, topic: config.table_topic(&table.name), key_columns })
    }

    pub fn draft(&self, kind: RecordKind) -> Result<Draft, Halt> {
        let is_delete = kind.operation() == Some(Operation::Delete);
        let (own, other, header) = match is_delete {
            true => (Image::Before, Image::After, NEW_KEY_HEADER),
            false => (Image::After, Image::Before, OLD_KEY_HEADER),
        };
        let key = if kind == RecordKind::Truncate { None } else { self.key(own)? };
        let mut draft = Draft::new(self.topic.clone(), key, None);
        match self.envelope(kind)? {
            Node::Struct(delete) if kind.is_tombstone() => draft.follows = Some(delete),
            envelope => draft.value = Some(envelope),
        }
        if let RecordKind::MovedOut | RecordKind::MovedOutTombstone | RecordKind::MovedIn = kind {
            draft.headers.extend(self.key(other)?.map(|key| (header.to_owned(), key)));
        }
        Ok(draft)
    }

    /// `None` for a table with no key.
    pub fn key(&self, image: Image) -> Result<Option<Node>, Halt> {
        let (table, records) = (self.table, &self.config.records);
        let mut fields = Vec::new();
        for &index in &self.key_columns {
            let Some(column) = table.columns.get(index) else { continue };
            let node = column_node(column, index, image, Side::Key, records).into_key();
            let node = treat_key_field(&records.columns, &table.name, column, node, &mut NoEvent)?;
            fields.push((field_name(&column.name, records.field_names), node));
        }
        Ok((!fields.is_empty()).then(|| Node::group(self.name("Key"), None, fields)))
    }

    fn envelope(&self, kind: RecordKind) -> Result<Node, Halt> {
        let operation = match kind.operation() {
            None => "r",
            Some(Operation::Create) => "c",
            Some(Operation::Update) => "u",
            Some(Operation::Delete) => "d",
            Some(Operation::Truncate) => "t",
        };
        let has_transaction = match kind {
            RecordKind::Read => false,
            RecordKind::Truncate => matches!(self.config.database, DatabaseConfig::Postgres(_)),
            _ => true,
        };
        let written = |unit| fact(Kind::Int64.optional(), Fact::WrittenTime(unit));
        let fields = [
            ("before", self.row(Image::Before, operation == "d" || kind == RecordKind::Update)?),
            ("after", self.row(Image::After, !matches!(operation, "d" | "t"))?),
            ("source", source(&self.table.name, self.config, kind)),
            (
                "transaction",
                transaction_block(
                    has_transaction && self.config.control_events.transaction_topic.is_some(),
                ),
            ),
            ("op", Node::constant(Kind::String.required(), operation)),
            ("ts_ms", written(Unit::Millis)),
            ("ts_us", written(Unit::Micros)),
            ("ts_ns", written(Unit::Nanos)),
        ];
        Ok(Node::group(self.name("Envelope"), Some(2), fields))
    }

    fn row(&self, image: Image, is_present: bool) -> Result<Node, Halt> {
        let (table, records) = (self.table, &self.config.records);
        let mut fields = Vec::new();
        for (index, column) in table.columns.iter().enumerate() {
            let node = column_node(column, index, image, Side::Value, records);
            let node = treat_field(&records.columns, &table.name, column, node, &mut NoEvent)?;
            fields.extend(node.map(|node| (field_name(&column.name, records.field_names), node)));
        }
        let row = Node::group(self.name("Value"), None, fields).optional();
        Ok(if is_present { row } else { Node::null(row.schema()) })
    }

    fn name(&self, last: &str) -> String {
        schema_name(&format!("{}.{last}", self.topic), self.config.records.schema_names)
    }
}

pub(crate) fn fact(schema: Schema, fact: Fact) -> Node {
    Node::Leaf(schema, Expression::Fact(fact))
}

pub(crate) fn transaction_block(is_present: bool) -> Node {
    let fields = [
        ("id", fact(Kind::String.required(), Fact::TransactionId)),
        ("total_order", fact(Kind::Int64.required(), Fact::TotalOrder)),
        ("data_collection_order", fact(Kind::Int64.required(), Fact::TableOrder)),
    ];
    let block = Node::group("event.block", Some(1), fields).optional();
    if is_present { block } else { Node::null(block.schema()) }
}

fn column_node(
    column: &Column,
    index: usize,
    image: Image,
    side: Side,
    records: &RecordConfig,
) -> Node {
    let (mut schema, conversion) = map_column(column, records.types);
    let is_avro = is_avro(if side == Side::Key { &records.key } else { &records.value });
    schema.optional |= column.nullable;
    schema.default =
        column.default.as_ref().and_then(|text| default(&schema, &conversion, text, is_avro));
    let when_absent = match schema.optional {
        true => Some(Constant::Null),
        false => schema.default.clone().or_else(|| zero(&conversion)),
    };
    let when_unchanged = Some(mark(&schema, &conversion, &records.placeholder));
    let value = ColumnValue { image, index, conversion, when_absent, when_unchanged };
    Node::Leaf(schema, Expression::Column(Box::new(value)))
}

fn is_avro(converter: &Converter) -> bool {
    matches!(converter, Converter::Avro { .. })
}

fn check_field_names(table: &Table, key: &[usize], records: &RecordConfig) -> Result<(), Halt> {
    let mut columns_by_field = HashMap::new();
    for (index, column) in table.columns.iter().enumerate() {
        if !records.columns.includes(&table.name, column) {
            continue;
        }
        let mut field = field_name(&column.name, records.field_names);
        if is_avro(&records.value) || (is_avro(&records.key) && key.contains(&index)) {
            field = field_name(&field, NameAdjustment::Avro);
        }
        if let Some(other) = columns_by_field.insert(field.clone(), &column.name) {
            return Err(Halt::new(
                HaltCode::NameCollision,
                format!(
                    "columns {other} and {} of {} would both be the field {field}",
                    column.name, table.name
                ),
                "set field.name.adjustment.mode=avro_unicode, which keeps all names apart",
            ));
        }
    }
    Ok(())
}
