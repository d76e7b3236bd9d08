//! Says which tables are captured.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::watermarks;
use crate::config::ConnectorConfig;
use crate::model::{
    Blocker, ColumnListing, DiscoveredTable, Discovery, Finding, Lineage, Subject, TableName,
};
use crate::runtime::lock;
use crate::source::driver::last_discovery::LastDiscovery;
use crate::source::mysql::conn::{Client, DEADLOCK, LOCK_WAIT_TIMEOUT, QueryResult, sql};

/// Of the tables that the user can see. The binlog tells of all else.
const FINGERPRINT: &str =
    "SELECT concat_ws(' ', count(*), sum(crc32(concat(table_schema, '.', table_name, table_type))))
    FROM information_schema.tables";

pub(crate) struct Discoverer {
    config: Arc<ConnectorConfig>,
    /// Asking opens the table, so each is asked once.
    estimates: Mutex<HashMap<TableName, u64>>,
    /// The excluded tables whose columns have been listed.
    excluded: Mutex<BTreeSet<TableName>>,
    has_warned: AtomicBool,
    last: Mutex<Option<LastDiscovery>>,
}

impl Discoverer {
    pub fn new(config: Arc<ConnectorConfig>) -> Self {
        let (estimates, excluded, has_warned, last) = Default::default();
        Self { config, estimates, excluded, has_warned, last }
    }

    /// With `may_repeat`, gives only a repeat if nothing has changed.
    pub async fn discover(&self, client: &mut Client, may_repeat: bool) -> QueryResult<Discovery> {
        let last = lock(&self.last).take();
        if !may_repeat {
            return self.survey(client).await;
        }
        let fingerprint: String = client.row(FINGERPRINT).await?;
        if let Some(uncaptured) = last.as_ref().and_then(|last| last.recall(&fingerprint)) {
            *lock(&self.last) = last;
            return Ok(Discovery::repeat(uncaptured, watermarks::head(client).await?));
        }
        let discovery = self.survey(client).await?;
        // A table could come and go around the listing, and leave the fingerprint as it was.
        if client.row::<String>(FINGERPRINT).await? == fingerprint {
            *lock(&self.last) = Some(LastDiscovery::new(fingerprint, &discovery));
        }
        Ok(discovery)
    }

    async fn survey(&self, client: &mut Client) -> QueryResult<Discovery> {
        let estimates = || lock(&self.estimates);
        let (known, mut tables) = (estimates().clone(), Vec::new());
        let (mut names, mut uncaptured) = (visible(client).await?, BTreeMap::new());
        uncaptured.extend(
            names.iter().filter_map(|it| Some((it.clone(), self.config.tables.undecided(it)?))),
        );
        uncaptured.extend(versioned(client, &self.config).await?);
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
        let head = watermarks::head(client).await?;
        *lock(&self.excluded) = excluded;
        Ok(Discovery { tables, uncaptured, listings, newest_table: 0, head, is_repeat: false })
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
    of_type(client, "BASE TABLE").await
}

/// Those of MariaDB's system-versioned tables that the settings select.
pub(crate) async fn versioned(
    client: &mut Client,
    config: &ConnectorConfig,
) -> QueryResult<Vec<(TableName, Blocker)>> {
    let names =
        if client.is_mariadb { of_type(client, "SYSTEM VERSIONED").await? } else { Vec::new() };
    Ok(names
        .into_iter()
        .filter(|name| config.tables.matches(name))
        .map(|name| (name.clone(), versioning_blocker(&name)))
        .collect())
}

pub(crate) fn versioning_blocker(name: &TableName) -> Blocker {
    Blocker::new(
        format!(
            "table {name} is system-versioned, so the binlog mixes its rows with their history"
        ),
        "leave it out with table.exclude.list",
    )
}

async fn of_type(client: &mut Client, table_type: &str) -> QueryResult<Vec<TableName>> {
    let builtin = if client.target.config.may_capture_builtin { "" } else { ", 'mysql', 'sys'" };
    let tables = format!(
        "SELECT table_schema, table_name FROM information_schema.tables
         WHERE table_type = '{table_type}' AND table_schema NOT IN ('performance_schema'{builtin})"
    );
    let pairs: Vec<(String, String)> = client.rows(&tables).await?;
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
