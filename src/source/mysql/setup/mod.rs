//! What a start would capture, and what `check` says of the server. Nothing is created in it.

pub(super) mod findings;
pub(super) mod start_plan;
