//! The database's tables and our publications, and the tables that the configuration selects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::partitions::IS_IDENTITY;
use super::publications::{self, Publication};
use super::timescale::{self, Hypertable};
use super::trees::{Forest, TreeRules};
use crate::config::ConnectorConfig;
use crate::model::{ColumnListing, DiscoveredTable, Lineage, Partition, PublishedLate, TableName};
use crate::source::identity::SourceIdentity;
use crate::source::postgres::conn::{Client, QueryResult};

/// Whether a table can publish updates and deletes. If it cannot, and a publication says that it
/// does, the server refuses the application's UPDATE and DELETE. From version 18 it also refuses
/// them if the identity has a generated column that the publication leaves out; `$1` lists the
/// kinds that are.
fn tables_query() -> String {
    format!("
    SELECT c.oid, n.nspname::text, c.relname::text, c.relkind = 'p',
           (SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
           (c.relreplident = 'f' OR i.indexrelid IS NOT NULL) AND (cardinality($1::text[]) = 0 OR NOT EXISTS (
               SELECT FROM pg_catalog.pg_attribute a
               WHERE a.attrelid = c.oid AND NOT a.attisdropped AND a.attgenerated::text = ANY ($1)
                 AND (c.relreplident = 'f' OR a.attnum = ANY (i.indkey)))),
           c.relfilenode,
           greatest(c.reltuples::int8, pg_catalog.pg_stat_get_live_tuples(c.oid)),
           pg_catalog.pg_stat_get_tuples_updated(c.oid) + pg_catalog.pg_stat_get_tuples_deleted(c.oid),
           c.relpersistence = 'p', c.relreplident = 'f',
           EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisprimary),
           (SELECT min(xmin::text::int8) FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid),
           c.relkind = 'f', pg_catalog.pg_has_role(c.relowner, 'USAGE'),
           CASE WHEN c.relhassubclass AND c.relkind = 'r'
                THEN array(SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = c.oid) END,
           c.relam IN (SELECT oid FROM pg_catalog.pg_am WHERE amname = 'columnar'),
           c.relfilenode <> c.oid AND pg_catalog.pg_stat_get_tuples_inserted(c.oid)
               > pg_catalog.pg_stat_get_live_tuples(c.oid) + pg_catalog.pg_stat_get_tuples_deleted(c.oid),
           EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate),
           CASE WHEN inherits OR (c.relhassubclass AND c.relkind = 'r') THEN array(
               SELECT a.attname::text FROM pg_catalog.pg_index k JOIN pg_catalog.pg_attribute a
                    ON a.attrelid = k.indrelid AND a.attnum = ANY ((k.indkey::int2[])[0:k.indnkeyatts - 1])
               WHERE k.indrelid = c.oid AND coalesce(k.indexrelid = i.indexrelid, k.indisprimary)
               ORDER BY a.attnum) END,
           inherits,
           CASE WHEN inherits THEN (SELECT bool_and(h.xmin = t.xmin) FROM pg_catalog.pg_inherits h, pg_catalog.pg_type t
                                    WHERE h.inhrelid = c.oid AND t.oid = c.reltype) ELSE false END
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_catalog.pg_index i ON i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
         AND {IS_IDENTITY}
    CROSS JOIN LATERAL (SELECT NOT c.relispartition
                               AND c.oid IN (SELECT inhrelid FROM pg_catalog.pg_inherits) AS inherits) kin
    WHERE c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't' AND c.oid >= 16384")
}

/// Citus's table of the tables whose rows are in shards.
const HAS_SHARDS: &str =
    "SELECT pg_catalog.to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL";
const SHARDED: &str = "SELECT array(SELECT logicalrelid::oid FROM pg_catalog.pg_dist_partition)";

const COLUMN_NAMES: &str = "
    SELECT attrelid, array_agg(attname::text ORDER BY attnum) FROM pg_catalog.pg_attribute
    WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped GROUP BY attrelid";

/// `names` has what the text of a type's values depends on: an enum's labels, and the fields of a
/// composite that is no table's row. `holds` pairs each such type with those that are built on it.
/// The file is read with the columns, as only a change of both at once tells of a rewrite.
const COLUMN_VERSIONS: &str = "
    WITH RECURSIVE names (type, count, hash) AS (
        SELECT enumtypid, count(*), sum(abs(pg_catalog.hashtext(oid::text || enumlabel::text)::int8))
        FROM pg_catalog.pg_enum GROUP BY enumtypid
        UNION ALL
        SELECT c.reltype, count(*), sum(abs(pg_catalog.hashtext(concat(attnum, attname, atttypid))::int8))
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute ON attrelid = c.oid
        WHERE c.relkind = 'c' GROUP BY c.reltype),
    holds (holder, type) AS (
        SELECT type, type FROM names
        UNION
        SELECT part.holder, holds.type FROM holds JOIN (
            SELECT oid, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END FROM pg_catalog.pg_type
            UNION ALL
            SELECT c.reltype, atttypid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute ON attrelid = c.oid
            WHERE c.relkind = 'c') part (holder, type) ON part.type = holds.holder)
    SELECT attrelid, sum(a.xmin::text::int8)::int8, count(*) FILTER (WHERE attisdropped),
           coalesce(sum(labels.count), 0)::int8, coalesce(sum(labels.hash), 0)::int8,
           (SELECT coalesce(sum(abs(pg_catalog.hashtext(concat(indkey, indisprimary, indisreplident))::int8)), 0)::int8
            FROM pg_catalog.pg_index WHERE indrelid = attrelid AND indisunique AND indisvalid),
           count(*) FILTER (WHERE atthasmissing),
           (SELECT relfilenode::int8 FROM pg_catalog.pg_class WHERE oid = attrelid)
    FROM pg_catalog.pg_attribute a LEFT JOIN (
        SELECT holder, sum(count) AS count, sum(hash) AS hash FROM holds JOIN names USING (type)
        GROUP BY holder) labels ON labels.holder = a.atttypid
    WHERE attrelid = ANY ($1) AND attnum > 0 GROUP BY attrelid";

pub(crate) struct Inventory {
    tables: HashMap<u32, Entry>,
    /// The main one is first.
    pub publications: Vec<Publication>,
    /// `None` without TimescaleDB.
    pub hypertables: Option<Vec<Hypertable>>,
    /// Whether any of this comes from an extension's catalog.
    pub has_other_catalogs: bool,
}

/// How a table is published, over all our publications.
#[derive(Clone, Copy, Default)]
pub(crate) struct Membership {
    pub id: u64,
    pub options: u64,
    pub is_listed: bool,
    /// Whether inserts, updates and deletes are all published.
    pub publishes_all: bool,
    pub publishes_inserts: bool,
    pub publishes_truncates: bool,
    /// Whether it has been published since it was created.
    pub is_since_creation: bool,
}

pub(crate) struct Entry {
    pub id: u32,
    pub name: TableName,
    pub is_logged: bool,
    pub is_foreign: bool,
    /// Whether the user has its owner's rights, which it takes to publish it.
    pub is_owned: bool,
    /// The extension that keeps its rows where the log does not show them.
    pub stored_by: Option<&'static str>,
    pub is_partitioned: bool,
    pub parent: Option<u32>,
    partitions: Vec<u32>,
    /// The tables that are `INHERITS` children of it.
    inheritors: Vec<u32>,
    /// The table that it inherits from and whose topic its rows go to, and the reverse.
    root: Option<u32>,
    children: Vec<u32>,
    pub is_chunk: bool,
    /// Whether it has inherited since it was created.
    pub is_born_a_child: bool,
    /// For a table of an `INHERITS` tree: the columns of its identity's index, or else of its primary key.
    pub key: Vec<String>,
    pub has_identity: bool,
    pub logs_whole_rows: bool,
    has_primary_key: bool,
    has_deferrable_key: bool,
    /// The transaction that attached it to its parent.
    pub attached_by: u64,
    pub file: u32,
    rows_estimate: u64,
    pub writes: u64,
    /// Whether it has a new file, and fewer rows than its inserts and deletes would leave.
    is_truncated: bool,
}

impl Inventory {
    pub async fn take(
        client: &mut Client,
        publications: Vec<Publication>,
        rules: &TreeRules,
    ) -> QueryResult<Self> {
        let publishes_generated = publications.first().is_some_and(|main| main.publishes_generated);
        let left_out: &[&str] = match (client.version >= 18_0000, publishes_generated) {
            (false, _) => &[],
            (true, true) => &["v"],
            (true, false) => &["v", "s"],
        };
        let (mut entries, mut heirs) = (HashMap::new(), Vec::new());
        for row in client.rows(&tables_query(), &[&left_out]).await? {
            let count = |column| u64::try_from(row.get::<_, i64>(column)).unwrap_or_default();
            let entry = Entry {
                id: row.get(0),
                name: TableName::new(row.get::<_, &str>(1), row.get::<_, &str>(2)),
                is_partitioned: row.get(3),
                parent: row.get(4),
                partitions: Vec::new(),
                root: None,
                children: Vec::new(),
                is_chunk: false,
                is_born_a_child: row.get(21),
                key: row.get::<_, Option<_>>(19).unwrap_or_default(),
                has_identity: row.get(5),
                file: row.get(6),
                rows_estimate: count(7),
                writes: count(8),
                is_logged: row.get(9),
                logs_whole_rows: row.get(10),
                has_primary_key: row.get(11),
                attached_by: row.get::<_, Option<i64>>(12).unwrap_or_default().unsigned_abs(),
                is_foreign: row.get(13),
                is_owned: row.get(14),
                inheritors: row.get::<_, Option<_>>(15).unwrap_or_default(),
                stored_by: row.get::<_, bool>(16).then_some("columnar storage"),
                is_truncated: row.get(17),
                has_deferrable_key: row.get(18),
            };
            heirs.extend(row.get::<_, bool>(20).then_some(entry.id));
            entries.insert(entry.id, entry);
        }
        let has_shards = client.value(HAS_SHARDS, &[]).await?;
        if has_shards {
            for id in client.value::<Vec<u32>>(SHARDED, &[]).await? {
                entries.entry(id).and_modify(|entry| entry.stored_by = Some("Citus's shards"));
            }
        }
        let links: Vec<_> =
            entries.values().filter_map(|entry| Some((entry.parent?, entry.id))).collect();
        for (parent, child) in links {
            entries.entry(parent).and_modify(|parent| parent.partitions.push(child));
        }
        let hypertables = timescale::hypertables(client).await?;
        let has_other_catalogs = has_shards || hypertables.is_some();
        let mut inventory = Self { tables: entries, publications, hypertables, has_other_catalogs };
        if !heirs.is_empty() {
            heirs.sort_unstable();
            let forest = Forest::above(client, rules, &heirs).await?;
            heirs.into_iter().for_each(|id| inventory.link(id, &forest));
        }
        Ok(inventory)
    }

    fn link(&mut self, id: u32, forest: &Forest) {
        let root = forest.root(id).and_then(|root| self.tables.get_mut(&root.id));
        let root = root.map(|root| {
            root.children.push(id);
            root.id
        });
        let Some(entry) = self.tables.get_mut(&id) else { return };
        (entry.root, entry.is_chunk) = (root, forest.is_chunk(id));
        // It is read whole.
        if entry.is_chunk {
            entry.inheritors.clear();
        }
    }

    /// With the publications that a stream reads.
    pub async fn of_stream(
        client: &mut Client,
        config: &Arc<ConnectorConfig>,
        source: &SourceIdentity,
    ) -> QueryResult<Self> {
        let publications = publications::load_all(client, source).await?;
        Self::take(client, publications, &TreeRules::new(config, source)).await
    }

    pub fn get(&self, id: u32) -> Option<&Entry> {
        self.tables.get(&id)
    }

    pub fn names(&self) -> Vec<&TableName> {
        let own = self.tables.values().filter(|entry| !entry.is_foreign);
        let mut names: Vec<_> = own.map(|entry| &entry.name).collect();
        names.sort();
        names
    }

    pub fn newest_table(&self) -> u32 {
        self.tables.keys().copied().max().unwrap_or_default()
    }

    /// The tables to publish, by name. A partition is left to the ancestor that is selected, and a child to its root.
    pub fn selected(&self, config: &ConnectorConfig) -> Vec<&Entry> {
        let is_selected = |entry: &&Entry| {
            let name = &entry.name;
            !entry.is_foreign
                && entry.root.is_none()
                && (config.tables.matches(name) || config.signals.table.as_ref() == Some(name))
        };
        let ids: HashSet<_> =
            self.tables.values().filter(is_selected).map(|entry| entry.id).collect();
        let mut selected: Vec<_> = ids.iter().filter_map(|id| self.get(*id)).collect();
        selected.retain(|entry| !self.ancestors(entry).any(|ancestor| ids.contains(&ancestor.id)));
        selected.sort_by_key(|entry| &entry.name);
        selected
    }

    /// The tables in `table.exclude.list`, but for those whose rows are selected under a relative's name.
    pub fn excluded(&self, config: &ConnectorConfig) -> Vec<&Entry> {
        let is_excluded = |entry: &&Entry| {
            config.records.columns.excludes_table(&entry.name)
                && entry.root.is_none()
                && !self.relatives(entry).any(|relative| config.tables.matches(&relative.name))
        };
        self.tables.values().filter(is_excluded).collect()
    }

    pub fn ancestors<'a>(&'a self, entry: &Entry) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let parent = |entry: &Entry| self.get(entry.parent?);
        std::iter::successors(parent(entry), move |entry| parent(entry))
    }

    /// The table that it inherits from, if its rows go to that one's topic.
    pub fn root(&self, entry: &Entry) -> Option<&Entry> {
        self.get(entry.root?)
    }

    /// The tables that have it as their root, by id.
    pub fn children(&self, entry: &Entry) -> Vec<&Entry> {
        entry.children.iter().filter_map(|&id| self.get(id)).collect()
    }

    pub fn hypertable(&self, entry: &Entry) -> Option<&Hypertable> {
        self.hypertables.iter().flatten().find(|hypertable| hypertable.id == entry.id)
    }

    /// How each table is published under whose name the server sends changes.
    pub fn memberships(&self) -> HashMap<u32, Membership> {
        let mut tables = HashMap::<_, Membership>::new();
        for publication in &self.publications {
            for table in publication.tables.iter().filter_map(|&id| self.get(id)) {
                let membership = tables.entry(table.id).or_default();
                let mut family = [table].into_iter().chain(self.ancestors(table));
                let listing = family.find_map(|entry| publication.listed.get(&entry.id));
                membership.id += listing
                    .or(publication.schemas.get(&table.name.schema))
                    .map_or(0, |&id| u64::from(id));
                membership.options += publication.options;
                membership.is_listed |= listing.is_some();
                let publishes_all = publication.publishes_inserts && publication.publishes_changes;
                // It is the publications of all its changes that count, if it is in any.
                membership.is_since_creation &= membership.publishes_all || !publishes_all;
                membership.is_since_creation |= (publishes_all || !membership.publishes_all)
                    && (!publication.listed.contains_key(&table.id)
                        || publication.listed_at_creation.contains(&table.id));
                membership.publishes_all |= publishes_all;
                membership.publishes_inserts |= publication.publishes_inserts;
                membership.publishes_truncates |= publication.publishes_truncates;
            }
        }
        tables
    }

    /// The tables that it is a partition of, and its own partitions.
    fn relatives<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        self.ancestors(entry).chain(self.descendants(entry, |it| &it.partitions))
    }

    /// The tables of this database that hold the rows: its partitions, or itself.
    pub fn leaves<'a>(&'a self, entry: &'a Entry) -> Vec<&'a Entry> {
        let mut family = self.descendants(entry, |it| &it.partitions);
        family.push(entry);
        family.retain(|it| !it.is_partitioned && !it.is_foreign);
        family
    }

    pub fn foreign_partition<'a>(&'a self, entry: &'a Entry) -> Option<&'a Entry> {
        self.descendants(entry, |it| &it.partitions).into_iter().find(|it| it.is_foreign)
    }

    /// The tables that inherit from it, directly or not.
    pub fn inheritors<'a>(&'a self, entry: &'a Entry) -> Vec<&'a Entry> {
        self.descendants(entry, |it| &it.inheritors)
    }

    fn descendants<'a>(&'a self, entry: &'a Entry, of: fn(&Entry) -> &Vec<u32>) -> Vec<&'a Entry> {
        let children = of(entry).iter().filter_map(|&id| self.get(id));
        children.flat_map(|it| [it].into_iter().chain(self.descendants(it, of))).collect()
    }

    /// Whether it has no key of its own, and each of its partitions has one.
    pub fn is_keyed_by_partitions(&self, entry: &Entry) -> bool {
        let is_keyed = |leaf: &&Entry| leaf.has_identity && !leaf.logs_whole_rows;
        let leaves = (entry.is_partitioned && !entry.has_identity).then(|| self.leaves(entry));
        leaves.is_some_and(|leaves| !leaves.is_empty() && leaves.iter().all(is_keyed))
    }

    /// What the server's counts show of the changes that a backfill would not.
    pub fn late_counts(&self, entry: &Entry) -> PublishedLate {
        let leaves = [self.leaves(entry), self.children(entry)].concat();
        PublishedLate {
            writes: leaves.iter().map(|leaf| leaf.writes).sum(),
            is_truncated: leaves.iter().any(|leaf| leaf.is_truncated),
            files: leaves.iter().map(|leaf| u64::from(leaf.file)).sum(),
            ..PublishedLate::default()
        }
    }

    /// The columns of those of `tables` that `is_changed` picks by their names and relatives.
    pub async fn list(
        &self,
        client: &mut Client,
        tables: impl Iterator<Item = &Entry>,
        mut is_changed: impl FnMut(u32, &ColumnListing) -> bool,
    ) -> QueryResult<Vec<ColumnListing>> {
        let mut parents = HashMap::<_, Vec<_>>::new();
        for parent in self.tables.values().filter(|it| !it.inheritors.is_empty()) {
            self.inheritors(parent)
                .iter()
                .for_each(|it| parents.entry(it.id).or_default().push(parent));
        }
        let mut listings = BTreeMap::new();
        for entry in tables {
            let family = self.relatives(entry).chain(parents.remove(&entry.id).unwrap_or_default());
            let family = family.chain(self.children(entry).into_iter().filter(|it| !it.is_chunk));
            let mut relatives: Vec<_> = family.map(|it| it.name.clone()).collect();
            relatives.sort();
            let listing = ColumnListing {
                table: entry.name.clone(),
                id: Some(entry.id),
                columns: Vec::new(),
                relatives,
            };
            listings.extend(is_changed(entry.id, &listing).then_some((entry.id, listing)));
        }
        if !listings.is_empty() {
            for row in client.rows(COLUMN_NAMES, &[&Vec::from_iter(listings.keys())]).await? {
                listings.entry(row.get(0)).and_modify(|listing| listing.columns = row.get(1));
            }
        }
        Ok(listings.into_values().collect())
    }

    pub fn has_identity(&self, entry: &Entry) -> bool {
        if let Some(root) = self.root(entry) {
            let has_key = !root.key.is_empty() && root.key.iter().all(|it| entry.key.contains(it));
            return entry.has_identity && (entry.logs_whole_rows || has_key);
        }
        // A partition's own key does not say which row of a keyless parent changed.
        let needs_whole_rows = entry.logs_whole_rows && !entry.has_primary_key;
        let identifies =
            |leaf: &&Entry| leaf.has_identity && (leaf.logs_whole_rows || !needs_whole_rows);
        entry.has_identity && self.leaves(entry).iter().all(identifies)
    }

    /// Changes when the partition, or one between it and `table`, is detached and attached again.
    fn attachment(&self, partition: &Entry, table: &Entry) -> u64 {
        let line = [partition].into_iter().chain(self.ancestors(partition));
        line.take_while(|entry| entry.id != table.id).map(|entry| entry.attached_by).sum()
    }

    /// The lineages lack the tables' children, of which the catalog does not tell all.
    pub async fn to_discovered(
        &self,
        client: &mut Client,
        config: &ConnectorConfig,
        tables: &[(&Entry, Membership)],
    ) -> QueryResult<Vec<DiscoveredTable>> {
        let families =
            tables.iter().flat_map(|(entry, _)| self.leaves(entry).into_iter().chain([*entry]));
        let ids: Vec<_> = families.map(|entry| entry.id).collect();
        let versions = client.rows(COLUMN_VERSIONS, &[&ids]).await?;
        let numbers = |row: &tokio_postgres::Row| {
            [1, 2, 3, 4, 5, 6, 7].map(|column| row.get::<_, i64>(column).unsigned_abs())
        };
        let versions: HashMap<u32, _> =
            versions.iter().map(|row| (row.get(0), numbers(row))).collect();
        let file = |entry: &Entry| {
            let file = versions.get(&entry.id).and_then(|&[.., file]| u32::try_from(file).ok());
            file.unwrap_or(entry.file)
        };
        let to_discovered = |&(entry, membership): &(&Entry, Membership)| {
            let leaves = self.leaves(entry);
            let partition = |leaf: &&Entry| Partition {
                id: leaf.id,
                file: file(leaf),
                attachment: self.attachment(leaf, entry),
                ..Partition::default()
            };
            let mut partitions: Vec<_> =
                leaves.iter().filter(|_| entry.is_partitioned).map(partition).collect();
            partitions.sort_unstable_by_key(|partition| partition.id);
            let [columns, dropped, labels, labels_hash, keys, ..] =
                versions.get(&entry.id).copied().unwrap_or_default();
            let writes = leaves.iter().map(|leaf| leaf.writes).sum();
            let leaf_versions = leaves.iter().filter_map(|leaf| versions.get(&leaf.id));
            let lineage = Lineage {
                table: entry.id,
                membership: membership.id,
                publication_options: membership.options,
                is_listed: membership.is_listed,
                hides_truncates: !membership.publishes_truncates,
                filled_columns: leaf_versions.map(|[.., filled, _]| filled).sum(),
                file: file(entry),
                columns,
                keys: Some(keys),
                labels: (labels > 0).then_some((labels, labels_hash)),
                dropped_columns: u32::try_from(dropped).unwrap_or_default(),
                partitions,
                departed: Vec::new(),
                is_partition: entry.parent.is_some(),
                has_deferrable_key: entry.has_deferrable_key,
                unpublished_writes: (!membership.publishes_all).then_some(writes),
            };
            DiscoveredTable {
                skips_existing_rows: !config.backfill.includes(&entry.name),
                late: (!membership.is_since_creation).then(|| self.late_counts(entry)),
                name: entry.name.clone(),
                lineage,
                rows_estimate: leaves
                    .iter()
                    .chain(&self.children(entry))
                    .map(|leaf| leaf.rows_estimate)
                    .sum(),
            }
        };
        Ok(tables.iter().map(to_discovered).collect())
    }
}
