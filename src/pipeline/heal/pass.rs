//! One pass: compares topics with their tables, and hands the engine what differs.

use std::time::Duration;

use super::is_lasting;
use super::link::Link;
use super::mend::mend;
use super::policy::{self, Facts, Mending};
use super::selection::{self, SMALL_SECONDS};
use crate::compare::{
    self, Allowance, Comparison, Digests, KeptBuilder, Meter, Problem, TopicLayout,
};
use crate::config::{ConnectorConfig, KafkaConfig, Operation};
use crate::engine::heal_protocol::{Healer, Outcome, PassTopic, Verdict, Verdicts};
use crate::model::{Checkpoint, Fault};
use crate::runtime::query_runtime;
use crate::source;

/// Of rows and records together. No catalog tells this ahead, so it is counted as they are read.
const SMALL_BYTES_MAX: usize = 64 << 20;

/// Adds at least one verdict, unless it fails. A fault concerns the first topic that has none.
pub(super) fn run(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    checkpoint: &Checkpoint,
    (link, meter): (&Link, &Meter),
    verdicts: &mut Verdicts,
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
    let places = selection::take_shortcuts(config, &mut pass, (&mut *source, link), verdicts)?;
    if places.is_empty() {
        return Ok(());
    }
    let tables = places.iter().flat_map(|&place| &pass.topics[place].tables);
    meter.name_tables(tables.map(|table| table.name.to_string()).collect());
    let mut comparison = Comparison::new(&unskipped, kafka, source, &link.stop, meter)?;
    let (places, mut layouts) =
        selection::lay_out(&mut comparison, (&pass, &places), link.healer, verdicts)?;
    let Some(&first) = places.first() else { return Ok(()) };
    let Some(digests) = read(&mut comparison, &mut layouts, link)? else {
        verdicts.insert(first, selection::leave_to_large(&layouts[0].topic).into());
        return Ok(());
    };
    let topics = Vec::from_iter(places.iter().map(|&place| &pass.topics[place]));
    let (found, mendings) = judge(config, &mut comparison, &digests, (&topics, &layouts))?;
    if mendings.iter().any(|it| it.rows > 0) {
        mend(&mut comparison, &digests, (&layouts, &mendings), link)?;
    }
    verdicts.extend(places.into_iter().zip(found));
    Ok(())
}

/// Cuts `layouts` down to those that could be read together. `None` if the first is not small.
fn read(
    comparison: &mut Comparison<'_>,
    layouts: &mut Vec<TopicLayout>,
    link: &Link,
) -> Result<Option<Digests>, Fault> {
    loop {
        if link.healer == Healer::Small {
            comparison.allowance =
                Allowance::new(SMALL_BYTES_MAX, Duration::from_secs(SMALL_SECONDS));
        }
        let (read, allowance) = (comparison.read(link, layouts), &comparison.allowance);
        let count = match read {
            Err(Fault::Stopped) if allowance.is_exceeded() && layouts.len() == 1 => {
                return Ok(None);
            }
            Err(Fault::Stopped) if allowance.is_exceeded() => allowance.topics_reached(),
            Err(fault) if is_lasting(&fault) && layouts.len() > 1 => layouts.len(),
            read => return read.map(Some),
        };
        layouts.truncate((count / 2).max(1));
    }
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
