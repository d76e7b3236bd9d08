//! What the source's log says: positions, transactions and changes.

pub(crate) mod change;
pub(crate) mod control;
pub(crate) mod position;
pub(crate) mod snapshot;
pub(crate) mod unlogged;
