//! Whether retention or compaction has taken records that a replay needs.

use std::collections::{BTreeMap, HashSet};

use super::AsOf;
use crate::commands::topics::bounds::offsets_from;
use crate::compare::reading::Place;
use crate::kafka::{Spans, TopicClient};
use crate::model::{Fault, Halt, HaltCode};
use crate::runtime::now_millis;

/// How much memory the search for a repeated key may take, over all partitions.
const KEYS_BYTES_MAX: usize = 32 << 20;
const KEY_OVERHEAD_BYTES: usize = 64;

pub(super) fn report(loss: Option<String>, allows_gaps: bool) -> Result<(), Halt> {
    match loss {
        None => {}
        Some(cause) if allows_gaps => tracing::warn!("the result may not be whole: {cause}"),
        Some(cause) => {
            let remedy = "choose a range that is whole, or add --allow-gaps to use what is left";
            return Err(Halt::new(HaltCode::RangeDamaged, cause, remedy));
        }
    }
    Ok(())
}

/// `needed` gives the first offset that is wanted of a partition.
pub(super) fn by_retention(
    topic: &str,
    extent: &Spans,
    needed: impl Fn(i32) -> i64,
) -> Option<String> {
    let (partition, span) = extent.iter().find(|(index, span)| span.start > needed(**index))?;
    let first = span.start;
    Some(format!("topic {topic}, partition {partition} has lost its records before offset {first}"))
}

/// The part of a compacted topic that `min.compaction.lag.ms` has kept the cleaner away from.
pub(super) struct Uncompacted {
    since_millis: i64,
    /// The first offset of each partition.
    starts: BTreeMap<i32, i64>,
}

impl Uncompacted {
    /// `None` if the topic is not compacted.
    pub fn of(client: &TopicClient, topic: &str, extent: &Spans) -> Result<Option<Self>, Fault> {
        let Some(lag) = client.compaction_lag_millis(topic)? else { return Ok(None) };
        let since_millis = now_millis().saturating_sub(lag).max(0);
        let starts = offsets_from(client, topic, extent, since_millis)?;
        Ok(Some(Self { since_millis, starts }))
    }

    /// Whether no record from this time on can have been removed.
    pub fn covers_time(&self, millis: i64) -> bool {
        millis >= self.since_millis
    }

    fn covers(&self, partition: i32, offset: i64) -> bool {
        self.starts.get(&partition).is_some_and(|&start| start <= offset)
    }

    /// For a copy, which needs every record of its spans.
    pub fn loss(&self, topic: &str, spans: &Spans) -> Option<String> {
        let (partition, _) =
            spans.iter().find(|(index, span)| !self.covers(**index, span.start))?;
        let start = self.starts.get(partition)?;
        Some(format!(
            "topic {topic} is compacted, and partition {partition} may have lost records before offset {start}"
        ))
    }
}

/// Finds whether compaction may have removed a row that a replay of the past needs.
///
/// Compaction removes a record only for a later one of its key, so the latest rows are always
/// whole. Earlier ones are whole if no offset is missing, or if compaction has not come so far, as
/// its lag or a repeated key shows. A transaction's marker leaves the same gap as a removed record.
pub(super) struct Compaction {
    /// Those that are not yet known to be safe.
    partitions: BTreeMap<i32, Watched>,
    keys_bytes: usize,
}

#[derive(Default)]
struct Watched {
    next: i64,
    end: i64,
    uncompacted_from: i64,
    has_gap: bool,
    keys: HashSet<Vec<u8>>,
}

impl Compaction {
    pub fn new(uncompacted: Option<&Uncompacted>, extent: &Spans, as_of: &AsOf) -> Self {
        let uncompacted =
            uncompacted.filter(|it| !matches!(as_of, AsOf::Time(at) if it.covers_time(*at)));
        let watched = extent.iter().filter_map(|(&partition, span)| {
            let uncompacted_from = *uncompacted?.starts.get(&partition)?;
            let (next, end) = (span.start, span.end);
            let watched = Watched { next, end, uncompacted_from, ..Watched::default() };
            (uncompacted_from > next).then_some((partition, watched))
        });
        Self { partitions: watched.collect(), keys_bytes: 0 }
    }

    /// `key` is `None` for the first record past the cutoff.
    pub fn note(&mut self, place: Place, key: Option<&[u8]>) {
        let Some(watched) = self.partitions.get_mut(&place.partition) else { return };
        watched.has_gap |= place.offset != watched.next;
        watched.next = place.offset + 1;
        let Some(key) = key else { return watched.end = i64::MAX };
        if place.offset >= watched.uncompacted_from || watched.keys.contains(key) {
            self.partitions.remove(&place.partition);
        } else if self.keys_bytes < KEYS_BYTES_MAX {
            self.keys_bytes += key.len() + KEY_OVERHEAD_BYTES;
            watched.keys.insert(key.to_vec());
        }
    }

    pub fn loss(&self, topic: &str, spans: &Spans, as_of: &AsOf) -> Option<String> {
        let is_unsafe = |(partition, watched): &(&i32, &Watched)| {
            let end = spans.get(partition).map_or(0, |span| span.end);
            let is_by_offset = matches!(as_of, AsOf::Offsets(_));
            end < watched.end && (watched.has_gap || (is_by_offset && watched.next < end))
        };
        let (partition, _) = self.partitions.iter().find(is_unsafe)?;
        Some(format!(
            "topic {topic} is compacted, and partition {partition} may have lost rows that changed later"
        ))
    }
}
