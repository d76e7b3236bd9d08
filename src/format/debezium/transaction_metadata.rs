//! Transaction metadata: an event's order in its transaction, and the BEGIN and END records.

use std::sync::Arc;

use super::control_events::common;
use super::event_metadata::Order;
use crate::model::{
    Column, ColumnType, Event, EventKind, FilePlace, Row, SnapshotMark, Table, TableName,
    Transaction, Value,
};
use crate::transform::{
    ColumnValue, Conversion, Expression, Function, Image, Kind, Metadata, Node, Template, Unit,
};

const COUNTS: &str = "data_collections";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Boundary {
    Begin,
    End,
}

/// Counts the events of the open transaction.
pub(crate) struct OpenTransaction {
    transaction: Transaction,
    /// That of its first change, which has the transaction's global id.
    pub file_place: Option<FilePlace>,
    pub has_begun: bool,
    total: i64,
    tables: Vec<(TableName, i64)>,
    messages: i64,
}

impl OpenTransaction {
    pub fn new(transaction: Transaction) -> Self {
        let tables = Vec::new();
        Self { transaction, file_place: None, has_begun: false, total: 0, tables, messages: 0 }
    }

    pub fn order(&self, table: &TableName) -> Order {
        let in_table =
            self.tables.iter().find(|(name, _)| name == table).map_or(0, |(_, count)| *count);
        Order { in_table, ..self.totals() }
    }

    pub fn totals(&self) -> Order {
        let Transaction { xid, commit, .. } = self.transaction;
        Order { xid, commit, total: self.total, in_table: 0 }
    }

    pub fn count(&mut self, table: &TableName, order: Order) {
        self.total = order.total;
        match self.tables.iter_mut().find(|(name, _)| name == table) {
            Some((_, count)) => *count = order.in_table,
            None => {
                self.tables.extend((order.in_table > 0).then(|| (table.clone(), order.in_table)))
            }
        }
    }

    /// Counts one event, and gives its order.
    pub fn add(&mut self, table: &TableName) -> Order {
        let order = self.order(table).advance();
        self.count(table, order);
        order
    }

    pub fn add_message(&mut self) -> Order {
        let order = Order { in_table: self.messages, ..self.totals() }.advance();
        (self.total, self.messages) = (order.total, order.in_table);
        order
    }

    /// A row of [`counts_table`]: for an END, the events of each table, in JSON.
    pub fn counts(&self, boundary: Boundary) -> Row {
        let mut packed = Vec::with_capacity(if boundary == Boundary::End { 128 } else { 0 });
        let tables = self.tables.iter().map(|(name, count)| (name.to_string(), *count));
        let messages = (self.messages > 0).then(|| ("message".to_owned(), self.messages));
        if boundary == Boundary::End {
            Value::pack_written(&mut packed, |json| {
                json.push(b'[');
                for (name, count) in tables.chain(messages) {
                    json.extend_from_slice(br#"{"data_collection":"#);
                    serde_json::to_writer(&mut *json, &name).ok()?;
                    json.extend_from_slice(br#","event_count":"#);
                    json.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
                    json.extend_from_slice(b"},");
                }
                json.pop_if(|last| *last == b',');
                json.push(b']');
                Some(())
            });
        }
        Row::from_packed(packed.into())
    }

    /// What a [`template`] reads its values from.
    pub fn event<'a>(&'a self, table: &'a Arc<Table>, counts: &'a Row) -> Event<'a> {
        Event {
            table,
            kind: EventKind::Read { row: counts, mark: SnapshotMark::Middle },
            position: self.transaction.commit,
            previous_commit: None,
            source_time_micros: self.transaction.committed_at_micros,
            file_place: self.file_place.as_ref(),
        }
    }
}

pub(crate) fn counts_table() -> Table {
    let columns = vec![Column::required(COUNTS, ColumnType::builtin("text", -1))];
    Table { name: TableName::new("transaction", "metadata"), columns, key: Vec::new() }
}

pub(crate) fn template(topic: &str, boundary: Boundary) -> Template {
    let table = Kind::fields([
        ("data_collection", Kind::String.required()),
        ("event_count", Kind::Int64.required()),
    ]);
    let tables = Kind::array(table.named("event.collection").optional()).optional();
    let (status, total, tables) = match boundary {
        Boundary::Begin => ("BEGIN", Node::null(Kind::Int64.optional()), Node::null(tables)),
        Boundary::End => {
            let json = Expression::Column(Box::new(ColumnValue {
                image: Image::After,
                index: 0,
                conversion: Conversion::Text,
                when_absent: None,
                when_unchanged: None,
                placeholder_text: String::new(),
            }));
            let json = Node::Leaf(Kind::String.required(), json);
            let total = Node::metadata(Kind::Int64.optional(), Metadata::TotalOrder);
            ("END", total, json.derive(COUNTS, tables, Function::JsonMember(Vec::new())))
        }
    };
    let id = ("id", Node::metadata(Kind::String.required(), Metadata::TransactionId));
    let time = Node::metadata(Kind::Int64.required(), Metadata::SourceTime(Unit::Millis));
    let fields = [
        ("status", Node::text(status)),
        id.clone(),
        ("event_count", total),
        (COUNTS, tables),
        ("ts_ms", time),
    ];
    let key = common("TransactionMetadataKey", [id]);
    Template::new(topic.to_owned(), Some(key), Some(common("TransactionMetadataValue", fields)))
}
