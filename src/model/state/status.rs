//! What a pipeline stores beside its progress: accepted tables, drift and the last halt.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::stored::{as_pairs, is_default};
use crate::model::{
    Finding, Halt, HaltCode, Mark, Position, Stored, Subject, SweepPace, Table, TableName, Verdict,
};

/// Stands between the changes that one description lists.
pub(crate) const CHANGES_JOINER: &str = ", and ";

/// The schema under which a table's records were last written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AcceptedTable {
    #[serde(deserialize_with = "table_with_its_key")]
    pub table: Table,
    /// The frontier that it was stored with.
    pub as_of: Position,
}

fn table_with_its_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Table, D::Error> {
    let table = Table::deserialize(deserializer)?;
    let has_key = table.key.iter().all(|&index| index < table.columns.len());
    if has_key { Ok(table) } else { Err(Error::custom("the key is not among the columns")) }
}

impl Stored for AcceptedTable {
    const NAME: &'static str = "table shape";
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Status {
    /// Tables whose topic may differ from them and that need a person, each with the latest cause.
    #[serde(with = "as_pairs")]
    pub drift: BTreeMap<TableName, Drift>,
    /// The halt that ended the last run, until a later one makes progress.
    pub halt: Option<StoredHalt>,
    /// The schema changes that halted the pipeline or were accepted, until they have been let through.
    pub blocked: Vec<BlockedChange>,
    /// The last signal that could not be carried out, and why.
    pub refused_signal: Option<String>,
    /// The selected tables that the last discovery found not to be captured whole.
    #[serde(default, with = "as_pairs", skip_serializing_if = "BTreeMap::is_empty")]
    pub uncaptured: BTreeMap<TableName, Blocker>,
    /// The tables that are to be backfilled, and that the user may not read.
    #[serde(default, with = "as_pairs", skip_serializing_if = "BTreeMap::is_empty")]
    pub unreadable: BTreeMap<TableName, Blocker>,
    /// The tables that are being healed, or wait to be.
    #[serde(default, with = "as_pairs", skip_serializing_if = "BTreeMap::is_empty")]
    pub marks: BTreeMap<TableName, Mark>,
    /// A hash of the settings that shaped the topics' records.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sweep: Option<SweepPace>,
}

impl Status {
    /// Those of the changes in this description that have not been accepted.
    pub fn unaccepted<'a>(&self, table: &TableName, description: &'a str) -> Vec<&'a str> {
        let accepted = self.blocked.iter().filter(|it| it.accepted && it.table == *table);
        let accepted: Vec<_> =
            accepted.flat_map(|it| it.description.split(CHANGES_JOINER)).collect();
        description.split(CHANGES_JOINER).filter(|change| !accepted.contains(change)).collect()
    }

    /// Each selected table that is not captured in full.
    pub fn blockers(&self) -> BTreeMap<&TableName, &Blocker> {
        self.unreadable.iter().chain(&self.uncaptured).collect()
    }
}

/// Why a selected table is not captured in full.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Blocker {
    /// A clause that names the table.
    pub cause: String,
    pub remedy: String,
}

impl Blocker {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    pub fn finding(&self, subject: Subject) -> Finding {
        Finding { verdict: Verdict::Fail, ..Finding::warn(subject, &self.cause, &self.remedy) }
    }

    /// For a missing privilege that the pipeline cannot go on without.
    pub fn denial(&self) -> Halt {
        Halt::new(HaltCode::PermissionDenied, &self.cause, &self.remedy)
    }
}

impl Stored for Status {
    const NAME: &'static str = "status";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Drift {
    pub cause: String,
    pub position: Position,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BlockedChange {
    pub table: TableName,
    /// What changed. Accepting it lets no other change through.
    pub description: String,
    pub accepted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredHalt {
    pub code: String,
    pub cause: String,
    pub remedy: String,
}

impl From<&Halt> for StoredHalt {
    fn from(halt: &Halt) -> Self {
        Self {
            code: halt.code().to_string(),
            cause: halt.cause().to_owned(),
            remedy: halt.remedy().to_owned(),
        }
    }
}

impl From<StoredHalt> for Halt {
    fn from(StoredHalt { code, cause, remedy }: StoredHalt) -> Self {
        Self::new(HaltCode::named(&code), cause, remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_shape_whose_key_is_no_column_is_damaged() {
        let opens = |key| {
            let table = Table { name: TableName::new("s", "t"), columns: Vec::new(), key };
            AcceptedTable::decode(&AcceptedTable { table, as_of: Position::new(1) }.encode())
                .is_ok()
        };
        assert!(opens(vec![]) && !opens(vec![0]));
    }
}
