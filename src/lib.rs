//! Copies every committed row change of a database into Kafka: exactly once, in whole
//! transactions, with existing rows backfilled while the stream runs.
//!
//! Start at [`Pipeline`], which takes a [`ConnectorConfig`] in Debezium's terms and a
//! [`KafkaConfig`]. It keeps its progress in Kafka, unless it is given a [`SnapshotStore`] and a
//! [`CheckpointStore`].

// The fuzzers' build leaves the pipeline out, and with it most of the code to instrument.
#![cfg_attr(parsers_only, allow(dead_code, unused_imports))]

mod cli;
mod commands;
mod compare;
mod config;
mod engine;
mod format;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
mod kafka;
mod model;
mod net;
mod pipeline;
mod runtime;
mod source;
mod transform;
mod worker;

#[cfg(not(parsers_only))]
#[doc(hidden)]
pub use cli::run_command_line;
pub use config::{ConfigError, ConnectorConfig, KafkaConfig};
pub use model::{
    Checkpoint, CheckpointStore, Halt, HaltCode, MemoryCheckpointStore, MemorySnapshotStore,
    SnapshotStore, State, StoreError,
};
#[cfg(not(parsers_only))]
pub use pipeline::Pipeline;
pub use runtime::StopHandle;

/// Runs each `#[divan::bench]` once, so that none rots, or times them all for `./dev micro`.
#[test]
fn micro_benchmarks() {
    let divan = divan::Divan::default().min_time(std::time::Duration::from_millis(500));
    match std::env::var_os("TIME_BENCHMARKS") {
        Some(_) => divan.run_benches(),
        None => divan.test_benches(),
    }
}
