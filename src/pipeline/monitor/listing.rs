//! All that is known of each table, in one list: its backfill, its healing and what keeps it from
//! flowing.

use std::collections::HashSet;

use serde::Deserialize;

use super::backfills::Backfills;
use super::healing::{Committed, Equality, TopicState};
use super::health::{TableBackfill, TableEntry, TableList};
use super::tables::BackfillPhase;
use crate::config::{ConnectorConfig, SnapshotMode, conceal};
use crate::kafka::StoredState;
use crate::model::{Audit, BackfillOutcome, TableName};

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
            let note = match topic.state {
                Equality::Uncompared => Some(why_uncompared(config, backfills, backfill)),
                Equality::Equal => exception(audits.get(table), backfill),
                _ => None,
            };
            topic.cause = topic.cause.or(note.map(str::to_owned));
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

/// What healing does not hold against a topic.
fn exception(audit: Option<&Audit>, backfill: Option<&TableBackfill>) -> Option<&'static str> {
    if audit.is_some_and(|audit| audit.is_dismissed) {
        return Some("but for what was dismissed");
    }
    let is_whole = backfill?.last_backfill?.outcome == BackfillOutcome::Copied;
    (!is_whole).then_some("but for any rows that were never sent")
}

fn why_uncompared(
    config: &ConnectorConfig,
    backfills: &Backfills,
    backfill: Option<&TableBackfill>,
) -> &'static str {
    match backfill {
        None => "it is not captured",
        Some(backfill) if backfill.phase != BackfillPhase::Done => "its backfill has not ended",
        _ if config.backfill.mode == SnapshotMode::InitialOnly => "the connector only backfills",
        _ if !config.healing.is_enabled => "healing is turned off",
        _ if config.healing.sweep_interval.is_none() => "sweeps are turned off",
        _ if backfills.is_paused() => "sweeps wait while backfills are paused",
        _ => "no sweep has reached it yet",
    }
}
