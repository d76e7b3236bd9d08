//! The keys of the events that the stream has sent during an outbox's first backfill.

use serde::{Deserialize, Serialize};

use crate::model::{Stored, TableName};

/// One page of them, as they can be too many for the State.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeliveredKeys {
    pub table: TableName,
    /// Counts the table's records from zero.
    pub page: usize,
    /// The first 16 bytes of each packed key's SHA-256, joined and in Base64. Empty in a commit
    /// that deletes the record.
    pub digests: String,
}

impl Stored for DeliveredKeys {
    const NAME: &'static str = "delivered keys";
}
