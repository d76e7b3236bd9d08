//! The accepted schema of each table, which its records are written under.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use super::evolution::{Evolution, evolve, is_same_layout};
use crate::engine::report::Report;
use crate::engine::status_log::StatusLog;
use crate::engine::{Protection, Settings, TableTest};
use crate::model::{
    AcceptedTable, Blocker, CHANGES_JOINER, ColumnHistory, Halt, HaltCode, Position, Row,
    SchemaChange, Suspicion, Table, TableName, TypeRules, table_flags,
};

pub(crate) struct Schemas {
    protection: Protection,
    nulls_zero_dates: bool,
    /// Whether a table's destructive changes flow, leaving the registry to judge them.
    evolves: TableTest,
    type_rules: &'static dyn TypeRules,
    tables: BTreeMap<TableName, TableSchema>,
    /// Changed by the open transaction. Stored ahead of it, such a schema would make the
    /// transaction's own earlier rows look like a dropped column when it is replayed.
    open: BTreeSet<TableName>,
    sealed: BTreeMap<TableName, Arc<Table>>,
    sealed_histories: BTreeMap<TableName, ColumnHistory>,
}

struct TableSchema {
    accepted: Arc<Table>,
    /// The last schema that the source gave, which need not be judged again.
    observed: Option<Arc<Table>>,
}

pub(crate) struct Resolved {
    pub table: Arc<Table>,
    /// Whether this is the first time that the table has this layout.
    pub is_new: bool,
    /// Whether the records' keys have just been given a wider type.
    pub has_wider_key: bool,
    pub new_columns: Vec<String>,
}

impl Schemas {
    pub fn new(
        stored: Vec<AcceptedTable>,
        frontier: Position,
        settings: &Settings,
        evolves: TableTest,
        protection: Protection,
    ) -> Self {
        // A checkpoint that is kept outside Kafka can be behind the schemas.
        let tables = stored.into_iter().filter(|stored| stored.as_of <= frontier).map(|stored| {
            let accepted = Arc::new(stored.table);
            (accepted.name.clone(), TableSchema { accepted, observed: None })
        });
        Self {
            protection,
            nulls_zero_dates: settings.nulls_zero_dates,
            evolves,
            type_rules: settings.type_rules,
            tables: tables.collect(),
            open: BTreeSet::new(),
            sealed: BTreeMap::new(),
            sealed_histories: BTreeMap::new(),
        }
    }

    /// Any change to the protection may affect any table, so every schema is judged again.
    pub fn protection(&mut self) -> &mut Protection {
        if self.protects_any() {
            self.tables.values_mut().for_each(|schema| schema.observed = None);
        }
        &mut self.protection
    }

    pub fn protection_now(&self) -> Protection {
        self.protection.clone()
    }

    pub fn protects_any(&self) -> bool {
        self.protection.rules().protects_any()
    }

    pub fn withheld(&self) -> impl Iterator<Item = (&TableName, Blocker)> {
        self.protection.withheld()
    }

    /// Why nothing of the table may be sent, if it seems to be an excluded one.
    pub fn held(&self, table: &TableName) -> Option<Blocker> {
        self.protection.held(table)
    }

    /// As [`held`](Self::held), for a table that rows have come from.
    #[inline]
    pub fn hold(&mut self, table: &Table) -> Option<Blocker> {
        self.protection.hold(table)
    }

    pub fn screen(&self, change: SchemaChange) -> Option<SchemaChange> {
        self.protection.screen(change)
    }

    pub fn excluded_name(&self, id: u32, name: &TableName) -> Option<&TableName> {
        self.protection.excluded_name(id, name)
    }

    pub fn evolves(&self, table: &TableName) -> bool {
        (self.evolves)(table)
    }

    /// Whether the table's topic has been given records.
    pub fn knows(&self, table: &TableName) -> bool {
        self.tables.contains_key(table)
    }

    pub fn accepted(&self, table: &TableName) -> Option<&Arc<Table>> {
        self.tables.get(table).map(|schema| &schema.accepted)
    }

    pub fn differs(&self, observed: &Table) -> bool {
        let schema = self.tables.get(&observed.name);
        schema.is_some_and(|schema| !is_same_layout(&schema.accepted, observed))
    }

    /// Compares the schema that rows have arrived in with the accepted one, and gives the one to
    /// write them under.
    pub fn resolve(
        &mut self,
        observed: &Arc<Table>,
        status_log: &mut StatusLog,
    ) -> Result<Resolved, Halt> {
        let name = &observed.name;
        let schema = self.tables.get_mut(name);
        if let Some(TableSchema { accepted, observed: Some(last) }) = &schema
            && Arc::ptr_eq(last, observed)
        {
            return Ok(Resolved {
                table: accepted.clone(),
                is_new: false,
                has_wider_key: false,
                new_columns: Vec::new(),
            });
        }
        let protected = self.protection.apply(observed)?;
        report_inherited(schema.as_ref().map(|schema| &*schema.accepted), &protected, status_log);
        let Some(schema) = schema else {
            let schema =
                TableSchema { accepted: protected.clone(), observed: Some(observed.clone()) };
            self.tables.insert(name.clone(), schema);
            self.open.insert(name.clone());
            self.protection.note_sent(name);
            return Ok(Resolved {
                table: protected,
                is_new: true,
                has_wider_key: false,
                new_columns: Vec::new(),
            });
        };
        let rules = self.protection.rules();
        let mut evolution = evolve(&schema.accepted, &protected, self.type_rules, |it| {
            rules.includes_name(name, it)
        });
        let keys = [&*schema.accepted, &evolution.table].map(|table| rules.key(table));
        keep_declarations(&schema.accepted, &mut evolution.table, &keys[1]);
        let has_wider_key = note_former_key(&schema.accepted, &mut evolution, keys);
        if !evolution.destructive.is_empty() {
            let description = evolution.destructive.join(CHANGES_JOINER);
            if !(self.evolves)(name) && !status_log.pass_or_block(name, &description) {
                return Err(refusal(name, &description, status_log.position));
            }
            status_log.mark(name, evolution.suspicion.max(Suspicion::ColumnDropped), &description);
            evolution.harmless.push(description);
        } else if has_wider_key {
            status_log.mark(name, Suspicion::Keys, "a column of its records' key was widened");
        }
        if evolution.is_reordered && status_log.heals() {
            status_log.mark(name, Suspicion::Unsure, "its columns' names have changed places");
        }
        if !evolution.filled.is_empty() {
            let columns = evolution.filled.join(", ");
            let cause = format!("existing rows gained a value for the new column {columns}");
            status_log.mark(name, Suspicion::Values, &cause);
        }
        for description in evolution.harmless {
            status_log.report(Report::SchemaChanged { table: name.clone(), description });
        }
        let is_new = !is_same_layout(&schema.accepted, observed);
        if evolution.table != *schema.accepted {
            schema.accepted = Arc::new(evolution.table);
            self.open.insert(name.clone());
        }
        schema.observed = Some(observed.clone());
        Ok(Resolved {
            table: schema.accepted.clone(),
            is_new,
            has_wider_key,
            new_columns: evolution.added,
        })
    }

    /// Makes optional each column that `row` has a null in. The catalog says what is required
    /// today, and the row may be older than that.
    pub fn admit_nulls(&mut self, table: &mut Arc<Table>, row: &Row) {
        let Some(widened) = table.admitting(row, self.nulls_zero_dates) else { return };
        *table = Arc::new(widened);
        if let Some(schema) = self.tables.get_mut(&table.name) {
            schema.accepted = table.clone();
            self.open.insert(table.name.clone());
        }
    }

    pub fn seal(&mut self) {
        for history in self.protection.take_changed() {
            self.sealed_histories.insert(history.table.clone(), history);
        }
        for name in mem::take(&mut self.open) {
            if let Some(schema) = self.tables.get(&name) {
                self.sealed.insert(name, schema.accepted.clone());
            }
        }
    }

    pub fn has_sealed(&self) -> bool {
        !self.sealed.is_empty() || !self.sealed_histories.is_empty()
    }

    pub fn take_sealed_histories(&mut self) -> Vec<ColumnHistory> {
        mem::take(&mut self.sealed_histories).into_values().collect()
    }

    pub fn take_sealed(&mut self, as_of: Position) -> Vec<AcceptedTable> {
        let tables = mem::take(&mut self.sealed).into_values();
        tables.map(|table| AcceptedTable { table: Arc::unwrap_or_clone(table), as_of }).collect()
    }
}

/// The catalog may no longer have a column that the log does. And a new comment or display width
/// must not change a key's bytes.
fn keep_declarations(accepted: &Table, table: &mut Table, key: &[usize]) {
    for (index, column) in table.columns.iter_mut().enumerate() {
        let old = accepted.column(&column.name).filter(|old| old.kind.is_same_as(&column.kind));
        match (old.map(|old| &old.declaration), &mut column.declaration, key.contains(&index)) {
            (Some(Some(old)), None, _) | (Some(Some(old)), _, true) => {
                column.declaration = Some(old.clone())
            }
            (Some(None), Some(new), true) => new.comment = None,
            _ => {}
        }
    }
}

/// Keeps the types that the records' key had before it was widened, and says whether it just was.
fn note_former_key(
    accepted: &Table,
    evolution: &mut Evolution,
    [old_key, new_key]: [Vec<usize>; 2],
) -> bool {
    let old = Vec::from_iter(old_key.iter().filter_map(|&index| accepted.columns.get(index)));
    let columns = &mut evolution.table.columns;
    let names = new_key.iter().filter_map(|&index| Some(&columns.get(index)?.name));
    if !names.eq(old.iter().map(|column| &column.name)) {
        columns.iter_mut().for_each(|column| column.former_kinds.clear());
        return false;
    }
    let is_wider = old.iter().any(|column| evolution.widened.contains(&column.name));
    for (index, old) in new_key.into_iter().zip(old).filter(|_| is_wider) {
        columns[index].former_kinds.push(old.kind.clone());
    }
    is_wider
}

fn report_inherited(earlier: Option<&Table>, table: &Table, status_log: &mut StatusLog) {
    for column in &table.columns {
        let known = earlier.and_then(|table| table.column(&column.name)?.inherited.as_ref());
        if let Some(inherited) = column.inherited.clone().filter(|it| Some(it) != known) {
            let column = format!("{}.{}", table.name, column.name);
            status_log.report(Report::Inherited { column, inherited });
        }
    }
}

pub(crate) fn refusal(table: &TableName, description: &str, position: Position) -> Halt {
    let place =
        if position.is_private() { String::new() } else { format!(" by position {position}") };
    Halt::new(
        HaltCode::SchemaChange,
        format!("table {table} changed{place}: {description}"),
        format!(
            "once its consumers are ready, run `rowferry accept FILE {}` and start again; under \
             schema.change.policy=evolve, only tables in schema.change.halt.list halt",
            table_flags([table])
        ),
    )
}
