//! What a comparison found for one topic. It holds no key or value.

use std::fmt;

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::layout::TopicLayout;
use crate::kafka::StoredState;
use crate::model::TableName;

#[derive(Clone)]
pub(crate) struct TopicReport {
    pub topic: String,
    pub tables: Vec<TableName>,
    pub outcome: Outcome,
    pub keys_repaired: u64,
    pub after_repair: Option<Outcome>,
    /// Whether retention has removed records from it.
    pub has_expired: bool,
    pub notes: Vec<String>,
    /// What to do about its differences, if no repair can mend them.
    pub remedy: Option<String>,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Outcome {
    Compared(Counts),
    /// It cannot be compared under this configuration.
    Skipped {
        reason: String,
    },
    /// It cannot be compared now.
    Postponed {
        reason: String,
        /// Whether the user may not read all of a table, which no wait will change.
        is_denied: bool,
    },
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Counts {
    pub rows: u64,
    pub missing: u64,
    pub stale: u64,
    pub extra: u64,
    /// Keys that have two encodings or partitions, which a repair cannot join.
    pub split: u64,
    /// Rows that were dropped, and that the topic keeps.
    pub kept: u64,
    /// Rows that differ, but got a record while the comparison ran.
    pub changing: u64,
    /// Rows whose records have the same key as another's.
    pub sharing_keys: u64,
}

impl Outcome {
    pub fn counts(&self) -> Option<&Counts> {
        if let Self::Compared(counts) = self { Some(counts) } else { None }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Compared(it) if it.missing + it.stale + it.extra + it.split > 0 => "different",
            Self::Compared(it) if it.sharing_keys > 0 => "undecided",
            Self::Compared(_) => "equal",
            Self::Skipped { .. } => "skipped",
            Self::Postponed { .. } => "postponed",
        }
    }

    pub fn to_json(&self) -> Json {
        let mut json = json!({"result": self.name()});
        if let (Some(members), Json::Object(rest)) = (json.as_object_mut(), json!(self)) {
            members.extend(rest);
        }
        json
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = match self {
            Self::Compared(counts) => counts,
            Self::Skipped { reason } | Self::Postponed { reason, .. } => {
                return write!(f, "{}, as {reason}", self.name());
            }
        };
        let Counts { rows, missing, stale, extra, split, kept, changing, sharing_keys } = counts;
        write!(f, "{}, {rows} rows: {missing} missing, {stale} stale, {extra} extra", self.name())?;
        let rare = [
            (split, "split over two key encodings or partitions"),
            (kept, "dropped and kept"),
            (changing, "changed meanwhile"),
            (sharing_keys, "share their key"),
        ];
        let mut rare = rare.into_iter().filter(|(count, _)| **count > 0);
        rare.try_for_each(|(count, why)| write!(f, "; {count} {why}"))
    }
}

impl TopicReport {
    pub fn new(layout: &TopicLayout, stored: &StoredState) -> Self {
        // A backfill on request only repeats what a topic has, unless its rows have no key.
        let is_keyless = layout.is_keyless();
        let is_loading = |name: &&TableName| {
            let progress = stored.state.as_ref().and_then(|state| state.tables.get(name));
            let mut jobs = progress.into_iter().flat_map(|progress| &progress.jobs);
            jobs.any(|job| is_keyless || !job.reason.is_requested())
        };
        let outcome = match (layout.blocker.clone(), layout.names.iter().find(is_loading)) {
            (Some(reason), _) => Outcome::Skipped { reason },
            (None, Some(name)) => Outcome::Postponed {
                reason: format!("{name} is being backfilled"),
                is_denied: false,
            },
            (None, None) => Outcome::Compared(Counts::default()),
        };
        let (topic, tables) = (layout.topic.clone(), layout.names.clone());
        let (keys_repaired, after_repair, has_expired, notes, remedy) = Default::default();
        Self { topic, tables, outcome, keys_repaired, after_repair, has_expired, notes, remedy }
    }

    pub fn last(&self) -> &Outcome {
        self.after_repair.as_ref().unwrap_or(&self.outcome)
    }

    pub fn differs(&self) -> bool {
        self.last().name() == "different"
    }

    pub fn is_proven_equal(&self) -> bool {
        self.last().name() == "equal"
    }
}
