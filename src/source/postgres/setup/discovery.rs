//! Keeps the publications in step with the tables, and says which tables are captured.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use super::coverage::{self, Coverage, Step};
use super::replica_identity::IdentitySetter;
use super::{catch_all, slot};
use crate::config::{Autocreate, ConnectorConfig};
use crate::model::{
    ColumnListing, DiscoveredTable, Discovery, Fault, Finding, Probe, PublishedLate, Subject,
    TableName,
};
use crate::source::driver::last_discovery::LastDiscovery;
use crate::source::identity::SourceIdentity;
use crate::source::postgres::catalog::children::{Progress, Sighting};
use crate::source::postgres::catalog::{
    Children, Entry, Inventory, Publication, fingerprint, publications, published,
};
use crate::source::postgres::conn::{Client, QueryResult, Watermarks};

/// No table that any later query finds for the first time has an id as low as this. A table gets its
/// id when its creation begins, and until that commits it shows only as a lock.
const SETTLED_ID: &str = "
    SELECT least(
        (SELECT max(oid) FROM pg_catalog.pg_class),
        (SELECT (min(relation)::int8 - 1)::oid FROM pg_catalog.pg_locks
         WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock'
           AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
           AND NOT EXISTS (SELECT FROM pg_catalog.pg_class c WHERE c.oid = relation)))";

#[derive(Default)]
pub(crate) struct Discoverer {
    /// Has the publications that the stream reads.
    source: SourceIdentity,
    /// The tables that have been examined, each with its membership.
    examined: HashSet<(u32, u64)>,
    /// Those whose columns have been listed, each with a hash of its name and its relatives'.
    listed: HashMap<u32, u64>,
    /// The excluded tables among those.
    excluded: HashSet<TableName>,
    identities: IdentitySetter,
    last: Option<LastDiscovery>,
    /// The tables whose updates and deletes are not published, or may not be.
    counted: Vec<u32>,
    /// The warnings that have been given.
    warned: HashSet<String>,
    /// Whether the server has restarted since the last discovery.
    pub has_restarted: bool,
    pub children: Arc<Children>,
    /// Whether the last run's stream had the same inserts of new children as this one's has.
    pub is_continuous: bool,
}

impl Discoverer {
    pub fn follow(&mut self, source: &SourceIdentity) {
        self.source = source.clone();
        self.listed.clear();
        self.last = None;
    }

    /// As [`discover`](Self::discover), but gives only a repeat if nothing has changed.
    pub async fn discover_changes(
        &mut self,
        client: &mut Client,
        config: &Arc<ConnectorConfig>,
        watermarks: &Watermarks,
    ) -> QueryResult<Discovery> {
        let (fingerprint, counted) =
            (fingerprint::take(client, &self.counted).await?, self.counted.clone());
        if let Some(uncaptured) = self.last.as_ref().and_then(|last| last.recall(&fingerprint)) {
            return Ok(Discovery::repeat(uncaptured, watermarks.probe(client).await?.head));
        }
        let (discovery, is_finished) = self.survey(client, config, watermarks).await?;
        self.last = (is_finished && self.counted == counted)
            .then(|| LastDiscovery::new(fingerprint, &discovery));
        Ok(discovery)
    }

    pub async fn discover(
        &mut self,
        client: &mut Client,
        config: &Arc<ConnectorConfig>,
        watermarks: &Watermarks,
    ) -> QueryResult<Discovery> {
        self.last = None;
        Ok(self.survey(client, config, watermarks).await?.0)
    }

    /// Also says whether another would find and do the same, unless the fingerprint changes.
    async fn survey(
        &mut self,
        client: &mut Client,
        config: &Arc<ConnectorConfig>,
        watermarks: &Watermarks,
    ) -> QueryResult<(Discovery, bool)> {
        let settled_id: u32 = client.value(SETTLED_ID, &[]).await?;
        let mut inventory = Inventory::of_stream(client, config, &self.source).await?;
        let altered = self.identities.apply(client, config, &inventory).await?;
        altered.warnings.into_iter().for_each(|finding| self.warn(finding));
        if altered.any {
            inventory = Inventory::of_stream(client, config, &self.source).await?;
        }
        let awaits_slot = catch_all::check(client, config, &self.source, &inventory).await?;
        let may_change =
            client.target.config.autocreate == Autocreate::Filtered && !watermarks.standby;
        let mut coverage = Coverage::assess(client, config, &inventory, may_change).await?;
        let has_work = awaits_slot || altered.is_unfinished || !coverage.steps.is_empty();
        // For each table that this discovery has published, what was done to it until then.
        let mut published = HashMap::new();
        for Step { table, statements } in std::mem::take(&mut coverage.steps) {
            match publications::change(client, &statements, "COMMIT").await {
                Ok(()) => {
                    let parts = [inventory.leaves(table), inventory.children(table)].concat();
                    let was_empty = is_empty(client, &parts).await?;
                    let late =
                        PublishedLate { is_now: true, was_empty, ..inventory.late_counts(table) };
                    published.insert(table.id, late);
                }
                Err(error) if matches!(error.fault, Fault::Unreachable(_)) => return Err(error),
                Err(error) => {
                    let (_, reason) = error.answer.unwrap_or_default();
                    let what = format!("cannot be published as it should be: {reason}");
                    let run = statements.join("; ");
                    coverage.block(
                        table,
                        &what,
                        format!("if that lasts, have its owner run: {run}"),
                    );
                }
            }
        }
        let Coverage { blockers: uncaptured, warnings, .. } = coverage;
        let blocked = uncaptured.values().map(|blocker| blocker.finding(Subject::Tables));
        warnings.into_iter().chain(blocked).for_each(|finding| self.warn(finding));
        if !published.is_empty() {
            inventory = Inventory::of_stream(client, config, &self.source).await?;
        }
        let tables = coverage::captured(config, &inventory);
        if tables.is_empty() {
            self.warn(coverage::nothing_captured());
        }
        let mut discovered_tables = inventory.to_discovered(client, config, &tables).await?;
        let is_count_lost = std::mem::take(&mut self.has_restarted);
        for DiscoveredTable { late, lineage, .. } in &mut discovered_tables {
            let found = published.get(&lineage.table).copied().or(*late);
            *late = found.map(|late| PublishedLate { is_count_lost, ..late });
        }
        self.examine_new(client, &inventory.publications, &discovered_tables).await?;
        // A partition that has a topic of its own takes the masks of its parent, even the first.
        let sent: HashSet<_> = tables.iter().map(|(table, _)| table.id).collect();
        let is_sent_in_parts = |table: &&Entry| table.is_partitioned && !sent.contains(&table.id);
        let parents = inventory.selected(config).into_iter().filter(is_sent_in_parts);
        let listed = tables.iter().map(|it| it.0).chain(parents);
        let listings = self.list_new(client, &inventory, config, listed).await?;
        let probe = watermarks.probe(client).await?;
        self.add_children(client, &inventory, &probe, &mut discovered_tables).await?;
        let counted = tables.iter().flat_map(|(table, membership)| {
            let leaves = (!membership.publishes_all).then(|| inventory.leaves(table));
            leaves.into_iter().flatten().chain(inventory.children(table)).map(|it| it.id)
        });
        self.counted = counted.collect();
        self.counted.sort_unstable();
        let is_finished =
            !has_work && !inventory.has_other_catalogs && !self.children.awaits_stream();
        let discovery = Discovery {
            listings,
            tables: discovered_tables,
            uncaptured,
            newest_table: inventory.newest_table().min(settled_id),
            head: probe.head,
            is_repeat: false,
        };
        Ok((discovery, is_finished))
    }

    async fn add_children(
        &self,
        client: &mut Client,
        inventory: &Inventory,
        probe: &Probe,
        tables: &mut [DiscoveredTable],
    ) -> QueryResult<()> {
        let children_of = |table: &DiscoveredTable| {
            let root = inventory.get(table.lineage.table).into_iter();
            root.flat_map(|root| {
                inventory.children(root).into_iter().map(move |child| (root, child))
            })
        };
        let memberships = inventory.memberships();
        let mut sightings = Vec::new();
        for (root, child) in tables.iter().flat_map(children_of) {
            let membership = memberships.get(&child.id).copied().unwrap_or_default();
            sightings.push(Sighting { root, child, membership });
        }
        let slot = if self.children.awaits_stream() { slot::find(client).await? } else { None };
        let confirmed = slot.and_then(|slot| slot.confirmed).unwrap_or_default();
        let progress = Progress { probe, confirmed, catches_all: self.source.catch_all.is_some() };
        let mut partitions = self.children.observe(&sightings, &progress);
        let mut departed = self.children.departed();
        for table in tables {
            let own: Vec<_> =
                children_of(table).filter_map(|(_, it)| partitions.remove(&it.id)).collect();
            table.lineage.partitions.extend(own);
            table.lineage.departed = departed.remove(&table.lineage.table).unwrap_or_default();
        }
        Ok(())
    }

    async fn list_new<'a>(
        &mut self,
        client: &mut Client,
        inventory: &'a Inventory,
        config: &ConnectorConfig,
        tables: impl Iterator<Item = &'a Entry>,
    ) -> QueryResult<Vec<ColumnListing>> {
        if !config.records.columns.protects_any() {
            return Ok(Vec::new());
        }
        let is_changed = |id, listing: &ColumnListing| {
            let hash = self.listed.hasher().hash_one((&listing.table, &listing.relatives));
            self.listed.insert(id, hash) != Some(hash)
        };
        let excluded = inventory.excluded(config);
        let names = excluded.iter().map(|table| table.name.clone()).collect();
        let mut listings = inventory.list(client, tables.chain(excluded), is_changed).await?;
        listings.extend(self.excluded.difference(&names).cloned().map(ColumnListing::gone));
        self.excluded = names;
        Ok(listings)
    }

    /// Says once what the user should know of each table, and halts on publications that disagree.
    async fn examine_new(
        &mut self,
        client: &mut Client,
        publications: &[Publication],
        discovered_tables: &[DiscoveredTable],
    ) -> QueryResult<()> {
        let is_new =
            |it: &&DiscoveredTable| self.examined.insert((it.lineage.table, it.lineage.membership));
        let new: Vec<_> = discovered_tables.iter().filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        let generated =
            "SELECT array(SELECT attrelid FROM pg_catalog.pg_attribute WHERE attgenerated <> '')";
        let mut unusual =
            HashSet::<u32>::from_iter(client.value::<Vec<u32>>(generated, &[]).await?);
        let mut seen = HashSet::new();
        let sent = publications.iter().flat_map(|publication| &publication.tables);
        unusual.extend(sent.filter(|&id| !seen.insert(id)));
        for DiscoveredTable { name, lineage, .. } in new {
            if lineage.unpublished_writes.is_some() {
                self.warn(coverage::insert_only(name));
            }
            if !unusual.contains(&lineage.table) {
                continue;
            }
            let published =
                published::describe(client, &self.source.publications, name, lineage.table).await?;
            for column in published.into_iter().flat_map(|published| published.left_out) {
                self.warn(coverage::left_out(name, &column));
            }
        }
        Ok(())
    }

    fn warn(&mut self, finding: Finding) {
        if self.warned.insert(finding.detail.clone()) {
            tracing::warn!("{finding}");
        }
    }
}

/// Whether these tables have no pages. False if one is locked.
async fn is_empty(client: &mut Client, tables: &[&Entry]) -> QueryResult<bool> {
    let has_pages = "
        SELECT EXISTS (SELECT FROM unnest($1::oid[]) id WHERE pg_catalog.pg_relation_size(id) > 0)";
    let ids: Vec<_> = tables.iter().map(|table| table.id).collect();
    client.execute("BEGIN; SET LOCAL lock_timeout = 100").await?;
    let has_pages = client.value::<bool>(has_pages, &[&ids]).await;
    client.execute("ROLLBACK").await?;
    Ok(has_pages.is_ok_and(|it| !it))
}
