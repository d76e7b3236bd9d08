//! What a start would capture, and what `check` says of the server. Nothing is created in it.

pub(crate) mod findings;
pub(crate) mod start_plan;
