//! The health document: how one connector is doing, at one moment. It holds no row value.
//!
//! Workers of different releases read each other's, so every field has a default.

use serde::{Deserialize, Serialize};

use super::healing::{HealingHealth, TopicState};
use super::problem::Problem;
use super::tables::{BackfillPhase, Uncaptured};
use crate::model::{LastBackfill, Status, StoredHalt, TableName};

/// Keeps the document, and the number of metrics, small for any database.
pub(super) const TABLES_MAX: usize = 100;
/// A screenful. The page asks for the rest when it needs them.
pub(super) const LISTED_TABLES_MAX: usize = 20;
const MOVING_INTERVAL_MILLIS: i64 = 2_000;
const IDLE_INTERVAL_MILLIS: i64 = 30_000;
/// A shorter lag is what an idle connector has between two looks at the log.
const NOTABLE_LAG_MILLIS: u64 = 3_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Health {
    /// Times are since 1970.
    pub at_millis: i64,
    pub state: Condition,
    pub since_millis: i64,
    /// Why it is retrying or stalled.
    pub cause: Option<String>,
    /// It outlasts a pause or a stop.
    pub halt: Option<StoredHalt>,
    /// Why it needs attention, the worst first.
    pub attention: Vec<Problem>,
    /// It was only to backfill, and has.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_finished: bool,
    /// It is at rest, and its log and stored state have yet to be looked at.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unexamined: bool,
    /// The last that was committed.
    pub position: Option<String>,
    /// What this process has committed, and how often it has retried.
    pub rows: u64,
    pub bytes: u64,
    pub retries: u64,
    /// Of the two, the one that the database's positions count.
    pub lag_bytes: Option<u64>,
    pub lag_transactions: Option<u64>,
    /// The age of the newest moment of the database that Kafka has whole.
    pub lag_millis: Option<u64>,
    /// The log that the server holds for us, and how much more it will.
    pub retained_bytes: Option<u64>,
    pub room_bytes: Option<u64>,
    /// For how much longer it is sure to, if it has a limit in time.
    pub room_seconds: Option<u64>,
    /// Set once over half of either limit is used.
    pub log_warning: Option<String>,
    /// The disk that large transactions and keyless tables take.
    pub spilled_bytes: u64,
    /// How long the last commit took.
    pub commit_millis: Option<u64>,
    pub backfill: BackfillHealth,
    #[serde(skip_serializing_if = "HealingHealth::is_empty")]
    pub healing: HealingHealth,
    #[serde(skip_serializing_if = "TableList::is_empty")]
    pub listing: TableList,
    #[serde(flatten)]
    pub concerns: Concerns,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Condition {
    Starting,
    Streaming,
    Retrying,
    Stalled,
    Halted,
    #[default]
    Stopped,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BackfillHealth {
    pub paused: bool,
    pub tables_total: usize,
    pub tables_left: usize,
    /// When it last moved, if it should be moving.
    pub moved_at_millis: Option<i64>,
    /// Those that are being read come first, and those that are done last.
    pub tables: Vec<TableBackfill>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableBackfill {
    pub table: String,
    pub phase: BackfillPhase,
    pub rows_sent: u64,
    /// Zero if unknown.
    pub rows_estimate: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_backfill: Option<LastBackfill>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_held_up: bool,
}

/// Those that need attention come first, and then those that are being worked on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TableList {
    pub tables: Vec<TableEntry>,
    /// Whether the limit has left any out.
    pub has_more: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableEntry {
    /// Its `cause` also says why a table has not been compared, or what "equal" leaves out.
    #[serde(flatten)]
    pub topic: TopicState,
    /// `None` for a table that is not captured.
    pub backfill: Option<TableBackfill>,
    /// Why it is not captured in full.
    pub uncaptured: Option<String>,
}

/// The problems that need an operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Concerns {
    pub uncaptured_tables: usize,
    pub uncaptured: Vec<Uncaptured>,
    pub drifted_tables: usize,
    pub drift: Vec<Concern>,
    /// The schema changes to accept.
    pub blocked: Vec<Concern>,
    pub refused_signal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Concern {
    pub table: String,
    pub cause: String,
}

impl Condition {
    pub const ALL: [Self; 6] = [
        Self::Starting,
        Self::Streaming,
        Self::Retrying,
        Self::Stalled,
        Self::Halted,
        Self::Stopped,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Streaming => "streaming",
            Self::Retrying => "retrying",
            Self::Stalled => "stalled",
            Self::Halted => "halted",
            Self::Stopped => "stopped",
        }
    }
}

impl Health {
    /// Whether to publish it: a new state at once, moving figures soon, and the rest now and then.
    pub fn is_news(&self, published: &Self) -> bool {
        let is_new_state = (self.state, &self.cause, &self.halt, &self.concerns)
            != (published.state, &published.cause, &published.halt, &published.concerns)
            || (&self.log_warning, &self.attention, self.is_unexamined)
                != (&published.log_warning, &published.attention, published.is_unexamined);
        let lags = self.state != Condition::Halted
            && self.state != Condition::Stopped
            && self.lag_millis.max(published.lag_millis) >= Some(NOTABLE_LAG_MILLIS);
        let figures =
            |health: &Self| (health.rows, health.retries, health.retained_bytes.is_some());
        let has_moved = lags
            || figures(self) != figures(published)
            || self.backfill != published.backfill
            || self.healing != published.healing
            || self.listing != published.listing;
        let interval = if has_moved { MOVING_INTERVAL_MILLIS } else { IDLE_INTERVAL_MILLIS };
        is_new_state || !(0..interval).contains(&(self.at_millis - published.at_millis))
    }
}

impl BackfillHealth {
    /// The tables that are being read.
    pub fn reading(&self) -> impl Iterator<Item = &TableBackfill> {
        self.tables.iter().filter(|table| table.phase == BackfillPhase::Reading)
    }
}

impl Concerns {
    pub fn of(status: &Status) -> Self {
        let concern = |table: &TableName, cause: &str| Concern {
            table: table.to_string(),
            cause: cause.to_owned(),
        };
        let drift = status.drift.iter().map(|(table, drift)| concern(table, &drift.cause));
        let blocked = status.blocked.iter().filter(|change| !change.accepted);
        let uncaptured = Uncaptured::all(status);
        Self {
            uncaptured_tables: uncaptured.len(),
            uncaptured: uncaptured.into_iter().take(TABLES_MAX).collect(),
            drifted_tables: status.drift.len(),
            drift: drift.take(TABLES_MAX).collect(),
            blocked: blocked.map(|change| concern(&change.table, &change.description)).collect(),
            refused_signal: status.refused_signal.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_state_is_news_at_once_new_rows_soon_and_idleness_rarely() {
        let published = Health { state: Condition::Streaming, ..Health::default() };
        let after = |at_millis| Health { at_millis, lag_bytes: Some(56), ..published.clone() };
        assert!(Health { state: Condition::Stalled, ..after(1) }.is_news(&published));
        assert!(!Health { rows: 1, ..after(1_000) }.is_news(&published));
        assert!(Health { rows: 1, ..after(2_000) }.is_news(&published));
        assert!(Health { lag_millis: Some(9_000), ..after(2_000) }.is_news(&published));
        assert!(!after(29_000).is_news(&published));
        assert!(after(30_000).is_news(&published) && after(-1).is_news(&published));
    }

    #[test]
    fn a_document_of_another_release_can_be_read() {
        let other = r#"{"state": "retrying", "drifted_tables": 1, "later": 1}"#;
        let health: Health = serde_json::from_str(other).unwrap();
        assert_eq!((health.state, health.concerns.drifted_tables), (Condition::Retrying, 1));
    }
}
