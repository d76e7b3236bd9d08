//! What Debezium's records contain, whatever their encoding.

pub(crate) mod change;
pub(crate) mod control_events;
pub(crate) mod dead_letter;
pub(crate) mod envelope;
pub(crate) mod event_metadata;
pub(crate) mod fallback_value;
pub(crate) mod notification;
pub(crate) mod signal;
pub(crate) mod source_block;
pub(crate) mod transaction_metadata;
