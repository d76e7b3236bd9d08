//! Each table's backfill and blockers, as health and `status` show them.

use serde::{Deserialize, Serialize};

use crate::model::{Blocker, State, Status, TableName, TableProgress};

#[derive(Serialize)]
pub(crate) struct TableStatus {
    pub table: String,
    pub backfill: BackfillPhase,
    pub rows_sent: Option<u64>,
    pub rows_estimate: Option<u64>,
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
                Some(job) if job.plan.is_some() => BackfillPhase::Reading,
                Some(_) => BackfillPhase::Waiting,
            },
            rows_sent: job.map(|job| job.rows_sent),
            rows_estimate: job.map(|job| job.rows_estimate).filter(|&rows| rows > 0),
        }
    }
}

pub(crate) fn table_statuses(state: &State) -> Vec<TableStatus> {
    state.tables.iter().map(|(name, progress)| TableStatus::of(name, progress)).collect()
}
