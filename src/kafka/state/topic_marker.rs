//! What the state topic stores about a data topic, to notice that it is deleted, replaced or grown.

use serde::{Deserialize, Serialize};

use crate::kafka::ffi::TopicDescription;
use crate::model::{Halt, HaltCode, Stored};

const ACCEPTED: &str = "topic.changes.accepted";

/// Says that a data topic holds committed records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopicMarker {
    /// The cluster's id for the topic; empty if it gives none.
    pub id: String,
    /// How many partitions its keys are spread over.
    pub partitions: i32,
    /// The Avro schema ids that its keys have been written with, the newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key_schemas: Vec<u32>,
}

impl Stored for TopicMarker {
    const NAME: &'static str = "topic marker";
}

impl TopicMarker {
    /// Whether `found` is the topic that this was stored for.
    pub fn is_of(&self, found: &TopicDescription) -> bool {
        if self.id.is_empty() || found.id.is_empty() {
            // Without ids, only a drop in the partition count shows that it was created again.
            return self.partitions <= found.partitions;
        }
        self.id == found.id
    }

    /// The setting's entry that accepts the topic's loss. It holds the old id, so it works only once.
    pub fn loss_token(&self, name: &str) -> String {
        format!("{name}@{}", self.id.get(..8).unwrap_or_default())
    }

    pub fn growth_token(&self, name: &str) -> String {
        format!("{}/{}", self.loss_token(name), self.partitions)
    }

    fn lost(&self, name: &str, how: &str) -> Halt {
        Halt::new(
            HaltCode::TopicMissing,
            format!("topic {name} held this connector's records, and has been {how}"),
            format!(
                "ask for its rows with `rowferry backfill FILE --topic {name}`, add {} to \
                 {ACCEPTED}, then start again",
                self.loss_token(name)
            ),
        )
    }

    pub fn deleted(&self, name: &str) -> Halt {
        self.lost(name, "deleted")
    }

    pub fn replaced(&self, name: &str) -> Halt {
        self.lost(name, "deleted and created again")
    }

    /// The cause and the remedy of a warning, if the topic has partitions that get no keys.
    pub fn unused_partitions(&self, name: &str, found: i32) -> Option<(String, String)> {
        let used = Some(self.partitions).filter(|&used| used < found)?;
        let cause = format!(
            "topic {name} has grown from {used} to {found} partitions, and keys stay in the first {used} to keep their order"
        );
        let token = self.growth_token(name);
        Some((cause, format!("add {token} to {ACCEPTED}, if consumers can bear keys that move")))
    }
}
