//! Debezium's heartbeat records, and its records of logical decoding messages and truncates.

use std::fmt::Write;
use std::time::Duration;

use super::envelope::{Layout, RecordKind, transaction_block};
use super::fallback_value::evaluate;
use super::source_block::source;
use super::transaction_metadata::{Order, write_transaction_id};
use crate::config::ConnectorConfig;
use crate::format::plan::frame::{Logged, logged, write_sequence};
use crate::format::types::mapping::map_type;
use crate::model::{
    ColumnType, FilePlace, Halt, LogMessage, Position, Table, TableName, Transaction,
};
use crate::transform::{Constant, Draft, Expression, Fact, Kind, Node, Unit};

pub(crate) fn heartbeat(config: &ConnectorConfig, now: Duration) -> Draft {
    let server =
        ("serverName", Node::constant(Kind::String.required(), config.topic_prefix.as_str()));
    let time = ("ts_ms", Node::constant(Kind::Int64.required(), micros(now) / 1000));
    let key = Node::group("io.debezium.connector.common.ServerNameKey", Some(1), [server]);
    let value = Node::group("io.debezium.connector.common.Heartbeat", Some(1), [time]);
    let partition = Some(Node::constant(Kind::Int32.required(), 0));
    Draft {
        partition,
        ..Draft::new(config.control_events.heartbeat_topic.clone(), Some(key), Some(value))
    }
}

pub(crate) fn message(
    config: &ConnectorConfig,
    message: &LogMessage,
    facts: &Facts<'_>,
) -> Result<Draft, Halt> {
    let (schema, conversion) = map_type(&ColumnType::builtin("bytea", -1), config.records.types);
    let mut text = String::from("\\x");
    message.content.iter().try_for_each(|byte| write!(text, "{byte:02x}")).ok();
    let content = evaluate(&conversion, &text)
        .ok_or_else(|| Halt::internal("a message's bytes were refused"))?;
    let prefix = ("prefix", Node::constant(Kind::String.optional(), message.prefix.as_str()));
    let body = [prefix.clone(), ("content", Node::constant(schema.optional(), content))];

    let fields = [
        ("op", Node::constant(Kind::String.required(), "m")),
        ("ts_ms", Node::constant(Kind::Int64.optional(), micros(facts.now) / 1000)),
        ("source", source(&TableName::new("", ""), config, RecordKind::Create)),
        ("transaction", transaction_block(facts.order.is_some())),
        ("message", Node::group("io.debezium.connector.postgresql.Message", Some(1), body)),
    ];
    let key = Node::group("io.debezium.connector.postgresql.MessageKey", Some(1), [prefix]);
    let mut value = Node::group("io.debezium.connector.postgresql.MessageValue", Some(1), fields);
    facts.settle(&mut value);
    Ok(Draft::new(config.control_events.message_topic.clone(), Some(key), Some(value)))
}

pub(crate) fn truncate(
    config: &ConnectorConfig,
    table: &Table,
    facts: &Facts<'_>,
) -> Result<Draft, Halt> {
    let mut draft = Layout::of(table, config)?.draft(RecordKind::Truncate)?;
    draft.value.iter_mut().for_each(|value| facts.settle(value));
    Ok(draft)
}

/// What a row's record would read from its event.
pub(crate) struct Facts<'a> {
    pub transaction: Option<&'a Transaction>,
    pub position: Position,
    pub previous_commit: Option<Position>,
    pub file_place: Option<&'a FilePlace>,
    /// `None` without transaction metadata.
    pub order: Option<Order>,
    pub now: Duration,
}

impl Facts<'_> {
    /// Makes a constant of each fact in the tree.
    fn settle(&self, node: &mut Node) {
        match node {
            Node::Leaf(schema, Expression::Fact(fact)) => {
                *node = Node::constant(schema.clone(), self.value(*fact))
            }
            Node::Struct(group) => {
                group.fields.iter_mut().for_each(|(_, field)| self.settle(field))
            }
            Node::Leaf(..) => {}
        }
    }

    fn value(&self, fact: Fact) -> Constant {
        let time = |unit: Unit, micros: i64| {
            let nanos = u32::try_from(micros.rem_euclid(1_000_000) * 1000).unwrap_or_default();
            unit.count(micros.div_euclid(1_000_000), nanos).into()
        };
        let (order, now, mut text) = (self.order.unwrap_or_default(), micros(self.now), Vec::new());
        match fact {
            Fact::SourceTime(unit) => {
                time(unit, self.transaction.map_or(now, |it| it.committed_at_micros))
            }
            Fact::WrittenTime(unit) => time(unit, now),
            Fact::Snapshot => "false".into(),
            Fact::Sequence => {
                write_sequence(&mut text, self.previous_commit, self.position);
                String::from_utf8_lossy(&text).into()
            }
            Fact::Xid => self.transaction.map(|transaction| transaction.xid).into(),
            Fact::Lsn => self.position.offset.into(),
            Fact::TransactionId => {
                write_transaction_id(&mut text, order.xid, order.commit, self.file_place);
                String::from_utf8_lossy(&text).into()
            }
            Fact::Thread => Constant::Null,
            Fact::ServerId
            | Fact::Gtid
            | Fact::BinlogFile
            | Fact::BinlogOffset
            | Fact::RowInEvent => match logged(fact, self.file_place) {
                Logged::Null => Constant::Null,
                Logged::Number(number) => number.into(),
                Logged::Text(text) => text.into(),
            },
            Fact::TotalOrder => order.total.into(),
            Fact::TableOrder => order.in_table.into(),
        }
    }
}

fn micros(time: Duration) -> i64 {
    i64::try_from(time.as_micros()).unwrap_or(i64::MAX)
}
