//! Caches the table maps, schemas, privileges and foreign keys of the tables in the binlog.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::catalog::Catalog;
use super::definitions::{Definitions, Resolved};
use super::events::{Event, Query};
use crate::config::ConnectorConfig;
use crate::model::{Blocker, ChangedRows, Fault, Position, SchemaChange, Table, TableName, Verb};
use crate::source::mysql::catalog::cascades::{Cascades, Write};
use crate::source::mysql::catalog::server::NameCase;
use crate::source::mysql::ddl::statement::Statement;
use crate::source::mysql::position::{Coordinates, SharedTrail};
use crate::source::mysql::schema_changes::{Subject, subjects};
use crate::source::mysql::values::{self, RowDecoder, RowsKind, TableMap};

/// A table map starts with the table's id and flags, which change while the table does not.
const ID_AND_FLAGS_BYTES: usize = 8;
/// Applications that make tables under ever new names must not fill the memory.
const MAPS_BYTES_MAX: usize = 4 << 20;
/// DDL is in the log before the catalog shows it, so foreign keys are read once more after this.
const CATALOG_DELAY: Duration = Duration::from_secs(5);
/// For a privilege that is taken away outside the log.
const ACCESS_CHECK_INTERVAL: Duration = Duration::from_secs(600);
/// A table gets a new id when it is altered, in the log or not, but also when it is only reopened.
const ID_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Tables {
    pub config: Arc<ConnectorConfig>,
    pub catalog: Rc<dyn Catalog>,
    pub definitions: Definitions,
    name_case: NameCase,
    maps: HashMap<Box<[u8]>, Rc<Mapped>>,
    /// The keys of `maps`, by table.
    layouts: HashMap<TableName, Vec<Box<[u8]>>>,
    maps_bytes: usize,
    /// The shapes that captured tables were last seen in.
    shapes: HashMap<TableName, Arc<Table>>,
    /// `None` if the server logs the rows that they change.
    cascades: Option<Cascades>,
    /// When they are to be read again, the earliest last.
    cascades_due: Vec<Instant>,
}

/// One layout of one table.
pub(crate) struct Mapped {
    map: TableMap,
    pub is_captured: bool,
    pub is_signal_table: bool,
    resolved: RefCell<Resolved>,
    /// The table's id when that was found, and the time, unless the map is complete by itself.
    resolved_for: Cell<Option<(u64, Instant)>>,
    access: RefCell<Access>,
}

/// Whether the user may read the table.
enum Access {
    Unknown,
    Granted(Instant),
    /// It could not after this position. So whenever it can, a backfill will see what lies before.
    Denied(Blocker, Position),
}

impl Mapped {
    pub fn name(&self) -> &TableName {
        &self.map.name
    }
}

impl Tables {
    pub fn new(
        config: Arc<ConnectorConfig>,
        (catalog, name_case): (Rc<dyn Catalog>, NameCase),
        definitions: Definitions,
        logs_cascades: bool,
        accepted: Vec<Table>,
    ) -> Self {
        let shapes = accepted.into_iter().map(|table| (table.name.clone(), Arc::new(table)));
        Self {
            config,
            catalog,
            definitions,
            name_case,
            maps: HashMap::default(),
            layouts: HashMap::default(),
            maps_bytes: 0,
            shapes: shapes.collect(),
            cascades: (!logs_cascades).then(Cascades::default),
            cascades_due: vec![Instant::now()],
        }
    }

    pub fn mapped(&mut self, event: &[u8]) -> Result<Rc<Mapped>, Fault> {
        let layout = event.get(ID_AND_FLAGS_BYTES..).unwrap_or_default();
        if let Some(mapped) = self.maps.get(layout) {
            let id = values::table_id(event)?;
            if mapped
                .resolved_for
                .get()
                .is_some_and(|(known, at)| known != id && at.elapsed() >= ID_CHECK_INTERVAL)
            {
                mapped.resolved.replace(Resolved::Unknown);
            }
            return Ok(mapped.clone());
        }
        let map = TableMap::parse(event, self.catalog.is_mariadb())?;
        if self.config.tables.skips_as_working_copy(&map.name) {
            tracing::info!(
                "{} is not captured, as it is named like a migration tool's working copy; to \
                 capture it, name it in table.include.list",
                map.name
            );
        }
        let mapped = Rc::new(Mapped {
            is_captured: self.config.tables.matches(&map.name),
            is_signal_table: self.config.signals.table.as_ref() == Some(&map.name),
            map,
            resolved: RefCell::new(Resolved::Unknown),
            resolved_for: Cell::new(None),
            access: RefCell::new(Access::Unknown),
        });
        self.maps_bytes += layout.len();
        if self.maps_bytes > MAPS_BYTES_MAX {
            self.maps.clear();
            self.layouts.clear();
            self.maps_bytes = layout.len();
        }
        self.layouts.entry(mapped.name().clone()).or_default().push(layout.into());
        self.maps.insert(layout.into(), mapped.clone());
        Ok(mapped)
    }

    /// How to read a rows event of the transaction that starts at `at`.
    #[inline]
    pub fn resolve(
        &mut self,
        mapped: &Mapped,
        event: &Event<'_>,
        at: &Coordinates,
    ) -> Result<Resolved, Fault> {
        let mut resolved = mapped.resolved.borrow().clone();
        if let Resolved::Unknown = resolved {
            resolved = self.resolve_anew(mapped, event, at)?;
        }
        let doubts = |resolved: &Resolved| match resolved {
            Resolved::Rows(decoder) if !decoder.doubtful_columns.is_empty() => {
                let mut changes = Vec::new();
                decoder
                    .rows(event.kind, event.body, &mut changes)
                    .map(|()| decoder.doubts(&changes))
            }
            _ => Ok(BTreeSet::new()),
        };
        let doubtful = doubts(&resolved)?;
        if doubtful.is_empty() {
            return Ok(resolved);
        }
        self.definitions.learn_labels(mapped.name(), &doubtful)?;
        let resolved = self.resolve_anew(mapped, event, at)?;
        Ok(if doubts(&resolved)?.is_empty() { resolved } else { Resolved::Unknown })
    }

    #[cold]
    fn resolve_anew(
        &mut self,
        mapped: &Mapped,
        event: &Event<'_>,
        at: &Coordinates,
    ) -> Result<Resolved, Fault> {
        let resolved = self.definitions.resolve(&mapped.map, at)?;
        if let (true, Resolved::Rows(decoder)) = (mapped.is_captured, &resolved) {
            self.shapes.insert(mapped.name().clone(), decoder.table.clone());
        }
        let id = values::table_id(event.body)?;
        mapped.resolved_for.set((!mapped.map.is_complete()?).then(|| (id, Instant::now())));
        mapped.resolved.replace(resolved.clone());
        Ok(resolved)
    }

    /// Why the rows that the stream's next transaction has of the table must not be sent, if so.
    pub fn blocker(
        &mut self,
        mapped: &Mapped,
        trail: &SharedTrail,
    ) -> Result<Option<Blocker>, Fault> {
        let mut access = mapped.access.borrow_mut();
        let is_known = match &*access {
            Access::Unknown => false,
            Access::Granted(since) => since.elapsed() < ACCESS_CHECK_INTERVAL,
            Access::Denied(_, before) => trail.lock().position() < *before,
        };
        if !is_known {
            let denial = self.catalog.denial(&mapped.map)?;
            *access = denial.map_or_else(
                || Access::Granted(Instant::now()),
                |(blocker, before)| Access::Denied(blocker, before),
            );
        }
        Ok(if let Access::Denied(blocker, _) = &*access { Some(blocker.clone()) } else { None })
    }

    /// Applies a statement to the definitions, and spells its names as the catalog does. Gives
    /// what the schema-change topic is to say of it.
    pub fn follow(
        &mut self,
        statement: &mut Statement,
        query: &Query<'_>,
    ) -> Result<Vec<SchemaChange>, Fault> {
        if !self.config.records.fields.has_comments {
            statement.drop_comments();
        }
        for name in statement.tables_mut() {
            *name = self.normalized(name);
            self.redefined(name);
        }
        if let Statement::DropDatabase(name) | Statement::Database { name, .. } = statement {
            *name = self.normalized_database(name);
            self.maps.retain(|_, mapped| mapped.name().schema != *name);
        }
        let mut wanted = Vec::new();
        if self.config.database.has_schema_changes() && statement.is_ddl() {
            let (text, sql_mode) = self.catalog.text(query)?;
            wanted = subjects(statement, (&text, sql_mode));
            wanted.retain(|subject| self.captures(&subject.change));
        }
        self.definitions.follow(statement, query.server_collation);
        let complete = |Subject { change, last_name }| {
            let definition = last_name.map(|name| self.definitions.describe(&name)).transpose()?;
            Ok(SchemaChange { definition: definition.flatten(), ..change })
        };
        wanted.into_iter().map(complete).collect()
    }

    fn captures(&self, SchemaChange { table, origin, verb, .. }: &SchemaChange) -> bool {
        let filter = &self.config.tables;
        if table.table.is_empty() {
            return filter.selects_schema(&table.schema) || self.definitions.follows(&table.schema);
        }
        let former_name = origin.as_ref().filter(|_| *verb == Some(Verb::Alter));
        filter.matches(table) || former_name.is_some_and(|name| filter.matches(name))
    }

    /// A statement may have changed the user's privileges.
    pub fn forget_grants(&mut self) {
        self.maps.values().for_each(|mapped| *mapped.access.borrow_mut() = Access::Unknown);
    }

    /// For a record that has no row. `None` if the table is gone, and had none.
    pub fn shape(&mut self, name: &TableName) -> Result<Option<Arc<Table>>, Fault> {
        if let Some(shape) = self.shapes.get(name) {
            return Ok(Some(shape.clone()));
        }
        self.catalog.shape(name)
    }

    /// Forgets what the catalog said of a table, which can change while its table map does not.
    fn redefined(&mut self, name: &TableName) {
        for layout in self.layouts.remove(name).unwrap_or_default() {
            self.maps.remove(&layout);
        }
        let now = Instant::now();
        self.cascades_due = vec![now + CATALOG_DELAY, now];
    }

    /// A name from a statement, as table maps and the catalog spell it.
    pub fn normalized(&self, name: &TableName) -> TableName {
        let lower = |name: &TableName| NameCase::Lower.stored(name.clone());
        match self.name_case {
            case @ (NameCase::Exact | NameCase::Lower) => case.stored(name.clone()),
            NameCase::AsCreated => {
                let wanted = lower(name);
                self.shapes.keys().find(|known| lower(known) == wanted).unwrap_or(name).clone()
            }
        }
    }

    pub fn normalized_database(&self, name: &str) -> String {
        let is_same = |known: &&String| known.to_lowercase() == name.to_lowercase();
        match self.name_case {
            NameCase::Exact => name.to_owned(),
            NameCase::Lower => name.to_lowercase(),
            NameCase::AsCreated => {
                let known = self.shapes.keys().map(|known| &known.schema).find(is_same);
                known.map_or(name, String::as_str).to_owned()
            }
        }
    }

    /// The tables whose rows a foreign key may change after this write.
    pub fn cascades(
        &mut self,
        table: &TableName,
        write: Write<'_>,
    ) -> Result<Vec<TableName>, Fault> {
        let Some(cascades) = &mut self.cascades else { return Ok(Vec::new()) };
        if self.cascades_due.pop_if(|due| *due <= Instant::now()).is_some() {
            *cascades = self.catalog.cascades()?;
        }
        Ok(cascades.reached_by(table, write).into_iter().cloned().collect())
    }

    /// The same for a rows event. An update counts only if it changes a column that is referred to.
    pub fn cascades_of_rows(
        &mut self,
        mapped: &Mapped,
        (kind, event): (RowsKind, &Event<'_>),
        at: &Coordinates,
    ) -> Result<Vec<TableName>, Fault> {
        let name = mapped.name();
        let possible = match kind {
            RowsKind::Write => return Ok(Vec::new()),
            RowsKind::Delete => return self.cascades(name, Write::Delete),
            RowsKind::Update | RowsKind::PartialUpdate => {
                self.cascades(name, Write::Update(None))?
            }
        };
        if possible.is_empty() {
            return Ok(possible);
        }
        // A table that is not captured must not halt us, whatever its rows are like.
        let columns = match self.resolve(mapped, event, at) {
            Ok(Resolved::Rows(decoder)) => changed_columns(&decoder, event),
            Ok(_) | Err(Fault::Halt(_)) => None,
            Err(fault) => return Err(fault),
        };
        self.cascades(name, Write::Update(columns.as_deref()))
    }
}

fn changed_columns(decoder: &RowDecoder, event: &Event<'_>) -> Option<Vec<String>> {
    let (mut updates, mut changed) = (Vec::new(), BTreeSet::new());
    decoder.rows(event.kind, event.body, &mut updates).ok()?;
    for update in &updates {
        let ChangedRows::Update { old: Some(old), new } = update else { return None };
        let pairs = old.row.values().zip(new.values()).zip(&decoder.table.columns);
        changed.extend(pairs.filter(|((old, new), _)| old != new).map(|(_, column)| &column.name));
    }
    Some(changed.into_iter().map(|name| name.to_lowercase()).collect())
}
