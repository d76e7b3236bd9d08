//! Debezium's key and envelope for a table, as templates.

use std::collections::HashMap;

use super::declared_type::propagate;
use super::fallback_value::{default, unchanged, zero};
use super::source_block::{source, truncate_has_transaction};
use crate::config::{ConnectorConfig, Converter, Operation, RecordConfig, Treatment};
use crate::format::Dialect;
use crate::format::codec::{can_be_default, name_adjustment};
use crate::model::{Column, Halt, HaltCode, Table};
use crate::transform::{
    ColumnMasks, ColumnValue, Constant, Evaluator, Expression, Image, Kind, Metadata,
    NEW_KEY_HEADER, Node, OLD_KEY_HEADER, Template, Unit, field_name, schema_name,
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
    /// Only the bytes of their key are known, and whoever asks for these two adds those.
    BareDelete,
    BareTombstone,
    Truncate,
    /// A change of key gives these three.
    OldKeyDelete,
    OldKeyTombstone,
    NewKeyCreate,
}

impl RecordKind {
    pub const COUNT: usize = Self::NewKeyCreate as usize + 1;

    /// `None` for a backfilled row.
    pub fn operation(self) -> Option<Operation> {
        match self {
            Self::Read => None,
            Self::Truncate => Some(Operation::Truncate),
            Self::Create | Self::NewKeyCreate => Some(Operation::Create),
            Self::BareUpdate | Self::Update => Some(Operation::Update),
            Self::Delete
            | Self::BareDelete
            | Self::BareTombstone
            | Self::Tombstone
            | Self::OldKeyDelete
            | Self::OldKeyTombstone => Some(Operation::Delete),
        }
    }

    fn is_bare(self) -> bool {
        matches!(self, Self::BareDelete | Self::BareTombstone)
    }

    pub fn is_tombstone(self) -> bool {
        matches!(self, Self::Tombstone | Self::BareTombstone | Self::OldKeyTombstone)
    }
}

/// Builds the templates of a table's records, before any transform.
pub(crate) struct TableTemplates<'a> {
    table: &'a Table,
    config: &'a ConnectorConfig,
    dialect: &'a dyn Dialect,
    masks: ColumnMasks<'a>,
    pub topic: String,
    /// The columns of the records' key, which need not be the table's.
    pub key_columns: Vec<usize>,
}

impl<'a> TableTemplates<'a> {
    pub fn of(
        table: &'a Table,
        config: &'a ConnectorConfig,
        dialect: &'a dyn Dialect,
        constants: Box<dyn Evaluator>,
    ) -> Result<Self, Halt> {
        config.records.columns.check_decidable(table)?;
        let key_columns = config.records.columns.key(table);
        check_field_names(table, &key_columns, &config.records)?;
        let topic = config.table_topic(&table.name);
        let masks = ColumnMasks { rules: &config.records.columns, table: &table.name, constants };
        Ok(Self { table, config, dialect, masks, topic, key_columns })
    }

    pub fn template(&mut self, kind: RecordKind) -> Result<Template, Halt> {
        use RecordKind::{NewKeyCreate, OldKeyDelete, OldKeyTombstone};
        let is_delete = kind.operation() == Some(Operation::Delete);
        let (own, other, header) = match is_delete {
            true => (Image::Before, Image::After, NEW_KEY_HEADER),
            false => (Image::After, Image::Before, OLD_KEY_HEADER),
        };
        let key =
            if kind == RecordKind::Truncate || kind.is_bare() { None } else { self.key(own)? };
        let mut template = Template::new(self.topic.clone(), key, None);
        match self.envelope(kind)? {
            Node::Struct(delete) if kind.is_tombstone() => template.follows = Some(delete),
            envelope => template.value = Some(envelope),
        }
        if let OldKeyDelete | OldKeyTombstone | NewKeyCreate = kind {
            template.headers.extend(self.key(other)?.map(|key| (header.to_owned(), key)));
        }
        Ok(template)
    }

    /// `None` for a table with no key.
    pub fn key(&mut self, image: Image) -> Result<Option<Node>, Halt> {
        let (table, records) = (self.table, &self.config.records);
        let mut fields = Vec::new();
        for &index in &self.key_columns {
            let Some(column) = table.columns.get(index) else { continue };
            let node = self.column(column, index, image, &records.key)?.into_key();
            let node = self.masks.in_key(column, node)?;
            fields.push((field_name(&column.name, records.field_names), node));
        }
        Ok((!fields.is_empty()).then(|| Node::group(self.name("Key"), None, fields)))
    }

    fn envelope(&mut self, kind: RecordKind) -> Result<Node, Halt> {
        let operation = match kind.operation() {
            None => "r",
            Some(Operation::Create) => "c",
            Some(Operation::Update) => "u",
            Some(Operation::Delete) => "d",
            Some(Operation::Truncate) => "t",
        };
        let has_transaction = match kind {
            RecordKind::Read => false,
            RecordKind::Truncate => truncate_has_transaction(self.config),
            _ => true,
        };
        let has_transaction =
            has_transaction && self.config.control_events.transaction_topic.is_some();
        let has_old_row = kind == RecordKind::Update || (operation == "d" && !kind.is_bare());
        let written = |unit| Node::metadata(Kind::Int64.optional(), Metadata::WrittenTime(unit));
        let fields = [
            ("before", self.row(Image::Before, has_old_row)?),
            ("after", self.row(Image::After, !matches!(operation, "d" | "t"))?),
            ("source", source(&self.table.name, self.config, kind == RecordKind::Read)),
            ("transaction", transaction_block(has_transaction)),
            ("op", Node::text(operation)),
            ("ts_ms", written(Unit::Millis)),
            ("ts_us", written(Unit::Micros)),
            ("ts_ns", written(Unit::Nanos)),
        ];
        Ok(Node::group(self.name("Envelope"), Some(2), fields))
    }

    fn row(&mut self, image: Image, is_present: bool) -> Result<Node, Halt> {
        let (table, records) = (self.table, &self.config.records);
        let mut fields = Vec::new();
        for (index, column) in included_columns(table, records) {
            let mut node = self.column(column, index, image, &records.value)?;
            // Debezium gives a column a mask or its declaration, never both.
            if let Node::Leaf(schema, _) = &mut node
                && records.fields.needs_declarations()
                && records.columns.treatment(&table.name, column).is_none()
            {
                let mut declaration = self.dialect.declaration(column);
                declaration.comment = self.comment(column, index);
                if records.fields.propagates(&table.name, &column.name, &declaration.type_name) {
                    propagate(schema, &column.name, declaration);
                }
            }
            let length = self.dialect.declared_length(&column.kind).unwrap_or(usize::MAX);
            let node = self.masks.in_row(column, length, node)?;
            fields.push((field_name(&column.name, records.field_names), node));
        }
        let row = Node::group(self.name("Value"), None, fields).optional();
        Ok(if is_present { row } else { Node::null(row.schema()) })
    }

    fn column(
        &self,
        column: &Column,
        index: usize,
        image: Image,
        converter: &Converter,
    ) -> Result<Node, Halt> {
        let records = &self.config.records;
        let converted = records.fields.converters.iter().find_map(|converter| {
            let name = format!("{}.{}", self.table.name, column.name);
            self.dialect.convert_column(converter, (&name, column), records.types)
        });
        let (converted, mapping) = converted.transpose()?.unzip();
        let column = converted.as_ref().unwrap_or(column);
        let (mut schema, conversion) =
            mapping.unwrap_or_else(|| self.dialect.map_column(column, records.types));
        schema.doc = self.comment(column, index).or(schema.doc);
        schema.optional |= column.nullable;
        let default = column.default.as_ref().and_then(|text| default(&schema, &conversion, text));
        schema.default = default.filter(|value| can_be_default(converter, &schema, value));
        let when_absent = match schema.optional {
            true => Some(Constant::Null),
            false => schema.default.clone().or_else(|| zero(&conversion)),
        };
        let when_unchanged = Some(unchanged(&schema, &conversion, &records.placeholder));
        let placeholder_text = String::from_utf8_lossy(&records.placeholder).into_owned();
        let value =
            ColumnValue { image, index, conversion, when_absent, when_unchanged, placeholder_text };
        Ok(Node::Leaf(schema, Expression::Column(Box::new(value))))
    }

    /// A key keeps its comment when comments are turned off, so that its bytes stay the same.
    fn comment(&self, column: &Column, index: usize) -> Option<String> {
        let is_shown = self.config.records.fields.has_comments || self.key_columns.contains(&index);
        column.declaration.as_ref()?.comment.clone().filter(|_| is_shown)
    }

    /// For each column, whether a change of its value can show in a record.
    pub fn shown_columns(&self) -> Vec<bool> {
        let (name, rules) = (&self.table.name, &self.config.records.columns);
        let is_shown = |column| {
            rules.includes(name, column)
                && !matches!(rules.treatment(name, column), Some(Treatment::Mask { .. }))
        };
        self.table.columns.iter().map(is_shown).collect()
    }

    fn name(&self, last: &str) -> String {
        schema_name(&format!("{}.{last}", self.topic), self.config.records.schema_names)
    }
}

pub(super) fn transaction_block(is_present: bool) -> Node {
    let fields = [
        ("id", Node::metadata(Kind::String.required(), Metadata::TransactionId)),
        ("total_order", Node::metadata(Kind::Int64.required(), Metadata::TotalOrder)),
        ("data_collection_order", Node::metadata(Kind::Int64.required(), Metadata::TableOrder)),
    ];
    let block = Node::group("event.block", Some(1), fields).optional();
    if is_present { block } else { Node::null(block.schema()) }
}

fn included_columns<'a>(table: &'a Table, records: &RecordConfig) -> Vec<(usize, &'a Column)> {
    let columns = table.columns.iter().enumerate();
    columns.filter(|(_, column)| records.columns.includes(&table.name, column)).collect()
}

fn check_field_names(table: &Table, key: &[usize], records: &RecordConfig) -> Result<(), Halt> {
    let mut columns_by_field = HashMap::new();
    for (index, column) in included_columns(table, records) {
        let mut field = field_name(&column.name, records.field_names);
        field = field_name(&field, name_adjustment(&records.value));
        if key.contains(&index) {
            field = field_name(&field, name_adjustment(&records.key));
        }
        if let Some(other) = columns_by_field.insert(field.clone(), &column.name) {
            let (name, table) = (&column.name, &table.name);
            return Err(Halt::new(
                HaltCode::NameCollision,
                format!("columns {other} and {name} of {table} would both be the field {field}"),
                "set field.name.adjustment.mode=avro_unicode, which keeps all names apart",
            ));
        }
    }
    Ok(())
}
