//! Commit policy: when work becomes a Kafka transaction, and the checkpoint that goes with it.

pub(crate) mod batch;
pub(crate) mod deadline;
pub(crate) mod large;
pub(crate) mod split;
