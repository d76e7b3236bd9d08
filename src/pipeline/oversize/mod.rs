//! Records that are too large for Kafka.

pub(crate) mod filter;
pub(crate) mod refusals;
