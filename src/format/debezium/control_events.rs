//! Debezium's heartbeat records, and its records of the messages that applications write to the log.

use std::fmt::Write;
use std::time::Duration;

use super::envelope::transaction_block;
use super::fallback_value::evaluate;
use super::source_block::{namespace, source};
use crate::config::ConnectorConfig;
use crate::format::mapping;
use crate::model::{Halt, LogMessage, TableName};
use crate::transform::{Kind, Metadata, Node, Template, Unit};

pub(crate) fn heartbeat(config: &ConnectorConfig, now: Duration) -> Template {
    let server =
        ("serverName", Node::constant(Kind::String.required(), config.topic_prefix.as_str()));
    let millis = i64::try_from(now.as_millis()).unwrap_or(i64::MAX);
    let time = ("ts_ms", Node::constant(Kind::Int64.required(), millis));
    let key = Node::group("io.debezium.connector.common.ServerNameKey", Some(1), [server]);
    let value = Node::group("io.debezium.connector.common.Heartbeat", Some(1), [time]);
    let partition = Some(Node::constant(Kind::Int32.required(), 0));
    Template {
        partition,
        ..Template::new(config.control_events.heartbeat_topic.clone(), Some(key), Some(value))
    }
}

pub(crate) fn message(
    config: &ConnectorConfig,
    message: &LogMessage,
    in_transaction: bool,
) -> Result<Template, Halt> {
    let (schema, conversion) = mapping::binary(config.records.types.binary);
    let mut text = String::from("\\x");
    message.content.iter().try_for_each(|byte| write!(text, "{byte:02x}")).ok();
    let content = evaluate(&conversion, &text)
        .ok_or_else(|| Halt::internal("a message's bytes were refused"))?;
    let prefix = ("prefix", Node::constant(Kind::String.optional(), message.prefix.as_str()));
    let body = [prefix.clone(), ("content", Node::constant(schema.optional(), content))];

    let name = |last| format!("{}.{last}", namespace(config));
    let fields = [
        ("op", Node::constant(Kind::String.required(), "m")),
        ("ts_ms", Node::metadata(Kind::Int64.optional(), Metadata::WrittenTime(Unit::Millis))),
        ("source", source(&TableName::new("", ""), config, false)),
        ("transaction", transaction_block(in_transaction)),
        ("message", Node::group(name("Message"), Some(1), body)),
    ];
    let key = Node::group(name("MessageKey"), Some(1), [prefix]);
    let value = Node::group(name("MessageValue"), Some(1), fields);
    Ok(Template::new(config.control_events.message_topic.clone(), Some(key), Some(value)))
}
