//! Checks the server, and creates, maintains and drops the slot and the publications.

pub(super) mod capture_plan;
pub(super) mod catch_all;
mod coverage;
pub(super) mod discovery;
pub(super) mod first_start;
mod inheritance;
pub(super) mod removal;
mod replica_identity;
pub(super) mod server;
pub(super) mod slot;
