//! How far the backfill has read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::stored::{as_pairs, is_default};
use crate::model::{Fault, Key, Position, StoreError, Stored, TableName};

/// The backfill's progress: one value, which is never used to skip a transaction.
///
/// It holds keys of the user's rows, so its `Debug` shows only the phase and the floor.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// The position at which the pipeline's first backfill began.
    pub(crate) p0: Position,
    pub(crate) paused: bool,
    /// Every captured table. One with nothing left to read is done.
    #[serde(with = "as_pairs")]
    pub(crate) tables: BTreeMap<TableName, TableProgress>,
    /// Whether the first backfill has sent its first row.
    pub(crate) sent_first_row: bool,
    /// Discoveries have seen every table up to this id, captured or not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) newest_table: u32,
    /// Whether rows that are kept have been noted since the topics' first records. Not so after a
    /// takeover, a reset, or a start under a release without healing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_whole_history: bool,
}

impl State {
    /// The form to store.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, StoreError> {
        Ok(Self::decode(bytes).map_err(Fault::Halt)?)
    }

    pub(crate) fn is_done(&self) -> bool {
        !self.tables.values().any(TableProgress::has_work)
    }
}

impl Stored for State {
    const NAME: &'static str = "backfill state";
    const VERSION: u32 = 3;

    /// A release that knows no ranges of partitions would take two that end alike for one, and one
    /// that knows no ranges of pages would take their ends for keys.
    fn version(&self) -> u32 {
        let plans = self.tables.values().flat_map(|table| &table.jobs).flat_map(|job| &job.plan);
        let needed = plans.flat_map(|plan| &plan.ranges).map(|range| match range {
            KeyRange { file: Some(_), .. } => 3,
            KeyRange { partition: Some(_), .. } => 2,
            _ => 1,
        });
        needed.fold(1, u32::max)
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = match (self.is_done(), self.paused) {
            (true, _) => "done",
            (false, true) => "paused",
            (false, false) => "reading",
        };
        f.debug_struct("State").field("phase", &phase).field("p0", &self.p0).finish()
    }
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TableProgress {
    /// `None` until a discovery has seen the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Lineage>,
    /// The backfills to run, of which the first is under way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<Job>,
    /// Keys to read again, because their last record lacks a value.
    #[serde(default, rename = "mend", skip_serializing_if = "BTreeSet::is_empty")]
    pub reread: BTreeSet<Key>,
    /// Keys that were found to differ from the topic. Each is read again, and deleted if it is gone.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub repairs: BTreeSet<Key>,
    /// Only read: the first release kept these here. See [`DeliveredKeys`](super::DeliveredKeys).
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub delivered: BTreeSet<Key>,
    /// A backfill was cancelled before it had waited for writers that the stream does not tell of.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unawaited_writers: bool,
    /// During a new table's first load: the log before this has its inserts, and nothing else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inserts_only_before: Option<Position>,
    /// It had rows before it was published, and the server's counts may yet show a missed change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_missed: bool,
    /// Only to be shown. `None` if none has ended, or an earlier release or a takeover saw it end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_backfill: Option<LastBackfill>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastBackfill {
    pub outcome: BackfillOutcome,
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BackfillOutcome {
    Copied,
    /// Only the rows that met a request's filter were sent.
    Filtered,
    /// By an operator, or because it could not be carried out.
    Cancelled,
    /// The settings left the table's existing rows out.
    Skipped,
}

impl LastBackfill {
    pub const SKIPPED: Self = Self { outcome: BackfillOutcome::Skipped, rows: 0 };
}

impl TableProgress {
    pub fn has_work(&self) -> bool {
        !self.jobs.is_empty() || !self.reread.is_empty() || !self.repairs.is_empty()
    }

    pub fn is_in_first_load(&self) -> bool {
        self.jobs.first().is_some_and(|job| job.reason.is_first_load())
    }

    /// How many of its backfills have been asked for.
    pub fn requests(&self) -> usize {
        self.jobs.iter().filter(|job| job.reason.is_requested()).count()
    }

    /// A requested backfill with this filter that has not begun, and so can stand for another.
    pub fn waiting_request(&mut self, filter: Option<&str>) -> Option<&mut Job> {
        let mut waiting = self.jobs.iter_mut().skip(1);
        waiting.find(|job| job.reason.is_requested() && job.filter.as_deref() == filter)
    }

    /// The single keys that can be read now. Repairs wait for the writers that a job waits for, as
    /// the stream will not tell of what those wrote.
    pub fn keys_to_read(&self) -> impl Iterator<Item = &Key> {
        let may_repair = !self.jobs.iter().any(|job| job.await_writers && job.plan.is_none());
        let reread =
            self.reread.iter().filter(move |key| !(may_repair && self.repairs.contains(key)));
        self.repairs.iter().take_while(move |_| may_repair).chain(reread)
    }
}

/// The catalog's facts about a table that change when its rows change without being logged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// Changes when another table takes the name.
    pub table: u32,
    /// Changes when the table leaves the publication and returns, or its row filter changes.
    pub membership: u64,
    /// Changes when the table's rows are rewritten, for whatever reason.
    pub file: u32,
    /// Changes when any column is altered.
    pub columns: u64,
    /// Changes when the unique keys do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped_columns: u32,
    /// How many enum labels and composite fields its columns' types have, and a hash of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<(u64, u64)>,
    /// How many of its columns were added with a default, in it or in its partitions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filled_columns: u64,
    /// Changes when the options of a publication that has it do.
    pub publication_options: u64,
    /// Whether it is published by name, in which case it cannot be made unlogged.
    pub is_listed: bool,
    /// Whether its publications leave out truncates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hides_truncates: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<Partition>,
    /// Former partitions whose changes the log still holds, and names as their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departed: Vec<u32>,
    /// Whether it is itself a partition, captured under its own name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_partition: bool,
    /// Whether two rows can share a key inside a transaction.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_deferrable_key: bool,
    /// The server's count of updates and deletes, for a table that publishes only inserts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpublished_writes: Option<u64>,
}

/// A table that holds some of another's rows, be it a declared partition or one that inherits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub id: u32,
    pub file: u32,
    /// Changes when it is detached and attached again.
    pub attachment: u64,
    /// As [`Lineage::membership`], for one that is published by itself. The rest is only for those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub membership: Option<u64>,
    /// Changes when it has had updates or deletes that the log does not carry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unpublished_writes: u64,
    /// Whether the server's counts may yet show a change from before it was published.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_new: bool,
    /// Of a new one: whether the log has carried every insert, so that it need not be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_all_inserts: bool,
}

/// One backfill of one table.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub reason: Reason,
    /// A condition in the source's SQL that rows must meet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// The one partition to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    /// Whether the table joined the publication under transactions that may still be open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub await_writers: bool,
    /// It refills a keyless table's lost topic, and stands for changes that were kept from that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub covers_changes: bool,
    pub rows_estimate: u64,
    pub rows_sent: u64,
    /// Only to be shown: its reads have long found the table locked, or its writers unfinished.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_held_up: bool,
    /// `None` until the table has been divided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
}

impl Job {
    pub fn new(reason: Reason, filter: Option<String>, rows_estimate: u64) -> Self {
        let await_writers = matches!(reason, Reason::Added | Reason::Repair);
        let (partition, rows_sent, is_held_up, plan) = (None, 0, false, None);
        Self {
            reason,
            filter,
            partition,
            await_writers,
            covers_changes: false,
            rows_estimate,
            rows_sent,
            is_held_up,
            plan,
        }
    }

    /// Whether every range has been read and applied.
    pub fn is_read(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.ranges.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    /// The table was there at the first start.
    Initial,
    /// The table appeared later.
    Added,
    /// Its topic may lack rows that the log did not carry.
    Repair,
    /// A signal with this id asked for it.
    Requested(String),
}

impl Reason {
    /// Whether this is the table's first backfill, so that its topic has none of the existing rows.
    pub fn is_first_load(&self) -> bool {
        matches!(self, Self::Initial | Self::Added)
    }

    pub fn is_requested(&self) -> bool {
        matches!(self, Self::Requested(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The key's columns, types and collations. The ranges mean nothing under any other.
    pub key_shape: String,
    /// What is left to read. A range is removed with its last chunk.
    pub ranges: Vec<KeyRange>,
}

impl Plan {
    /// Moves the cursor of the range that ends as `read` does, or with none, finishes the range.
    pub fn advance(&mut self, read: &KeyRange, cursor: Option<Key>) {
        let is_same =
            |range: &KeyRange| range.partition == read.partition && range.through == read.through;
        let Some(index) = self.ranges.iter().position(is_same) else { return };
        match cursor {
            Some(cursor) => self.ranges[index].after = Some(cursor),
            None => drop(self.ranges.remove(index)),
        }
    }
}

/// What one chunk does to the job that is under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Advance {
    pub table: TableName,
    pub rows: u64,
    /// The arguments of [`Plan::advance`]. A keyless table has no range.
    pub range: Option<KeyRange>,
    pub cursor: Option<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyRange {
    /// The cursor: every row up to and including this key has been dealt with.
    pub after: Option<Key>,
    /// The range's last key, inclusive.
    pub through: Key,
    /// The one partition that it covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    /// Set if the rows are read in the order in which this file of the table has them. The bounds
    /// are then places in it, and any update may move a row past the cursor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<u32>,
}

impl KeyRange {
    /// The ranges that end at these keys, each beginning after the one before.
    pub fn ending_at(ends: Vec<Key>, partition: Option<u32>) -> impl Iterator<Item = Self> {
        let mut last = None;
        ends.into_iter().map(move |through| Self {
            after: last.replace(through.clone()),
            through,
            partition,
            file: None,
        })
    }
}
