//! All that is known of each table, in one list: its backfill, its healing and what keeps it from
//! flowing.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::backfills::Backfills;
use super::healing::{Committed, Equality, TopicState};
use super::health::TableBackfill;
use super::tables::BackfillPhase;
use crate::config::{ConnectorConfig, conceal};
use crate::kafka::StoredState;
use crate::model::TableName;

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
    /// Its `cause` also says why a table has not been compared.
    #[serde(flatten)]
    pub topic: TopicState,
    /// `None` for a table that is not captured.
    pub backfill: Option<TableBackfill>,
    /// Why it is not captured in full.
    pub uncaptured: Option<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TableQuery {
    /// A part of the name, in any case.
    pub search: String,
    pub limit: usize,
}

impl Default for TableQuery {
    fn default() -> Self {
        Self { search: String::new(), limit: usize::MAX }
    }
}

impl TableList {
    pub fn of_stored(config: &ConnectorConfig, stored: StoredState, query: &TableQuery) -> Self {
        let backfills = stored.state.as_ref().map(Backfills::of).unwrap_or_default();
        Self::of(config, &backfills, &Committed::of(&stored.status, &stored.audits), query)
    }

    /// With no search, it builds no more entries than it gives.
    pub(super) fn of(
        config: &ConnectorConfig,
        backfills: &Backfills,
        Committed { status, audits, .. }: &Committed,
        TableQuery { search, limit }: &TableQuery,
    ) -> Self {
        let incomparable = audits.values().filter(|it| it.obstacle.is_some()).map(|it| &it.table);
        let gone = audits.values().filter(|it| it.absence.is_some()).map(|it| &it.table);
        let ranked = (status.uncaptured.keys().chain(status.unreadable.keys()))
            .chain(status.drift.keys())
            .chain(backfills.held_up())
            .chain(backfills.tables_in(BackfillPhase::Reading))
            .chain(status.marks.keys())
            .chain(backfills.tables_in(BackfillPhase::Waiting))
            .chain(incomparable.filter(|table| backfills.has(table)))
            .chain(backfills.tables_in(BackfillPhase::Done))
            .chain(gone);
        let (search, mut seen) = (search.to_lowercase(), HashSet::new());
        let mut found = ranked
            .filter(|table| search.is_empty() || table.to_string().to_lowercase().contains(&search))
            .filter(|&table| seen.insert(table));
        let entry = |table: &TableName| {
            let (backfill, mut topic) =
                (backfills.get(table), TopicState::of(table, status, audits.get(table)));
            if topic.state == Equality::Uncompared {
                topic.cause = Some(why_uncompared(config, backfills, backfill).to_owned());
            }
            topic.cause = topic.cause.map(|cause| shown(config, &cause));
            let blocker = status.uncaptured.get(table).or(status.unreadable.get(table));
            let uncaptured = blocker.map(|blocker| shown(config, &blocker.cause));
            TableEntry { topic, backfill: backfill.cloned(), uncaptured }
        };
        let tables = found.by_ref().take(*limit).map(entry).collect();
        Self { tables, has_more: found.next().is_some() }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }
}

/// A cause or a remedy without its secrets, and with its commands ready to be pasted.
pub(super) fn shown(config: &ConnectorConfig, text: &str) -> String {
    conceal(&config.invocation.word(text)).into_owned()
}

fn why_uncompared(
    config: &ConnectorConfig,
    backfills: &Backfills,
    backfill: Option<&TableBackfill>,
) -> &'static str {
    match backfill {
        None => "it is not captured",
        Some(backfill) if backfill.phase != BackfillPhase::Done => "its backfill has not ended",
        _ if !config.healing.is_enabled => "healing is turned off",
        _ if config.healing.sweep_interval.is_none() => "sweeps are turned off",
        _ if backfills.is_paused() => "sweeps wait while backfills are paused",
        _ => "no sweep has reached it yet",
    }
}
