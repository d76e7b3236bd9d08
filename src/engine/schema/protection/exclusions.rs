//! Makes `table.exclude.list` follow a table that is renamed or copied.
//!
//! Only a table that has never been sent is held back. One that has been sent stays captured
//! whatever takes its name, because users fill a table under another name and then swap it in.

use super::renames::NamedColumn;
use super::{Protection, known_columns, listed_columns};
use crate::config::is_working_copy;
use crate::model::{Blocker, ColumnHistory, ColumnListing, Table, TableName};

impl Protection {
    /// Why nothing of the table may be sent, if it seems to be an excluded one.
    pub fn held(&self, table: &TableName) -> Option<Blocker> {
        let (origin, history) = (self.excluded_origin(table)?, self.tables.get(table)?);
        let is_open = |column| self.rules.is_unprotected(&format!("{table}.{column}"));
        let is_released = !history.columns.is_empty() && history.names().all(is_open);
        (!is_released).then(|| {
            Blocker::new(
                format!(
                    "table {table} is not captured: it seems to be {origin}, which is excluded, \
                     renamed or copied"
                ),
                format!("add it to table.exclude.list, or {table}..* to column.unprotected.list"),
            )
        })
    }

    /// As [`held`](Self::held), for a table that rows have come from.
    #[inline]
    pub fn hold(&mut self, table: &Table) -> Option<Blocker> {
        if !self.rules.excludes_any_table() || self.sent.contains(&table.name) {
            return None;
        }
        self.meet(&table.name, known_columns(table));
        self.held(&table.name)
    }

    pub fn note_sent(&mut self, table: &TableName) {
        if self.rules.excludes_any_table() {
            self.sent.insert(table.clone());
        }
    }

    /// Another name under which the table with this id has been excluded.
    pub fn excluded_name(&self, id: u32, name: &TableName) -> Option<&TableName> {
        let is_news = |earlier: &&TableName| {
            self.rules.excludes_table(earlier)
                && !self.rules.excludes_table(name)
                && !self.sent.contains(name)
                && self.excluded_origin(name).is_none()
        };
        self.excluded_ids.get(&id).filter(is_news)
    }

    /// The excluded table that this one, which has never been sent, seems to be.
    fn excluded_origin(&self, table: &TableName) -> Option<&TableName> {
        let origin = self.tables.get(table)?.excluded_as.as_ref()?;
        (self.rules.excludes_table(origin) && !self.sent.contains(table)).then_some(origin)
    }

    /// The excluded table that has, or had, this one's rows. A migration tool's working copy is
    /// excluded only until it takes its table's place.
    fn exclusion(&self, table: &TableName) -> Option<TableName> {
        let is_own = self.rules.excludes_table(table) && !is_working_copy(table);
        self.excluded_origin(table).or(is_own.then_some(table)).cloned()
    }

    pub(super) fn pass_on_exclusion(&mut self, from: &TableName, to: &TableName) {
        if let Some(origin) = self.exclusion(from) {
            self.mark(to, origin);
        }
    }

    /// A copy has all of the original's columns, and they are three quarters of its own.
    pub(super) fn hold_if_copy(&mut self, table: &TableName, columns: &[NamedColumn]) {
        if self.old_tables.contains(table) && !self.tables.contains_key(table) {
            return;
        }
        let is_original = |original: &&ColumnHistory| {
            4 * original.columns.len() >= 3 * columns.len().max(1)
                && original.names().all(|name| columns.iter().any(|it| it.0 == *name))
        };
        let originals = self.excluded.iter().filter_map(|it| self.tables.get(it));
        if let Some(origin) = originals.filter(is_original).find_map(|it| self.exclusion(&it.table))
        {
            self.mark(table, origin);
        }
    }

    fn mark(&mut self, table: &TableName, origin: TableName) {
        if !self.sent.contains(table) && !self.rules.excludes_table(table) {
            let known = self.tables.get(table).cloned();
            let history = known.unwrap_or_else(|| ColumnHistory::new(table.clone()));
            self.put(ColumnHistory { excluded_as: Some(origin), ..history });
        }
    }

    pub(super) fn learn_excluded(&mut self, listing: &ColumnListing) {
        self.learn(&listing.table, listed_columns(listing));
        if let Some(history) = self.tables.get(&listing.table).cloned() {
            self.put(ColumnHistory { id: listing.id, ..history });
        }
    }

    /// Excluded tables often come and go. One with a protected column may be passing it on.
    pub(super) fn forget_excluded(&mut self, table: &TableName) {
        let Some(history) = self.tables.get(table) else { return };
        if history.inherited.is_empty()
            && history.names().all(|it| self.origins(table, it).is_empty())
        {
            self.excluded_ids.retain(|_, name| name != table);
            self.excluded.remove(table);
            self.tables.remove(table);
            self.changed.insert(table.clone());
        }
    }

    pub(super) fn index_exclusion(&mut self, history: &ColumnHistory) {
        let table = &history.table;
        if history.excluded_as.is_some() || self.rules.excludes_table(table) {
            self.excluded.insert(table.clone());
            self.excluded_ids.extend(history.id.map(|id| (id, table.clone())));
        }
    }
}
