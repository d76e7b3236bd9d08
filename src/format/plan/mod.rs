//! Compiles each kind of record once, and runs the result for each event.

pub(crate) mod frame;
pub(crate) mod function;
pub(crate) mod planner;
pub(crate) mod program;
pub(crate) mod record_plan;
pub(crate) mod record_time;
pub(crate) mod table_plan;
pub(crate) mod topic_owners;
