//! One run of a pipeline: its start, and the threads that carry changes to Kafka.

pub(crate) mod applier;
pub(crate) mod batch_writer;
pub(crate) mod committer;
mod inbox;
pub(crate) mod output;
pub(crate) mod overlap;
pub(crate) mod signals;
pub(crate) mod start;
