//! The single message transforms of Connect and Debezium.

pub(super) mod conversions;
pub(super) mod envelope;
pub(super) mod fields;
pub(super) mod headers;
mod operators;
pub(super) mod outbox;
pub(super) mod payload;
pub(super) mod routing;
pub(super) mod script;
pub(super) mod unwrap;
pub(super) mod values;
