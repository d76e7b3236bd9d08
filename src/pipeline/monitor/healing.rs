//! Whether each topic is known to equal its table, as health and `status` show it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Audit, Status, TableName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TopicState {
    pub table: String,
    pub state: Equality,
    /// Why it is being healed, needs a person, or cannot be compared.
    pub cause: Option<String>,
    /// When the last comparison began that found it equal, since 1970.
    pub equal_at_millis: Option<i64>,
    /// The dropped rows that its topic keeps, as far as they have been counted.
    pub kept_rows: u64,
}

/// In the order in which they matter to an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Equality {
    Drifted,
    Healing,
    Incomparable,
    Uncompared,
    Equal,
    /// The table is gone or no longer captured, and its topic keeps its rows.
    Gone,
}

/// Of the captured tables, and of any other that has a mark, drift or kept rows.
pub(crate) fn topic_states<'a>(
    captured: impl Iterator<Item = &'a TableName>,
    status: &'a Status,
    audits: impl Iterator<Item = &'a Audit>,
) -> Vec<TopicState> {
    let named = captured.chain(status.marks.keys()).chain(status.drift.keys());
    let mut tables: BTreeMap<_, _> = named.map(|table| (table, None)).collect();
    for audit in audits {
        if audit.absence.is_some() || tables.contains_key(&audit.table) {
            tables.insert(&audit.table, Some(audit));
        }
    }
    tables.into_iter().map(|(table, audit)| TopicState::of(table, status, audit)).collect()
}

impl TopicState {
    pub(super) fn of(table: &TableName, status: &Status, audit: Option<&Audit>) -> Self {
        let equal_at_millis = audit.and_then(|it| it.equal_at_millis);
        let (state, cause) = match (status.drift.get(table), status.marks.get(table), audit) {
            (Some(drift), ..) => (Equality::Drifted, Some(&drift.cause)),
            (_, Some(mark), _) => (Equality::Healing, Some(&mark.cause)),
            (.., Some(Audit { absence: Some(_), .. })) => (Equality::Gone, None),
            (.., Some(Audit { obstacle: Some(obstacle), .. })) => {
                (Equality::Incomparable, Some(obstacle))
            }
            _ if equal_at_millis.is_some() => (Equality::Equal, None),
            _ => (Equality::Uncompared, None),
        };
        let kept_rows = audit.map_or(0, |it| it.kept.rows);
        Self { table: table.to_string(), state, cause: cause.cloned(), equal_at_millis, kept_rows }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HealingHealth {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_off: bool,
    pub tables_left: usize,
    /// The tables of the large topic that is being compared.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub comparing: Vec<String>,
    /// What the pass that is under way is doing, and how many rows or records it has got through.
    pub stage: Option<String>,
    pub done: u64,
    /// An estimate; zero if there is none.
    pub total: u64,
    /// Those that need attention come first, and then those that were compared longest ago.
    pub tables: Vec<TopicState>,
}

impl HealingHealth {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a running pipeline has committed of healing.
#[derive(Default)]
pub(super) struct Committed {
    pub status: Status,
    pub audits: BTreeMap<TableName, Audit>,
    /// The states that are shown, until the above or the captured tables change.
    pub shown: Option<Vec<TopicState>>,
}

impl Committed {
    pub fn of(status: &Status, audits: &[Audit]) -> Self {
        let audits = audits.iter().map(|audit| (audit.table.clone(), audit.clone())).collect();
        Self { status: status.clone(), audits, shown: None }
    }

    pub fn shown<'a>(
        &'a mut self,
        captured: impl Iterator<Item = &'a TableName>,
        tables_max: usize,
    ) -> &'a [TopicState] {
        self.shown.get_or_insert_with(|| {
            let mut states = topic_states(captured, &self.status, self.audits.values());
            states.sort_by_key(|it| (it.state, it.equal_at_millis));
            states.truncate(tables_max);
            states
        })
    }
}
