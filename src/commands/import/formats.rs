//! The converters that the topics were written with. Connect's API hides those of its worker file.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::config::{ConnectorConfig, Converter, RawBytes, TlsSettings};
use crate::kafka::{Partition, PartitionReader};
use crate::model::{Fault, Halt};
use crate::source::takeover::payload;

/// Enough to reach past a tombstone and the markers of transactions.
const RECORDS_READ: i64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Avro { id: u32 },
    Json { schemas: bool },
    Text,
    Unknown,
}

/// The format of each topic's last key, and of its last value.
#[derive(Default)]
pub(super) struct Formats {
    pub keys: BTreeMap<String, Format>,
    values: BTreeMap<String, Format>,
}

impl Format {
    fn of(bytes: &[u8]) -> Self {
        match (bytes, serde_json::from_slice::<Value>(bytes)) {
            (&[0, a, b, c, d, ..], _) => Self::Avro { id: u32::from_be_bytes([a, b, c, d]) },
            (_, Ok(value)) => Self::Json { schemas: !std::ptr::eq(payload(&value), &value) },
            _ if str::from_utf8(bytes).is_ok_and(|text| {
                !text.contains(|c: char| c.is_control() && !c.is_whitespace())
            }) =>
            {
                Self::Text
            }
            _ => Self::Unknown,
        }
    }

    fn fits(self, converter: &Converter) -> bool {
        match (self, converter) {
            (Self::Json { schemas }, Converter::Json { schemas: wanted }) => schemas == *wanted,
            (Self::Avro { .. }, Converter::Avro { .. })
            | (Self::Text | Self::Json { schemas: false }, Converter::String) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro { .. } => "Avro",
            Self::Json { schemas: true } => "JSON with a schema",
            Self::Json { schemas: false } => "JSON without a schema",
            Self::Text => "plain text",
            Self::Unknown => "in a format that rowferry does not write",
        })
    }
}

impl Formats {
    pub fn read(reader: &PartitionReader, partitions: &[Partition]) -> Result<Self, Fault> {
        let (mut formats, mut newest) = (Self::default(), BTreeMap::new());
        for partition in partitions.iter().filter(|partition| !partition.offsets.is_empty()) {
            let (topic, end) = (&partition.topic, partition.offsets.end);
            reader.read(
                partition,
                (end - RECORDS_READ).max(partition.offsets.start)..end,
                |record| {
                    let newest = newest.entry(topic).or_default();
                    if let Some(value) =
                        record.value().filter(|_| record.timestamp_millis() >= *newest)
                    {
                        *newest = record.timestamp_millis();
                        formats.values.insert(topic.clone(), Format::of(value));
                        formats
                            .keys
                            .extend(record.key().map(|key| (topic.clone(), Format::of(key))));
                    }
                    Ok(())
                },
            )?;
        }
        Ok(formats)
    }

    /// Adds the converters that `settings` leave to the worker.
    pub fn complete(
        &self,
        settings: &mut BTreeMap<String, String>,
        registry_url: Option<&str>,
        registry_tls: &TlsSettings,
    ) -> Result<(), Halt> {
        for (side, formats) in [("key", &self.keys), ("value", &self.values)] {
            let name = format!("{side}.converter");
            if settings.contains_key(&name) {
                continue;
            }
            let unknown = |what: &str, remedy: &str| {
                Halt::bad_config(
                    format!("{name} is set in Connect's worker file, and {what}"),
                    remedy,
                )
            };
            let (class, option) = match formats.values().next() {
                Some(Format::Avro { .. }) => {
                    let url = registry_url.ok_or_else(|| {
                        unknown("the topics hold Avro", "add --schema-registry URL")
                    })?;
                    for (option, value) in registry_tls.entries() {
                        let option = format!("{name}.schema.registry.{option}");
                        settings.entry(option).or_insert(value.to_owned());
                    }
                    (
                        "io.confluent.connect.avro.AvroConverter",
                        Some(("schema.registry.url", url.to_owned())),
                    )
                }
                Some(Format::Json { schemas }) => (
                    "org.apache.kafka.connect.json.JsonConverter",
                    Some(("schemas.enable", schemas.to_string())),
                ),
                Some(Format::Text) => ("org.apache.kafka.connect.storage.StringConverter", None),
                Some(Format::Unknown) | None => {
                    return Err(unknown(
                        "no record shows it",
                        &format!("check --bootstrap-servers, or add --set {name}=CLASS"),
                    ));
                }
            };
            settings.extend(option.map(|(option, value)| (format!("{name}.{option}"), value)));
            tracing::info!("setting {name}={class}, as the topics show");
            settings.insert(name, class.to_owned());
        }
        Ok(())
    }

    pub fn check(&self, config: &ConnectorConfig) -> Result<(), Halt> {
        let records = &config.records;
        let sides = [("key", &self.keys, &records.key), ("value", &self.values, &records.value)];
        for ((side, formats, converter), raw_bytes) in sides.into_iter().zip(records.raw_bytes) {
            // A payload's own bytes can look like any format.
            if raw_bytes == RawBytes::Never
                && let Some((topic, format)) =
                    formats.iter().find(|(_, format)| !format.fits(converter))
            {
                return Err(Halt::bad_config(
                    format!(
                        "the last {side} in topic {topic} is {format}, and rowferry would go on in another format"
                    ),
                    format!(
                        "give the converter that Debezium uses, with --set {side}.converter=CLASS and its options"
                    ),
                ));
            }
        }
        Ok(())
    }
}
