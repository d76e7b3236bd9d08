//! `preview`: the records that a configuration would give, made from the database alone and
//! decoded as a consumer would see them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use super::connections::Connections;
use crate::config::ConnectorConfig;
use crate::format::{Encoder, OfflineDecoder};
use crate::model::{Event, EventKind, Fault, Halt, Records, SnapshotMark, Verdict};
use crate::runtime::now_millis;
use crate::source::database;

#[derive(Serialize)]
pub(crate) struct TablePreview {
    pub table: String,
    pub topic: String,
    /// Avro schemas, by subject.
    pub schemas: Map<String, Value>,
    pub records: Vec<RecordPreview>,
}

#[derive(Serialize)]
pub(crate) struct RecordPreview {
    pub topic: String,
    pub key: Value,
    pub value: Value,
    pub headers: Map<String, Value>,
}

/// Previews the tables that are named, or with no names all that are captured.
pub(crate) fn preview_tables(
    config: &ConnectorConfig,
    names: &[String],
    rows_max: usize,
    mut each: impl FnMut(TablePreview) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let connections = Connections::new(config)?;
    let mut source = connections.source()?;
    let (capture_plan, position) = (source.capture_plan()?, source.head()?);
    let warnings = capture_plan.findings.iter().filter(|finding| finding.verdict != Verdict::Pass);
    warnings.for_each(|finding| tracing::warn!("{finding}"));
    let (mut decoder, mut known) = (OfflineDecoder::default(), 0);
    let mut encoder = Encoder::offline(config, database(config), &decoder.offline_schemas);
    encoder.check_tables(&capture_plan.tables)?;
    let mut unseen = BTreeSet::from_iter(names);
    for table in capture_plan.tables {
        let name = table.name.to_string();
        if !names.is_empty() && !names.contains(&name) {
            continue;
        }
        unseen.remove(&name);
        let rows = if rows_max == 0 { Vec::new() } else { source.first_rows(&table, rows_max)? };
        let nulls_zero_dates = config.records.nulls_zero_dates();
        let table = rows.iter().fold(table, |table, row| {
            table.admitting(row, nulls_zero_dates).map_or(table, Arc::new)
        });
        encoder.prepare(&table)?;
        let mut records = Records::default();
        for row in &rows {
            let event = Event {
                table: &table,
                kind: EventKind::Read { row, mark: SnapshotMark::Middle },
                position,
                previous_commit: None,
                source_time_micros: now_millis().saturating_mul(1000),
                file_place: None,
            };
            encoder.encode(&event, &mut records)?;
        }
        // A schema that it shares with an earlier table is not shown again.
        let schemas = decoder.offline_schemas.after(known);
        known += schemas.len();
        let schemas = schemas
            .into_iter()
            .map(|schema| (schema.subject, serde_json::from_str(&schema.text).unwrap_or_default()));
        let mut previews = Vec::new();
        for record in records.iter() {
            let mut headers = Map::new();
            for header in record.headers {
                headers.insert(header.name.to_string(), decoder.decode(header.value.as_deref()));
            }
            let (key, value) = (decoder.decode(record.key), decoder.decode(record.value));
            previews.push(RecordPreview { topic: record.topic.to_string(), key, value, headers });
        }
        let (topic, schemas) = (encoder.topic(&table.name), schemas.collect());
        each(TablePreview { table: name, topic, schemas, records: previews })?;
    }
    let Some(name) = unseen.first() else { return Ok(()) };
    let remedy = "give it as SCHEMA.TABLE, and check table.include.list";
    Err(Halt::bad_config(format!("no captured table is named {name}"), remedy).into())
}
