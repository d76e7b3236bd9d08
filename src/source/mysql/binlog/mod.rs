//! The change stream: from the binlog's bytes to the engine's events.

pub(super) mod catalog;
pub(super) mod cursor;
mod ddl_effects;
pub(super) mod decoder;
pub(super) mod definitions;
pub(super) mod dump;
pub(super) mod events;
pub(super) mod framing;
pub(super) mod history;
pub(super) mod packets;
pub(super) mod scan;
pub(super) mod sequencer;
pub(super) mod stream;
pub(super) mod tables;
mod transaction_buffer;
pub(super) mod watch;
