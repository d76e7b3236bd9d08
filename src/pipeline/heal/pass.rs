//! One pass over one topic: compares it with its tables, and hands the engine what differs.

use std::mem;
use std::time::Duration;

use super::link::Link;
use super::policy::{self, Facts, Mending};
use super::shortcuts;
use crate::compare::{
    self, Allowance, Comparison, Difference, Digests, KeptBuilder, Meter, Problem, TopicLayout,
};
use crate::config::{ConnectorConfig, KafkaConfig, Operation};
use crate::engine::heal_protocol::{Healer, Outcome, Pass, Step, Verdict};
use crate::model::{Checkpoint, Fault, Ghost, Key, Suspicion};
use crate::runtime::query_runtime;
use crate::source;

/// Keys wait in the State, which is one record. Ghosts only pass through.
const KEYS_PER_STEP: usize = 2048;
const GHOSTS_PER_STEP: usize = 8192;
const BYTES_PER_STEP: usize = 256 << 10;
/// A small topic is compared within so many seconds, on a modest machine.
const SMALL_SECONDS: u64 = 2;
const ROWS_PER_SECOND: u64 = 50_000;
/// Of rows and records together. No catalog tells this ahead, so it is counted as they are read.
const SMALL_BYTES_MAX: usize = 64 << 20;

pub(super) fn run(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    checkpoint: &Checkpoint,
    link: &Link,
    meter: &Meter,
) -> Result<Verdict, Fault> {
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
    if let Some(outcome) = shortcuts::take(config, &mut pass, &mut *source, link)? {
        let unchanged = match outcome {
            Outcome::Unneeded => shortcuts::unchanged_others(config, pass, &mut *source),
            _ => Vec::new(),
        };
        return Ok(Verdict { unchanged, ..outcome.into() });
    }
    meter.name_tables(pass.tables.iter().map(|table| table.name.to_string()).collect());
    let mut comparison = Comparison::new(&unskipped, kafka, source, &link.stop, meter)?;
    let mut layout = layout_of(&mut comparison, &pass)?;
    match layout.blocker.take() {
        Some(reason) if layout.lacks_table => return Ok(Outcome::Postponed(reason).into()),
        Some(reason) => return Ok(Outcome::Incomparable(reason).into()),
        None => {}
    }
    let leave_to_large = || {
        tracing::info!("topic {} is large, and waits its turn to be compared", pass.topic);
        Ok(Outcome::Large.into())
    };
    if link.healer == Healer::Small {
        if !is_small(config, comparison.size_of(&layout)?) {
            return leave_to_large();
        }
        comparison.allowance = Allowance::new(SMALL_BYTES_MAX, Duration::from_secs(SMALL_SECONDS));
    }
    let layouts = &[layout];
    let digests = match comparison.read(link, layouts) {
        Err(Fault::Stopped) if comparison.allowance.is_exceeded() => return leave_to_large(),
        digests => digests?,
    };
    let ([layout], mut kept, mut newly_kept) = (layouts, KeptBuilder::default(), 0);
    let mut reports = comparison.differences(&digests, layouts, |_, difference| {
        for copy in difference.copies.iter().filter(|_| difference.problem == Problem::Kept) {
            let (partition, offset) = (copy.place.partition, copy.place.offset);
            kept.add(partition, offset);
            newly_kept += u64::from(
                layout.keeps_extra_rows
                    && !layout.kept.iter().any(|it| it.contains(partition, offset)),
            );
        }
        Ok(())
    })?;
    let counts = match reports.remove(0).outcome {
        compare::Outcome::Compared(counts) => counts,
        compare::Outcome::Postponed { reason, is_denied: true } => {
            return Ok(Outcome::Incomparable(reason).into());
        }
        compare::Outcome::Postponed { reason, .. } => return Ok(Outcome::Postponed(reason).into()),
        compare::Outcome::Skipped { reason } => return Ok(Outcome::Incomparable(reason).into()),
    };
    let facts = Facts {
        is_keyless: layout.is_keyless(),
        may_have_foreign_keys: layout.may_have_foreign_keys(config),
        has_expired: digests.has_expired,
        newly_kept,
    };
    let mending = policy::decide(config, &pass, &counts, &facts);
    if mending.rows > 0 {
        tracing::info!("mending {} rows of topic {}", mending.rows, pass.topic);
        mend(&mut comparison, &digests, layouts, &mending, link)?;
    }
    let outcome = match mending {
        Mending { objection: Some(reason), .. } => Outcome::Differs(reason),
        Mending { rows: 0, .. } => Outcome::Equal,
        Mending { rows, .. } => Outcome::Mended(rows),
    };
    let kept = (!facts.is_keyless).then(|| kept.finish(&pass.topic));
    Ok(Verdict { kept, read_for: digests.read_for, ..outcome.into() })
}

/// The limit on rows a second slows the read of the tables, and not that of the topic.
fn is_small(config: &ConnectorConfig, (rows, records): (u64, u64)) -> bool {
    let rate = config.backfill.rows_per_second_max.unwrap_or(u64::MAX).min(ROWS_PER_SECOND);
    rows <= rate * SMALL_SECONDS && records <= ROWS_PER_SECOND * SMALL_SECONDS
}

fn layout_of(comparison: &mut Comparison<'_>, pass: &Pass) -> Result<TopicLayout, Fault> {
    let captured = pass.tables.iter().filter(|it| it.is_captured).map(|it| it.name.clone());
    let layout = comparison.topic_layouts(captured.collect(), pass.protection.clone())?.pop();
    let mut layout = layout.unwrap_or_else(|| TopicLayout::new(pass.topic.clone()));
    for table in &pass.tables {
        if let Some(accepted) =
            table.accepted.clone().filter(|_| !table.is_captured && table.deletes_dropped)
        {
            comparison.add_gone(&mut layout, accepted);
        }
        let is_partitioned = table.is_captured && comparison.source.is_partitioned(&table.name)?;
        layout.keeps_extra_rows |= table.keeps_extra_rows(is_partitioned);
        layout.fields.is_strict |= table.mark.has(Suspicion::Settings);
    }
    layout.kept.clone_from(&pass.kept);
    Ok(layout)
}

/// What has yet to be handed over for one table.
#[derive(Default)]
struct Unsent {
    keys: Vec<Key>,
    ghosts: Vec<Ghost>,
}

fn mend(
    comparison: &mut Comparison<'_>,
    digests: &Digests,
    layouts: &[TopicLayout; 1],
    mending: &Mending,
    link: &Link,
) -> Result<(), Fault> {
    let tables = &layouts[0].tables;
    let mut unsent = Vec::from_iter(tables.iter().map(|_| Unsent::default()));
    let mut to_read_whole = vec![false; tables.len()];
    let send = |unsent: &mut [Unsent]| {
        for (own, Unsent { keys, ghosts }) in tables.iter().zip(unsent) {
            if !ghosts.is_empty() {
                link.ask(Step::Delete { table: own.table.clone(), ghosts: mem::take(ghosts) })?;
            }
            if !keys.is_empty() {
                link.ask(Step::Reread { table: own.table.name.clone(), keys: mem::take(keys) })?;
            }
        }
        Ok::<_, Fault>(())
    };
    let (mut keys, mut ghosts, mut bytes) = (0, 0, 0);
    comparison.differences(digests, layouts, |comparison, mut difference| {
        if !is_wanted(mending, &difference) {
            return Ok(());
        }
        if let Some((table, key)) = difference.row.take() {
            let index = tables.iter().position(|own| own.table.name == table.name).unwrap_or(0);
            // A row whose records' key is not the table's own cannot be read by itself.
            if mending.reads_whole || key.0.is_empty() {
                to_read_whole[index] = true;
            } else {
                (keys, bytes) = (keys + 1, bytes + key.0.iter().map(String::len).sum::<usize>());
                unsent[index].keys.push(key);
            }
        }
        for (index, ghost) in comparison.ghosts(digests, &difference) {
            (ghosts, bytes) = (ghosts + 1, bytes + ghost.key.0.len());
            // After a change of converters this may be a live row's key in its former bytes, whose
            // delete a consumer would take for the row's. A table that is read whole is read last.
            let is_in_doubt = layouts[0].fields.is_strict && !to_read_whole[index];
            if let Some(key) = ghost.columns.clone().filter(|_| is_in_doubt) {
                (keys, bytes) = (keys + 1, bytes + ghost.key.0.len());
                unsent[index].keys.push(key);
            }
            unsent[index].ghosts.push(ghost);
        }
        if keys >= KEYS_PER_STEP || ghosts >= GHOSTS_PER_STEP || bytes >= BYTES_PER_STEP {
            (keys, ghosts, bytes) = (0, 0, 0);
            send(&mut unsent)?;
        }
        Ok(())
    })?;
    send(&mut unsent)?;
    let mut whole = tables.iter().zip(to_read_whole).filter(|(_, is_wanted)| *is_wanted);
    whole.try_for_each(|(own, _)| link.ask(Step::ReadAll(own.table.name.clone())))
}

fn is_wanted(mending: &Mending, difference: &Difference<'_>) -> bool {
    match difference.problem {
        Problem::Missing => mending.sends_missing,
        Problem::Stale => mending.sends_stale,
        Problem::Split if difference.row.is_some() => true,
        Problem::Extra | Problem::Split => mending.deletes,
        Problem::Kept => false,
    }
}
