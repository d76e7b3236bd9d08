//! Transaction metadata: an event's order in its transaction, and the BEGIN and END records.

use std::mem;

use serde_json::json;

use super::control_events::common;
use super::event_metadata::{Order, write_transaction_id};
use crate::config::ConnectorConfig;
use crate::model::{FilePlace, TableName, Transaction};
use crate::transform::{Constant, Kind, Node, Template};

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
        let Transaction { xid, commit, .. } = self.transaction;
        Order { xid, commit, total: self.total, in_table }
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
        let Transaction { xid, commit, .. } = self.transaction;
        let order = Order { xid, commit, total: self.total, in_table: self.messages }.advance();
        (self.total, self.messages) = (order.total, order.in_table);
        order
    }

    /// The BEGIN record, the first time that it is asked for.
    pub fn begin(&mut self, config: &ConnectorConfig) -> Option<Template> {
        if mem::replace(&mut self.has_begun, true) {
            return None;
        }
        self.record(config, "BEGIN", Constant::Null, Constant::Null)
    }

    /// The END record, if there was a BEGIN.
    pub fn end(self, config: &ConnectorConfig) -> Option<Template> {
        if !self.has_begun {
            return None;
        }
        let tables = self.tables.iter().map(|(name, count)| (name.to_string(), *count));
        let messages = (self.messages > 0).then(|| ("message".to_owned(), self.messages));
        let entry = |(name, count)| json!({"data_collection": name, "event_count": count});
        self.record(config, "END", self.total.into(), tables.chain(messages).map(entry).collect())
    }

    fn record(
        &self,
        config: &ConnectorConfig,
        status: &str,
        total: Constant,
        tables: Constant,
    ) -> Option<Template> {
        let Transaction { xid, commit, committed_at_micros, .. } = self.transaction;
        let mut id = Vec::new();
        write_transaction_id(&mut id, xid, commit, self.file_place.as_ref());
        let id = ("id", Node::text(&String::from_utf8_lossy(&id)));
        let table = Kind::fields([
            ("data_collection", Kind::String.required()),
            ("event_count", Kind::Int64.required()),
        ]);
        let table = table.named("event.collection").optional();
        let fields = [
            ("status", Node::text(status)),
            id.clone(),
            ("event_count", Node::constant(Kind::Int64.optional(), total)),
            ("data_collections", Node::constant(Kind::array(table).optional(), tables)),
            ("ts_ms", Node::constant(Kind::Int64.required(), committed_at_micros.div_euclid(1000))),
        ];
        let key = common("TransactionMetadataKey", [id]);
        let value = common("TransactionMetadataValue", fields);
        let topic = config.control_events.transaction_topic.clone()?;
        Some(Template::new(topic, Some(key), Some(value)))
    }
}
