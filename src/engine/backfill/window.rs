//! The window of one table: its reads, from the request until the chunk may be emitted.

use std::collections::VecDeque;
use std::time::Duration;

use super::drop_set::DropSet;
use super::keyless::HeldChanges;
use super::visibility::Visibility;
use crate::engine::guard::Guard;
use crate::model::{
    Change, Chunk, Key, KeyRange, Plan, Position, Snapshot, Transaction, TransactionSet,
};

/// Each step looks at all lanes, and a table can have a range for each of thousands of partitions.
const LANES_PER_READER_MAX: usize = 8;

/// Tracking starts when a window opens. Transactions delivered before that left no keys, so no
/// read starts until they are visible; those delivered after it are tracked, and judged against
/// each chunk's snapshot.
pub(super) struct Window {
    pub epoch: u64,
    /// The untracked transactions that are not yet known to be visible.
    must_see: TransactionSet,
    /// Every read, waiting or still to come, sees at least what this does.
    floor: Snapshot,
    pub lanes: Vec<Lane>,
    /// The ranges that wait for a lane, the next one last.
    pub later: Vec<KeyRange>,
    pub drop_set: DropSet,
    pub held: HeldChanges,
    /// Whether the accepted schema is younger than the window, and so perhaps than its chunks.
    pub schema_changed: bool,
    pub rows_max: usize,
    /// Discards since a chunk last left.
    pub discards: u32,
    pub delayed_until: Duration,
    /// Since when every read has found the table busy.
    pub busy_since: Option<Duration>,
}

/// One sequence of reads, such as a key range's. Its chunks are emitted in order.
pub(super) struct Lane {
    pub work: Work,
    pub exhausted: bool,
    pub reading: Option<Reading>,
    pub waiting: VecDeque<Chunk>,
    /// When it last had a reader, as a count of all reads.
    pub last_turn: u64,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Work {
    Plan,
    /// The range's cursor here is the reader's, ahead of the stored one by the waiting chunks.
    Range(KeyRange),
    Whole,
    /// The keys last asked for.
    Reread(Vec<Key>),
}

pub(super) struct Reading {
    /// The latest snapshot when the read was asked for.
    pub floor: Snapshot,
    pub rows_max: usize,
}

impl Lane {
    pub fn new(work: Work) -> Self {
        Self { work, exhausted: false, reading: None, waiting: VecDeque::new(), last_turn: 0 }
    }

    pub fn is_reread(&self) -> bool {
        matches!(self.work, Work::Reread(_))
    }
}

impl Window {
    pub fn new(epoch: u64, visibility: &Visibility, rows_max: usize) -> Self {
        let must_see = Guard::Visibility.holds().then(|| visibility.unseen().clone());
        Self {
            epoch,
            must_see: must_see.unwrap_or_default(),
            floor: visibility.latest().clone(),
            lanes: vec![Lane::new(Work::Reread(Vec::new()))],
            later: Vec::new(),
            drop_set: DropSet::default(),
            held: HeldChanges::default(),
            schema_changed: false,
            rows_max,
            discards: 0,
            delayed_until: Duration::ZERO,
            busy_since: None,
        }
    }

    /// Sets the job's lanes from its stored progress.
    pub fn follow(&mut self, plan: Option<&Plan>, readers: usize) {
        self.lanes.retain(Lane::is_reread);
        self.lanes.extend(plan.is_none().then(|| Lane::new(Work::Plan)));
        let mut ranges = plan.iter().flat_map(|plan| &plan.ranges).cloned();
        let first = ranges.by_ref().take(readers * LANES_PER_READER_MAX);
        self.lanes.extend(first.map(Work::Range).map(Lane::new));
        self.later = ranges.rev().collect();
    }

    /// Gives each lane whose range has been read and emitted the next range.
    pub fn reuse_lanes(&mut self) {
        let is_free = |lane: &&mut Lane| {
            matches!(lane.work, Work::Range(_)) && lane.exhausted && lane.waiting.is_empty()
        };
        for lane in self.lanes.iter_mut().filter(is_free) {
            let Some(range) = self.later.pop() else { return };
            *lane = Lane::new(Work::Range(range));
        }
    }

    pub fn may_read(&self, now: Duration) -> bool {
        !self.awaits_visibility() && self.delayed_until <= now
    }

    pub fn awaits_visibility(&self) -> bool {
        !self.must_see.is_empty()
    }

    pub fn waiting_chunks(&self) -> usize {
        self.lanes.iter().map(|lane| lane.waiting.len()).sum()
    }

    pub fn has_reads(&self) -> bool {
        self.lanes.iter().any(|lane| lane.reading.is_some() || !lane.waiting.is_empty())
    }

    pub fn track(&mut self, transaction: &Transaction, change: &Change, emitted: bool) {
        if self.floor.sees(transaction.id) {
            return;
        }
        if change.table.key.is_empty() {
            self.held.push(transaction, change);
        } else {
            self.drop_set.touch(transaction.id, change, emitted);
        }
    }

    /// Takes in the latest snapshot, and forgets what no chunk needs any more.
    pub fn observe(&mut self, latest: &Snapshot) {
        self.must_see.remove_seen(latest);
        let floors = self.lanes.iter().flat_map(|lane| {
            let waiting = lane.waiting.iter().map(|chunk| &chunk.snapshot);
            waiting.chain(lane.reading.as_ref().map(|reading| &reading.floor))
        });
        let floor =
            floors.chain([latest]).min_by_key(|snapshot| snapshot.recency()).unwrap_or(latest);
        if *floor != self.floor {
            self.floor = floor.clone();
            self.drop_set.trim(&self.floor);
            self.held.trim(&self.floor);
        }
    }

    /// A lane whose next chunk the stream has caught up with.
    pub fn ready_lane(&self, frontier: Position) -> Option<usize> {
        let is_ready =
            |chunk: &Chunk| frontier >= chunk.high_watermark || !Guard::HighWatermark.holds();
        self.lanes.iter().position(|lane| lane.waiting.front().is_some_and(is_ready))
    }
}
