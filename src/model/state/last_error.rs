//! The fault that an instance is retrying, stored for `status` to show.

use serde::{Deserialize, Serialize};

use crate::model::{Checkpoint, Position, Stored, StoredHalt};

/// It is written outside any transaction, by an instance that may not own the connector. So
/// nothing is ever decided by it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastError {
    /// The fault that is being retried.
    pub cause: String,
    /// When this run of faults began, and when its latest was, since 1970.
    pub since_millis: i64,
    pub at_millis: i64,
    /// How far the instance had delivered, if it had streamed at all.
    pub position: Option<Position>,
    /// The instance has exited.
    pub ended: bool,
    pub halt: Option<StoredHalt>,
}

impl Stored for LastError {
    const NAME: &'static str = "trouble";
}

impl LastError {
    /// Whether the pipeline has made progress since. Reconnecting and then failing at the same
    /// change does not count.
    pub fn is_over(&self, checkpoint: &Checkpoint) -> bool {
        let is_later = |millis: Option<i64>| millis.is_some_and(|millis| millis >= self.at_millis);
        is_later(checkpoint.caught_up_at_millis)
            || (is_later(checkpoint.stored_at_millis) && checkpoint.position > self.position)
    }
}
