//! `INHERITS` trees: the tables whose rows go to the topic of a table that they inherit from.
//!
//! That table is their *root*, and they are its *children*, however deep they lie. The server knows
//! nothing of this, and sends each under its own name. Discovery, the stream and reads all ask here.

use std::collections::HashMap;
use std::sync::Arc;

use super::partitions::{DESCENDANTS, IS_READABLE, Link, MEMBERS, Partition};
use super::publications;
use super::timescale::{self, CHUNK_SCHEMA, Hypertable};
use crate::config::ConnectorConfig;
use crate::model::TableName;
use crate::source::identity::SourceIdentity;
use crate::source::postgres::conn::{Client, QueryResult};

/// What decides a table's root, besides the catalog.
#[derive(Clone)]
pub(crate) struct TreeRules {
    pub config: Arc<ConnectorConfig>,
    pub publications: Vec<String>,
    /// If false, only chunks that are not selected themselves have a root.
    pub merges: bool,
}

impl TreeRules {
    /// Unless it is told otherwise, a connector goes on as it has run.
    pub fn new(config: &Arc<ConnectorConfig>, source: &SourceIdentity) -> Self {
        let wanted = config.database.postgres().and_then(|it| it.via_inheritance_root);
        let merges = wanted.or(source.merges_children).unwrap_or(false);
        Self { config: config.clone(), publications: source.publications.clone(), merges }
    }
}

pub(crate) struct Node {
    pub id: u32,
    pub name: TableName,
    pub parents: Vec<u32>,
    is_foreign: bool,
    /// Whether it has a column list or a row filter, which would not hold for its children.
    is_restricted: bool,
}

/// Some tables, and all that they inherit from.
pub(crate) struct Forest<'a> {
    rules: &'a TreeRules,
    nodes: HashMap<u32, Node>,
    hypertables: Vec<Hypertable>,
}

impl<'a> Forest<'a> {
    pub async fn above(
        client: &mut Client,
        rules: &'a TreeRules,
        ids: &[u32],
    ) -> QueryResult<Self> {
        let is_restricted = publications::is_restricted(client.version, "c.oid", "$2");
        let lines = format!(
            "WITH RECURSIVE family (oid) AS (
                SELECT unnest($1::oid[]) UNION
                SELECT unnest(array(SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = family.oid)) FROM family)
             SELECT c.oid, (SELECT nspname::text FROM pg_catalog.pg_namespace WHERE oid = c.relnamespace),
                    c.relname::text, c.relkind = 'f',
                    array(SELECT inhparent FROM pg_catalog.pg_inherits
                          WHERE inhrelid = c.oid AND NOT c.relispartition ORDER BY inhseqno),
                    {is_restricted}
             FROM {MEMBERS} WHERE c.relpersistence <> 't'"
        );
        let node = |row: &tokio_postgres::Row| Node {
            id: row.get(0),
            name: TableName::new(row.get::<_, &str>(1), row.get::<_, &str>(2)),
            is_foreign: row.get(3),
            parents: row.get(4),
            is_restricted: row.get(5),
        };
        let rows = client.rows(&lines, &[&ids, &rules.publications]).await?;
        let nodes: HashMap<_, _> = rows.iter().map(node).map(|it| (it.id, it)).collect();
        let hypertables = match nodes.values().any(|it| !it.parents.is_empty()) {
            true => timescale::hypertables(client).await?.unwrap_or_default(),
            false => Vec::new(),
        };
        Ok(Self { rules, nodes, hypertables })
    }

    pub fn get(&self, id: u32) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn is_chunk(&self, id: u32) -> bool {
        let Some(Node { name, parents, .. }) = self.get(id) else { return false };
        (name.schema == CHUNK_SCHEMA && !parents.is_empty())
            || self.hypertables.iter().any(|hypertable| parents.contains(&hypertable.id))
    }

    /// The table under whose name this one's rows are sent, if that is another.
    pub fn root(&self, id: u32) -> Option<&Node> {
        let (TreeRules { config, merges, .. }, node) = (self.rules, self.get(id)?);
        let name = &node.name;
        // To exclude chunks is the usual way to keep them from having topics of their own.
        let is_merged = match self.is_chunk(id) {
            true => *merges || !config.tables.matches(name),
            false => *merges && !config.records.columns.excludes_table(name),
        };
        let is_apart =
            node.is_foreign || node.is_restricted || config.signals.table.as_ref() == Some(name);
        self.highest_above(node).filter(|_| is_merged && !is_apart)
    }

    /// Whether the table may have children.
    pub fn can_be_root(&self, node: &Node) -> bool {
        !node.is_foreign && !node.is_restricted && self.rules.config.tables.matches(&node.name)
    }

    /// Of several parents, the first that leads to a root. A chunk is read whole, so nothing beneath
    /// one is a child.
    fn highest_above(&self, node: &Node) -> Option<&Node> {
        let parents = node.parents.iter().filter(|&&id| !self.is_chunk(id));
        let mut parents = parents.filter_map(|&id| self.get(id));
        parents.find_map(|it| self.highest_above(it).or(self.can_be_root(it).then_some(it)))
    }
}

/// The ids of a table's children, in order.
pub(crate) async fn children(
    client: &mut Client,
    rules: &TreeRules,
    root: u32,
) -> QueryResult<Vec<u32>> {
    let below = format!("{DESCENDANTS} SELECT array(SELECT oid FROM family ORDER BY oid)");
    let mut ids: Vec<u32> = client.value(&below, &[&root]).await?;
    let forest = Forest::above(client, rules, &ids).await?;
    ids.retain(|&id| forest.root(id).is_some_and(|it| it.id == root));
    Ok(ids)
}

/// `None` if it is no longer a child of `root`.
pub(crate) async fn find(
    client: &mut Client,
    rules: &TreeRules,
    root: u32,
    id: u32,
) -> QueryResult<Option<Partition>> {
    let forest = Forest::above(client, rules, &[id]).await?;
    if forest.root(id).is_none_or(|it| it.id != root) {
        return Ok(None);
    }
    let find = format!(
        "SELECT format('%I.%I', n.nspname, c.relname), {IS_READABLE}
         FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1"
    );
    let link = if forest.is_chunk(id) { Link::Chunk } else { Link::Child };
    let row = client.rows(&find, &[&id]).await?.pop();
    Ok(row.map(|it| Partition {
        id,
        name: it.get(0),
        is_readable: it.get::<_, Option<bool>>(1).unwrap_or_default(),
        is_prunable: false,
        link,
    }))
}
