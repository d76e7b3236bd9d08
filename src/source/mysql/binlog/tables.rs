//! Caches the table maps, schemas, privileges and foreign keys of the tables in the binlog.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::config::ConnectorConfig;
use crate::model::{Blocker, ChangedRows, Fault, Table, TableName};
use crate::source::mysql::catalog::access;
use crate::source::mysql::catalog::cascades::{Cascades, Write};
use crate::source::mysql::catalog::server::{NameCase, Server};
use crate::source::mysql::conn::BlockingClient;
use crate::source::mysql::gtid::{Gtid, GtidSet};
use crate::source::mysql::values::{self, RowDecoder, RowsKind, TableMap};

/// A table map starts with the table's id and flags, which change while the table does not.
const ID_AND_FLAGS_BYTES: usize = 8;
/// Applications that make tables under ever new names must not fill the memory.
const MAPS_BYTES_MAX: usize = 4 << 20;
/// DDL is in the log before the catalog shows it, so foreign keys are read once more after this.
const CATALOG_DELAY: Duration = Duration::from_secs(5);
/// For a privilege that is taken away outside the log.
const ACCESS_CHECK_INTERVAL: Duration = Duration::from_secs(600);

pub(crate) struct Tables {
    pub config: Arc<ConnectorConfig>,
    pub catalog: BlockingClient,
    name_case: NameCase,
    maps: HashMap<Box<[u8]>, Rc<Mapped>>,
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
    decoder: OnceCell<Rc<RowDecoder>>,
    access: RefCell<Access>,
}

/// Whether the user may read the table.
enum Access {
    Unknown,
    Granted(Instant),
    /// It could not after these transactions. So whenever it can, a backfill will see them.
    Denied(GtidSet),
}

impl Mapped {
    pub fn name(&self) -> &TableName {
        &self.map.name
    }
}

impl Tables {
    pub fn new(
        config: Arc<ConnectorConfig>,
        catalog: BlockingClient,
        server: &Server,
        accepted: Vec<Table>,
    ) -> Self {
        let shapes = accepted.into_iter().map(|table| (table.name.clone(), Arc::new(table)));
        Self {
            config,
            catalog,
            name_case: server.name_case,
            maps: HashMap::default(),
            maps_bytes: 0,
            shapes: shapes.collect(),
            cascades: (!server.logs_cascades).then(Cascades::default),
            cascades_due: vec![Instant::now()],
        }
    }

    pub fn mapped(&mut self, event: &[u8]) -> Result<Rc<Mapped>, Fault> {
        let layout = event.get(ID_AND_FLAGS_BYTES..).unwrap_or_default();
        if let Some(mapped) = self.maps.get(layout) {
            return Ok(mapped.clone());
        }
        let map = TableMap::parse(event)?;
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
            decoder: OnceCell::new(),
            access: RefCell::new(Access::Unknown),
        });
        self.maps_bytes += layout.len();
        if self.maps_bytes > MAPS_BYTES_MAX {
            self.maps.clear();
            self.maps_bytes = layout.len();
        }
        self.maps.insert(layout.into(), mapped.clone());
        Ok(mapped)
    }

    pub fn decoder<'a>(&mut self, mapped: &'a Mapped) -> Result<&'a Rc<RowDecoder>, Fault> {
        if let Some(decoder) = mapped.decoder.get() {
            return Ok(decoder);
        }
        let decoder = self.catalog.query(async |client| mapped.map.resolve(client).await)?;
        if mapped.is_captured {
            self.shapes.insert(mapped.name().clone(), decoder.table.clone());
        }
        Ok(mapped.decoder.get_or_init(|| Rc::new(decoder)))
    }

    /// Why the rows that this transaction has of the table must not be sent, if they must not.
    pub fn blocker(&mut self, mapped: &Mapped, gtid: Gtid) -> Result<Option<Blocker>, Fault> {
        let mut access = mapped.access.borrow_mut();
        let is_known = match &*access {
            Access::Unknown => false,
            Access::Granted(since) => since.elapsed() < ACCESS_CHECK_INTERVAL,
            Access::Denied(executed) => executed.contains(gtid),
        };
        if !is_known {
            *access = self.catalog.query(async |client| {
                let executed = client.executed().await?;
                let may_read = access::may_read(client, mapped.name(), mapped.map.width()).await?;
                let granted = may_read.then(|| Access::Granted(Instant::now()));
                Ok(granted.unwrap_or(Access::Denied(executed)))
            })?;
        }
        let is_denied = matches!(*access, Access::Denied(_));
        Ok(is_denied.then(|| access::blocker(&self.catalog.client, mapped.name())))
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
        let described = self.catalog.query(async |client| values::describe(client, name).await)?;
        Ok(described.map(|description| description.table))
    }

    /// Forgets what the catalog said of a table, which can change while its table map does not.
    pub fn redefined(&mut self, name: &TableName) {
        self.maps.retain(|_, mapped| mapped.name() != name);
        let now = Instant::now();
        self.cascades_due = vec![now + CATALOG_DELAY, now];
    }

    /// A name from a statement, as table maps and the catalog spell it.
    pub fn normalized(&self, name: &TableName) -> TableName {
        let lower = |name: &TableName| {
            TableName::new(name.schema.to_lowercase(), name.table.to_lowercase())
        };
        match self.name_case {
            NameCase::Exact => name.clone(),
            NameCase::Lower => lower(name),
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
            *cascades = self.catalog.query(Cascades::load)?;
        }
        Ok(cascades.reached_by(table, write).into_iter().cloned().collect())
    }

    /// The same for a rows event. An update counts only if it changes a column that is referred to.
    pub fn cascades_of_rows(
        &mut self,
        mapped: &Mapped,
        kind: RowsKind,
        event: &[u8],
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
        let columns = match self.decoder(mapped) {
            Ok(decoder) => changed_columns(decoder, kind, event),
            Err(Fault::Halt(_)) => None,
            Err(fault) => return Err(fault),
        };
        self.cascades(name, Write::Update(columns.as_deref()))
    }
}

fn changed_columns(decoder: &RowDecoder, kind: RowsKind, event: &[u8]) -> Option<Vec<String>> {
    let (mut updates, mut changed) = (Vec::new(), BTreeSet::new());
    decoder.rows(kind, event, &mut updates).ok()?;
    for update in &updates {
        let ChangedRows::Update { old: Some(old), new } = update else { return None };
        let pairs = old.row.values().zip(new.values()).zip(&decoder.table.columns);
        changed.extend(pairs.filter(|((old, new), _)| old != new).map(|(_, column)| &column.name));
    }
    Some(changed.into_iter().map(|name| name.to_lowercase()).collect())
}
