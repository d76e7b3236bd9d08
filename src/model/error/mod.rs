//! Faults, halts, the findings of checks, and the wording of their remedies.

pub(crate) mod fault;
pub(crate) mod finding;
pub(crate) mod invocation;
pub(crate) mod store;
