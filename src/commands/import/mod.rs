//! Takes a connector over from Debezium, with no gap and no repeat.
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

mod binlog;
mod boundary;
mod connect;
mod evidence;
mod formats;
pub(crate) mod handover;
mod offset;

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use self::binlog::{BinlogOffset, BinlogWalk};
use self::boundary::Walk;
use self::connect::Connector;
use self::evidence::{Vouches, Witness};
use self::formats::{Format, Formats};
use self::offset::Offset;
use crate::commands::Handover;
use crate::config::{ConnectorConfig, DatabaseConfig, Destination, KafkaConfig, TlsSettings};
use crate::format::{Decoder, Encoder, OfflineSchemas};
use crate::kafka::{Partition, PartitionReader};
use crate::model::{ControlEvent, Fault, Halt, HaltCode, LogMessage, Records};
use crate::source::dialect;

const STOP_WAIT_MAX: Duration = Duration::from_secs(120);
/// A task that has let go of its slot may still have records on their way.
const QUIET: Duration = Duration::from_secs(2);

pub(crate) struct Takeover {
    pub name: String,
    pub connect_url: String,
    pub connect_tls: TlsSettings,
    pub registry_url: Option<String>,
    pub registry_tls: TlsSettings,
    /// Settings to replace, or with no value to remove.
    pub overrides: Vec<(String, Option<String>)>,
    pub trusts_offset: bool,
}

impl Takeover {
    /// Gives the connector's settings.
    pub fn run(&self, kafka: &KafkaConfig) -> Result<BTreeMap<String, String>, Fault> {
        let connector = Connector::new(&self.connect_url, &self.connect_tls, &self.name)?;
        let mut settings = connector.settings()?;
        settings.insert("name".to_owned(), self.name.clone());
        for (key, value) in self.overrides.iter().cloned() {
            match value {
                Some(value) => settings.insert(key, value),
                None => settings.remove(&key),
            };
        }
        let partial = parse(&settings)?;
        let handover = Handover::check(&partial, kafka)?;
        let topics = topics(&partial, &handover);
        let reader = handover.cluster.partition_reader()?;
        let partitions = reader.partitions(&topics)?;
        let formats = Formats::read(&reader, &partitions)?;
        formats.complete(&mut settings, self.registry_url.as_deref(), &self.registry_tls)?;
        let config = parse(&settings)?;
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        formats.check(&config)?;
        check_schemas(&config, &handover, &formats)?;
        // An unfinished snapshot is better found while it can still go on.
        if let Some(offset) = connector.offset(&config.topic_prefix)? {
            match config.database {
                DatabaseConfig::Postgres(_) => Offset::parse(Some(&offset)).map(drop)?,
                DatabaseConfig::Mysql(_) => BinlogOffset::parse(Some(&offset)).map(drop)?,
            }
        }

        tracing::info!("stopping connector {} on Kafka Connect", self.name);
        let stored = self.take_over(&connector, &config, handover, &reader, &topics);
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
        mut handover: Handover,
        reader: &PartitionReader,
        topics: &[String],
    ) -> Result<(), Fault> {
        connector.stop()?;
        let partitions = await_quiet(connector, &mut handover, reader, topics)?;
        let offset = connector.offset(&config.topic_prefix)?;
        let mut destinations =
            handover.tables().iter().map(|table| config.destination(&table.name));
        let routes_by_content =
            destinations.any(|to| matches!(to, Destination::Outbox | Destination::ByColumn));
        let gather = |offset: &dyn Vouches| {
            let (decoder, topic_prefix) =
                (Decoder::of(&config.records.value), &config.topic_prefix);
            let mut evidence =
                Witness { reader, decoder, offset, topic_prefix }.gather(&partitions)?;
            evidence.is_incomplete |= routes_by_content;
            Ok::<_, Fault>(evidence)
        };
        let point = match handover.slot()? {
            Some(slot) => {
                let offset = Offset::parse(offset.as_ref())?;
                let bounds = (slot.confirmed().unwrap_or_default(), slot.head);
                slot.check_covers(bounds.0)?;
                let mut walk =
                    Walk::new(config, &offset, gather(&offset)?, bounds, self.trusts_offset);
                handover.read_slot(walk.start(), |event| walk.step(event))?;
                walk.finish()?
            }
            None => {
                let offset = BinlogOffset::parse(offset.as_ref())?;
                let mut walk = BinlogWalk::new(config, &offset, gather(&offset)?, handover.head()?);
                handover.read_binlog(offset.0, |event| walk.step(event))?;
                walk.finish(self.trusts_offset)?
            }
        };
        if reader.partitions(topics)? != partitions {
            return Err(not_quiet("its topics are still being written to"));
        }
        let inside = point.partly_delivered.map_or("", |_| ", inside a transaction");
        let place = handover.store(point)?;
        tracing::info!("taken over at {place}{inside}; start the connector with `rowferry run`");
        Ok(())
    }
}

fn parse(settings: &BTreeMap<String, String>) -> Result<ConnectorConfig, Halt> {
    ConnectorConfig::from_settings(settings).map_err(|error| {
        let remedy = "replace a setting with --set KEY=VALUE, or remove it with --unset KEY";
        Halt::new(HaltCode::BadConfig, error.to_string(), remedy)
    })
}

/// The tables' topics, and that of the messages which applications write into PostgreSQL's log.
fn topics(config: &ConnectorConfig, handover: &Handover) -> Vec<String> {
    let (mut encoder, mut records) =
        (Encoder::offline(config, dialect(config), &OfflineSchemas::default()), Records::default());
    let message = &LogMessage {
        prefix: String::new(),
        content: Default::default(),
        position: Default::default(),
    };
    // A transform that is meant for rows may refuse a message, and would then have refused Debezium's.
    let _ = encoder.encode_control(
        ControlEvent::Message { message, transaction: None, previous_commit: None },
        &mut records,
    );
    if matches!(config.database, DatabaseConfig::Mysql(_)) {
        records = Records::default();
    }
    let of_tables = handover.tables().iter().map(|table| encoder.topic(&table.name));
    of_tables.chain(records.iter().map(|record| record.topic.to_string())).collect()
}

/// The registry must take our schemas, and keys must keep their id, which decides their partition.
fn check_schemas(
    config: &ConnectorConfig,
    handover: &Handover,
    formats: &Formats,
) -> Result<(), Fault> {
    let (drafts, mut known) = (OfflineSchemas::default(), 0);
    let mut encoder = Encoder::offline(config, dialect(config), &drafts);
    // A transform can send several tables, each with a key of its own, to one topic.
    let mut key_ids = BTreeMap::<_, Vec<_>>::new();
    for table in handover.tables() {
        encoder.prepare(table)?;
        for draft in drafts.after(known) {
            known += 1;
            let id = draft.dry_run(&config.records)?;
            if draft.is_key {
                key_ids.entry(encoder.topic(&table.name)).or_default().push(id);
            }
        }
    }
    for (topic, ours) in key_ids {
        if let Some(&Format::Avro { id }) = formats.keys.get(&topic)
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
    handover: &mut Handover,
    reader: &PartitionReader,
    topics: &[String],
) -> Result<Vec<Partition>, Fault> {
    let (started, mut earlier) = (Instant::now(), None);
    loop {
        let is_stopped = connector.has_stopped()?
            && handover.slot()?.is_none_or(|slot| slot.check_free().is_ok());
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
