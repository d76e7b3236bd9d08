//! The stored form of a checkpoint's `source`. Most of it is PostgreSQL's; MySQL fills in `system`.

use serde::{Deserialize, Serialize};

use crate::model::{Checkpoint, Halt};

/// The database and slot that a position is meaningful in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceIdentity {
    pub system: String,
    pub timeline: u32,
    pub database: String,
    pub slot: String,
    /// Whether we created the slot, and so may drop it.
    pub own_slot: bool,
    /// Whether we created the publication for a slot that was there already. Such a slot's earlier
    /// changes cannot be decoded.
    pub slot_predates_publication: bool,
    /// The publications that are older than the position, and so can be decoded from it.
    pub publications: Vec<String>,
    /// Their ids, once known. One that is dropped and created again has another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub publication_ids: Vec<u32>,
    /// The id of the publication of all tables' inserts, if the stream reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catch_all: Option<u32>,
    /// Whether `INHERITS` children have gone to their root's topic. `None` in the state of a release
    /// that sent none there, not even chunks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merges_children: Option<bool>,
    /// A standby's snapshots know transactions by other ids than a primary's.
    pub standby: bool,
    /// The newest table at the first start. Any newer one was created while we were capturing.
    pub newest_table: u32,
}

impl SourceIdentity {
    pub fn of(checkpoint: &Checkpoint) -> Result<Self, Halt> {
        Ok(checkpoint.source.read::<Option<Self>>()?.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::SourceIdentity;
    use crate::model::{Checkpoint, assert_part_frozen};

    #[test]
    fn the_sources_part_of_a_checkpoint_is_frozen() {
        assert_part_frozen::<Checkpoint, SourceIdentity>("source");
    }
}
