//! How far the log and the signal topics have been read.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::stored::as_pairs;
use crate::model::{Fault, Halt, Position, StoreError, Stored, TableName, TransactionSet};

/// A pipeline's only replication position, with the identity of the source it belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The server and the log that the position is meaningful in.
    pub(crate) source: Opaque,
    /// `None` while the first start is setting up the source.
    pub(crate) position: Option<Position>,
    /// What the source needs beside `position` to go on from there, if anything.
    #[serde(default, rename = "binlog", skip_serializing_if = "Option::is_none")]
    pub(crate) resume_token: Option<Opaque>,
    /// The end of the last transaction delivered, which records name in `source.sequence`.
    pub(crate) last_commit: Option<Position>,
    /// Only a source that can be restored without changing its identity sets this.
    #[serde(default, rename = "waymark", skip_serializing_if = "Option::is_none")]
    pub(crate) history_mark: Option<HistoryMark>,
    /// Transactions that were delivered, but that no query has been seen to see yet.
    #[serde(default, skip_serializing_if = "TransactionSet::is_empty")]
    pub(crate) unseen: TransactionSet,
    /// The next offset to read, by signal topic and then by partition.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) signal_offsets: BTreeMap<String, BTreeMap<i32, i64>>,
    /// Set when a pipeline that was only to backfill has done so, and needs the log no more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) retired: bool,
    /// Set from a reset until a new position is stored. The log that was held is to be given up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) afresh: bool,
    /// The part of the next transaction that Debezium delivered before it was taken over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) partly_delivered: Option<PartlyDelivered>,
    /// The transactions after `position` of which a first part has been delivered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) split: Vec<SplitTransaction>,
    /// When this was stored, since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stored_at_millis: Option<i64>,
    /// Everything that the source had committed by this time has been delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) caught_up_at_millis: Option<i64>,
}

impl Checkpoint {
    /// The form to store.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, StoreError> {
        Ok(Self::decode(bytes).map_err(Fault::Halt)?)
    }

    /// Forgets the split transactions that lie before the position. `has_passed` asks the source
    /// about one with a global id.
    pub(crate) fn forget_passed_splits(&mut self, has_passed: impl Fn(&Opaque, &str) -> bool) {
        self.split.retain(|split| match split.global_id.as_ref().zip(self.resume_token.as_ref()) {
            Some((id, token)) => !has_passed(token, id),
            None => Some(split.commit) >= self.position,
        });
    }
}

impl Stored for Checkpoint {
    const NAME: &'static str = "checkpoint";
    const VERSION: u32 = 2;

    /// A release that knows nothing of splits would send their first parts again.
    fn version(&self) -> u32 {
        if self.split.is_empty() { 1 } else { 2 }
    }
}

/// A source transaction that could not fit one Kafka transaction, and how much of it has been
/// delivered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SplitTransaction {
    pub commit: Position,
    /// Its id on every replica, in a log where each may have it at another position.
    #[serde(default, rename = "gtid", skip_serializing_if = "Option::is_none")]
    pub global_id: Option<Arc<str>>,
    /// Tells it from another that a restored server has logged in its place.
    pub committed_at_micros: i64,
    #[serde(with = "as_pairs")]
    pub tables: BTreeMap<TableName, Reached>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_message: Option<Position>,
}

/// How many of a transaction's changes to one table have been delivered. Truncates count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reached {
    pub changes: u64,
    /// The position of the last of them, if changes have one. It shows that a replay has the same
    /// changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
}

impl SplitTransaction {
    pub fn changes(&self) -> u64 {
        self.tables.values().map(|reached| reached.changes).sum()
    }
}

impl fmt::Display for SplitTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.global_id {
            Some(id) => write!(f, "transaction {id}"),
            None if self.commit.is_private() => {
                write!(f, "the transaction after the stored position")
            }
            None => write!(f, "the transaction that commits at {}", self.commit),
        }
    }
}

/// How far Debezium had got inside a transaction. The positions of its changes never fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PartlyDelivered {
    pub xid: u32,
    pub commit: Position,
    /// Its changes before this position have been delivered.
    pub position: Position,
    /// So have the first this many records of its changes at that position.
    pub records: u64,
}

/// Identifies the log that was read, to tell it from a restored one that has the same positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HistoryMark {
    /// The start of the server that we read it from. Until the next, its log cannot change.
    pub server_started_micros: i64,
    /// Changes before this may have been skipped on purpose.
    pub since: Position,
    /// The last transaction that was delivered.
    pub transaction: Option<CommitMark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CommitMark {
    pub commit: Position,
    pub committed_at_micros: i64,
}

/// A part of a checkpoint that only the source which wrote it can read. The rest only stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Opaque(Arc<Option<Map<String, Value>>>);

impl Opaque {
    pub fn new(value: &impl Serialize) -> Self {
        Self(Arc::new(json!(value).as_object().cloned()))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Halt> {
        T::deserialize(json!(self.0)).map_err(|_| Checkpoint::damaged("in the source's part"))
    }
}
