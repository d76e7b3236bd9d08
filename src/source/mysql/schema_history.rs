//! The tables' definitions at the stream's position, and how each logged statement changes them.
//!
//! It has all the tables of each database that has a captured one, as any of those may be renamed
//! to take a captured one's place. It is stored in pages, so that a change rewrites little.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::ddl::definition::{Definition, Edit};
use super::ddl::statement::{Alteration, Body, Creation, Statement};
use crate::model::{Halt, Opaque, Position, SchemaPage, TableName};
use crate::runtime::lock;

const PAGES: usize = 256;

pub(crate) struct SchemaHistory {
    id: u32,
    pages: Vec<Arc<Page>>,
    changed: BTreeSet<usize>,
    /// The databases whose tables it has.
    followed: BTreeSet<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Page {
    history: u32,
    /// `None` for a table that exists, and whose definition is not known.
    #[serde(with = "crate::model::as_pairs")]
    tables: BTreeMap<TableName, Option<Arc<Definition>>>,
    /// For a table that was changed outside the log, a position by which that had happened.
    #[serde(default, with = "crate::model::as_pairs", skip_serializing_if = "BTreeMap::is_empty")]
    changed_unlogged_by: BTreeMap<TableName, Position>,
    /// Each database's default character set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    charsets: BTreeMap<String, String>,
}

/// The pages that have changed, on their way from the stream to a commit.
#[derive(Clone, Default)]
pub(crate) struct PageQueue(Arc<Mutex<Queued>>);

#[derive(Default)]
struct Queued {
    history: Option<u32>,
    pages: VecDeque<(Position, usize, Arc<Page>)>,
}

/// What following a statement needs to know beside it.
pub(crate) struct Surroundings<'a> {
    /// Whether the table's rows are read.
    pub is_wanted: &'a dyn Fn(&TableName) -> bool,
    pub server_charset: Option<String>,
}

impl SchemaHistory {
    pub fn new(id: u32) -> Self {
        let empty = Arc::new(Page { history: id, ..Page::default() });
        let pages = vec![empty; PAGES];
        Self { id, pages, changed: BTreeSet::new(), followed: BTreeSet::new() }
    }

    /// Leaves out the pages of another history, and those from after `position`.
    pub fn recalled(id: u32, stored: &[SchemaPage], position: Position) -> Result<Self, Halt> {
        let mut history = Self::new(id);
        for SchemaPage { index, as_of, content } in stored {
            let page: Page = content.read()?;
            if let Some(own) =
                history.pages.get_mut(*index).filter(|_| page.history == id && *as_of <= position)
            {
                history.followed.extend(page.tables.keys().map(|name| name.schema.clone()));
                *own = Arc::new(page);
            }
        }
        Ok(history)
    }

    pub fn follows(&self, database: &str) -> bool {
        self.followed.contains(database)
    }

    pub fn get(&self, name: &TableName) -> Option<Arc<Definition>> {
        self.entry(name).cloned().flatten()
    }

    pub fn set(&mut self, name: &TableName, definition: Option<Definition>) {
        let entry = definition.map(Arc::new);
        if self.entry(name) != Some(&entry) {
            self.followed.insert(name.schema.clone());
            self.page_mut(&name.schema, &name.table).tables.insert(name.clone(), entry);
        }
    }

    /// The table's rows before `position` cannot be told to be of its old definition or its new one.
    pub fn doubt(&mut self, name: &TableName, position: Position) {
        self.set(name, None);
        self.page_mut(&name.schema, &name.table).changed_unlogged_by.insert(name.clone(), position);
    }

    pub fn is_in_doubt(&self, name: &TableName, position: Position) -> bool {
        let page = &self.pages[page_of(&name.schema, &name.table)];
        self.get(name).is_none()
            && page.changed_unlogged_by.get(name).is_some_and(|&end| position < end)
    }

    pub fn charset(&self, database: &str) -> Option<&str> {
        self.pages[page_of(database, "")].charsets.get(database).map(String::as_str)
    }

    pub fn set_charset(&mut self, database: &str, charset: Option<String>) {
        if self.charset(database) != charset.as_deref() {
            let charsets = &mut self.page_mut(database, "").charsets;
            match charset {
                Some(charset) => charsets.insert(database.to_owned(), charset),
                None => charsets.remove(database),
            };
        }
    }

    /// The names in the statement must be spelled as the catalog spells them.
    pub fn follow(&mut self, statement: &Statement, around: &Surroundings<'_>) {
        match statement {
            Statement::Create { table, creation: Creation::UnlessExists, .. }
                if self.entry(table).is_some() => {}
            Statement::Create { table, body, .. } => {
                let charset = self.charset(&table.schema);
                let definition = match body {
                    Some(Body::Like(model)) => self.get(model).and_then(|it| it.edited(&[], None)),
                    Some(Body::Edits(edits)) => {
                        Definition { charset: charset.map(str::to_owned), ..Definition::default() }
                            .edited(edits, charset)
                    }
                    None => None,
                };
                self.arrive(table, definition, around);
            }
            Statement::Drop(tables) => tables.iter().for_each(|table| drop(self.remove(table))),
            Statement::Rename(pairs) => {
                pairs.iter().for_each(|(from, to)| self.rename(from, to, around))
            }
            Statement::Index(table, edits) => self.edit(table, edits.as_deref()),
            Statement::Alter(table, alterations, edits) => {
                self.edit(table, edits.as_deref());
                for alteration in alterations {
                    match alteration {
                        Alteration::RenameTo(to) => self.rename(table, to, around),
                        Alteration::Detach(new) => {
                            self.arrive(new, self.get(table).map(Arc::unwrap_or_clone), around)
                        }
                        Alteration::Attach(old) => drop(self.remove(old)),
                        _ => {}
                    }
                }
            }
            Statement::DropDatabase(name) => self.drop_database(name),
            Statement::Database { name, creation: Some(Creation::UnlessExists), .. }
                if self.charset(name).is_some() => {}
            Statement::Database { name, creation, options } => {
                if creation.is_some_and(|it| it != Creation::UnlessExists) {
                    self.drop_database(name);
                }
                let named = options
                    .iter()
                    .rev()
                    .find_map(|it| if let Edit::Charset(name) = it { Some(name) } else { None });
                if named.is_some() || creation.is_some() {
                    self.set_charset(
                        name,
                        named.cloned().flatten().or(around.server_charset.clone()),
                    );
                }
            }
            _ => {}
        }
    }

    fn edit(&mut self, name: &TableName, edits: Option<&[Edit]>) {
        if let Some(old) = self.get(name).filter(|_| edits != Some(&[])) {
            self.set(name, edits.and_then(|edits| old.edited(edits, self.charset(&name.schema))));
        }
    }

    fn rename(&mut self, from: &TableName, to: &TableName, around: &Surroundings<'_>) {
        let moved = self.remove(from);
        self.arrive(to, moved.map(Arc::unwrap_or_clone), around);
    }

    fn arrive(
        &mut self,
        name: &TableName,
        definition: Option<Definition>,
        around: &Surroundings<'_>,
    ) {
        if self.follows(&name.schema) || (around.is_wanted)(name) {
            self.set(name, definition);
        }
    }

    fn remove(&mut self, name: &TableName) -> Option<Arc<Definition>> {
        self.entry(name)?;
        self.page_mut(&name.schema, &name.table).tables.remove(name).flatten()
    }

    fn drop_database(&mut self, database: &str) {
        let names = self.pages.iter().flat_map(|page| page.tables.keys());
        for name in Vec::from_iter(names.filter(|name| name.schema == database).cloned()) {
            self.remove(&name);
        }
        self.set_charset(database, None);
        self.followed.remove(database);
    }

    fn entry(&self, name: &TableName) -> Option<&Option<Arc<Definition>>> {
        self.pages[page_of(&name.schema, &name.table)].tables.get(name)
    }

    fn page_mut(&mut self, database: &str, table: &str) -> &mut Page {
        let index = page_of(database, table);
        self.changed.insert(index);
        Arc::make_mut(&mut self.pages[index])
    }

    #[inline]
    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Call it before the engine hears of `position`, so that the two commit together.
    pub fn publish(&mut self, position: Position, queue: &PageQueue) {
        let mut queued = lock(&queue.0);
        queued.history = Some(self.id);
        let changed = mem::take(&mut self.changed).into_iter();
        queued.pages.extend(changed.map(|index| (position, index, self.pages[index].clone())));
    }
}

/// Stored pages depend on it.
fn page_of(database: &str, table: &str) -> usize {
    crc32fast::hash(format!("{database}.{table}").as_bytes()) as usize % PAGES
}

impl PageQueue {
    pub fn of(history: Option<&SchemaHistory>) -> Self {
        Self(Arc::new(Mutex::new(Queued {
            history: history.map(|it| it.id),
            pages: VecDeque::new(),
        })))
    }

    /// The id of the history that is being followed.
    pub fn history(&self) -> Option<u32> {
        lock(&self.0).history
    }

    /// The last state of each page that has changed up to `position`.
    pub fn take(&self, position: Position) -> Vec<SchemaPage> {
        let mut queued = lock(&self.0);
        let due = queued.pages.partition_point(|(as_of, ..)| *as_of <= position);
        let latest: BTreeMap<_, _> =
            queued.pages.drain(..due).map(|(as_of, index, page)| (index, (as_of, page))).collect();
        drop(queued);
        let stored = |(index, (as_of, page)): (usize, (Position, Arc<Page>))| SchemaPage {
            index,
            as_of,
            content: Opaque::new(&page),
        };
        latest.into_iter().map(stored).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::assert_part_frozen;

    fn follow(history: &mut SchemaHistory, statements: &str) {
        let around = Surroundings {
            is_wanted: &|name| name.table == "t",
            server_charset: Some("latin1".into()),
        };
        for text in statements.split(';') {
            history.follow(&Statement::read(text, "db", 0).unwrap(), &around);
        }
    }

    fn columns(history: &SchemaHistory) -> Option<String> {
        let definition = history.get(&TableName::new("db", "t"))?;
        Some(definition.columns.iter().map(|column| &*column.name).collect())
    }

    #[test]
    fn a_restart_finds_the_definitions_of_its_own_position_and_history() {
        let (mut history, queue, at) =
            (SchemaHistory::new(7), PageQueue::default(), Position::count);
        for (position, statement) in [
            (1, "CREATE TABLE t (a int)"),
            (2, "ALTER TABLE t ADD b int FIRST"),
            (3, "ALTER TABLE t DROP a"),
        ] {
            follow(&mut history, statement);
            history.publish(at(position), &queue);
        }
        let stored = queue.take(at(2));
        let recalled =
            |id, position| columns(&SchemaHistory::recalled(id, &stored, at(position)).unwrap());
        assert_eq!(
            [recalled(7, 2), recalled(7, 1), recalled(8, 2)],
            [Some("ba".into()), None, None]
        );
        assert_eq!([queue.take(at(2)).len(), queue.take(at(3)).len()], [0, 1]);
    }

    #[test]
    fn a_statement_that_is_not_understood_or_does_not_apply_leaves_the_table_unknown() {
        for statement in [
            "ALTER TABLE t ADD b newfangled",
            "ALTER TABLE t ADD b enum(0x41)",
            "ALTER TABLE t DROP b",
            "ALTER TABLE t ADD a int",
            "ALTER TABLE t ADD b int AFTER c",
            "DROP TABLE t; CREATE TABLE t (a int) SELECT 1 AS b",
            "DROP TABLE t; RENAME TABLE elsewhere.t TO t",
        ] {
            let mut history = SchemaHistory::new(1);
            follow(&mut history, "CREATE TABLE t (a int); CREATE TABLE IF NOT EXISTS t (z int)");
            assert_eq!(columns(&history).as_deref(), Some("a"));
            follow(&mut history, &format!("{statement}; CREATE TABLE IF NOT EXISTS t (z int)"));
            assert_eq!(columns(&history), None, "{statement}");
        }
    }

    #[test]
    fn the_pages_are_frozen() {
        assert_part_frozen::<SchemaPage, Page>("content");
    }
}
