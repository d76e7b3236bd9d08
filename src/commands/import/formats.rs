//! The converters that the topics were written with. Connect's API hides those of its worker file.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::config::{
    ConnectorConfig, Converter, RawBytes, RegistryApi, RegistryConfig, TlsSettings,
};
use crate::kafka::{Partition, PartitionReader};
use crate::model::{Fault, Halt, IdKind, IdPlacement, Payload, SchemaId};
use crate::source::takeover::payload;

/// Enough to reach past a tombstone and the markers of transactions.
const RECORDS_READ: i64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Avro(SchemaId),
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
    /// `None` for a null.
    fn of(part: Payload<'_>) -> Option<Self> {
        let bytes = part.bytes?;
        Some(match (part.split(), serde_json::from_slice::<Value>(bytes)) {
            (Some((id, _)), _) => Self::Avro(id),
            (_, Ok(value)) => Self::Json { schemas: !std::ptr::eq(payload(&value), &value) },
            _ if str::from_utf8(bytes).is_ok_and(|text| {
                !text.contains(|c: char| c.is_control() && !c.is_whitespace())
            }) =>
            {
                Self::Text
            }
            _ => Self::Unknown,
        })
    }

    fn fits(self, converter: &Converter) -> bool {
        match (self, converter) {
            (Self::Json { schemas }, Converter::Json { schemas: wanted, .. }) => schemas == *wanted,
            (Self::Avro(id), Converter::Avro(avro)) => id.placement == avro.placement,
            (Self::Text | Self::Json { schemas: false }, Converter::String) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro(id) => match id.placement {
                IdPlacement::FourBytes => "Avro after an id of four bytes",
                IdPlacement::EightBytes => "Avro after an id of eight bytes",
                IdPlacement::Header(IdKind::Global) => "Avro with a global id in a header",
                IdPlacement::Header(IdKind::Content) => "Avro with a content id in a header",
            },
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
                    let [key, value] = record.payloads().map(Format::of);
                    if let Some(value) = value.filter(|_| record.timestamp_millis() >= *newest) {
                        *newest = record.timestamp_millis();
                        formats.values.insert(topic.clone(), value);
                        formats.keys.extend(key.map(|key| (topic.clone(), key)));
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
            let (class, options) = match formats.values().next() {
                Some(Format::Avro(id)) => {
                    let url = registry_url.ok_or_else(|| {
                        unknown("the topics hold Avro", "add --schema-registry URL")
                    })?;
                    avro_converter(id.placement, url, registry_tls).ok_or_else(|| {
                        let remedy = "give --schema-registry the URL that the converter has, \
                                      which ends in /apis/registry/v2 or /v3";
                        unknown("the topics hold Avro from Apicurio's converter", remedy)
                    })?
                }
                Some(Format::Json { schemas }) => (
                    "org.apache.kafka.connect.json.JsonConverter",
                    vec![("schemas.enable".to_owned(), schemas.to_string())],
                ),
                Some(Format::Text) => {
                    ("org.apache.kafka.connect.storage.StringConverter", Vec::new())
                }
                Some(Format::Unknown) | None => {
                    return Err(unknown(
                        "no record shows it",
                        &format!("check --bootstrap-servers, or add --set {name}=CLASS"),
                    ));
                }
            };
            for (option, value) in options {
                let option = format!("{name}.{option}");
                if !(option.contains(".ssl.") && settings.contains_key(&option)) {
                    settings.insert(option, value);
                }
            }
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

/// The class and the options that go on as the records are, by the API that `url` names.
fn avro_converter(
    placement: IdPlacement,
    url: &str,
    tls: &TlsSettings,
) -> Option<(&'static str, Vec<(String, String)>)> {
    let (class, prefix, stores, mut options) = match (RegistryConfig::at(url, tls).api, placement) {
        (RegistryApi::Confluent, IdPlacement::FourBytes) => {
            ("io.confluent.connect.avro.AvroConverter", "schema.registry", "", Vec::new())
        }
        (RegistryApi::Confluent, _) => return None,
        (RegistryApi::Apicurio(_), _) => {
            let id = match placement {
                IdPlacement::FourBytes => {
                    ("id-handler", "io.apicurio.registry.serde.Legacy4ByteIdHandler")
                }
                IdPlacement::EightBytes => {
                    ("id-handler", "io.apicurio.registry.serde.Legacy8ByteIdHandler")
                }
                IdPlacement::Header(IdKind::Global) => ("use-id", "globalId"),
                IdPlacement::Header(IdKind::Content) => ("use-id", "contentId"),
            };
            let in_header = if placement.is_in_payload() { "false" } else { "true" };
            let options = vec![id, ("headers.enabled", in_header), ("auto-register", "true")];
            (
                "io.apicurio.registry.utils.converter.AvroConverter",
                "apicurio.registry",
                "request.",
                options,
            )
        }
    };
    options.push(("url", url));
    let options =
        options.into_iter().map(|(name, value)| (format!("{prefix}.{name}"), value.into()));
    let stores =
        tls.entries().map(|(name, value)| (format!("{prefix}.{stores}{name}"), value.into()));
    Some((class, options.chain(stores).collect()))
}
