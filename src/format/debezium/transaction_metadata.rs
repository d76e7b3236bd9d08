//! Transaction metadata: an event's place in its transaction, and the BEGIN and END records.

use std::mem;

use serde_json::json;

use crate::config::ConnectorConfig;
use crate::model::{FilePlace, Position, TableName, Transaction};
use crate::transform::{Constant, Draft, Kind, Node, Schema};

/// How many events a transaction has had, in all and of one table.
#[derive(Clone, Copy, Default)]
pub(crate) struct Order {
    pub xid: u32,
    pub commit: Position,
    pub total: i64,
    pub in_table: i64,
}

impl Order {
    pub fn advance(&mut self) -> Self {
        self.total += 1;
        self.in_table += 1;
        *self
    }
}

pub(crate) struct Tally {
    transaction: Transaction,
    /// Of its first change, for MySQL.
    pub file_place: Option<FilePlace>,
    pub has_begun: bool,
    total: i64,
    tables: Vec<(TableName, i64)>,
    messages: i64,
}

impl Tally {
    pub fn new(transaction: Transaction) -> Self {
        Self {
            transaction,
            file_place: None,
            has_begun: false,
            total: 0,
            tables: Vec::new(),
            messages: 0,
        }
    }

    pub fn order(&self, table: &TableName) -> Order {
        let in_table =
            self.tables.iter().find(|(name, _)| name == table).map_or(0, |(_, count)| *count);
        Order {
            xid: self.transaction.xid,
            commit: self.transaction.commit,
            total: self.total,
            in_table,
        }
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

    /// Counts one event, and gives its place.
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
    pub fn begin(&mut self, config: &ConnectorConfig) -> Option<Draft> {
        if mem::replace(&mut self.has_begun, true) {
            return None;
        }
        self.record(config, "BEGIN", Constant::Null, Constant::Null)
    }

    pub fn end(self, config: &ConnectorConfig) -> Option<Draft> {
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
    ) -> Option<Draft> {
        let mut id = Vec::new();
        write_transaction_id(
            &mut id,
            self.transaction.xid,
            self.transaction.commit,
            self.file_place.as_ref(),
        );
        let id = ("id", Node::constant(Kind::String.required(), String::from_utf8_lossy(&id)));
        let table = Kind::fields([
            ("data_collection", Kind::String.required()),
            ("event_count", Kind::Int64.required()),
        ]);
        let table: Schema = table.named("event.collection").optional();
        let fields = [
            ("status", Node::constant(Kind::String.required(), status)),
            id.clone(),
            ("event_count", Node::constant(Kind::Int64.optional(), total)),
            ("data_collections", Node::constant(Kind::array(table).optional(), tables)),
            (
                "ts_ms",
                Node::constant(
                    Kind::Int64.required(),
                    self.transaction.committed_at_micros.div_euclid(1000),
                ),
            ),
        ];
        let key = Node::group("io.debezium.connector.common.TransactionMetadataKey", Some(1), [id]);
        let value =
            Node::group("io.debezium.connector.common.TransactionMetadataValue", Some(1), fields);
        Some(Draft::new(config.control_events.transaction_topic.clone()?, Some(key), Some(value)))
    }
}

/// Replaces `text` with the GTID, or else `xid:position`. It is the same in every record of a transaction.
pub(crate) fn write_transaction_id(
    text: &mut Vec<u8>,
    xid: u32,
    commit: Position,
    file_place: Option<&FilePlace>,
) {
    let mut digits = itoa::Buffer::new();
    text.clear();
    if let Some(place) = file_place {
        return text.extend_from_slice(place.event.global_id.as_bytes());
    }
    text.extend_from_slice(digits.format(xid).as_bytes());
    text.push(b':');
    text.extend_from_slice(digits.format(commit.offset).as_bytes());
}
