//! What the source's log says: positions, transactions and changes.

pub(crate) mod change;
pub(crate) mod control;
pub(crate) mod retention;
pub(crate) mod schema_change;
pub(crate) mod unlogged;
