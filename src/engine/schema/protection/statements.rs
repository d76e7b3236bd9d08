//! Keeps a statement's text from showing what masks and exclusions hide.
//!
//! Which column a literal belongs to is not worked out. A statement keeps its literals only if its
//! table has no hidden column, and it names none.

use std::collections::BTreeSet;

use super::{Protection, layouts};
use crate::model::{SchemaChange, TableName};

impl Protection {
    /// `None` if nothing of its table may be sent.
    pub fn screen(&self, mut change: SchemaChange) -> Option<SchemaChange> {
        if self.may_show_hidden(&change) {
            change.conceal_values();
        }
        self.held(&change.table).is_none().then_some(change)
    }

    fn may_show_hidden(&self, change: &SchemaChange) -> bool {
        let names = BTreeSet::from_iter(change.column_names());
        let mut tables = [&change.table].into_iter().chain(&change.origin);
        let excluded = self.excluded.iter().filter_map(|table| self.tables.get(table));
        let mut excluded = excluded.filter(|table| !table.columns.is_empty());
        tables.any(|table| self.hides_any(table, &names))
            // The table may be a copy, which only its first row will show.
            || names.iter().any(|&name| self.holders.contains_key(name))
            || (!self.sent.contains(&change.table)
                && excluded.any(|table| table.names().all(|name| names.contains(name))))
    }

    fn hides_any(&self, table: &TableName, names: &BTreeSet<&String>) -> bool {
        let history = self.tables.get(table);
        let known = history.into_iter().flat_map(layouts).flatten().map(|column| &column.0);
        self.rules.excludes_table(table)
            || known.chain(names.iter().copied()).any(|name| {
                !self.rules.includes_name(table, name) || !self.origins(table, name).is_empty()
            })
    }
}
