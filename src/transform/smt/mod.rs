//! The single message transforms of Connect and Debezium.

pub(crate) mod fields;
pub(crate) mod outbox;
pub(crate) mod payload;
pub(crate) mod routing;
pub(crate) mod unwrap;
pub(crate) mod values;
