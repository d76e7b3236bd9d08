//! Compares topics with their tables while writes go on.
//!
//! ```text
//! 1. note each topic's end         ┐ so the read sees every change
//! 2. wait until queries see all    ┘ before those ends
//! 3. read the tables
//! 4. wait for the checkpoint       ┐ so the topics have every change
//! 5. read the topics to their ends ┘ that the read saw
//! ```
//!
//! A key with no record after the ends of step 1 therefore cannot have changed between the two
//! reads, and any difference is real. `docs/verify.md` has the rules and the limits.

pub(crate) mod buckets;
mod diff;
mod digest;
mod keys;
mod layout;
mod meter;
pub(crate) mod reading;
mod report;
mod tables;
mod topics;

use std::collections::BTreeMap;

pub(crate) use diff::{Difference, Problem};
pub(crate) use meter::{Meter, Stage};
pub(crate) use report::{Outcome, TopicReport};

use crate::config::{ConnectorConfig, KafkaConfig};
use crate::engine::Protection;
use crate::format::Decoder;
use crate::kafka::{StoredState, TopicClient};
use crate::model::{Fault, Key, TableName};
use crate::runtime::StopHandle;
use crate::source::Source;
use buckets::Buckets;
use layout::{SampleEncoder, TopicLayout};

/// The two waits of a comparison, which depend on how the caller sees the running pipeline.
pub(crate) trait PipelineProgress {
    /// Waits until every transaction that has committed by now is in the topics.
    fn catch_up(&self, source: &mut dyn Source) -> Result<StoredState, Fault>;

    /// Waits until queries see every transaction that `stored` covers. The log has a commit
    /// before they do, for as long as a synchronous standby is slow.
    fn await_visibility(&self, source: &mut dyn Source, stored: &StoredState) -> Result<(), Fault>;
}

/// The connections and decoders that compare one connector's topics with its tables.
pub(crate) struct Comparison<'a> {
    pub config: &'a ConnectorConfig,
    source: Box<dyn Source>,
    meter: &'a Meter,
    stop: &'a StopHandle,
    client: TopicClient,
    encoder: SampleEncoder,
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
        let (keys, values) = (Decoder::of(&config.records.key), Decoder::of(&config.records.value));
        let encoder = SampleEncoder::new(config);
        Ok(Self { config, source, meter, stop, client, encoder, keys, values })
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
            } else {
                let table = self.source.describe(&name)?.map(|table| protection.apply(&table));
                self.encoder.add(layout, table.transpose()?);
            }
            layout.names.push(name);
            self.meter.advance(1);
        }
        Ok(layouts.into_values().collect())
    }

    /// Gives `found` each difference. Returns the reports, and what the pipeline had stored
    /// before the tables were read.
    pub fn compare(
        &mut self,
        pipeline: &impl PipelineProgress,
        layouts: &[TopicLayout],
        mut found: impl FnMut(&mut Self, Difference<'_>) -> Result<(), Fault>,
    ) -> Result<(Vec<TopicReport>, StoredState), Fault> {
        let topics: Vec<_> = layouts.iter().map(|layout| layout.topic.as_str()).collect();
        let settled = self.client.extents(&topics)?;
        self.meter.begin("waiting for the connector", 0);
        let stored = pipeline.catch_up(&mut *self.source)?;
        pipeline.await_visibility(&mut *self.source, &stored)?;

        let mut reports: Vec<_> = layouts.iter().map(|l| TopicReport::new(l, &stored)).collect();
        let mut buckets = Buckets::new();
        for ((index, layout), report) in (0..).zip(layouts).zip(&mut reports) {
            if report.outcome.counts().is_some()
                && let Some(reason) = self.read_tables(index, layout, &mut buckets)?
            {
                report.outcome = Outcome::Postponed { reason };
            }
        }
        self.meter.begin("waiting for the connector", 0);
        pipeline.catch_up(&mut *self.source)?;
        let extents = self.client.extents(&topics)?;
        for ((index, layout), report) in (0..).zip(layouts).zip(&mut reports) {
            if let (Some(_), Some(extent)) = (report.outcome.counts(), extents.get(&layout.topic)) {
                let settled = settled.get(&layout.topic);
                let foreign = self.read_topic(index, layout, extent, settled, &mut buckets)?;
                if foreign > 0 {
                    let note = format!("{foreign} records of other connectors are left out");
                    report.notes.push(note);
                }
                if extent.values().any(|span| span.start > 0) {
                    report.notes.push("retention has removed its oldest records".to_owned());
                }
            }
        }
        self.meter.begin("comparing", 0);
        let meter = self.meter;
        diff::find_differences(&buckets, layouts, &mut reports, meter, |each| found(self, each))?;
        Ok((reports, stored))
    }

    /// A line that shows the key as `tail` would.
    pub fn describe(&self, difference: &Difference<'_>, as_json: bool) -> String {
        let Difference { layout, problem, key, row, columns } = difference;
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
                keys::recover(&mut self.encoder, difference.layout, &self.keys, key).ok_or(
                    "an extra key cannot be traced to one table's key, so it was not deleted",
                )
            }
            (None, None) => Err("rows that have no key cannot be repaired"),
        }
    }
}
