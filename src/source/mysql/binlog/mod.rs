//! The change stream: from the binlog's bytes to the engine's events.

mod ddl_effects;
pub(super) mod decoder;
pub(super) mod dump;
pub(super) mod events;
pub(super) mod framing;
pub(super) mod history;
pub(super) mod packets;
pub(super) mod sequencer;
pub(super) mod stream;
pub(super) mod tables;
mod transaction_buffer;
