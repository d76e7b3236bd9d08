//! Everything that talks to Kafka. All calls block, and every error is a [`Fault`].
//!
//! ```text
//! Cluster ── fence ──▶ Sink ─┬─ rows ──────────────────▶ data topics ─┐ one
//!    │                       └─ checkpoint, State, … ──▶ state topic ─┘ transaction
//!    ├── read_state ◀─────────────────────────────────── state topic
//!    └── send_signal, signal_reader ◀──────────────────▶ signal topics
//! ```
//!
//! Each part uses only those after it: `cluster` and `compacted_log`, `sink`, `state`, `consume`,
//! `client`, `ffi`, `tokens`.
//!
//! [`Fault`]: crate::model::Fault

mod client;
mod cluster;
mod compacted_log;
mod consume;
mod ffi;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod sink;
mod state;
mod tokens;

#[cfg(test)]
mod tests;

pub(crate) use client::Spans;
pub(crate) use cluster::{Cluster, KeySchemaLookup, TopicContents};
pub(crate) use compacted_log::{CompactedLog, Edits, Values};
pub(crate) use consume::{
    Ending, GroupAdmin, Membership, Partition, PartitionReader, SignalReader, SignalRecord,
    TopicClient, TopicConsumer,
};
pub(crate) use ffi::Message;
pub(crate) use sink::copier::Copier;
pub(crate) use sink::{Compressed, LostTopics, Oversize, Sink, SizeLimit};
pub(crate) use state::StoredState;
