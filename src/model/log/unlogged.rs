//! Statements that change rows without logging them, such as DDL.

use crate::model::{Suspicion, TableName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unlogged {
    pub reach: Reach,
    pub effect: Effect,
    /// A clause about each table, such as "it was dropped". It never quotes a statement.
    pub cause: String,
}

/// The tables that a statement affects. Only captured ones matter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Table(TableName),
    Schema(String),
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Rows may have changed. It never halts.
    Doubtful(Suspicion),
    /// A write was logged as a statement, which this setting prevents. It halts unless it can be healed.
    Written(&'static str),
    /// The log has rows of it whose columns cannot be known. It halts until that is accepted.
    Undecodable,
    /// It is new and empty, so the log has all its rows.
    Created,
    /// A table that has rows already took a name that was free.
    Arrived,
    /// Its rows are gone. This and the rest are destructive schema changes.
    Emptied,
    /// Rows were put in it, or another table in its place.
    Replaced,
    Removed,
}
