//! Requests to a running pipeline, and the notices that it gives of its backfills.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Drift, Key, Reason, TableName};

/// A request, whichever channel it came by.
#[derive(Clone, Debug)]
pub(crate) struct Signal {
    pub id: String,
    pub action: SignalAction,
}

#[derive(Clone, Debug)]
pub(crate) enum SignalAction {
    /// Backfill every table that a selector matches; the first to match gives its filter.
    Backfill(Vec<Selector>),
    /// Cancel the backfills of these tables, or with no selector, of all.
    Cancel(Vec<Selector>),
    Pause,
    Resume,
    /// Let this schema change through, or with none, the one that halted the pipeline at the table.
    Accept {
        table: TableName,
        change: Option<String>,
    },
    Heal {
        tables: Vec<TableName>,
        action: HealAction,
    },
    /// Send these keys' rows again, and a delete for each that has none.
    Repair {
        table: TableName,
        keys: Vec<Key>,
    },
    /// The topic has been found equal to the table since this drift was noted.
    Verified {
        table: TableName,
        drift: Drift,
    },
    /// A signal that could not be understood, with the reason.
    Invalid(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HealAction {
    /// Compare and mend now, and clear any drift once the topic is equal.
    Compare,
    /// The same, and delete the dropped rows that the topic keeps.
    DeleteKept,
    /// Clear the drift, and take the topic as it is.
    Dismiss,
}

#[derive(Clone)]
pub(crate) struct Selector {
    /// The name or pattern as it was written.
    pub text: String,
    pub matches: Arc<dyn Fn(&TableName) -> bool + Send + Sync>,
    /// Set if it can match no other table.
    pub only: Option<TableName>,
    /// A condition in the source's SQL. It can quote row values.
    pub filter: Option<String>,
}

impl Selector {
    pub fn exactly(name: TableName, filter: Option<String>) -> Self {
        let (text, only) = (name.to_string(), Some(name.clone()));
        Self { text, matches: Arc::new(move |table| *table == name), only, filter }
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Selector({})", self.text)
    }
}

/// A notification of progress, for the backfills that share a reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Notice {
    pub reason: Reason,
    pub step: NoticeStep,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NoticeStep {
    Started {
        tables: Vec<TableName>,
    },
    TableDone {
        table: TableName,
        rows: u64,
    },
    Paused,
    Resumed,
    /// Cancelled or refused.
    Aborted {
        tables: Vec<TableName>,
        cause: String,
    },
    Completed,
}
