//! One run of a pipeline: its start, and the threads that carry changes to Kafka.

mod applier;
pub(super) mod batch_writer;
mod committer;
mod inbox;
mod intake;
mod output;
mod overlap;
mod signals;
pub(super) mod start;
