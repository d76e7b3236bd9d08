//! What Debezium's records contain, whatever their encoding.

pub(super) mod change;
pub(super) mod control_events;
pub(super) mod dead_letter;
mod declared_type;
pub(super) mod envelope;
pub(super) mod event_metadata;
mod fallback_value;
pub(super) mod schema_change;
pub(super) mod signal;
pub(super) mod source_block;
pub(super) mod transaction_metadata;
