//! Commit policy: when work becomes a Kafka transaction, and the checkpoint that goes with it.

pub(super) mod batch;
pub(super) mod checkpoint;
pub(super) mod deadline;
pub(super) mod grouping;
mod large;
pub(super) mod split;
