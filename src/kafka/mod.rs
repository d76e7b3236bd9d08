//! Everything that talks to Kafka. All calls block, and every error is a [`Fault`].
//!
//! ```text
//! Cluster ── fence ──▶ Sink ─┬─ rows ──────────────────▶ data topics ─┐ one
//!    │                       └─ owner, status, stores ─▶ state topic ─┘ transaction
//!    ├── read_state ◀─────────────────────────────────── state topic
//!    └── send_signal, signal_reader ◀──────────────────▶ signal topics
//! ```
//!
//! [`Fault`]: crate::model::Fault

mod client;
mod cluster;
mod compacted_log;
mod consume;
mod ffi;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod oauth;
mod sink;
mod state;

#[cfg(test)]
mod tests;

pub(crate) use cluster::Cluster;
pub(crate) use cluster::key_schemas::KeySchemaLookup;
pub(crate) use compacted_log::{Board, Edits, Values};
pub(crate) use consume::group::{Census, Membership};
pub(crate) use consume::partition::{Partition, PartitionReader};
pub(crate) use consume::signals::{SignalReader, SignalRecord};
pub(crate) use consume::topic::{Ending, Spans, TopicClient};
pub(crate) use ffi::Message;
pub(crate) use sink::Sink;
pub(crate) use sink::copier::Copier;
pub(crate) use sink::oversize::{Oversize, SizeLimit};
pub(crate) use state::StoredState;
