//! Checks the server, and creates, maintains and drops the slot and the publications.

pub(crate) mod capture_plan;
pub(crate) mod catch_all;
pub(crate) mod coverage;
pub(crate) mod discovery;
pub(crate) mod first_start;
pub(crate) mod removal;
pub(crate) mod server;
pub(crate) mod slot;
