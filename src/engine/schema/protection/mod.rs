//! Makes masks and exclusions follow their columns.
//!
//! The settings go by name. A column that is renamed, or whose table is renamed, detached or
//! copied, inherits the name under which it was protected, and the settings are matched with that
//! one too. Only a change of the settings ends an inherited protection.

mod exclusions;
mod renames;
mod statements;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use crate::config::{ColumnRules, TypoFinder};
use crate::model::{
    AcceptedTable, Blocker, ColumnHistory, ColumnListing, Halt, Inherited, Table, TableName,
};
use renames::{NamedColumn, renamed_to};

#[derive(Clone)]
pub(crate) struct Protection {
    rules: ColumnRules,
    typos: TypoFinder,
    tables: BTreeMap<TableName, ColumnHistory>,
    /// The tables that were captured before their columns were recorded. They never count as
    /// copies.
    old_tables: BTreeSet<TableName>,
    /// Those whose topics have been given records.
    sent: BTreeSet<TableName>,
    /// The excluded tables, and those that seem to be one of them.
    excluded: BTreeSet<TableName>,
    excluded_ids: BTreeMap<u32, TableName>,
    /// For each protected column's name, the tables that have it.
    holders: BTreeMap<String, BTreeSet<TableName>>,
    /// The tables whose present columns have been searched for typos.
    checked: BTreeSet<TableName>,
    changed: BTreeSet<TableName>,
}

impl Protection {
    pub fn new<'a>(
        rules: ColumnRules,
        histories: Vec<ColumnHistory>,
        schemas: &[AcceptedTable],
        captured: impl Iterator<Item = &'a TableName>,
    ) -> Self {
        let mut protection = Self {
            typos: TypoFinder::new(&rules),
            rules,
            tables: BTreeMap::new(),
            old_tables: BTreeSet::new(),
            sent: BTreeSet::new(),
            excluded: BTreeSet::new(),
            excluded_ids: BTreeMap::new(),
            holders: BTreeMap::new(),
            checked: BTreeSet::new(),
            changed: BTreeSet::new(),
        };
        if !protection.rules.protects_any() {
            return protection;
        }
        histories.into_iter().for_each(|history| protection.put(history));
        protection.changed.clear();
        protection.sent = schemas.iter().map(|accepted| accepted.table.name.clone()).collect();
        protection.old_tables = protection.sent.iter().cloned().chain(captured.cloned()).collect();
        for AcceptedTable { table, .. } in schemas {
            if !protection.tables.contains_key(&table.name) {
                protection.learn(&table.name, known_columns(table));
            }
        }
        protection
    }

    pub fn rules(&self) -> &ColumnRules {
        &self.rules
    }

    /// The table with what each column has inherited. Fails if a pattern has just missed a column.
    pub fn apply(&mut self, table: &Arc<Table>) -> Result<Arc<Table>, Halt> {
        if !self.rules.protects_any() {
            return Ok(table.clone());
        }
        self.learn(&table.name, known_columns(table));
        if self.checked.insert(table.name.clone()) {
            self.check_typos(&table.name, table.columns.iter().map(|column| &column.name))?;
        }
        let mut protected = Table::clone(table);
        for column in &mut protected.columns {
            column.inherited = self.inherited(&table.name, &column.name).cloned();
        }
        Ok(if protected == **table { table.clone() } else { Arc::new(protected) })
    }

    /// Takes in the catalog's columns, so that a table is known even before it has a row. They may
    /// be ahead of the stream, so they never replace what rows have shown.
    pub fn discover(&mut self, listings: &[ColumnListing]) -> Result<(), Halt> {
        let (excluded, listings): (Vec<_>, Vec<_>) =
            listings.iter().partition(|it| self.rules.excludes_table(&it.table));
        for ColumnListing { table, id, .. } in &listings {
            let earlier = id.and_then(|id| self.excluded_name(id, table)).cloned();
            earlier.into_iter().for_each(|earlier| self.renamed(&earlier, table));
        }
        // Copies come after their originals.
        let (old, new): (Vec<&ColumnListing>, Vec<_>) =
            listings.iter().partition(|it| self.old_tables.contains(&it.table));
        old.iter().for_each(|it| self.meet(&it.table, listed_columns(it)));
        let (gone, present): (Vec<_>, Vec<&ColumnListing>) =
            excluded.iter().partition(|it| it.columns.is_empty());
        present.into_iter().for_each(|listing| self.learn_excluded(listing));
        for listing @ ColumnListing { table, columns, relatives, .. } in old.into_iter().chain(new)
        {
            self.meet(table, listed_columns(listing));
            for holder in relatives.iter().chain([table]) {
                columns.iter().for_each(|column| self.typos.saw(holder, column));
            }
            relatives.iter().for_each(|relative| self.moved(relative, table));
        }
        gone.into_iter().for_each(|it| self.forget_excluded(&it.table));
        listings.iter().try_for_each(|it| self.check_typos(&it.table, it.columns.iter()))
    }

    /// Has a table that the stream has met count as new, also after a restart.
    pub fn created(&mut self, table: &TableName) {
        if self.rules.protects_any() && !self.tables.contains_key(table) {
            self.put(ColumnHistory::new(table.clone()));
        }
    }

    /// The table that was `from` is now `to`. Its columns may have been renamed too by the time that
    /// a row of it is seen.
    pub fn renamed(&mut self, from: &TableName, to: &TableName) {
        self.pass_on_exclusion(from, to);
        self.moved(from, to);
        let (Some(source), Some(target)) = (self.tables.get(from), self.tables.get(to)) else {
            return;
        };
        let mut history = target.clone();
        for layout in layouts(source) {
            let is_protected = layout.iter().any(|it| !self.origins(from, &it.0).is_empty());
            if is_protected && layouts(&history).all(|known| known != layout) {
                history.arrived.push(layout.clone());
            }
        }
        self.put(history);
    }

    /// Rows that were known as `from`'s are also `to`'s.
    pub fn moved(&mut self, from: &TableName, to: &TableName) {
        if !self.rules.protects_any() {
            return;
        }
        let (source, target) = (self.tables.get(from), self.tables.get(to));
        let names = source.into_iter().chain(target).flat_map(layouts).flatten().map(|it| &it.0);
        let gains = names.map(|name| (name.clone(), self.origins(from, name)));
        let gains: Vec<_> = gains.filter(|(_, origins)| !origins.is_empty()).collect();
        if gains.is_empty() {
            return;
        }
        let mut history = target.cloned().unwrap_or_else(|| ColumnHistory::new(to.clone()));
        if let (Some(source), true) = (source, history.columns.is_empty()) {
            history.columns.clone_from(&source.columns);
        }
        gains.into_iter().for_each(|(name, origins)| inherit(&mut history, &name, origins));
        self.put(history);
    }

    /// The tables that are held back, or have a column that is left out as it may be a protected
    /// one.
    pub fn withheld(&self) -> impl Iterator<Item = (&TableName, Blocker)> {
        self.tables.iter().filter_map(|(table, history)| {
            if let Some(blocker) = self.held(table) {
                return Some((table, blocker));
            }
            let (name, Inherited { origin, .. }) = history.names().find_map(|name| {
                Some((name, self.inherited(table, name).filter(|it| !it.is_certain)?))
            })?;
            let cause = format!(
                "column {name} of {table} is left out, as it may be {origin} renamed or copied"
            );
            let remedy =
                format!("mask or exclude {table}.{name}, or add it to column.unprotected.list");
            Some((table, Blocker::new(cause, remedy)))
        })
    }

    /// The histories to store.
    pub fn take_changed(&mut self) -> impl Iterator<Item = ColumnHistory> {
        mem::take(&mut self.changed).into_iter().map(|name| match self.tables.get(&name) {
            Some(history) => history.clone(),
            None => ColumnHistory { is_forgotten: true, ..ColumnHistory::new(name) },
        })
    }

    /// The protection that shows the least, of those that a column has from other names.
    fn inherited(&self, table: &TableName, column: &str) -> Option<&Inherited> {
        let all = self.tables.get(table)?.inherited.get(column)?;
        let name = format!("{table}.{column}");
        // A setting for the column itself overrides an uncertain origin.
        let is_settled = self.rules.protection(&name).is_some();
        let rank = |it: &Inherited| Some((it.is_certain, self.rules.protection(&it.origin)?));
        let binding = all.iter().filter(|it| it.is_certain || !is_settled);
        let strongest = binding.filter_map(|it| Some((rank(it)?, it))).min()?.1;
        (!self.rules.is_unprotected(&name)).then_some(strongest)
    }

    /// What a column passes on to one that has its values.
    fn origins(&self, table: &TableName, column: &str) -> Vec<Inherited> {
        let own = Inherited { origin: format!("{table}.{column}"), is_certain: true };
        let own = self.rules.protection(&own.origin).map(|_| own);
        own.into_iter().chain(self.inherited(table, column).cloned()).collect()
    }

    /// Records a table's columns, unless some are known already.
    fn meet(&mut self, table: &TableName, columns: Vec<NamedColumn>) {
        if self.tables.get(table).is_none_or(|history| history.columns.is_empty()) {
            self.hold_if_copy(table, &columns);
            self.learn(table, columns);
        }
    }

    fn learn(&mut self, table: &TableName, now: Vec<NamedColumn>) {
        let known = self.tables.get(table);
        if known.is_some_and(|history| history.columns == now && history.arrived.is_empty()) {
            return;
        }
        let may_be_copy = known.is_some() || !self.old_tables.contains(table);
        let mut history = known.cloned().unwrap_or_else(|| ColumnHistory::new(table.clone()));
        let (earlier, arrived) = (mem::take(&mut history.columns), mem::take(&mut history.arrived));
        let layouts = [&earlier].into_iter().chain(&arrived);
        let places = layouts.flat_map(|layout| (0..layout.len()).map(move |index| (layout, index)));
        for (layout, index) in places {
            let name = &layout[index].0;
            let origins = self.origins(table, name);
            if origins.is_empty() {
                continue;
            }
            let (renamed_to, is_certain) = renamed_to(layout, &now, index);
            let passed = |it: &Inherited| Inherited {
                is_certain: it.is_certain && is_certain,
                ..it.clone()
            };
            renamed_to
                .into_iter()
                .for_each(|it| inherit(&mut history, it, origins.iter().map(passed)));
            history.former.extend(now.iter().all(|it| it.0 != *name).then(|| name.clone()));
        }
        let is_added = |it: &&NamedColumn| may_be_copy && earlier.iter().all(|old| old.0 != it.0);
        for (name, _) in now.iter().filter(is_added) {
            let holders = self.holders.get(name).into_iter().flatten();
            let others = holders.filter(|&it| it != table);
            let originals =
                others.filter_map(|it| Some((is_copy(&now, self.tables.get(it)?)?, it)));
            if self.origins(table, name).is_empty()
                && let Some((is_certain, original)) = originals.max_by_key(|it| it.0)
            {
                let passed =
                    |it: Inherited| Inherited { is_certain: it.is_certain && is_certain, ..it };
                inherit(&mut history, name, self.origins(original, name).into_iter().map(passed));
            }
        }
        history.columns = now;
        self.checked.remove(table);
        self.put(history);
    }

    fn put(&mut self, history: ColumnHistory) {
        let table = history.table.clone();
        if self.tables.get(&table) == Some(&history) {
            return;
        }
        history.names().chain(&history.former).for_each(|name| self.typos.saw(&table, name));
        self.index_exclusion(&history);
        let names: Vec<_> = history.names().cloned().collect();
        self.tables.insert(table.clone(), history);
        for name in names {
            if !self.origins(&table, &name).is_empty() {
                self.holders.entry(name).or_default().insert(table.clone());
            }
        }
        self.changed.insert(table);
    }

    fn check_typos<'a>(
        &self,
        table: &TableName,
        columns: impl Iterator<Item = &'a String>,
    ) -> Result<(), Halt> {
        let is_open = |column: &&String| {
            self.rules.includes_name(table, column)
                && self.origins(table, column).is_empty()
                && !self.rules.is_unprotected(&format!("{table}.{column}"))
        };
        columns.filter(is_open).try_for_each(|column| self.typos.check(table, column))
    }
}

fn known_columns(table: &Table) -> Vec<NamedColumn> {
    table.columns.iter().map(|it| (it.name.clone(), Some(it.kind.name.clone()))).collect()
}

fn listed_columns(listing: &ColumnListing) -> Vec<NamedColumn> {
    listing.columns.iter().map(|name| (name.clone(), None)).collect()
}

/// Each list of columns that the table's next row may descend from.
fn layouts(history: &ColumnHistory) -> impl Iterator<Item = &Vec<NamedColumn>> {
    [&history.columns].into_iter().chain(&history.arrived)
}

fn inherit(
    history: &mut ColumnHistory,
    column: &str,
    origins: impl IntoIterator<Item = Inherited>,
) {
    let own = format!("{}.{column}", history.table);
    for origin in origins.into_iter().filter(|it| it.origin != own) {
        history.inherited.entry(column.to_owned()).or_default().insert(origin);
    }
}

/// Certainly, if it has all of the original's columns or the two share three quarters of theirs.
/// Perhaps, if it has no column that the original lacks.
fn is_copy(columns: &[NamedColumn], original: &ColumnHistory) -> Option<bool> {
    let shared = original.names().filter(|&name| columns.iter().any(|it| it.0 == *name)).count();
    let is_certain = shared == original.columns.len()
        || 4 * shared >= 3 * columns.len().max(original.columns.len());
    (is_certain || shared == columns.len()).then_some(is_certain)
}
