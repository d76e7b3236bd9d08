//! `preview`: the records that a configuration would give, made from the database alone and
//! decoded as a consumer would see them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::connections::Connections;
use super::session::Session;
use crate::config::ConnectorConfig;
use crate::format::{Encoder, OfflineDecoder};
use crate::model::{Event, EventKind, Fault, Halt, Records, SnapshotMark, Verdict};
use crate::runtime::now_millis;
use crate::source::database;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Preview {
    /// With none, all that are captured.
    pub tables: Vec<String>,
    pub rows_max: u16,
}

#[derive(Serialize)]
struct TablePreview {
    table: String,
    topic: String,
    /// Avro schemas, by subject.
    schemas: Map<String, Value>,
    records: Vec<RecordPreview>,
}

#[derive(Serialize)]
struct RecordPreview {
    topic: String,
    key: Value,
    value: Value,
    headers: Map<String, Value>,
}

impl Preview {
    pub(super) fn run(&self, config: &ConnectorConfig, session: &Session<'_>) -> Result<(), Halt> {
        let mut output = session.terminal.rows();
        let print = |table: TablePreview| {
            let text = if session.as_json { json!(table).to_string() } else { render(&table) };
            // A closed pipe ends the command quietly.
            output.write_all((text + "\n").as_bytes()).map_err(|_| Fault::Stopped)
        };
        match preview_tables(config, &self.tables, self.rows_max.into(), print) {
            Ok(()) | Err(Fault::Stopped) => Ok(()),
            Err(fault) => Err(fault.into_halt()),
        }
    }
}

fn render(table: &TablePreview) -> String {
    let mut lines = vec![format!("Table   {}", table.table), format!("Topic   {}", table.topic)];
    lines.extend(
        table.schemas.iter().map(|(subject, schema)| format!("Schema  {subject} {schema}")),
    );
    for record in &table.records {
        lines.push(format!("Record  to {}", record.topic));
        lines.push(format!("  key   {}", record.key));
        lines.push(format!("  value {}", record.value));
        lines.extend(record.headers.iter().map(|(name, value)| format!("  header {name} {value}")));
    }
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}

fn preview_tables(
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
