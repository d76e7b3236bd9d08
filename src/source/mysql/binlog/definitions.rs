//! Finds the definition that rows were logged under, where the table map does not give it.
//!
//! The [`SchemaHistory`] follows the logged statements. The catalog shows only the present, which
//! holds at the stream's position if no statement about the table lies between the two. To learn
//! that, the rest of the log is scanned. Whichever is used has to fit the table map too.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::catalog::Catalog;
use crate::config::ConnectorConfig;
use crate::model::{Fault, Position, TableDefinition, TableName};
use crate::source::mysql::catalog::server::NameCase;
use crate::source::mysql::ddl::definition::{Definition, Form};
use crate::source::mysql::ddl::statement::Statement;
use crate::source::mysql::position::{Coordinates, SharedTrail};
use crate::source::mysql::schema_changes::described;
use crate::source::mysql::schema_history::{PageQueue, SchemaHistory, Surroundings};
use crate::source::mysql::values::{RowDecoder, TableMap};

pub(crate) struct Definitions {
    config: Arc<ConnectorConfig>,
    catalog: Rc<dyn Catalog>,
    trail: SharedTrail,
    name_case: NameCase,
    /// `None` for as long as the table maps have been complete, and no schema change is wanted.
    history: Option<SchemaHistory>,
    queue: PageQueue,
    /// Where the last statement is known to be that changes a table, or with no table's name, a
    /// database. The catalog says nothing of the time before.
    changes_ahead: HashMap<TableName, u64>,
}

#[derive(Clone)]
pub(crate) enum Resolved {
    Rows(Rc<RowDecoder>),
    Sequence,
    SystemVersioned,
    Unknown,
}

impl Definitions {
    pub fn new(
        config: Arc<ConnectorConfig>,
        (catalog, name_case): (Rc<dyn Catalog>, NameCase),
        trail: SharedTrail,
        (history, queue): (Option<SchemaHistory>, PageQueue),
    ) -> Self {
        Self { config, catalog, trail, name_case, history, queue, changes_ahead: HashMap::new() }
    }

    /// Adds the databases that the history lacks, while the catalog is still near our position.
    pub fn start(&mut self, is_needed: bool) -> Result<(), Fault> {
        if is_needed || self.history.is_some() {
            self.load_databases()?;
            let position = self.trail.lock().position();
            self.history.iter_mut().for_each(|history| history.publish(position, &self.queue));
        }
        Ok(())
    }

    /// Call it at each transaction's end, before the engine hears of `position`.
    #[inline]
    pub fn publish(&mut self, position: Position) {
        if let Some(history) = self.history.as_mut().filter(|history| history.has_changed()) {
            history.publish(position, &self.queue);
        }
    }

    pub fn follow(&mut self, statement: &Statement, server_collation: Option<u16>) {
        let Self { config, catalog, history: Some(history), .. } = self else { return };
        let server_charset = server_collation.and_then(|it| catalog.charset_of(it));
        history.follow(
            statement,
            &Surroundings { is_wanted: &|name| is_wanted(config, name), server_charset },
        );
    }

    /// Whether the database has had a captured table.
    pub fn follows(&self, database: &str) -> bool {
        self.history.as_ref().is_some_and(|history| history.follows(database))
    }

    /// The table after the last statement that was followed, or if that is not known, as it is now.
    pub fn describe(&self, name: &TableName) -> Result<Option<TableDefinition>, Fault> {
        let followed = self.history.as_ref().and_then(|history| history.get(name));
        let is_whole = |it: &Definition| it.columns.iter().all(|it| it.details.is_some());
        let present = match followed.as_deref().is_some_and(is_whole) {
            true => None,
            false => self.present(name)?,
        };
        let definition = followed.as_deref().or(present.as_ref());
        Ok(definition.and_then(|definition| described(definition, present.as_ref())))
    }

    fn present(&self, name: &TableName) -> Result<Option<Definition>, Fault> {
        Ok(self.catalog.definitions(&name.schema, Some(&name.table))?.remove(name).flatten())
    }

    /// A complete map needs no definition, but can show that ours has missed a change.
    fn read_complete(&mut self, map: &TableMap) -> Result<Resolved, Fault> {
        let resolved = self.read_as(map, None)?;
        if let (Resolved::Rows(decoder), Some(history)) = (&resolved, &mut self.history)
            && let Some(followed) = history.get(&map.name)
            && !(followed.columns.iter().map(|it| it.name.to_lowercase())).eq(decoder
                .table
                .columns
                .iter()
                .map(|it| it.name.to_lowercase()))
        {
            history.set(&map.name, None);
        }
        Ok(resolved)
    }

    /// For rows of the transaction that starts at `at`.
    pub fn resolve(&mut self, map: &TableMap, at: &Coordinates) -> Result<Resolved, Fault> {
        let name = &map.name;
        if map.is_complete()? {
            return self.read_complete(map);
        } else if self.history.is_none() {
            self.load_databases()?;
        }
        let position = self.trail.lock().position();
        if self.history().is_in_doubt(name, position) {
            return Ok(Resolved::Unknown);
        }
        let followed = self.history().get(name);
        if self.changes_after(name, at) || !is_wanted(&self.config, name) {
            return self.read_if_known(map, followed.as_deref());
        }
        let mut present = self.present(name)?;
        if let Some((present, followed)) = present.as_mut().zip(followed.as_deref()) {
            present.learn_labels(followed);
        }
        let agrees = present
            .as_ref()
            .zip(followed.as_deref())
            .is_some_and(|(present, it)| it.agrees_with(present));
        if let Some((present, followed)) = present.as_ref().zip(followed.as_deref())
            && agrees
            && followed.has_charsets_of(present)
            && let resolved @ (Resolved::Rows(_) | Resolved::Sequence | Resolved::SystemVersioned) =
                self.read_as(map, Some(followed))?
        {
            // The catalog's other indexes may be from later, so ours stay.
            self.history().set(name, Some(Definition { is_confirmed: true, ..followed.clone() }));
            return Ok(resolved);
        }
        self.look_ahead()?;
        if self.changes_after(name, at) {
            return self.read_if_known(map, followed.as_deref());
        }
        // If the two differ still, the table was changed outside the log, or we misread a statement.
        let as_present = self.read_if_known(map, present.as_ref())?;
        let conflicts = |it: &&Definition| {
            // Of the two, a misread type is the likelier, and misread names are not.
            present.as_ref().is_none_or(|present| match it.is_confirmed {
                true => !it.is_widened_to(present),
                false => !it.has_names_of(present),
            })
        };
        let rival = match as_present {
            Resolved::Unknown => followed.as_deref(),
            _ => followed.as_deref().filter(|_| !agrees).filter(conflicts),
        };
        match (self.read_if_known(map, rival)?, as_present) {
            (Resolved::Unknown, Resolved::Unknown) | (Resolved::Rows(_), Resolved::Rows(_)) => {
                let head = self.catalog.head()?;
                self.history().doubt(name, head);
                Ok(Resolved::Unknown)
            }
            (as_followed, Resolved::Unknown) => Ok(as_followed),
            (_, as_present) => {
                self.history().set(name, present);
                Ok(as_present)
            }
        }
    }

    /// Looks for the text of labels that rows hold, and that the catalog may have garbled.
    pub fn learn_labels(
        &mut self,
        name: &TableName,
        doubts: &BTreeSet<(usize, usize)>,
    ) -> Result<(), Fault> {
        if let Some(mut definition) = self.history().get(name).map(Arc::unwrap_or_clone) {
            self.catalog.learn_labels(name, &mut definition, doubts)?;
            self.history().set(name, Some(definition));
        }
        Ok(())
    }

    fn read_if_known(
        &self,
        map: &TableMap,
        definition: Option<&Definition>,
    ) -> Result<Resolved, Fault> {
        definition.map_or(Ok(Resolved::Unknown), |_| self.read_as(map, definition))
    }

    fn read_as(&self, map: &TableMap, definition: Option<&Definition>) -> Result<Resolved, Fault> {
        Ok(match definition.map_or(Form::Table, |definition| definition.form) {
            Form::Sequence => Resolved::Sequence,
            Form::SystemVersioned => Resolved::SystemVersioned,
            Form::Table => self
                .catalog
                .decoder(map, definition)?
                .map_or(Resolved::Unknown, |it| Resolved::Rows(it.into())),
        })
    }

    fn history(&mut self) -> &mut SchemaHistory {
        self.history.get_or_insert_with(|| SchemaHistory::new(fastrand::u32(..)))
    }

    fn load_databases(&mut self) -> Result<(), Fault> {
        let position = self.trail.lock().position();
        let (tables, mut charsets) = self.catalog.contents(position)?;
        let wanted = tables.iter().filter(|name| is_wanted(&self.config, name));
        let mut databases = BTreeSet::from_iter(wanted.map(|name| &name.schema));
        let is_first = self.history.is_none();
        databases.retain(|database| !self.history().follows(database));
        if databases.is_empty() && !is_first {
            return Ok(());
        }
        charsets.retain(|(database, _)| self.history().charset(database).is_none());
        let mut found = Vec::new();
        for database in databases {
            found.extend(self.catalog.definitions(database, None)?);
        }
        // All that this finds lies after our position.
        self.changes_ahead.clear();
        self.look_ahead()?;
        let is_ahead =
            |it: &Self, name: &TableName| it.changes_after(name, &Coordinates::default());
        for (database, charset) in charsets {
            if !is_ahead(self, &TableName::new(&database, "")) {
                self.history().set_charset(&database, Some(charset));
            }
        }
        for (name, definition) in found {
            if !is_ahead(self, &TableName::new(&name.schema, "")) {
                let definition = definition.filter(|_| !is_ahead(self, &name));
                self.history().set(&name, definition);
            }
        }
        self.history();
        Ok(())
    }

    /// Call it after reading the catalog.
    fn look_ahead(&mut self) -> Result<(), Fault> {
        let origin = self.trail.lock().head().origin();
        self.catalog.look_ahead(&origin, &mut |statement, at| {
            let names = statement.redefined().into_iter().map(|name| self.name_case.folded(&name));
            self.changes_ahead.extend(names.map(|name| (name, at.packed())));
        })
    }

    fn changes_after(&self, name: &TableName, at: &Coordinates) -> bool {
        let database = TableName::new(&name.schema, "");
        [name, &database].into_iter().any(|it| {
            self.changes_ahead
                .get(&self.name_case.folded(it))
                .is_some_and(|&last| last > at.packed())
        })
    }
}

fn is_wanted(config: &ConnectorConfig, name: &TableName) -> bool {
    config.tables.matches(name) || config.signals.table.as_ref() == Some(name)
}
