//! Says which tables are captured.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::watermarks;
use crate::config::ConnectorConfig;
use crate::model::{
    ColumnListing, DiscoveredTable, Discovery, Finding, Lineage, Subject, TableName,
};
use crate::runtime::lock;
use crate::source::mysql::conn::{Client, DEADLOCK, LOCK_WAIT_TIMEOUT, QueryResult, sql};

const TABLES: &str = "
    SELECT table_schema, table_name FROM information_schema.tables
    WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('mysql', 'performance_schema', 'sys')";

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
        let estimates = || lock(&self.estimates);
        let (known, mut tables) = (estimates().clone(), Vec::new());
        let (mut names, mut uncaptured) = (visible(client).await?, BTreeMap::new());
        uncaptured.extend(
            names.iter().filter_map(|it| Some((it.clone(), self.config.tables.undecided(it)?))),
        );
        let is_excluded = |name: &&TableName| self.config.records.columns.excludes_table(name);
        let excluded: BTreeSet<_> = names.iter().filter(is_excluded).cloned().collect();
        let were_excluded = lock(&self.excluded).clone();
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
                // The binlog has every statement that changes a table, so the stream tells of those.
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
        *lock(&self.excluded) = excluded;
        Ok(Discovery { tables, uncaptured, listings, newest_table: 0, head })
    }

    /// Has the next discovery list every table's columns, as a first one does.
    pub fn forget(&self) {
        lock(&self.estimates).clear();
        lock(&self.excluded).clear();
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
        let columns = format!(
            "SELECT column_name FROM information_schema.columns WHERE {} ORDER BY ordinal_position",
            sql::is_table(name)
        );
        let columns = client.rows(&columns).await?;
        listings.push(ColumnListing { table: name.clone(), id: None, columns, relatives: vec![] });
    }
    Ok(listings)
}

/// The tables on which the user has any privilege, by name.
pub(crate) async fn visible(client: &mut Client) -> QueryResult<Vec<TableName>> {
    let pairs: Vec<(String, String)> = client.rows(TABLES).await?;
    let mut names = Vec::from_iter(pairs.into_iter().map(TableName::from));
    names.sort();
    Ok(names)
}

/// How many rows the server's statistics give the table; none while it is being altered.
pub(crate) async fn rows_estimate(client: &mut Client, name: &TableName) -> QueryResult<u64> {
    let rows =
        format!("SELECT table_rows FROM information_schema.tables WHERE {}", sql::is_table(name));
    match client.rows::<Option<u64>>(&rows).await {
        Err(error) if error.is(&[LOCK_WAIT_TIMEOUT, DEADLOCK]) => Ok(0),
        rows => Ok(rows?.pop().flatten().unwrap_or(0)),
    }
}

pub(crate) async fn is_partitioned(client: &mut Client, name: &TableName) -> QueryResult<bool> {
    let count = format!(
        "SELECT count(partition_name) FROM information_schema.partitions WHERE {}",
        sql::is_table(name)
    );
    Ok(client.rows::<u64>(&count).await? != [0])
}

pub(crate) fn nothing_captured() -> Finding {
    Finding::warn(
        Subject::Tables,
        "no table is captured yet",
        "check database.include.list and table.include.list, and that the user has SELECT on the tables",
    )
}
