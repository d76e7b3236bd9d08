//! The change stream: from the binlog's bytes to the engine's events.

pub(crate) mod ddl_effects;
pub(crate) mod decoder;
pub(crate) mod dump;
pub(crate) mod events;
pub(crate) mod framing;
pub(crate) mod history;
pub(crate) mod packets;
pub(crate) mod sequencer;
pub(crate) mod stream;
pub(crate) mod tables;
pub(crate) mod transaction_buffer;
