//! One connector's settings, checked and typed.

mod avro;
mod backfill;
mod choices;
mod columns;
mod control_events;
pub(super) mod declared;
mod healing;
mod oversize;
mod post_processors;
mod raw_bytes;
mod records;
mod registry;
mod routing;
mod spill;
mod typos;
pub(super) mod unsupported;

use std::fmt;
use std::path::Path;
use std::time::Duration;

pub(crate) use {avro::*, registry::*};
pub(crate) use {backfill::*, choices::*, columns::*, records::*, routing::*, spill::*, typos::*};

pub(crate) use self::raw_bytes::RawBytes;

use self::control_events::ControlEventConfig;
use self::healing::HealingConfig;
use self::oversize::OversizeConfig;
use super::ConfigError;
use super::kafka::{ClientSettings, TopicCreation};
use super::schema::is_former_name;
use super::schema::{Reader, is_topic_character};
use super::source::{DatabaseConfig, TableFilter, TopicNaming};
use super::syntax::Settings;
use super::syntax::file;
use crate::model::{Invocation, TableName};
use crate::runtime::Retry;

const NAME_IN_TOPIC_BYTES_MAX: usize = 200;

/// A connector's configuration, under Debezium's and Kafka Connect's names.
#[derive(Clone)]
pub struct ConnectorConfig {
    pub(crate) name: String,
    pub(crate) topic_prefix: String,
    pub(crate) database: DatabaseConfig,
    pub(crate) tables: TableFilter,
    topic_naming: TopicNaming,
    pub(crate) discovery_interval: Duration,
    pub(crate) backfill: BackfillConfig,
    pub(crate) spill: SpillConfig,
    pub(crate) healing: HealingConfig,
    pub(crate) unchanged_values: UnchangedValues,
    pub(crate) control_events: ControlEventConfig,
    pub(crate) oversize: OversizeConfig,
    pub(crate) signals: SignalConfig,
    pub(crate) notification_topic: Option<String>,
    pub(crate) state_topic: String,
    pub(crate) accepted_topic_changes: Vec<String>,
    pub(crate) retry: Retry,
    pub(crate) records: RecordConfig,
    pub(crate) producer_overrides: ClientSettings,
    pub(crate) topic_creation: TopicCreation,
    /// How a command reaches this connector. Text that may hold a remedy is shown through it.
    pub(crate) invocation: Invocation,
    warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct SignalConfig {
    pub topic: String,
    pub debezium_topic: Option<String>,
    pub table: Option<TableName>,
}

impl ConnectorConfig {
    /// Reads connector JSON, flat or as `{"name", "config"}`, a `.properties` file, or Strimzi's
    /// `KafkaConnector` resource.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let mut config = Self::from_settings(file::read_declaration(path.as_ref())?.pairs)?;
        config.invocation.connector = file::lasting_path(path.as_ref());
        Ok(config)
    }

    /// Checks the settings that such a file would hold, `name` among them.
    pub fn from_settings<K: AsRef<str>, V: AsRef<str>>(
        settings: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, ConfigError> {
        let owned = |(key, value): (K, V)| (key.as_ref().to_owned(), value.as_ref().to_owned());
        let (entries, errors) = file::merge(settings.into_iter().map(owned).collect());
        Self::from_reader(Reader::new(entries, errors))
    }

    /// The lists under their former names, in settings that are for Debezium 2 or later.
    pub(crate) fn ignored_by_debezium(settings: &Settings) -> Vec<String> {
        let is_current = settings.contains_key(declared::TOPIC_PREFIX.name);
        let is_former_list = |key: &&String| is_former_name(key) && key.ends_with("list");
        settings.keys().filter(|_| is_current).filter(is_former_list).cloned().collect()
    }

    pub(super) fn from_reader(mut reader: Reader) -> Result<Self, ConfigError> {
        let former_lists = Self::ignored_by_debezium(&reader.entries);
        let config = Self::read(&mut reader);
        for key in former_lists {
            if !reader.warnings.iter().any(|warning| warning.starts_with(&key)) {
                reader.warnings.push(format!(
                    "{key} applies here, but Debezium 2 and later ignore it; to capture what Debezium did, remove it"
                ));
            }
        }
        unsupported::check_remaining(&mut reader, config.tables.class.profile().refused);
        Ok(Self { warnings: reader.finish()?, ..config })
    }

    /// The connector's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The keys that are unknown or have no effect, and whatever else the user should hear of.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn read(reader: &mut Reader) -> Self {
        let fingerprint = healing::fingerprint(&reader.entries);
        let name = reader.text(declared::NAME);
        if name.contains(char::is_control) {
            reader.reject(declared::NAME, "must not hold control characters");
        }
        let class = reader.choice(declared::CONNECTOR_CLASS);
        let topic_prefix = reader.text(declared::TOPIC_PREFIX);
        reader.placeholders =
            vec![("<name>", name_in_topic(&name)), ("<topic.prefix>", topic_prefix.clone())];
        let overrides = reader.family("producer.override.");
        let tables = TableFilter::read(reader, class);
        class.imply_comments(reader);
        let mut records = RecordConfig::read(reader);
        records.columns.excluded_tables.clone_from(&tables.tables.exclude);
        let backfill = BackfillConfig::read(reader);
        let control_events = ControlEventConfig::read(reader, &topic_prefix, &records);
        let config = Self {
            name,
            invocation: Invocation::default(),
            control_events,
            topic_prefix,
            database: DatabaseConfig::read(reader, class, &records.fields),
            tables,
            topic_naming: TopicNaming::read(reader, class.profile()),
            discovery_interval: Duration::from_millis(reader.integer(declared::DISCOVERY_INTERVAL)),
            spill: SpillConfig::read(reader, backfill.keyless_bytes_max),
            backfill,
            healing: HealingConfig::read(reader, &records, fingerprint),
            unchanged_values: reader.choice(declared::UNCHANGED_VALUES),
            oversize: OversizeConfig::read(reader),
            signals: SignalConfig::read(reader),
            notification_topic: read_notification_topic(reader),
            state_topic: reader.text(declared::STATE_TOPIC),
            accepted_topic_changes: reader.list(declared::ACCEPTED_TOPIC_CHANGES),
            retry: Retry::new(
                u32::try_from(reader.integer::<i64>(declared::ERRORS_MAX_RETRIES)).ok(),
                reader.integer(declared::STATE_MAX_RETRIES),
            ),
            records,
            producer_overrides: ClientSettings::from_java(&overrides, "producer.override.", reader),
            topic_creation: TopicCreation::read(reader),
            warnings: Vec::new(),
        };
        post_processors::check(reader, config.unchanged_values);
        if config.database.has_queries()
            && let Some(setting) = config.records.hiding_from_query()
        {
            reader.errors.push(format!(
                "include.query would show the values that {setting} hides; set include.query=false"
            ));
        }
        let mut topics: Vec<_> = config.own_topics().filter(|topic| !topic.is_empty()).collect();
        topics.sort_unstable();
        if let Some(pair) = topics.windows(2).find(|pair| pair[0] == pair[1]) {
            reader.errors.push(format!(
                "state, signals, notifications and dead letters each need a topic of their own, but two use {}",
                pair[0]
            ));
        }
        config
    }

    /// The topics that the connector uses for other things than rows.
    pub(crate) fn own_topics(&self) -> impl Iterator<Item = &String> {
        [&self.state_topic, &self.signals.topic]
            .into_iter()
            .chain(&self.signals.debezium_topic)
            .chain(&self.notification_topic)
            .chain(&self.oversize.dead_letter_topic)
    }
}

impl fmt::Debug for ConnectorConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectorConfig")
            .field("name", &self.name)
            .field("topic_prefix", &self.topic_prefix)
            .field("database", &self.database)
            .field("backfill", &self.backfill)
            .field("records", &self.records)
            .finish_non_exhaustive()
    }
}

/// Makes a name legal as a part of a topic's name. One that had to change gets a hash, so that two
/// names stay apart. The state topic is named with the result, so it must never change.
pub(super) fn name_in_topic(name: &str) -> String {
    if name.len() <= NAME_IN_TOPIC_BYTES_MAX && name.chars().all(is_topic_character) {
        return name.to_owned();
    }
    let fnv1a = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
    let hash = name.bytes().fold(0xCBF2_9CE4_8422_2325, fnv1a);
    let legal = name.chars().map(|other| if is_topic_character(other) { other } else { '_' });
    format!("{}-{hash:016x}", legal.take(NAME_IN_TOPIC_BYTES_MAX).collect::<String>())
}

fn read_notification_topic(reader: &mut Reader) -> Option<String> {
    let channels = reader.choices(declared::NOTIFICATION_CHANNELS);
    let wanted = channels.contains(&NotificationChannel::Sink);
    let topic = reader.optional(declared::NOTIFICATION_TOPIC);
    if wanted && topic.is_none() {
        reader.reject(declared::NOTIFICATION_TOPIC, "is required by the sink channel");
    }
    topic.filter(|_| wanted)
}

impl SignalConfig {
    fn read(reader: &mut Reader) -> Self {
        let channels = reader.choices(declared::SIGNAL_CHANNELS);
        if channels.contains(&SignalChannel::File) || channels.contains(&SignalChannel::Jmx) {
            reader.warnings.push("the file and jmx signal channels have no effect".into());
        }
        let debezium_topic = reader.optional(declared::SIGNAL_KAFKA_TOPIC);
        let table = reader.optional(declared::SIGNAL_TABLE).and_then(|text| {
            let name = parse_table_name(&text);
            if name.is_none() {
                reader.reject(declared::SIGNAL_TABLE, "must be schema.table");
            }
            name
        });
        Self {
            topic: reader.text(declared::SIGNAL_TOPIC),
            debezium_topic: debezium_topic.filter(|_| channels.contains(&SignalChannel::Kafka)),
            table: table.filter(|_| channels.contains(&SignalChannel::Source)),
        }
    }
}

/// A part that holds a dot is put in double quotes.
fn parse_table_name(text: &str) -> Option<TableName> {
    let mut quoted = false;
    let parts = text.split(|character| {
        quoted ^= character == '"';
        character == '.' && !quoted
    });
    match parts.map(|part| part.trim_matches('"')).collect::<Vec<_>>()[..] {
        [schema, table] if !schema.is_empty() && !table.is_empty() => {
            Some(TableName::new(schema, table))
        }
        _ => None,
    }
}
