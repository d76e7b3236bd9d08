//! Says which tables are captured.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mysql_async::prelude::Queryable;

use super::watermarks;
use crate::config::ConnectorConfig;
use crate::model::{
    ColumnListing, DiscoveredTable, Discovery, Finding, Lineage, Subject, TableName,
};
use crate::source::mysql::conn::client::Client;
use crate::source::mysql::conn::pool::{DEADLOCK, LOCK_WAIT_TIMEOUT, QueryError, QueryResult};

const TABLES: &str = "
    SELECT table_schema, table_name FROM information_schema.tables
    WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('mysql', 'performance_schema', 'sys')";
const ROWS: &str =
    "SELECT table_rows FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
const COLUMNS: &str = "
    SELECT column_name FROM information_schema.columns
    WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position";

pub(crate) struct Discoverer {
    config: Arc<ConnectorConfig>,
    /// Asking opens the table, so each is asked once.
    estimates: Mutex<HashMap<TableName, u64>>,
    /// The excluded tables whose columns have been listed.
    excluded: Mutex<BTreeSet<TableName>>,
    has_warned: AtomicBool,
}

impl Discoverer {
    pub fn new(config: Arc<ConnectorConfig>) -> Self {
        let (estimates, excluded, has_warned) = Default::default();
        Self { config, estimates, excluded, has_warned }
    }

    pub async fn discover(&self, client: &mut Client) -> QueryResult<Discovery> {
        let estimates = || self.estimates.lock().unwrap_or_else(PoisonError::into_inner);
        let (known, mut tables) = (estimates().clone(), Vec::new());
        let (mut names, mut uncaptured) = (visible(client).await?, BTreeMap::new());
        uncaptured.extend(
            names.iter().filter_map(|it| Some((it.clone(), self.config.tables.undecided(it)?))),
        );
        let is_excluded = |name: &&TableName| self.config.records.columns.excludes_table(name);
        let excluded: BTreeSet<_> = names.iter().filter(is_excluded).cloned().collect();
        let were_excluded = self.excluded().clone();
        names.retain(|name| self.config.tables.matches(name));
        let new = names.iter().filter(|name| !known.contains_key(name));
        let new: Vec<_> = new.chain(excluded.difference(&were_excluded)).cloned().collect();
        let mut listings = list(client, &self.config, &new).await?;
        listings.extend(were_excluded.difference(&excluded).cloned().map(ColumnListing::gone));
        for name in names {
            tables.push(DiscoveredTable {
                rows_estimate: match known.get(&name) {
                    Some(&rows) => rows,
                    None => rows_estimate(client, &name).await?,
                },
                // The binlog has every statement that changes a table, so the stream tells of drift.
                lineage: Lineage::default(),
                skips_existing_rows: !self.config.backfill.includes(&name),
                late: None,
                name,
            });
        }
        *estimates() =
            tables.iter().map(|table| (table.name.clone(), table.rows_estimate)).collect();
        if tables.is_empty() && !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!("{}", nothing_captured());
        }
        let head = watermarks::low(client).await?;
        *self.excluded() = excluded;
        Ok(Discovery { tables, uncaptured, listings, newest_table: 0, head })
    }

    pub fn forget(&self) {
        self.estimates.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.excluded().clear();
    }

    fn excluded(&self) -> MutexGuard<'_, BTreeSet<TableName>> {
        self.excluded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The columns of these tables, if anything is protected.
pub(crate) async fn list(
    client: &mut Client,
    config: &ConnectorConfig,
    names: &[TableName],
) -> QueryResult<Vec<ColumnListing>> {
    let mut listings = Vec::new();
    for name in names.iter().filter(|_| config.records.columns.protects_any()) {
        let columns = client.conn.exec(COLUMNS, (&name.schema, &name.table)).await?;
        listings.push(ColumnListing {
            table: name.clone(),
            id: None,
            columns,
            relatives: Vec::new(),
        });
    }
    Ok(listings)
}

/// The tables on which the user has any privilege, by name.
pub(crate) async fn visible(client: &mut Client) -> QueryResult<Vec<TableName>> {
    let mut names = client.conn.query_map(TABLES, |pair: (String, String)| pair.into()).await?;
    names.sort();
    Ok(names)
}

pub(crate) async fn captured(
    client: &mut Client,
    config: &ConnectorConfig,
) -> QueryResult<Vec<TableName>> {
    let mut names = visible(client).await?;
    names.retain(|name| config.tables.matches(name));
    Ok(names)
}

/// How many rows the server's statistics give the table; none while it is being altered.
pub(crate) async fn rows_estimate(client: &mut Client, name: &TableName) -> QueryResult<u64> {
    let rows = client.conn.exec_first(ROWS, (&name.schema, &name.table)).await;
    match rows.map_err(QueryError::from) {
        Err(error) if error.is(&[LOCK_WAIT_TIMEOUT, DEADLOCK]) => Ok(0),
        rows => Ok(rows?.and_then(|rows: Option<u64>| rows).unwrap_or(0)),
    }
}

pub(crate) fn nothing_captured() -> Finding {
    Finding::warn(
        Subject::Tables,
        "no table is captured yet",
        "check database.include.list and table.include.list, and that the user has SELECT on the tables",
    )
}
