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
//! reads, and any difference is real. It is the backfill window's argument, with the topic itself
//! for a drop-set. `docs/verify.md` has the rules and the limits.

mod compare;
mod digest;
mod keys;
mod layout;
mod mysql;
mod pipeline;
mod repair;
mod summary;
mod tables;
mod topics;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

pub(crate) use summary::Summary;

use super::buckets::Buckets;
use super::meter::Meter;
use super::reading::{OUTPUT_BUFFER_BYTES, unwritable};
use crate::commands::captured;
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::engine::Protection;
use crate::format::{Decoder, Request};
use crate::kafka::{Browser, StoredState};
use crate::model::{Fault, Halt, Key, TableName};
use crate::pipeline::{Uncaptured, protect};
use crate::runtime::{StopHandle, query_runtime};
use crate::source::{self, Inspector};
use compare::{Difference, Problem};
use layout::{Prober, TopicLayout};
use pipeline::Pipeline;
use repair::Repairs;
use summary::{Outcome, TopicReport};

const WAIT_DEFAULT: Duration = Duration::from_secs(30);
const SPLIT_REMEDY: &str = "a repair cannot join split keys: delete the topic, accept that as the \
    connector's halt then says, and run `rowferry backfill`";

pub(crate) struct Verify {
    /// Names or patterns; with none, every captured table.
    pub tables: Vec<String>,
    /// Whether to print each key that differs.
    pub shows_keys: bool,
    pub as_json: bool,
    pub repairs: bool,
    /// The user vouches that no other connector writes to these topics.
    pub is_sole_writer: bool,
    /// How long the pipeline may stand still while it is waited for.
    pub wait: Duration,
}

/// Waits for a running pipeline's backfills, and then has it mend every topic that differs from
/// its table. That includes deleting the keys whose rows are gone.
pub(crate) fn repair_all(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    stop: &StopHandle,
) -> Result<Summary, Halt> {
    let pipeline = Pipeline::connect(config, kafka, stop, WAIT_DEFAULT);
    pipeline.and_then(|pipeline| pipeline.await_backfills()).map_err(Fault::into_halt)?;
    let (tables, wait) = (Vec::new(), WAIT_DEFAULT);
    let verify = Verify {
        tables,
        shows_keys: false,
        as_json: false,
        repairs: true,
        is_sole_writer: false,
        wait,
    };
    verify.run(config, kafka, stop, &Meter::default(), io::sink())
}

/// The servers, and what reads their records.
struct Session<'a> {
    config: &'a ConnectorConfig,
    meter: &'a Meter,
    stop: &'a StopHandle,
    pipeline: Pipeline<'a>,
    source: Box<dyn Inspector>,
    browser: Browser,
    prober: Prober,
    /// For the topics' keys and values, whose registries may differ.
    keys: Decoder,
    values: Decoder,
}

impl Verify {
    /// Keys go to `output`, and nowhere else.
    pub fn run(
        &self,
        config: &ConnectorConfig,
        kafka: &KafkaConfig,
        stop: &StopHandle,
        meter: &Meter,
        output: impl Write,
    ) -> Result<Summary, Halt> {
        let runtime = query_runtime()?;
        let verify = || {
            let pipeline = Pipeline::connect(config, kafka, stop, self.wait)?;
            let stored = pipeline.progress()?;
            let checkpoint = stored.checkpoint.clone().unwrap_or_default();
            let session = Session {
                source: source::inspect(config, &checkpoint, runtime.handle(), stop)?,
                browser: Browser::new(kafka, &config.producer_overrides, stop)?,
                prober: Prober::new(config),
                keys: Decoder::of(&config.records.key),
                values: Decoder::of(&config.records.value),
                config,
                meter,
                stop,
                pipeline,
            };
            self.verify(session, &stored, output)
        };
        verify().map_err(Fault::into_halt)
    }

    fn verify(
        &self,
        mut session: Session<'_>,
        stored: &StoredState,
        output: impl Write,
    ) -> Result<Summary, Fault> {
        let names = stored.state.iter().flat_map(|state| state.tables.keys());
        let selected = names.clone().chain(stored.status.blockers().into_keys());
        let chosen = captured(&selected.cloned().collect(), &self.tables)?;
        let protection = protect(session.config, stored, &[])?;
        let mut layouts = session.lay_out(names.cloned().collect(), protection)?;
        layouts.retain(|layout| {
            chosen.is_empty() || layout.names.iter().any(|name| chosen.contains(name))
        });

        let mut output = io::BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, output);
        let mut repairs = Repairs::default();
        let (mut reports, stored) = session.compare(&layouts, |session, difference| {
            if self.shows_keys {
                let line = session.describe(&difference, self.as_json);
                printed(output.write_all((line + "\n").as_bytes()))?;
            }
            if self.repairs && difference.problem != Problem::Split {
                repairs.add(session, &difference, self.is_sole_writer)?;
            }
            Ok(())
        })?;
        printed(output.flush())?;
        repairs.flush(&mut session)?;

        // The repair is judged as the fault was found.
        layouts.retain(|layout| repairs.sent.contains_key(&layout.topic));
        if !layouts.is_empty() {
            for again in session.compare(&layouts, |_, _| Ok(()))?.0 {
                let report = reports.iter_mut().find(|report| report.topic == again.topic);
                report
                    .into_iter()
                    .for_each(|report| report.after_repair = Some(again.outcome.clone()));
            }
        }
        for report in &mut reports {
            report.keys_repaired = repairs.sent.get(&report.topic).copied().unwrap_or(0);
            report.notes.extend(repairs.objections.remove(&report.topic).map(String::from));
            if report.last().counts().is_some_and(|counts| counts.split > 0) {
                report.notes.push(SPLIT_REMEDY.to_owned());
            }
            if report.is_proven_equal() {
                session.clear_drift(report, &stored);
            }
        }
        let mut uncaptured = Uncaptured::all(&stored.status);
        uncaptured.retain(|it| {
            chosen.is_empty() || chosen.iter().any(|name| name.to_string() == it.table)
        });
        Ok(Summary { topics: reports, uncaptured })
    }
}

/// The verdict and the repair do not depend on anyone's reading the keys.
fn printed(outcome: io::Result<()>) -> Result<(), Fault> {
    match outcome.map_err(unwritable) {
        Err(Fault::Stopped) => Ok(()),
        outcome => outcome,
    }
}

impl Session<'_> {
    fn lay_out(
        &mut self,
        tables: Vec<TableName>,
        mut protection: Protection,
    ) -> Result<Vec<TopicLayout>, Fault> {
        self.meter.begin("looking at the tables", tables.len() as u64);
        let mut layouts = BTreeMap::<String, TopicLayout>::new();
        for name in tables {
            let topic = self.prober.topic(&name);
            let layout = layouts.entry(topic.clone()).or_insert_with(|| TopicLayout::new(topic));
            if self.config.is_outbox(&name) {
                layout.blocker = Some("its table is an outbox, whose rows are events".to_owned());
            } else {
                let table = self.source.describe(&name)?.map(|table| protection.apply(&table));
                self.prober.add(layout, table.transpose()?);
            }
            layout.names.push(name);
            self.meter.advance(1);
        }
        Ok(layouts.into_values().collect())
    }

    /// Also gives what the pipeline had stored before the tables were read.
    fn compare(
        &mut self,
        layouts: &[TopicLayout],
        mut found: impl FnMut(&mut Self, Difference<'_>) -> Result<(), Fault>,
    ) -> Result<(Vec<TopicReport>, StoredState), Fault> {
        let topics: Vec<_> = layouts.iter().map(|layout| layout.topic.as_str()).collect();
        let settled = self.browser.extents(&topics)?;
        self.meter.begin("waiting for the connector", 0);
        let stored = self.pipeline.catch_up(&mut *self.source)?;
        self.pipeline.await_visibility(&mut *self.source, &stored)?;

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
        self.pipeline.catch_up(&mut *self.source)?;
        let extents = self.browser.extents(&topics)?;
        for ((index, layout), report) in (0..).zip(layouts).zip(&mut reports) {
            if let (Some(_), Some(extent)) = (report.outcome.counts(), extents.get(&layout.topic)) {
                let settled = settled.get(&layout.topic);
                let foreign = self.read_topic(index, layout, extent, settled, &mut buckets)?;
                if foreign > 0 {
                    report
                        .notes
                        .push(format!("{foreign} records of other connectors are left out"));
                }
                if extent.values().any(|span| span.start > 0) {
                    report.notes.push("retention has removed its oldest records".to_owned());
                }
            }
        }
        self.meter.begin("comparing", 0);
        let meter = self.meter;
        compare::judge(&buckets, layouts, &mut reports, meter, |each| found(self, each))?;
        Ok((reports, stored))
    }

    /// A line that shows the key as `tail` would.
    fn describe(&self, difference: &Difference<'_>, as_json: bool) -> String {
        let Difference { layout, problem, key, row, columns } = difference;
        let decoder = if row.is_some() { &self.prober.decoder } else { &self.keys };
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
    fn key_of(&mut self, difference: &Difference<'_>) -> Result<(TableName, Key), &'static str> {
        match (&difference.row, difference.key) {
            (Some((table, key)), _) => Ok((table.name.clone(), key.clone())),
            (None, Some(key)) => {
                keys::recover(&mut self.prober, difference.layout, &self.keys, key).ok_or(
                    "an extra key cannot be traced to one table's key, so it was not deleted",
                )
            }
            (None, None) => Err("rows that have no key cannot be repaired"),
        }
    }

    fn clear_drift(&self, report: &mut TopicReport, stored: &StoredState) {
        for table in &report.tables {
            let Some(drift) = stored.status.drift.get(table).cloned() else { continue };
            let note = match self.pipeline.send(Request::Verified { table: table.clone(), drift }) {
                Ok(_) => format!("the drift warning of {table} is withdrawn"),
                Err(fault) => format!("the drift warning of {table} stays: {fault}"),
            };
            report.notes.push(note);
        }
    }
}
