//! Compares topics with their tables while writes go on.
//!
//! ```text
//! 1. note each topic's end         ┐ so the read sees every change
//! 2. wait until queries see all    ┘ before those ends
//! 3. read the tables, and beside them the topics up to those ends
//! 4. wait for the checkpoint       ┐ so the topics have every change
//! 5. read the rest of the topics   ┘ that the read saw
//! ```
//!
//! A key with no record after the ends of step 1 therefore cannot have changed between the two
//! reads, and any difference is real. `docs/verify.md` has the rules and the limits.

mod allowance;
pub(crate) mod buckets;
mod diff;
mod digest;
mod encodings;
mod kept;
mod keys;
mod layout;
mod meter;
mod owners;
pub(crate) mod reading;
mod report;
mod side_by_side;
mod tables;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub(crate) use allowance::Allowance;
pub(crate) use diff::{Difference, Problem};
pub(crate) use kept::KeptBuilder;
pub(crate) use layout::TopicLayout;
pub(crate) use meter::{Meter, Stage};
pub(crate) use report::{Counts, Outcome, TopicReport};

use crate::config::{ConnectorConfig, KafkaConfig};
use crate::engine::Protection;
use crate::format::{Decoder, Extent, key_digest};
use crate::kafka::{Ending, StoredState, TopicClient};
use crate::model::{Fault, Ghost, Halt, HaltCode, Key, KeyBytes, Table, TableName};
use crate::runtime::StopHandle;
use crate::source::Source;
use buckets::Buckets;
use encodings::Encodings;
use layout::SampleEncoder;
use side_by_side::read_side_by_side;
use tables::TableScan;
use topics::TopicScan;

const VISIBILITY_PAUSE: Duration = Duration::from_millis(20);

/// How the caller sees the running pipeline.
pub(crate) trait PipelineProgress {
    /// Waits until every transaction that has committed by now is in the topics.
    fn catch_up(&self, source: &mut dyn Source) -> Result<StoredState, Fault>;

    /// How long to wait for queries to see what the topics have.
    fn patience(&self) -> Duration;
}

/// Every row and record that a comparison has read, reduced to hashes.
pub(crate) struct Digests {
    buckets: Buckets,
    encodings: Encodings,
    reports: Vec<TopicReport>,
    /// What the pipeline had stored before the tables were read.
    pub stored: StoredState,
    /// How long the tables took to read.
    pub read_for: Duration,
}

impl Digests {
    /// Frees the temporary file.
    pub fn into_stored(self) -> StoredState {
        self.stored
    }
}

/// The connections and decoders that compare one connector's topics with its tables.
pub(crate) struct Comparison<'a> {
    pub config: &'a ConnectorConfig,
    pub source: Box<dyn Source>,
    /// For what the tables and topics have when a read begins.
    pub allowance: Allowance,
    meter: &'a Meter,
    stop: &'a StopHandle,
    client: TopicClient,
    encoder: SampleEncoder,
    /// Tests the guesses at a key's columns.
    key_encoder: SampleEncoder,
    /// For the topics' keys and values, whose registries may differ.
    keys: Decoder,
    values: Decoder,
}

impl<'a> Comparison<'a> {
    pub fn new(
        config: &'a ConnectorConfig,
        kafka: &KafkaConfig,
        source: Box<dyn Source>,
        stop: &'a StopHandle,
        meter: &'a Meter,
    ) -> Result<Self, Fault> {
        let client = TopicClient::new(kafka, &config.producer_overrides, stop)?;
        let [keys, values] =
            [&config.records.key, &config.records.value].map(|it| Decoder::of(it, stop));
        let encoder = SampleEncoder::new(config);
        let key_encoder = SampleEncoder::new(config).writing_only(Extent::Key);
        let allowance = Allowance::default();
        Ok(Self {
            config,
            source,
            allowance,
            meter,
            stop,
            client,
            encoder,
            key_encoder,
            keys,
            values,
        })
    }

    /// Groups tables by topic, and learns what their records look like.
    pub fn topic_layouts(
        &mut self,
        tables: Vec<TableName>,
        mut protection: Protection,
    ) -> Result<Vec<TopicLayout>, Fault> {
        self.meter.begin("looking at the tables", tables.len() as u64);
        let mut layouts = BTreeMap::<String, TopicLayout>::new();
        for name in tables {
            let topic = self.encoder.topic(&name);
            let layout = layouts.entry(topic.clone()).or_insert_with(|| TopicLayout::new(topic));
            if self.config.is_outbox(&name) {
                layout.blocker = Some("its table is an outbox, whose rows are events".to_owned());
            } else if let Some(obstacle) = self.config.obstacle(&name) {
                layout.blocker = Some(obstacle.to_owned());
            } else {
                let table = self.source.describe(&name)?.map(|table| protection.apply(&table));
                self.encoder.add(layout, table.transpose()?);
            }
            layout.names.push(name);
            self.meter.advance(1);
        }
        Ok(layouts.into_values().collect())
    }

    /// Adds a table that is gone to its topic's layout, so that its keys can be deleted.
    pub fn add_gone(&mut self, layout: &mut TopicLayout, table: Arc<Table>) {
        let known = layout.tables.len();
        layout.names.push(table.name.clone());
        if let Some(obstacle) = self.config.obstacle(&table.name) {
            layout.blocker = Some(obstacle.to_owned());
            return;
        }
        self.encoder.add(layout, Some(table));
        layout.tables[known..].iter_mut().for_each(|table| table.is_gone = true);
    }

    /// About how many records each of these topics has.
    pub fn record_counts(&self, topics: &[&str]) -> Result<Vec<u64>, Fault> {
        let extents = self.client.extents(topics)?;
        Ok(topics.iter().map(|&topic| extents.get(topic).map_or(0, reading::offsets_in)).collect())
    }

    /// Reads the tables and their topics.
    pub fn read(
        &mut self,
        pipeline: &impl PipelineProgress,
        layouts: &[TopicLayout],
    ) -> Result<Digests, Fault> {
        let topics: Vec<_> = layouts.iter().map(|layout| layout.topic.as_str()).collect();
        let settled = self.client.extents(&topics)?;
        self.meter.begin("waiting for the connector", 0);
        let stored = pipeline.catch_up(&mut *self.source)?;
        self.await_visibility(&stored, pipeline.patience())?;

        let mut reports: Vec<_> = layouts.iter().map(|l| TopicReport::new(l, &stored)).collect();
        let Self { config, source, allowance, meter, stop, client, keys, values, .. } = self;
        let mut rows = Buckets::new();
        let mut tables = TableScan { config, source: &mut **source, allowance, stop, meter };
        let mut records = TopicScan {
            config,
            consumer: client.consumer(Ending::Settle)?,
            allowance,
            stop,
            decoders: [keys, values],
            buckets: rows.sibling(),
            encodings: Encodings::default(),
            foreign: vec![0; layouts.len()],
        };
        let read_for = read_side_by_side(
            &mut tables,
            &mut rows,
            &mut records,
            (layouts, &settled),
            &mut reports,
        )?;

        meter.begin("waiting for the connector", 0);
        pipeline.catch_up(&mut **source)?;
        let extents = client.extents(&topics)?;
        for ((index, layout), report) in (0..).zip(layouts).zip(&mut reports) {
            let (Some(_), Some(extent)) = (report.outcome.counts(), extents.get(&layout.topic))
            else {
                continue;
            };
            let mut late = extent.clone();
            for (partition, span) in settled.get(&layout.topic).into_iter().flatten() {
                late.entry(*partition).and_modify(|late| late.start = late.start.max(span.end));
            }
            records.read((index, layout), &late, true, (meter, &AtomicBool::new(false)))?;
            if let foreign @ 1.. = records.foreign[index as usize] {
                report.notes.push(format!("{foreign} records of other connectors are left out"));
            }
            if extent.values().any(|span| span.start > 0) {
                report.has_expired = true;
                report.notes.push("retention has removed its oldest records".to_owned());
            }
        }
        let (buckets, encodings) = (rows.followed_by(records.buckets), records.encodings);
        Ok(Digests { buckets, encodings, reports, stored, read_for })
    }

    /// Gives `found` each difference, and each row that is kept. It can be called again.
    pub fn differences(
        &mut self,
        digests: &Digests,
        layouts: &[TopicLayout],
        mut found: impl FnMut(&mut Self, Difference<'_>) -> Result<(), Fault>,
    ) -> Result<Vec<TopicReport>, Fault> {
        let (meter, stop, mut reports) = (self.meter, self.stop, digests.reports.clone());
        meter.begin("comparing", 0);
        diff::find_differences(&digests.buckets, layouts, &mut reports, (meter, stop), |each| {
            found(self, each)
        })?;
        Ok(reports)
    }

    /// Waits until queries see every transaction that `stored` covers. The log has a commit
    /// before they do, for as long as a synchronous standby is slow.
    fn await_visibility(&mut self, stored: &StoredState, patience: Duration) -> Result<(), Fault> {
        let Some(checkpoint) = &stored.checkpoint else { return Ok(()) };
        let (mut unseen, started) = (self.source.unseen(checkpoint), Instant::now());
        loop {
            unseen.remove_seen(&self.source.probe()?.snapshot);
            if unseen.is_empty() {
                return Ok(());
            } else if started.elapsed() >= patience {
                let cause = "the topics hold transactions that queries cannot see yet";
                let remedy = "see whether a synchronous standby is down, or raise --wait";
                return Err(Halt::new(HaltCode::NotCaughtUp, cause, remedy).into());
            }
            self.stop.sleep(VISIBILITY_PAUSE)?;
        }
    }

    /// Each of the records that still give an extra key a row, with the index of its table.
    pub fn ghosts(
        &mut self,
        digests: &Digests,
        difference: &Difference<'_>,
    ) -> impl Iterator<Item = (usize, Ghost)> {
        let Difference { layout, key, copies, .. } = difference;
        let owner = copies.first().and_then(|copy| copy.owner.table());
        let recovered = key
            .filter(|_| !copies.is_empty())
            .and_then(|key| keys::recover(&mut self.key_encoder, layout, owner, &self.keys, key));
        let (table, columns) =
            recovered.map_or((owner.unwrap_or(0), None), |(table, key)| (table, Some(key)));
        let (converter, header_id) =
            (&self.config.records.key, key.and_then(|key| self.keys.header_id(key)));
        copies.iter().filter_map(move |copy| {
            let key = digests.encodings.key_bytes(copy.encoding, key.as_ref()?.bytes)?;
            let (digest, partition) = (key_digest(converter, &key), copy.place.partition);
            let (key, columns) = (KeyBytes(key), columns.clone());
            Some((table, Ghost { key, header_id, partition, digest, columns }))
        })
    }

    /// A line that shows the key as `tail` would.
    pub fn describe(&self, difference: &Difference<'_>, as_json: bool) -> String {
        let Difference { layout, problem, key, row, columns, .. } = difference;
        let decoder = if row.is_some() { &self.encoder.decoder } else { &self.keys };
        let mut json = Vec::new();
        let key = key.filter(|&key| decoder.write_json(key, &mut json).is_ok());
        let key = key.map_or("null".into(), |_| String::from_utf8_lossy(&json));
        let (problem, topic) = (problem.name(), &layout.topic);
        match (as_json, columns.as_slice()) {
            (true, _) => {
                let (topic, columns) = (serde_json::json!(topic), serde_json::json!(columns));
                format!(
                    r#"{{"topic":{topic},"problem":"{problem}","key":{key},"columns":{columns}}}"#
                )
            }
            (false, []) => format!("{problem:7} {topic} {key}"),
            (false, _) => format!("{problem:7} {topic} {key} in {}", columns.join(", ")),
        }
    }

    /// The key under which the server would have the row, or why there is none.
    pub fn key_of(
        &mut self,
        difference: &Difference<'_>,
    ) -> Result<(TableName, Key), &'static str> {
        match (&difference.row, difference.key) {
            (Some((table, key)), _) => Ok((table.name.clone(), key.clone())),
            (None, Some(key)) => {
                let layout = difference.layout;
                let found = keys::recover(&mut self.key_encoder, layout, None, &self.keys, key);
                found.map(|(index, key)| (layout.tables[index].table.name.clone(), key)).ok_or(
                    "an extra key cannot be traced to one table's key, so it was not deleted",
                )
            }
            (None, None) => Err("rows that have no key cannot be repaired"),
        }
    }
}
