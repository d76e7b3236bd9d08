//! `import`: takes a connector over from Debezium, with no gap and no repeat.
//!
//! ```text
//! check everything ─▶ stop Debezium ─▶ its offset ──────────┐
//!                                      the topics' ends ────┼─▶ the first undelivered record ─▶ state
//!                                      the log, read ahead ─┘
//! ```
//!
//! The offset is only a lower bound. So the changes from it on are encoded as we would send them,
//! and looked for at the topics' ends. Those that are there must be an unbroken run, and must be
//! all that is there; anything else is refused.

mod connect;
mod evidence;
mod formats;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use self::connect::Connector;
use self::evidence::EvidenceReader;
use self::formats::{Format, Formats};
use super::connections::Connections;
use super::lifecycle::adopt::Adoption;
use crate::config::{ConnectorConfig, Destination, KafkaConfig, TlsSettings};
use crate::format::{Decoder, DryRun, Encoder, OfflineSchemas};
use crate::kafka::{Partition, PartitionReader};
use crate::model::{ControlEvent, Fault, Halt, HaltCode, LogMessage, Records, SchemaId, Table};
use crate::runtime::StopHandle;
use crate::source::takeover::{DebeziumOffset, Takeover};
use crate::source::{Source, database};

const STOP_WAIT_MAX: Duration = Duration::from_secs(120);
/// A task that has disconnected from the database may still have records on their way.
const QUIET: Duration = Duration::from_secs(2);

pub(crate) struct Import {
    pub name: String,
    pub connect_url: String,
    pub connect_tls: TlsSettings,
    pub registry_url: Option<String>,
    pub registry_tls: TlsSettings,
    /// Settings to replace, or with no value to remove.
    pub overrides: Vec<(String, Option<String>)>,
    pub trusts_offset: bool,
}

impl Import {
    /// Gives the connector's settings.
    pub fn run(&self, kafka: &KafkaConfig) -> Result<BTreeMap<String, String>, Fault> {
        let connector = Connector::new(&self.connect_url, &self.connect_tls, &self.name)?;
        let mut settings = connector.settings()?;
        settings.insert("name".to_owned(), self.name.clone());
        for key in ConnectorConfig::ignored_by_debezium(&settings) {
            settings.remove(&key);
            tracing::warn!(
                "{key} is left out, as Debezium ignores it; to apply it, give it with --set"
            );
        }
        for (key, value) in self.overrides.iter().cloned() {
            match value {
                Some(value) => settings.insert(key, value),
                None => settings.remove(&key),
            };
        }
        for (key, value) in Connections::new(&parse(&settings)?)?.source()?.settings_to_keep()? {
            if self.overrides.iter().all(|(given, _)| given != key) {
                settings.insert(key.to_owned(), value);
            }
        }
        let partial = parse(&settings)?;
        let adoption = Adoption::check(&partial, kafka)?;
        let connections = Connections::new(&partial)?;
        let (source, tables) = (connections.source()?, &adoption.start_plan.tables);
        let topics = topics(&partial, tables, database(&partial).has_log_messages());
        let reader = adoption.cluster.partition_reader()?;
        let partitions = reader.partitions(&topics)?;
        let formats = Formats::read(&reader, &partitions)?;
        formats.complete(&mut settings, self.registry_url.as_deref(), &self.registry_tls)?;
        let config = parse(&settings)?;
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        formats.check(&config)?;
        check_schemas(&config, tables, &formats)?;
        // Checked before Debezium is stopped, so that it can still finish a snapshot.
        if let Some(offset) = connector.offset(&config.topic_prefix)? {
            source.check_takeover_offset(&offset)?;
        }

        tracing::info!("stopping connector {} on Kafka Connect", self.name);
        let stored = self.take_over(&connector, &config, source, adoption, &reader, &topics);
        stored.inspect_err(|_| {
            tracing::warn!(
                "Debezium's connector may be stopped; to resume it: curl -X PUT {}",
                connector.url("resume")
            )
        })?;
        Ok(settings)
    }

    fn take_over(
        &self,
        connector: &Connector,
        config: &ConnectorConfig,
        mut source: Box<dyn Source>,
        mut adoption: Adoption<'_>,
        reader: &PartitionReader,
        topics: &[String],
    ) -> Result<(), Fault> {
        connector.stop()?;
        let partitions = await_quiet(connector, &mut *source, reader, topics)?;
        let offset = connector.offset(&config.topic_prefix)?;
        let mut destinations =
            adoption.start_plan.tables.iter().map(|table| config.destination(&table.name));
        let routes_by_content =
            destinations.any(|to| matches!(to, Destination::Outbox | Destination::ByColumn));
        let read_topics = |offset: &dyn DebeziumOffset| {
            let (decoder, topic_prefix) =
                (Decoder::of(&config.records.value, &StopHandle::default()), &config.topic_prefix);
            let mut evidence =
                EvidenceReader { reader, decoder, offset, topic_prefix }.gather(&partitions)?;
            evidence.is_incomplete |= routes_by_content;
            Ok::<_, Fault>(evidence)
        };
        let (offset, trusts_offset) = (offset.as_ref(), self.trusts_offset);
        let takeover = Takeover { config, offset, trusts_offset, read_topics: &read_topics };
        source.take_over(&takeover, &mut adoption.checkpoint)?;
        if reader.partitions(topics)? != partitions {
            return Err(not_quiet("its topics are still being written to"));
        }
        let inside = adoption.checkpoint.partly_delivered.map_or("", |_| ", inside a transaction");
        let place = database(config).position_text(&adoption.checkpoint).unwrap_or_default();
        adoption.store()?;
        tracing::info!("taken over at {place}{inside}; start the connector with `rowferry run`");
        Ok(())
    }
}

fn parse(settings: &BTreeMap<String, String>) -> Result<ConnectorConfig, Halt> {
    ConnectorConfig::from_settings(settings).map_err(|error| {
        let remedy = "replace a setting with --set KEY=VALUE, or remove it with --unset KEY";
        Halt::bad_config(error.to_string(), remedy)
    })
}

/// The tables' topics, and that of the messages which applications write into the log.
fn topics(config: &ConnectorConfig, tables: &[Arc<Table>], has_messages: bool) -> Vec<String> {
    let (mut encoder, mut records) = (
        Encoder::offline(config, database(config), &OfflineSchemas::default()),
        Records::default(),
    );
    let message = &LogMessage {
        prefix: String::new(),
        content: Default::default(),
        position: Default::default(),
    };
    // A transform that is meant for rows may refuse a message, and would then have refused Debezium's.
    if has_messages {
        let _ = encoder.encode_control(
            ControlEvent::Message { message, transaction: None, previous_commit: None },
            &mut records,
        );
    }
    let of_tables = tables.iter().map(|table| encoder.topic(&table.name));
    of_tables.chain(records.iter().map(|record| record.topic.to_string())).collect()
}

/// The registry must take our schemas, and keys must keep their id, which decides their partition.
fn check_schemas(
    config: &ConnectorConfig,
    tables: &[Arc<Table>],
    formats: &Formats,
) -> Result<(), Fault> {
    let (offline_schemas, mut known) = (OfflineSchemas::default(), 0);
    let mut encoder = Encoder::offline(config, database(config), &offline_schemas);
    let dry_run = DryRun::new(&config.records);
    // A transform can send several tables, each with a key of its own, to one topic.
    let mut key_ids = BTreeMap::<_, Vec<_>>::new();
    for table in tables {
        encoder.prepare(table)?;
        for schema in offline_schemas.after(known) {
            known += 1;
            let id = dry_run.id(&schema)?;
            if schema.is_key {
                key_ids.entry(encoder.topic(&table.name)).or_default().push(id);
            }
        }
    }
    for (topic, ours) in key_ids {
        if let Some(&Format::Avro(SchemaId { number: id, placement })) = formats.keys.get(&topic)
            && placement.is_in_payload()
            && !ours.contains(&Some(id))
        {
            return Err(Fault::Halt(Halt::new(
                HaltCode::Takeover,
                format!(
                    "the keys in topic {topic} have schema {id}, and ours would not, so they would move to other partitions"
                ),
                "check the registry's URL and the subject name strategy, and compare that schema with `rowferry preview`",
            )));
        }
    }
    Ok(())
}

fn await_quiet(
    connector: &Connector,
    source: &mut dyn Source,
    reader: &PartitionReader,
    topics: &[String],
) -> Result<Vec<Partition>, Fault> {
    let (started, mut earlier) = (Instant::now(), None);
    loop {
        let is_stopped = connector.has_stopped()? && source.log_report()?.other_reader.is_none();
        let partitions = is_stopped.then(|| reader.partitions(topics)).transpose()?;
        match partitions {
            Some(partitions) if earlier.as_ref() == Some(&partitions) => return Ok(partitions),
            _ if started.elapsed() > STOP_WAIT_MAX => {
                return Err(not_quiet("its task, its slot or its topics are still active"));
            }
            _ => thread::sleep(if is_stopped { QUIET } else { QUIET / 10 }),
        }
        earlier = partitions;
    }
}

fn not_quiet(what: &str) -> Fault {
    let remedy =
        "see Connect's log, make sure that nothing else writes to the topics, then import again";
    Halt::new(HaltCode::Takeover, format!("Debezium was told to stop, but {what}"), remedy).into()
}
