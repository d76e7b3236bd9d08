//! The dead letter for a record that is too large. It has that record's key, and none of its value.

use serde_json::json;

use crate::config::ConnectorConfig;
use crate::model::{
    ChangedRows, Event, EventKind, Halt, Header, LogMessage, Record, Records, Side, Stamp,
};

/// A longer key is left out, as it may be what made the record too large.
const KEY_BYTES_MAX: usize = 16 << 10;

/// What a record was made from.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Row(&'a Event<'a>),
    Message(&'a LogMessage),
}

pub(crate) struct DeadLetter<'a> {
    pub origin: Origin<'a>,
    pub record: Record<'a>,
    /// What would have happened instead.
    pub halt: &'a Halt,
}

impl DeadLetter<'_> {
    pub fn write(self, config: &ConnectorConfig, topic: &str, records: &mut Records) {
        let Self { origin, record, halt } = self;
        let (table, operation, position, global_id) = match origin {
            Origin::Message(message) => (None, "m", message.position, None),
            Origin::Row(event) => {
                let global_id = event.file_place.map(|place| &*place.event.transaction);
                (Some(&event.table.name), operation(event.kind), event.position, global_id)
            }
        };
        let key = record.key.filter(|key| key.len() <= KEY_BYTES_MAX);
        let value = json!({
            "connector": config.name,
            "error": halt.code().as_str(),
            "topic": record.topic,
            "table": table.map(ToString::to_string),
            "op": operation,
            "position": global_id.map_or_else(|| position.to_string(), str::to_owned),
            "size_bytes": record.size_bytes(),
            "key_omitted": key.is_none() && record.key.is_some(),
        });
        let context = [
            ("topic", &**record.topic),
            ("connector.name", &config.name),
            ("task.id", "0"),
            ("stage", "KAFKA_PRODUCE"),
            ("exception.class.name", "org.apache.kafka.common.errors.RecordTooLargeException"),
            ("exception.message", halt.cause()),
        ];
        let context = context.into_iter().filter(|_| config.oversize.dead_letter_headers);
        let header = |(name, value): (&str, &str)| Header {
            name: format!("__connect.errors.{name}").into(),
            value: Some(value.into()),
        };
        let of_key =
            record.headers.iter().filter(|it| key.is_some() && Side::Key.is_described_by(it));
        records.push(Record {
            partition_key: None,
            topic: &topic.into(),
            key,
            value: Some(value.to_string().as_bytes()),
            headers: &context.map(header).chain(of_key.cloned()).collect::<Vec<_>>(),
            stamp: Stamp::default(),
        });
    }
}

fn operation(kind: EventKind<'_>) -> &'static str {
    match kind {
        EventKind::Read { .. } => "r",
        EventKind::Change { rows: ChangedRows::Insert { .. }, .. } => "c",
        EventKind::Change { rows: ChangedRows::Update { .. }, .. } => "u",
        EventKind::Change { rows: ChangedRows::Delete { .. }, .. } => "d",
    }
}
