//! Chooses which of the topics on offer a pass compares, and judges those that need no read.

use std::time::{Duration, Instant};

use super::link::Link;
use super::shortcuts;
use super::tally::Tally;
use crate::compare::{Comparison, TopicLayout};
use crate::config::ConnectorConfig;
use crate::engine::Protection;
use crate::engine::heal_protocol::{Healer, Outcome, Pass, PassTopic};
use crate::model::{Fault, Suspicion};
use crate::source::Source;

/// Small topics are compared within so many seconds, on a modest machine.
pub(super) const SMALL_SECONDS: u64 = 2;
const ROWS_PER_SECOND: u64 = 50_000;
const SHORTCUTS_TIME_MAX: Duration = Duration::from_secs(5);

/// The places of the first topics that have to be compared.
pub(super) fn take_shortcuts(
    config: &ConnectorConfig,
    Pass { topics, protection }: &mut Pass,
    (source, link): (&mut dyn Source, &Link),
    tally: &mut Tally,
) -> Result<Vec<usize>, Fault> {
    let (started, mut left) = (Instant::now(), Vec::new());
    for (place, topic) in topics.iter_mut().enumerate() {
        tally.at_work = left.len() + 1;
        match shortcuts::take(config, topic, protection, source, link)? {
            Some(outcome) => tally.judge(place, outcome),
            None => left.push(place),
        }
        if left.len() == tally.limit.get() || started.elapsed() >= SHORTCUTS_TIME_MAX {
            break;
        }
    }
    Ok(left)
}

/// The places and layouts of as many of these topics as are small together.
pub(super) fn lay_out(
    comparison: &mut Comparison<'_>,
    (pass, places): (&Pass, &[usize]),
    healer: Healer,
    tally: &mut Tally,
) -> Result<(Vec<usize>, Vec<TopicLayout>), Fault> {
    let names = Vec::from_iter(places.iter().map(|&place| pass.topics[place].name.as_str()));
    let (config, record_counts) = (comparison.config, comparison.record_counts(&names)?);
    let (mut chosen, mut total) = (Vec::new(), (0, 0));
    tally.limit.set(2 * tally.limit.get());
    for (index, (&place, records)) in places.iter().zip(record_counts).enumerate() {
        let topic = &pass.topics[place];
        let (mut layout, rows) = layout_of(comparison, topic, &pass.protection)?;
        match layout.blocker.take() {
            Some(reason) if layout.lacks_table => tally.judge(place, Outcome::Postponed(reason)),
            Some(reason) => tally.judge(place, Outcome::Incomparable(reason)),
            None if healer == Healer::Small && !is_small(config, (rows, records)) => {
                tally.judge(place, leave_to_large(&topic.name));
            }
            None => {
                total = (total.0 + rows, total.1 + records);
                if !chosen.is_empty() && !is_small(config, total) {
                    // Or each later pass would look at all the rest again.
                    tally.limit.set(2 * index);
                    break;
                }
                chosen.push((place, layout));
            }
        }
    }
    Ok(chosen.into_iter().unzip())
}

pub(super) fn leave_to_large(topic: &str) -> Outcome {
    tracing::info!("topic {topic} is large, and waits its turn to be compared");
    Outcome::Large
}

/// The limit on rows a second slows the read of the tables, and not that of the topic.
fn is_small(config: &ConnectorConfig, (rows, records): (u64, u64)) -> bool {
    let rate = config.backfill.rows_per_second_max.unwrap_or(u64::MAX).min(ROWS_PER_SECOND);
    rows <= rate * SMALL_SECONDS && records <= ROWS_PER_SECOND * SMALL_SECONDS
}

/// With about how many rows its tables have.
fn layout_of(
    comparison: &mut Comparison<'_>,
    topic: &PassTopic,
    protection: &Protection,
) -> Result<(TopicLayout, u64), Fault> {
    let captured = topic.tables.iter().filter(|it| it.is_captured).map(|it| it.name.clone());
    let layout = comparison.topic_layouts(captured.collect(), protection.clone())?.pop();
    let mut layout = layout.unwrap_or_else(|| TopicLayout::new(topic.name.clone()));
    for table in &topic.tables {
        if let Some(accepted) =
            table.accepted.clone().filter(|_| !table.is_captured && table.deletes_dropped)
        {
            comparison.add_gone(&mut layout, accepted);
        }
        let is_partitioned = table.is_captured && comparison.source.is_partitioned(&table.name)?;
        layout.keeps_extra_rows |= table.keeps_extra_rows(is_partitioned);
        layout.fields.is_strict |= table.mark.has(Suspicion::Settings);
    }
    layout.kept.clone_from(&topic.kept);
    let tables = layout.tables.iter().filter(|own| !own.is_gone && layout.blocker.is_none());
    let rows = tables.map(|own| comparison.source.rows_estimate(&own.table.name));
    let rows = rows.sum::<Result<_, _>>()?;
    Ok((layout, rows))
}
