//! What is stored about healing: the tables that wait for it, and what comparisons have found.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::stored::is_default;
use crate::model::{Stored, TableName};

/// What may have happened to a table's rows without being logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Suspicion {
    /// Probably nothing, as at a sweep.
    Unsure,
    /// A pass has mended it, and may have left some ghosts to the next.
    Repaired,
    /// Its definition was altered. The catalog can tell whether that matters.
    Altered,
    /// The same, and a column of a name that its records have may come back empty.
    ColumnDropped,
    /// Rows have other values.
    Values,
    /// Rows were deleted, or lost a value. This can recur with every transaction.
    Deletes,
    /// A cascade may have moved rows to other keys. This can recur too.
    Cascaded,
    Truncated,
    /// Rows have other values, and perhaps other keys.
    Keys,
    /// The same, because the connector's settings have changed.
    Settings,
    /// Rows were added, changed or removed.
    Anything,
    /// Rows left in a way that is often retention, as with a partition.
    Dropped,
    /// Every partition has a new file. Unless the whole table was truncated, that is as `Dropped`.
    PartitionsRewritten,
    /// It was out of our sight. If it has partitions, that is as `Dropped`.
    Unwatched,
    /// The table itself has left.
    Absent(Absence),
    /// An operator has asked for a comparison.
    Asked,
    /// An operator has asked for the kept rows to be deleted.
    DeleteKept,
    /// An operator has let changes be left out that cannot be decoded. It comes with `Anything`.
    Undecoded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Absence {
    /// Dropped or renamed. It had this [`Lineage::table`](crate::model::Lineage::table).
    Dropped(u32),
    /// It may still exist, out of our sight.
    Uncaptured,
}

impl Suspicion {
    /// Whether a key that was found to have no row may have one again, or may have to be kept.
    /// Cascades may never pause, so a row that one moves to such a key is left to the next pass.
    pub fn voids_deletes(self) -> bool {
        use Suspicion::*;
        !matches!(self, Unsure | Repaired | Altered | Values | Deletes | Cascaded | Truncated)
    }

    /// Whether keys may have lost their rows, in a way that calls for deletes.
    pub fn removes_rows(self) -> bool {
        use Suspicion::*;
        matches!(self, Deletes | Cascaded | Truncated | Keys | Settings | Anything)
    }

    /// Whether a row that the topic has no record of may have changed.
    pub fn changes_any_row(self) -> bool {
        use Suspicion::*;
        matches!(self, Values | Cascaded | Keys | Settings | Anything | Asked)
    }
}

/// Says that a table's topic is to be compared with it, and mended. It commits with the change
/// that called for it, and is all that healing needs to survive a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// The latest, as a clause about the table.
    pub cause: String,
    pub suspicions: BTreeSet<Suspicion>,
    /// Columns that only the topic's latest records have. They can spare a comparison.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_columns: Vec<String>,
}

impl Mark {
    pub fn is_only_altered(&self) -> bool {
        self.suspicions.iter().eq([&Suspicion::Altered])
    }

    pub fn has(&self, suspicion: Suspicion) -> bool {
        self.suspicions.contains(&suspicion)
    }

    pub fn absence(&self) -> Option<Absence> {
        self.suspicions.iter().find_map(|suspicion| match suspicion {
            Suspicion::Absent(absence) => Some(*absence),
            _ => None,
        })
    }

    /// Whether rows may have been dropped that the topic is to keep.
    pub fn has_dropped_rows(&self) -> bool {
        self.has(Suspicion::Dropped)
            || self.absence().is_some()
            || (self.has(Suspicion::PartitionsRewritten) && !self.has(Suspicion::Truncated))
    }
}

/// What comparisons have found of one table. Each table has a record of its own in the state topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Audit {
    pub table: TableName,
    /// When it was last compared, or found impossible to compare. Times are since 1970.
    pub compared_at_millis: Option<i64>,
    /// When the last comparison began that found nothing to mend.
    pub equal_at_millis: Option<i64>,
    /// Why the last comparison could not be made, or could not mend what it found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub obstacle: Option<String>,
    /// Whether the rows that the topic had beyond the table's have once been deleted or listed as kept.
    pub has_baseline: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: Kept,
    /// Rows were dropped that `kept` does not list, so any extra row may be one of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_extra_rows: bool,
    /// The topics that kept rows of it when it was routed away from them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub former_topics: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub absence: Option<Absence>,
    /// Its records may have a value under a name that a new column takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_dropped_columns: bool,
    /// An operator has accepted that the topic lacks rows, or cannot be mended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_dismissed: bool,
}

impl Audit {
    pub fn new(table: TableName) -> Self {
        Self {
            table,
            compared_at_millis: None,
            equal_at_millis: None,
            obstacle: None,
            has_baseline: false,
            kept: Kept::default(),
            keeps_extra_rows: false,
            former_topics: BTreeSet::new(),
            absence: None,
            has_dropped_columns: false,
            is_dismissed: false,
        }
    }
}

impl Stored for Audit {
    const NAME: &'static str = "audit";
}

/// The dropped rows that a topic keeps, by the offsets of their last records. Keys would take
/// unbounded room, and a key that gets a new record leaves these ranges by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub topic: String,
    pub rows: u64,
    /// By partition: the first and last offset of each range, in order.
    pub offsets: BTreeMap<i32, Vec<(i64, i64)>>,
}

impl Kept {
    pub fn contains(&self, partition: i32, offset: i64) -> bool {
        let ranges = self.offsets.get(&partition).map_or(&[][..], Vec::as_slice);
        let next = ranges.get(ranges.partition_point(|&(_, last)| last < offset));
        next.is_some_and(|&(first, _)| first <= offset)
    }
}

/// Spaces the sweeps out, across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SweepPace {
    /// When the last one ended, or else when healing first ran.
    pub since_millis: i64,
    /// `None` until there has been one.
    pub rest_millis: Option<u64>,
}
