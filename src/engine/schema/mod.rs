//! The schema that each table's records are written under, and which changes to it may pass.

pub(crate) mod evolution;
pub(crate) mod protection;
pub(crate) mod schemas;
