//! What the engine asks a source about a column whose type has changed.

use std::fmt::Debug;

use super::table::ColumnType;

/// A database's rules for changes of type. They are part of its dialect, and do no I/O.
pub(crate) trait TypeRules: Debug + Sync {
    /// `None` unless `new` keeps every value of `old`, in a field that can read the earlier records.
    fn widening(&self, old: &ColumnType, new: &ColumnType) -> Option<Widening>;

    /// Whether the two differ only in a detail that the log does not carry. The accepted type then
    /// stays, as the catalog may be ahead of the log.
    fn keeps_accepted(&self, _accepted: &ColumnType, _observed: &ColumnType) -> bool {
        false
    }

    /// The type as messages show it.
    fn describe(&self, kind: &ColumnType) -> String {
        kind.name.clone()
    }
}

/// What a wider type does to its field's schema.
pub(crate) enum Widening {
    SameSchema,
    NewSchema,
}
