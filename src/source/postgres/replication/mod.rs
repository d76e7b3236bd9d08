//! The change stream: from pgoutput's bytes to the engine's events.

#[cfg(test)]
mod benchmarks;
pub(super) mod decoder;
mod pacing;
pub(super) mod pgoutput;
pub(super) mod relations;
pub(super) mod routes;
pub(super) mod standby_gate;
pub(super) mod stream;
pub(super) mod streamed;
mod subtransactions;
mod tree_facts;
