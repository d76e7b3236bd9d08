//! Compiles each kind of record once, and runs the result for each event.

pub(super) mod boundary_plan;
pub(super) mod frame;
mod function;
mod outcomes;
pub(super) mod planner;
pub(super) mod program;
pub(super) mod record_plan;
pub(super) mod table_plan;
mod topic_owners;
