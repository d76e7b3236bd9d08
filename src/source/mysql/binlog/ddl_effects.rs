//! Works out what a logged statement does to captured tables' rows, as the binlog has no row
//! events for it.

use std::collections::{BTreeMap, BTreeSet};

use super::tables::Tables;
use super::transaction_buffer::TransactionBuffer;
use crate::config::is_working_copy;
use crate::model::{Effect, Fault, Reach, Suspicion, TableName, Unlogged};
use crate::source::mysql::catalog::cascades::Write;
use crate::source::mysql::ddl::definition::{Edit, Form};
use crate::source::mysql::ddl::statement::{Alteration, Body, Creation, Statement};

const MIGRATED: &str = "an online migration put a copy in its place";

pub(crate) struct DdlEffects<'a> {
    pub tables: &'a mut Tables,
    pub buffer: &'a mut TransactionBuffer,
}

impl DdlEffects<'_> {
    /// For a statement that [`Tables::follow`] has seen. `databases_used` is the server's list for this statement, if it made one.
    pub fn of(
        &mut self,
        statement: Statement,
        databases_used: Option<Vec<String>>,
    ) -> Result<(), Fault> {
        match statement {
            Statement::Create { creation: Creation::UnlessExists, .. } => {}
            Statement::Create { body: Some(Body::Edits(edits)), .. }
                if edits == [Edit::Form(Form::Sequence)] => {}
            Statement::Create { table, creation, .. } => {
                if creation == Creation::Replacing {
                    self.note(&table, Effect::Removed, "it was dropped");
                }
                self.note(&table, Effect::Created, "it was created");
            }
            Statement::Other => self.tables.forget_grants(),
            Statement::Truncate(table) => self.truncated(self.tables.normalized(&table))?,
            Statement::Drop(tables) => {
                tables.iter().for_each(|table| self.note(table, Effect::Removed, "it was dropped"))
            }
            Statement::DropDatabase(name)
            | Statement::Database { name, creation: Some(Creation::Replacing), .. } => {
                self.buffer.unlogged.push(Unlogged {
                    reach: Reach::Schema(name),
                    effect: Effect::Removed,
                    cause: "its database was dropped".to_owned(),
                })
            }
            Statement::Rename(pairs) => self.renamed(&pairs),
            Statement::Alter(table, alterations, _) => self.altered(table, alterations),
            Statement::Write { targets, qualifiers } => {
                self.written(&targets, &qualifiers, databases_used)?
            }
            _ => {}
        }
        Ok(())
    }

    fn truncated(&mut self, table: TableName) -> Result<(), Fault> {
        if !self.tables.config.tables.matches(&table) {
            return Ok(());
        }
        // Consumers that asked for truncate records are ready for one.
        let shape = match self.tables.config.records.writes_truncates() {
            true => self.tables.shape(&table)?,
            false => None,
        };
        if shape.is_none() {
            self.note(&table, Effect::Emptied, "it was truncated");
        }
        self.buffer.truncated = Some((table, shape));
        Ok(())
    }

    fn altered(&mut self, table: TableName, alterations: Vec<Alteration>) {
        let mut new_name = None;
        self.note(&table, Effect::Doubtful(Suspicion::Altered), "it was altered");
        for alteration in alterations {
            let (suspicion, cause) = match alteration {
                Alteration::DropColumn => (Suspicion::ColumnDropped, "a column was dropped"),
                Alteration::RenameColumn => (Suspicion::Values, "a column was renamed"),
                Alteration::FillColumn => {
                    (Suspicion::Values, "existing rows gained a value for a new column")
                }
                Alteration::Rewrite => {
                    (Suspicion::Keys, "an ALTER TABLE may have rewritten its rows")
                }
                Alteration::DropRows => {
                    (Suspicion::Dropped, "rows went with a partition or tablespace")
                }
                Alteration::RenameTo(name) => {
                    new_name = Some(name);
                    continue;
                }
                Alteration::Detach(new) => {
                    self.moved(&table, &new);
                    self.note(&new, Effect::Arrived, &format!("a partition of {table} became it"));
                    continue;
                }
                Alteration::Attach(old) => {
                    self.moved(&old, &table);
                    self.note(&old, Effect::Removed, &format!("it became a partition of {table}"));
                    self.note(&table, Effect::Replaced, &format!("{old} became a partition of it"));
                    continue;
                }
                Alteration::Import(other) => {
                    self.imported(&table, other);
                    continue;
                }
            };
            self.note(&table, Effect::Doubtful(suspicion), cause);
        }
        if let Some(new_name) = new_name {
            self.renamed(&[(table, new_name)]);
        }
    }

    /// `other` is the table that a partition was exchanged with.
    fn imported(&mut self, table: &TableName, other: Option<TableName>) {
        let Some(other) = other.map(|other| self.tables.normalized(&other)) else {
            return self.note(table, Effect::Replaced, "a tablespace was imported into it");
        };
        // That is how a partition is archived.
        self.note(
            table,
            Effect::Doubtful(Suspicion::Dropped),
            &format!("rows were exchanged with {other}"),
        );
        for (one, other) in [(table, &other), (&other, table)] {
            self.moved(other, one);
            self.note(one, Effect::Replaced, &format!("rows were exchanged with {other}"));
        }
    }

    /// Only where each table ends up counts, not the names that it passes through.
    fn renamed(&mut self, pairs: &[(TableName, TableName)]) {
        let mut origins = BTreeMap::new();
        for (from, to) in pairs.iter().cloned() {
            let origin = origins.remove(&from).unwrap_or(from);
            origins.insert(to, origin);
        }
        for (name, origin) in origins.iter().filter(|(name, origin)| name != origin) {
            self.moved(origin, name);
            if self.is_working_copy(origin) {
                self.note(name, Effect::Doubtful(Suspicion::Keys), MIGRATED);
            } else {
                let was_taken = origins.values().any(|other| other == name);
                let effect = if was_taken { Effect::Replaced } else { Effect::Arrived };
                self.note(name, effect, &format!("{origin} was renamed to take its place"));
            }
            match (origins.contains_key(origin), self.is_working_copy(name)) {
                (true, _) => {}
                // The first of two steps.
                (false, true) => self.note(origin, Effect::Doubtful(Suspicion::Keys), MIGRATED),
                (false, false) => {
                    self.note(origin, Effect::Removed, &format!("it was renamed to {name}"))
                }
            }
        }
    }

    /// Triggers, views and functions can carry a write to tables that it does not name. The server
    /// lists only their databases, along with those that it merely reads.
    fn written(
        &mut self,
        targets: &BTreeSet<TableName>,
        qualifiers: &BTreeSet<String>,
        databases_used: Option<Vec<String>>,
    ) -> Result<(), Fault> {
        let targets: Vec<_> = targets.iter().map(|table| self.tables.normalized(table)).collect();
        let is_only_read = |database: &String| {
            !targets.is_empty()
                && targets.iter().all(|table| table.schema != *database)
                && qualifiers.iter().any(|name| self.tables.normalized_database(name) == *database)
        };
        let reaches = databases_used.map_or(vec![Reach::All], |used| {
            used.into_iter().filter(|database| !is_only_read(database)).map(Reach::Schema).collect()
        });
        for reach in reaches {
            let cause = "a write that was logged as a statement may have reached it through a \
                         trigger, view or function";
            self.buffer.note(Unlogged {
                reach,
                effect: Effect::Doubtful(Suspicion::Anything),
                cause: cause.to_owned(),
            });
        }
        for table in &targets {
            let cause = "a write to it was logged as a statement";
            self.note(table, Effect::Written("binlog_format=ROW"), cause);
            for write in [Write::Delete, Write::Update(None)] {
                self.buffer.note_cascades(
                    table,
                    self.tables.cascades(table, write)?,
                    write != Write::Delete,
                );
            }
        }
        Ok(())
    }

    fn moved(&mut self, from: &TableName, to: &TableName) {
        if self.tables.config.records.columns.protects_any() {
            self.buffer.renamed.push((from.clone(), to.clone()));
        }
    }

    fn is_working_copy(&self, name: &TableName) -> bool {
        is_working_copy(name) && !self.tables.config.tables.matches(name)
    }

    fn note(&mut self, table: &TableName, effect: Effect, cause: &str) {
        if self.tables.config.tables.matches(table) {
            let (reach, cause) = (Reach::Table(table.clone()), cause.to_owned());
            self.buffer.note(Unlogged { reach, effect, cause });
        }
    }
}
