//! Decides under whose name a table's changes are sent: its own, or its root's.
//!
//! The log does not say what a table inherits from, and the catalog is of another moment. It may be
//! ahead, so that the table is gone or detached, or behind, as a commit is decoded before queries see it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use super::pgoutput::Relation;
use crate::model::{ChangedRows, Row, TableName, Transaction, Value};
use crate::source::postgres::catalog::{Children, Forest, TreeRules, timescale};
use crate::source::postgres::conn::{Client, QueryResult, Watermarks};

/// It has a bound, as a commit may be waiting for this very stream.
const VISIBILITY_WAIT_MAX: Duration = Duration::from_secs(5);
const VISIBILITY_PAUSE: Duration = Duration::from_millis(5);

/// Detaching a table rewrites its columns' rows in the catalog.
const COLUMN_VERSIONS: &str = "SELECT array(SELECT xmin::text::oid FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attnum > 0)";

#[derive(Default)]
pub(crate) struct Route {
    pub root: Option<Root>,
    /// Whether it holds for this transaction alone.
    pub is_provisional: bool,
}

#[derive(Clone)]
pub(crate) struct Root {
    pub id: u32,
    pub name: TableName,
    /// Whether the table is a chunk, which has just the root's columns.
    pub is_hypertable: bool,
    /// Counts the table's updates and deletes.
    pub streamed_writes: Arc<AtomicU64>,
}

pub(crate) struct Router {
    pub rules: TreeRules,
    pub children: Arc<Children>,
    pub watermarks: Arc<Watermarks>,
}

impl Router {
    /// `transaction` has a change to the table.
    pub async fn route(
        &self,
        client: &mut Client,
        relation: &Relation,
        transaction: Transaction,
    ) -> QueryResult<Route> {
        let started = Instant::now();
        let mut is_visible = false;
        let route = loop {
            match self.look_up(client, relation, transaction).await? {
                Some(route) => break route,
                None if is_visible => break Route::default(),
                None if started.elapsed() > VISIBILITY_WAIT_MAX => {
                    break Route { root: None, is_provisional: true };
                }
                None => {}
            }
            is_visible = self.watermarks.probe(client).await?.snapshot.sees(transaction.id);
            if !is_visible {
                tokio::time::sleep(VISIBILITY_PAUSE).await;
            }
        };
        if route.root.is_none() {
            self.children.note_bypassed(relation.id);
        }
        Ok(route)
    }

    /// `None` if nothing is known of the table.
    async fn look_up(
        &self,
        client: &mut Client,
        Relation { id, name, .. }: &Relation,
        transaction: Transaction,
    ) -> QueryResult<Option<Route>> {
        let to = |root, name, is_hypertable, is_provisional| {
            let streamed_writes = self.children.streamed_writes(*id);
            let root = Some(Root { id: root, name, is_hypertable, streamed_writes });
            Ok(Some(Route { root, is_provisional }))
        };
        let TreeRules { config, merges, .. } = &self.rules;
        let forest = Forest::above(client, &self.rules, &[*id]).await?;
        if let Some(root) = forest.root(*id) {
            return to(root.id, root.name.clone(), forest.is_chunk(*id), false);
        }
        let last = self.children.last_root(*id).filter(|(_, root)| config.tables.matches(root));
        if let Some(node) = forest.get(*id) {
            if let Some((root, name)) = last.filter(|_| node.parents.is_empty()) {
                let is_later = |xid: u32| xid.wrapping_sub(transaction.xid).cast_signed() >= 0;
                if client.value::<Vec<u32>>(COLUMN_VERSIONS, &[id]).await?.into_iter().any(is_later)
                {
                    return to(root, name, false, true);
                }
            }
            return Ok(Some(Route::default()));
        }
        let hypertables = timescale::hypertables(client).await?.unwrap_or_default();
        if let Some(hypertable) = hypertables.iter().find(|it| it.has_chunk(name)) {
            let forest = Forest::above(client, &self.rules, &[hypertable.id]).await?;
            let is_merged = *merges || !config.tables.matches(name);
            return match forest.get(hypertable.id).filter(|it| is_merged && forest.can_be_root(it))
            {
                Some(root) => to(root.id, root.name.clone(), true, false),
                None => Ok(Some(Route::default())),
            };
        }
        last.map_or(Ok(None), |(root, name)| to(root, name, false, false))
    }
}

/// Makes a child's rows into its root's, whose columns are at `places`.
pub(super) fn project(rows: &mut ChangedRows, places: &[usize]) {
    let pick = |row: &mut Row| {
        let values: Vec<_> = row.values().collect();
        *row = places.iter().map(|&at| values.get(at).copied().unwrap_or(Value::Null)).collect();
    };
    match rows {
        ChangedRows::Insert { new } | ChangedRows::Update { old: None, new } => pick(new),
        ChangedRows::Update { old: Some(old), new } => {
            [&mut old.row, new].into_iter().for_each(pick)
        }
        ChangedRows::Delete { old } => pick(&mut old.row),
    }
}
