//! Faults, halts and the findings of checks.

pub(crate) mod fault;
pub(crate) mod finding;
pub(crate) mod store;
