//! Which of the differences that a pass finds are to be mended, and which need a person.

use crate::compare::Counts;
use crate::config::{ConnectorConfig, Operation, SnapshotMode};
use crate::engine::heal_protocol::PassTopic;
use crate::model::{Suspicion, keyless_remedy, table_flags};

/// With more rows to send than this, and than this share of the table, it is read whole. A read
/// by keys costs about as much for each row as that share of a whole read does.
const KEYS_MAX: u64 = 4096;
const WHOLE_READ_SHARE: u64 = 20;

/// What a pass knows of its topic, beside the counts.
pub(super) struct Facts {
    pub is_keyless: bool,
    pub may_have_foreign_keys: bool,
    pub has_expired: bool,
    /// How many rows it has listed as kept that no earlier pass had.
    pub newly_kept: u64,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Mending {
    pub sends_stale: bool,
    pub sends_missing: bool,
    pub deletes: bool,
    pub reads_whole: bool,
    /// How many rows that mends.
    pub rows: u64,
    /// Why rows will still differ.
    pub objection: Option<String>,
}

/// Whether the topic is meant to have every row of its tables.
pub(super) fn has_all_rows(config: &ConnectorConfig, topic: &PassTopic) -> bool {
    config.backfill.mode != SnapshotMode::NoData
        && topic.tables.iter().all(|it| config.backfill.includes(&it.name) && !it.may_lack_rows)
}

pub(super) fn decide(
    config: &ConnectorConfig,
    topic: &PassTopic,
    counts: &Counts,
    facts: &Facts,
) -> Mending {
    let suspects = |test: fn(Suspicion) -> bool| {
        topic.tables.iter().any(|it| it.mark.suspicions.iter().any(|&it| test(it)))
    };
    let sends = |operation| !config.records.skipped.contains(&operation);
    let has_all_rows = has_all_rows(config, topic);
    // A row whose record has expired is with the consumers, unless it may have changed since.
    let may_be_expired = facts.has_expired && !suspects(Suspicion::changes_any_row);
    let mut mending = Mending {
        sends_stale: sends(Operation::Update),
        sends_missing: sends(Operation::Create) && has_all_rows && !may_be_expired,
        deletes: sends(Operation::Delete),
        ..Mending::default()
    };
    let has_ghosts = mending.deletes && counts.extra > 0;
    let may_have_moved =
        suspects(|it| matches!(it, Suspicion::Cascaded | Suspicion::Keys | Suspicion::Settings));
    let may_have_come = suspects(|it| it == Suspicion::Anything) || (may_have_moved && has_ghosts);
    let tables = table_flags(topic.tables.iter().map(|it| &it.name));
    if facts.is_keyless {
        let differs = has_ghosts || (mending.sends_missing && counts.missing > 0);
        let objection = differs.then(|| keyless_remedy(&topic.name));
        return Mending { objection, ..Mending::default() };
    } else if has_ghosts && facts.may_have_foreign_keys {
        mending.deletes = false;
        mending.objection = Some(format!(
            "its topic's extra keys may be another connector's; if they are not, run `rowferry verify FILE {tables} --repair --sole-writer`"
        ));
    } else if may_have_come && !has_all_rows && sends(Operation::Create) && counts.missing > 0 {
        mending.deletes &= !may_have_moved;
        mending.objection = Some(format!(
            "its topic never had all its rows, so new ones cannot be told from old; run `rowferry backfill FILE {tables}`"
        ));
    } else if facts.newly_kept > 0 && suspects(Suspicion::removes_rows) {
        mending.objection = Some(format!(
            "{} rows that are gone may have been dropped, and so are kept; to delete them, run `rowferry heal FILE {tables} --delete-kept`",
            facts.newly_kept
        ));
    } else if counts.kept > 0
        && suspects(|it| it == Suspicion::Settings)
        && config.records.columns.protects_any()
    {
        mending.objection = Some(format!(
            "no new mask or exclusion can reach the {} dropped rows that its topic keeps; to delete them, run `rowferry heal FILE {tables} --delete-kept`",
            counts.kept
        ));
    }
    let count = |is_wanted: bool, count: u64| if is_wanted { count } else { 0 };
    let to_send = count(mending.sends_stale, counts.stale)
        + count(mending.sends_missing, counts.missing)
        + counts.split;
    let may_send_all = mending.sends_stale && (mending.sends_missing || counts.missing == 0);
    mending.reads_whole = may_send_all && to_send > KEYS_MAX.max(counts.rows / WHOLE_READ_SHARE);
    mending.rows = to_send + count(mending.deletes, counts.extra);
    mending
}
