//! What the engine tells the operator.

use crate::model::{Blocker, Inherited, TableName};

/// Something that the operator should hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Report {
    /// The topic may no longer equal the table, and a person has to look.
    Drift {
        table: TableName,
        cause: String,
    },
    /// The topic may no longer equal the table, and will be healed.
    Marked {
        table: TableName,
        cause: String,
    },
    Equal {
        table: TableName,
    },
    /// The table's topic keeps so many rows that the table has dropped.
    Kept {
        table: TableName,
        rows: u64,
    },
    Postponed {
        topic: String,
        reason: String,
    },
    /// The user may not read a table that is to be backfilled.
    Unreadable(Blocker),
    /// A mask or an exclusion has followed a column to this `schema.table.column`.
    Inherited {
        column: String,
        inherited: Inherited,
    },
    /// Waiting chunks were thrown away, and will be read again.
    Discarded {
        table: TableName,
        cause: &'static str,
    },
    SchemaChanged {
        table: TableName,
        description: String,
    },
    /// The next commit ends inside this transaction, after so many of its changes.
    Split {
        transaction: String,
        changes: u64,
        is_first: bool,
    },
    /// The next commit ends inside this table's rows.
    KeylessInParts {
        table: TableName,
    },
    SignalRefused {
        id: String,
        cause: String,
    },
}
