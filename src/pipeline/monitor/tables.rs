//! Each table's backfill and blockers, as health and `status` show them.

use serde::{Deserialize, Serialize};

use crate::model::{Blocker, LastBackfill, State, Status, TableName, TableProgress};

#[derive(Serialize)]
pub(crate) struct TableStatus {
    pub table: String,
    pub backfill: BackfillPhase,
    pub rows_sent: Option<u64>,
    pub rows_estimate: Option<u64>,
    /// `done` says only that none is under way. This says how the last one ended.
    pub last_backfill: Option<LastBackfill>,
    pub is_held_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BackfillPhase {
    Waiting,
    Reading,
    Done,
}

/// A selected table that is not captured in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Uncaptured {
    pub table: String,
    pub cause: String,
    pub remedy: String,
}

impl Uncaptured {
    pub fn all(status: &Status) -> Vec<Self> {
        let of = |(table, blocker): (&TableName, &Blocker)| Self {
            table: table.to_string(),
            cause: blocker.cause.clone(),
            remedy: blocker.remedy.clone(),
        };
        status.blockers().into_iter().map(of).collect()
    }
}

impl TableStatus {
    pub(super) fn of(name: &TableName, progress: &TableProgress) -> Self {
        let job = progress.jobs.first();
        Self {
            table: name.to_string(),
            backfill: match job {
                None => BackfillPhase::Done,
                Some(job) if job.plan.is_some() || job.rows_sent > 0 => BackfillPhase::Reading,
                Some(_) => BackfillPhase::Waiting,
            },
            rows_sent: job.map(|job| job.rows_sent),
            rows_estimate: job.map(|job| job.rows_estimate).filter(|&rows| rows > 0),
            last_backfill: progress.last_backfill,
            is_held_up: job.is_some_and(|job| job.is_held_up),
        }
    }
}

pub(crate) fn table_statuses(state: &State) -> Vec<TableStatus> {
    state.tables.iter().map(|(name, progress)| TableStatus::of(name, progress)).collect()
}
