//! One pass: compares topics with their tables, and hands the engine what differs.

use std::time::Duration;

use super::link::Link;
use super::mend::mend;
use super::policy::{self, Facts, Mending};
use super::selection::{self, SMALL_SECONDS};
use super::tally::Tally;
use crate::compare::{
    self, Allowance, Comparison, Digests, KeptBuilder, Meter, Problem, TopicLayout,
};
use crate::config::{ConnectorConfig, KafkaConfig, Operation};
use crate::engine::heal_protocol::{Healer, Outcome, PassTopic, Verdict};
use crate::model::{Checkpoint, Fault};
use crate::runtime::query_runtime;
use crate::source;

/// Of rows and records together. No catalog tells this ahead, so it is counted as they are read.
const SMALL_BYTES_MAX: usize = 64 << 20;

/// Either adds a verdict, or lowers the limit for the next pass, or fails.
pub(super) fn run(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    checkpoint: &Checkpoint,
    (link, meter): (&Link, &Meter),
    tally: &mut Tally,
) -> Result<(), Fault> {
    // The policy honours the skipped operations. A comparison would refuse them.
    let mut unskipped = config.clone();
    unskipped.records.skipped.retain(|&operation| operation == Operation::Truncate);
    if link.healer == Healer::Sweep {
        unskipped.backfill.readers = 1;
    }
    // Its own, as the pipeline may end first.
    let runtime = query_runtime()?;
    let mut source =
        source::connect_for_reads(&unskipped, checkpoint, runtime.handle(), &link.stop)?;
    let mut pass = link.begin(&mut *source)?;
    let places = selection::take_shortcuts(config, &mut pass, (&mut *source, link), tally)?;
    if places.is_empty() {
        return Ok(());
    }
    tally.at_work = places.len();
    let tables = places.iter().flat_map(|&place| &pass.topics[place].tables);
    meter.name_tables(tables.map(|table| table.name.to_string()).collect());
    let mut comparison = Comparison::new(&unskipped, kafka, source, &link.stop, meter)?;
    let (places, layouts) =
        selection::lay_out(&mut comparison, (&pass, &places), link.healer, tally)?;
    let Some(&first) = places.first() else { return Ok(()) };
    tally.at_work = places.len();
    if link.healer == Healer::Small {
        comparison.allowance = Allowance::new(SMALL_BYTES_MAX, Duration::from_secs(SMALL_SECONDS));
    }
    let digests = match comparison.read(link, &layouts) {
        Err(Fault::Stopped) if comparison.allowance.is_exceeded() => {
            match &layouts[..] {
                [only] => tally.judge(first, selection::leave_to_large(&only.topic)),
                _ => tally.limit.set(comparison.allowance.topics_reached() / 2),
            }
            return Ok(());
        }
        digests => digests?,
    };
    let topics = Vec::from_iter(places.iter().map(|&place| &pass.topics[place]));
    let (found, mendings) = judge(config, &mut comparison, &digests, (&topics, &layouts))?;
    if mendings.iter().any(|it| it.rows > 0) {
        mend(&mut comparison, &digests, (&layouts, &mendings), link)?;
    }
    tally.verdicts.extend(places.into_iter().zip(found));
    Ok(())
}

/// For each layout, its verdict and what has to be mended for that to hold.
fn judge(
    config: &ConnectorConfig,
    comparison: &mut Comparison<'_>,
    digests: &Digests,
    (topics, layouts): (&[&PassTopic], &[TopicLayout]),
) -> Result<(Vec<Verdict>, Vec<Mending>), Fault> {
    let mut kept = Vec::from_iter(layouts.iter().map(|_| (KeptBuilder::default(), 0)));
    let reports = comparison.differences(digests, layouts, |_, difference| {
        let (layout, (kept, newly_kept)) = (difference.layout, &mut kept[difference.topic]);
        for copy in difference.copies.iter().filter(|_| difference.problem == Problem::Kept) {
            let (partition, offset) = (copy.place.partition, copy.place.offset);
            kept.add(partition, offset);
            *newly_kept += u64::from(
                layout.keeps_extra_rows
                    && !layout.kept.iter().any(|it| it.contains(partition, offset)),
            );
        }
        Ok(())
    })?;
    let unmended = |outcome: Outcome| (outcome.into(), Mending::default());
    let judged =
        reports.into_iter().zip(kept).enumerate().map(|(index, (report, (kept, newly_kept)))| {
            let (topic, layout) = (topics[index], &layouts[index]);
            let counts = match report.outcome {
                compare::Outcome::Compared(counts) => counts,
                compare::Outcome::Postponed { reason, is_denied: false } => {
                    return unmended(Outcome::Postponed(reason));
                }
                compare::Outcome::Postponed { reason, .. }
                | compare::Outcome::Skipped { reason } => {
                    return unmended(Outcome::Incomparable(reason));
                }
            };
            let facts = Facts {
                is_keyless: layout.is_keyless(),
                may_have_foreign_keys: layout.may_have_foreign_keys(config),
                has_expired: report.has_expired,
                newly_kept,
            };
            let mending = policy::decide(config, topic, &counts, &facts);
            if mending.rows > 0 {
                tracing::info!("mending {} rows of topic {}", mending.rows, topic.name);
            }
            let outcome = match &mending {
                Mending { objection: Some(reason), .. } => Outcome::Differs(reason.clone()),
                Mending { rows: 0, .. } => Outcome::Equal,
                Mending { rows, .. } => Outcome::Mended(*rows),
            };
            let kept = (!facts.is_keyless).then(|| kept.finish(&topic.name));
            (Verdict { outcome, kept, read_for: digests.read_for }, mending)
        });
    Ok(judged.unzip())
}
