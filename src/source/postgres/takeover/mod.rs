//! Finds where Debezium's PostgreSQL connector left off.

pub(super) mod offset;
pub(super) mod walk;
