//! The change stream: from pgoutput's bytes to the engine's events.

#[cfg(test)]
pub(crate) mod benchmarks;
pub(crate) mod decoder;
pub(crate) mod pacing;
pub(crate) mod pgoutput;
pub(crate) mod relations;
pub(crate) mod stream;
pub(crate) mod streamed;
pub(crate) mod subtransactions;
