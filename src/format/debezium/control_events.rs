//! Debezium's records of heartbeats, of messages in the log, and of a backfill's progress.

use std::fmt::Write;

use serde_json::json;

use super::envelope::transaction_block;
use super::fallback_value::evaluate;
use super::source_block::{namespace, source};
use crate::config::ConnectorConfig;
use crate::format::mapping;
use crate::model::{Halt, LogMessage, Notice, NoticeStep, Reason, TableName};
use crate::runtime::now_millis;
use crate::transform::{Kind, Metadata, Node, Template, Unit};

/// A key or value whose schema all of Debezium's connectors share.
pub(super) fn common<const N: usize>(name: &str, fields: [(&str, Node); N]) -> Node {
    Node::group(format!("io.debezium.connector.common.{name}"), Some(1), fields)
}

pub(crate) fn heartbeat(config: &ConnectorConfig) -> Template {
    let key = common("ServerNameKey", [("serverName", Node::text(&config.topic_prefix))]);
    let time = Node::constant(Kind::Int64.required(), now_millis());
    let value = common("Heartbeat", [("ts_ms", time)]);
    let topic = config.control_events.heartbeat_topic.clone();
    let partition = Some(Node::constant(Kind::Int32.required(), 0));
    Template { partition, ..Template::new(topic, Some(key), Some(value)) }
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
        ("op", Node::text("m")),
        ("ts_ms", Node::metadata(Kind::Int64.optional(), Metadata::WrittenTime(Unit::Millis))),
        ("source", source(&TableName::new("", ""), config, false)),
        ("transaction", transaction_block(in_transaction)),
        ("message", Node::group(name("Message"), Some(1), body)),
    ];
    let key = Node::group(name("MessageKey"), Some(1), [prefix]);
    let value = Node::group(name("MessageValue"), Some(1), fields);
    Ok(Template::new(config.control_events.message_topic.clone(), Some(key), Some(value)))
}

/// `None` without a notification topic. Debezium calls the topic prefix `connector_name`.
pub(crate) fn notification(config: &ConnectorConfig, notice: &Notice) -> Option<Template> {
    let topic = config.notification_topic.clone()?;
    let id = match &notice.reason {
        Reason::Requested(id) => id.clone(),
        _ => uuid::Uuid::new_v4().to_string(),
    };
    let aggregate =
        if notice.reason == Reason::Initial { "Initial Snapshot" } else { "Incremental Snapshot" };
    let list = |tables: &[TableName]| {
        tables.iter().map(TableName::to_string).collect::<Vec<_>>().join(",")
    };
    let (kind, mut data) = match &notice.step {
        NoticeStep::Started { tables } => ("STARTED", json!({"data_collections": list(tables)})),
        NoticeStep::TableDone { table, rows } => (
            "TABLE_SCAN_COMPLETED",
            json!({
                "scanned_collection": table.to_string(),
                "total_rows_scanned": rows.to_string(),
                "status": "SUCCEEDED",
            }),
        ),
        NoticeStep::Paused => ("PAUSED", json!({})),
        NoticeStep::Resumed => ("RESUMED", json!({})),
        NoticeStep::Aborted { tables, cause } => {
            ("ABORTED", json!({"data_collections": list(tables), "cause": cause}))
        }
        NoticeStep::Completed => ("COMPLETED", json!({})),
    };
    data["connector_name"] = json!(config.topic_prefix);

    let strings = Kind::map(Kind::String.required(), Kind::String.required());
    let fields = [
        ("id", Node::text(&id)),
        ("type", Node::text(kind)),
        ("aggregate_type", Node::text(aggregate)),
        ("additional_data", Node::constant(strings.optional(), data)),
        ("timestamp", Node::constant(Kind::Int64.required(), now_millis())),
    ];
    let key = common("NotificationKey", [("id", Node::text(&id))]);
    Some(Template::new(topic, Some(key), Some(common("Notification", fields))))
}
