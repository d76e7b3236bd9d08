//! Turns pgoutput's Relation messages, which announce a table, into table schemas.
//!
//! The announcement decides a table's columns and types, as the catalog may be several versions
//! ahead. It lacks nullability, defaults and the key's order, so those come from the catalog where
//! it still matches, and else from the schema that the table was last seen in.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::pgoutput::{Relation, RelationColumn};
use super::routes::Root;
use super::tree_facts::TreeFacts;
use crate::model::{Column, ColumnType, Table, TableName};
use crate::source::driver::idle::CONNECTION_IDLE_MAX;
use crate::source::identity::SourceIdentity;
use crate::source::postgres::catalog::{CatalogTable, partitions, table, types};
use crate::source::postgres::conn::{Client, QueryResult};
use crate::source::postgres::setup::catch_all;

const COLUMN_NAMES: &str = "
    SELECT array(SELECT attname::text FROM pg_catalog.pg_attribute
                 WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum)";

pub(crate) struct Resolved {
    pub table: Arc<Table>,
    pub logs_whole_rows: bool,
    /// Where the table's columns are in the rows of a child that has others, or another order.
    pub places: Option<Vec<usize>>,
}

pub(crate) struct RelationResolver {
    /// Each use follows a [`wake`](Self::wake).
    pub client: Client,
    /// `None` while the connection is closed.
    used_at: Option<Instant>,
    last_seen: HashMap<TableName, Arc<Table>>,
    type_names: HashMap<u32, (String, String)>,
    trees: TreeFacts,
    source: SourceIdentity,
}

impl RelationResolver {
    pub fn new(client: Client, source: SourceIdentity, accepted: Vec<Table>) -> Self {
        let last_seen =
            accepted.into_iter().map(|table| (table.name.clone(), Arc::new(table))).collect();
        Self {
            client,
            used_at: Some(Instant::now()),
            last_seen,
            type_names: HashMap::new(),
            trees: TreeFacts::default(),
            source,
        }
    }

    pub async fn wake(&mut self) -> QueryResult<()> {
        if self.used_at.is_none() {
            self.client = Client::connect(&self.client.target).await?;
        }
        self.used_at = Some(Instant::now());
        Ok(())
    }

    pub fn close_idle(&mut self) {
        if self.used_at.take_if(|at| at.elapsed() >= CONNECTION_IDLE_MAX).is_some() {
            self.client.close();
        }
    }

    pub fn announced(&mut self, relation: &Relation) {
        self.trees.announced(relation);
    }

    pub fn name_type(&mut self, id: u32, schema: String, name: String) {
        self.type_names.insert(id, (schema, name));
    }

    pub async fn resolve(
        &mut self,
        relation: &Relation,
        root: Option<&Root>,
    ) -> QueryResult<Resolved> {
        // The server announces a table anew when a row filter is set on it.
        let tables = [relation.id, self.trees.last_announced, root.map_or(0, |it| it.id)];
        catch_all::check_unrestricted(&mut self.client, &self.source, &tables).await?;
        let Some(root) = root else { return self.resolve_own(relation).await };
        let places = self.places(relation, root).await?;
        // The key is the root's, whatever identifies the child's rows.
        let column =
            |&at: &usize| RelationColumn { in_identity: false, ..relation.columns[at].clone() };
        let (id, name, columns) = (root.id, root.name.clone(), places.iter().map(column).collect());
        let resolved =
            self.resolve_own(&Relation { id, name, columns, ..relation.clone() }).await?;
        let is_same = places.iter().copied().eq(0..relation.columns.len());
        Ok(Resolved { places: (!is_same).then_some(places), logs_whole_rows: true, ..resolved })
    }

    /// Which of a child's announced columns are its root's, in the root's order. One that neither has
    /// any more is the root's if the root was last seen with it.
    async fn places(&mut self, child: &Relation, root: &Root) -> QueryResult<Vec<usize>> {
        let of_root: Vec<String> = self.client.value(COLUMN_NAMES, &[&root.id]).await?;
        let of_child: Vec<String> = self.client.value(COLUMN_NAMES, &[&child.id]).await?;
        let last_seen = self.last_seen.get(&root.name);
        let name = |at: &usize| &child.columns[*at].name;
        let was_roots = |name| {
            !of_child.contains(name) && last_seen.is_some_and(|it| it.column(name).is_some())
        };
        let is_roots =
            |at: &usize| root.is_hypertable || of_root.contains(name(at)) || was_roots(name(at));
        let mut places: Vec<_> = (0..child.columns.len()).filter(is_roots).collect();
        let rank = |at: &usize| of_root.iter().position(|it| it == name(at));
        if !places.iter().filter_map(rank).is_sorted() {
            places.sort_by_key(|at| rank(at).unwrap_or(usize::MAX));
        }
        Ok(places)
    }

    async fn resolve_own(&mut self, relation: &Relation) -> QueryResult<Resolved> {
        let last_seen = self.last_seen.get(&relation.name).cloned();
        let Self { client, trees, source, .. } = self;
        let common_key = &mut trees.of(relation.id).common_key;
        let catalog =
            table::describe(client, relation.id, &source.publications, common_key).await?;
        let mut columns = Vec::new();
        for announced @ RelationColumn { name, type_id, modifier, .. } in &relation.columns {
            let mut in_catalog = catalog.iter().flat_map(|table| &table.columns);
            let current = in_catalog.find(|it| it.column.name == *name);
            if let Some(same) =
                current.filter(|it| (it.type_id, it.modifier) == (*type_id, *modifier))
            {
                columns.push(same.column.clone());
                continue;
            }
            let earlier = last_seen.as_ref().and_then(|table| table.column(name));
            let kind = match types::resolve(&mut self.client, *type_id, *modifier).await? {
                Some(kind) => kind,
                None => {
                    self.dropped_type(announced, [earlier, current.map(|it| &it.column)]).await?
                }
            };
            columns.push(match earlier.filter(|earlier| earlier.kind == kind) {
                Some(earlier) => earlier.clone(),
                None => Column {
                    name: name.clone(),
                    kind,
                    nullable: true,
                    default: None,
                    is_filled: false,
                    former_kinds: Vec::new(),
                    declaration: None,
                    inherited: None,
                },
            });
        }
        let key = key(relation, catalog.as_ref(), last_seen.as_deref());
        for (index, column) in columns.iter_mut().enumerate() {
            column.nullable &= !key.contains(&index);
        }
        let table = Arc::new(Table { name: relation.name.clone(), columns, key });
        self.last_seen.insert(relation.name.clone(), table.clone());
        // The stream calls an old row whole by the root's identity, whatever the partition's is.
        let may_be_partial =
            relation.identity == b'f' && catalog.is_none_or(|it| it.is_partitioned);
        let logs_whole_rows = match &mut self.trees.of(relation.id).logs_whole_rows {
            _ if !may_be_partial => true,
            Some(known) => *known,
            unknown => {
                *unknown.insert(partitions::log_whole_rows(&mut self.client, relation.id).await?)
            }
        };
        Ok(Resolved { table, logs_whole_rows, places: None })
    }

    /// The column's type at another time knows a domain's modifier, which the stream does not tell.
    async fn dropped_type(
        &mut self,
        announced: &RelationColumn,
        at_other_times: [Option<&Column>; 2],
    ) -> QueryResult<ColumnType> {
        let (schema, name) = self.type_names.get(&announced.type_id).cloned().unwrap_or_default();
        let mut kinds = at_other_times.into_iter().flatten().map(|column| &column.kind);
        match kinds.find(|kind| kind.name == name) {
            Some(kind) => Ok(kind.clone()),
            None => types::by_name(&mut self.client, &schema, &name, announced.modifier).await,
        }
    }
}

/// The first key on record that fits the announced replica identity, or else the identity itself.
pub(crate) fn key(
    relation: &Relation,
    catalog: Option<&CatalogTable>,
    last_seen: Option<&Table>,
) -> Vec<usize> {
    let columns = relation.columns.iter().enumerate();
    let identity: Vec<_> =
        columns.filter(|(_, column)| column.in_identity).map(|(index, _)| index).collect();
    let fitting = |names: Vec<String>| {
        let position =
            |name: &String| relation.columns.iter().position(|column| column.name == *name);
        let key: Vec<_> = names.iter().map(position).collect::<Option<_>>()?;
        let is_covered = !key.is_empty() && key.iter().all(|index| identity.contains(index));
        match relation.identity {
            _ if identity.is_empty() => Some(key),
            b'd' => (is_covered && key.len() == identity.len()).then_some(key),
            b'i' => is_covered.then_some(key),
            _ => Some(key),
        }
    };
    let current = catalog.map(CatalogTable::key_names);
    let fitted =
        current.and_then(fitting).or_else(|| last_seen.map(Table::key_names).and_then(fitting));
    fitted.unwrap_or_else(|| if relation.identity == b'f' { Vec::new() } else { identity.clone() })
}
