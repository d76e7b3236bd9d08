//! The settings of healing, and of schema changes.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::choices::{Operation, SchemaChangePolicy};
use super::declared;
use super::records::{Converter, RecordConfig};
use super::registry::RegistryApi;
use crate::config::schema::{Reader, items};
use crate::config::syntax::{Pattern, Settings};
use crate::model::TableName;

/// A setting shapes rows' records if its name starts with one of these, or ends with one of those.
const SHAPING_STARTS: &[&str] = &[
    "column.",
    "datatype.propagate.",
    "include.schema.comments",
    "message.key.columns",
    "transforms",
    "predicates",
    "topic.prefix",
    "database.server.name",
    "topic.delimiter",
    "topic.naming.strategy",
    "sanitize.field.names",
    "money.fraction.digits",
    "enable.time.adjuster",
    "json.string.formatting.mode",
    "unavailable.value.placeholder",
    "dropped.rows.delete.list",
];
const SHAPING_ENDS: &[&str] = &[
    ".converter",
    ".converter.type",
    ".schemas.enable",
    ".handling.mode",
    ".precision.mode",
    ".adjustment.mode",
];
/// These ends count only with this value, so that a default which is written out changes nothing.
const SHAPING_VALUES: &[(&str, &str)] = &[
    (".decimal.format", "numeric"),
    (".replace.null.with.default", "true"),
    (".ignore.default.for.nullables", "false"),
    (".connect.meta.data", "false"),
];

#[derive(Clone, Debug)]
pub(crate) struct HealingConfig {
    pub is_enabled: bool,
    pub sweep_interval: Option<Duration>,
    /// Changes when a setting does that shapes the rows' records.
    pub fingerprint: u32,
    /// Whether the user, and not only the default, skips truncates.
    pub keeps_truncated: bool,
    deleted: Vec<Pattern>,
    policy: SchemaChangePolicy,
    halting: Vec<Pattern>,
}

impl HealingConfig {
    /// The skipped operations must have been read.
    pub(super) fn read(reader: &mut Reader, records: &RecordConfig, fingerprint: u32) -> Self {
        let sweep_millis = reader.integer(declared::SWEEP_INTERVAL);
        Self {
            is_enabled: reader.boolean(declared::HEALING),
            sweep_interval: (sweep_millis > 0).then(|| Duration::from_millis(sweep_millis)),
            fingerprint: fingerprint ^ id_fingerprint(records),
            keeps_truncated: reader.was_given(declared::SKIPPED_OPERATIONS)
                && records.skipped.contains(&Operation::Truncate),
            deleted: reader.patterns(declared::DROPPED_ROWS),
            policy: reader.choice(declared::SCHEMA_CHANGES),
            halting: reader.patterns(declared::HALTING_TABLES),
        }
    }

    /// Whether rows that leave with a partition, or with the table, are deleted from its topic.
    pub fn deletes_dropped(&self, table: &TableName) -> bool {
        self.deleted.iter().any(|pattern| pattern.matches(table))
    }

    /// Whether the table's destructive schema changes flow.
    pub fn evolves(&self, table: &TableName) -> bool {
        self.policy == SchemaChangePolicy::Evolve
            && !self.halting.iter().any(|pattern| pattern.matches(table))
    }
}

/// Of where Apicurio's converter puts which id. Several settings decide that, and the URL too.
fn id_fingerprint(records: &RecordConfig) -> u32 {
    let form = |converter: &Converter| match converter {
        Converter::Avro(avro) if matches!(avro.registry.api, RegistryApi::Apicurio(_)) => {
            format!("{:?} {:?}", avro.placement, avro.registry.api)
        }
        _ => String::new(),
    };
    crc32fast::hash([&records.key, &records.value].map(form).concat().as_bytes()) >> 8
}

/// It is stored, so it is too short to test guesses of a salt against.
pub(super) fn fingerprint(settings: &Settings) -> u32 {
    let converters = settings.get("converters").map_or("", String::as_str);
    let shapes = |name: &str, value: &str| {
        name.split_once('.').is_some_and(|(first, _)| items(converters).any(|it| it == first))
            || SHAPING_STARTS.iter().any(|start| name.starts_with(start))
            || SHAPING_ENDS.iter().any(|end| name.ends_with(end))
            || (SHAPING_VALUES.iter()).any(|(end, shaping)| {
                name.ends_with(end) && shaping.eq_ignore_ascii_case(value.trim())
            })
    };
    let mut hash = Sha256::new();
    for (name, value) in settings.iter().filter(|(name, value)| shapes(name, value)) {
        hash.update([name, "\0", value.trim(), "\0"].concat());
    }
    hash.finalize().iter().take(3).fold(0, |number, &byte| number << 8 | u32::from(byte))
}
