//! The records that a configuration would give, decoded as a consumer would see them.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::commands::{Sample, sample_tables};
use crate::config::ConnectorConfig;
use crate::format::OfflineDecoder;
use crate::model::{Fault, Halt, HaltCode, Table};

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
    let mut decoder = OfflineDecoder::default();
    let mut unseen: BTreeSet<_> = names.iter().collect();
    let wanted = |table: &Table| names.is_empty() || names.contains(&table.name.to_string());
    sample_tables(config, &decoder.offline_schemas.clone(), rows_max, wanted, |sample| {
        let Sample { table, topic, schemas, records } = sample;
        let table = table.name.to_string();
        unseen.remove(&table);
        let schemas = schemas
            .into_iter()
            .map(|draft| (draft.subject, serde_json::from_str(&draft.text).unwrap_or_default()));
        let mut previews = Vec::new();
        for record in records.iter() {
            let mut headers = Map::new();
            for header in record.headers {
                headers.insert(header.name.to_string(), decoder.decode(header.value.as_deref()));
            }
            let (key, value) = (decoder.decode(record.key), decoder.decode(record.value));
            previews.push(RecordPreview { topic: record.topic.to_string(), key, value, headers });
        }
        each(TablePreview { table, topic, schemas: schemas.collect(), records: previews })
    })?;
    let Some(name) = unseen.first() else { return Ok(()) };
    let remedy = "give it as SCHEMA.TABLE, and check table.include.list";
    Err(Halt::new(HaltCode::BadConfig, format!("no captured table is named {name}"), remedy).into())
}
