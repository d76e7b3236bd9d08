//! Debezium's notifications of a backfill's progress.

use std::time::Duration;

use serde_json::json;

use crate::model::{Notice, NoticeStep, Reason, TableName};
use crate::transform::{Kind, Node};

/// The key and the value. Debezium calls the topic prefix `connector_name`.
pub(crate) fn notification(notice: &Notice, topic_prefix: &str, now: Duration) -> (Node, Node) {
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
    data["connector_name"] = json!(topic_prefix);

    let text = |text: &str| Node::constant(Kind::String.required(), text);
    let strings = Kind::map(Kind::String.required(), Kind::String.required());
    let millis = i64::try_from(now.as_millis()).unwrap_or(i64::MAX);
    let fields = [
        ("id", text(&id)),
        ("type", text(kind)),
        ("aggregate_type", text(aggregate)),
        ("additional_data", Node::constant(strings.optional(), data)),
        ("timestamp", Node::constant(Kind::Int64.required(), millis)),
    ];
    (
        Node::group("io.debezium.connector.common.NotificationKey", Some(1), [("id", text(&id))]),
        Node::group("io.debezium.connector.common.Notification", Some(1), fields),
    )
}
