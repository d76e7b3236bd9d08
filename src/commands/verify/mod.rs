//! `verify`: compares a running connector's topics with its tables, and has it repair them.

mod pipeline;
mod repair;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::requests::captured;
use super::summary::Summary;
use crate::compare::reading::{OUTPUT_BUFFER_BYTES, unwritable};
use crate::compare::{Comparison, Meter, Problem, TopicLayout, TopicReport};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::format::Request;
use crate::kafka::{LostTopics, StoredState};
use crate::model::{Absence, Audit, Fault, Halt, TableName, keyless_remedy};
use crate::pipeline::{Uncaptured, protect};
use crate::runtime::{StopHandle, query_runtime};
use crate::source;
use pipeline::RemotePipeline;
use repair::Repairs;

const WAIT_DEFAULT: Duration = Duration::from_secs(30);
const SPLIT_REMEDY: &str = "a repair cannot join split keys: delete the topic, and do as the \
    connector's halt then says";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Verify {
    /// Names or patterns; with none, every captured table.
    pub tables: Vec<String>,
    /// Whether to print each key that differs.
    pub shows_keys: bool,
    pub as_json: bool,
    pub repairs: bool,
    /// The user says that no other connector writes to these topics.
    pub is_sole_writer: bool,
    /// How long the pipeline may stand still while it is waited for.
    pub wait: Duration,
}

/// Waits for a running pipeline's backfills, and then has it repair every topic that differs from
/// its table. That includes deleting the keys whose rows are gone.
pub(crate) fn repair_all(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    stop: &StopHandle,
    meter: &Meter,
) -> Result<Summary, Halt> {
    let pipeline = RemotePipeline::connect(config, kafka, stop, WAIT_DEFAULT);
    pipeline.and_then(|pipeline| pipeline.await_backfills()).map_err(Fault::into_halt)?;
    let verify = Verify { repairs: true, wait: WAIT_DEFAULT, ..Verify::default() };
    verify.run(config, kafka, stop, meter, io::sink())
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
            let pipeline = RemotePipeline::connect(config, kafka, stop, self.wait)?;
            let stored = pipeline.progress()?;
            let checkpoint = stored.checkpoint.clone().unwrap_or_default();
            let source = source::connect_for_reads(config, &checkpoint, runtime.handle(), stop)?;
            let comparison = Comparison::new(config, kafka, source, stop, meter)?;
            self.verify(comparison, &pipeline, &stored, output)
        };
        verify().map_err(Fault::into_halt)
    }

    fn verify(
        &self,
        mut comparison: Comparison<'_>,
        pipeline: &RemotePipeline<'_>,
        stored: &StoredState,
        output: impl Write,
    ) -> Result<Summary, Fault> {
        let names = stored.state.iter().flat_map(|state| state.tables.keys());
        let selected = names.clone().chain(stored.status.blockers().into_keys());
        let chosen = captured(&selected.cloned().collect(), &self.tables)?;
        let protection = protect(comparison.config, stored, &[])?;
        let mut layouts = comparison.topic_layouts(names.cloned().collect(), protection)?;
        layouts.retain(|layout| {
            chosen.is_empty() || layout.names.iter().any(|name| chosen.contains(name))
        });

        let mut output = io::BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, output);
        let to_repair = if self.repairs { &layouts[..] } else { &[] };
        let mut repairs = Repairs::new(pipeline, &mut comparison, to_repair)?;
        let digests = comparison.read(pipeline, &layouts)?;
        let latest = pipeline.await_discovery(&mut comparison, &digests.stored, self.repairs)?;
        let lost = pipeline.lost_topics(&layouts, &latest)?;
        let mut remedies = remedies_beyond_repair(comparison.config, &layouts, &lost);
        layouts.iter_mut().for_each(|layout| leave_out_kept(comparison.config, layout, &latest));
        let mut reports =
            comparison.differences(&digests, &layouts, |comparison, difference| {
                if self.shows_keys && difference.problem != Problem::Kept {
                    let line = comparison.describe(&difference, self.as_json);
                    printed(output.write_all((line + "\n").as_bytes()))?;
                }
                if self.repairs
                    && !matches!(difference.problem, Problem::Split | Problem::Kept)
                    && !remedies.contains_key(&difference.layout.topic)
                {
                    repairs.add(comparison, &difference, self.is_sole_writer)?;
                }
                Ok(())
            })?;
        let stored = digests.into_stored();
        printed(output.flush())?;
        repairs.flush(&comparison)?;

        // The repaired topics are compared again.
        layouts.retain(|layout| repairs.sent.contains_key(&layout.topic));
        if !layouts.is_empty() {
            let digests = comparison.read(pipeline, &layouts)?;
            for again in comparison.differences(&digests, &layouts, |_, _| Ok(()))? {
                if let Some(report) = reports.iter_mut().find(|it| it.topic == again.topic) {
                    report.after_repair = Some(again.outcome);
                }
            }
        }
        for report in &mut reports {
            report.keys_repaired = repairs.sent.get(&report.topic).copied().unwrap_or(0);
            report.notes.extend(repairs.objections.remove(&report.topic));
            let has_split_keys = report.last().counts().is_some_and(|counts| counts.split > 0);
            let remedy = remedies.remove(&report.topic).filter(|_| report.differs());
            report.remedy = remedy.or_else(|| has_split_keys.then(|| SPLIT_REMEDY.to_owned()));
            report.notes.extend(report.remedy.clone());
            if report.is_proven_equal() {
                clear_drift(pipeline, report, &stored);
            }
        }
        let mut uncaptured = Uncaptured::all(&stored.status);
        uncaptured.retain(|it| {
            chosen.is_empty() || chosen.iter().any(|name| name.to_string() == it.table)
        });
        Ok(Summary { topics: reports, uncaptured })
    }
}

/// By topic, what to do where a repair would halt the connector, or has no key to go by.
fn remedies_beyond_repair(
    config: &ConnectorConfig,
    layouts: &[TopicLayout],
    lost: &LostTopics,
) -> BTreeMap<String, String> {
    let remedy = |layout: &TopicLayout| match lost.get(&layout.topic) {
        Some(halt) => {
            Some(format!("{}; {}", halt.cause(), config.invocation.with_restart(halt.remedy())))
        }
        None => layout.is_keyless().then(|| keyless_remedy(&layout.topic)),
    };
    layouts.iter().filter_map(|layout| Some((layout.topic.clone(), remedy(layout)?))).collect()
}

/// Has the rows that the topic keeps count as no difference.
fn leave_out_kept(config: &ConnectorConfig, layout: &mut TopicLayout, stored: &StoredState) {
    let keeps = |table: &TableName| {
        !config.healing.deletes_dropped(table) && config.topic_of(table) == layout.topic
    };
    let audits = Vec::from_iter(stored.audits.iter().filter(|audit| keeps(&audit.table)));
    // A table that is back has yet to have its predecessor's rows listed.
    let is_back = |audit: &Audit| {
        matches!(audit.absence, Some(Absence::Dropped(_))) && layout.names.contains(&audit.table)
    };
    layout.keeps_extra_rows = audits.iter().any(|audit| audit.keeps_extra_rows || is_back(audit))
        || stored.status.marks.iter().any(|(table, mark)| mark.has_dropped_rows() && keeps(table));
    let kept = audits.iter().map(|audit| &audit.kept);
    layout.kept = kept.filter(|kept| kept.topic == layout.topic).cloned().collect();
}

/// A closed pipe must change neither the verdict nor the repair.
fn printed(outcome: io::Result<()>) -> Result<(), Fault> {
    match outcome.map_err(unwritable) {
        Err(Fault::Stopped) => Ok(()),
        outcome => outcome,
    }
}

fn clear_drift(pipeline: &RemotePipeline<'_>, report: &mut TopicReport, stored: &StoredState) {
    for table in &report.tables {
        let Some(drift) = stored.status.drift.get(table).cloned() else { continue };
        let note = match pipeline.send(Request::Verified { table: table.clone(), drift }) {
            Ok(_) => format!("the drift warning of {table} is withdrawn"),
            Err(fault) => format!("the drift warning of {table} stays: {fault}"),
        };
        report.notes.push(note);
    }
}
