//! A table with the column list and row filter of our publications, which a backfill must keep to.

use std::sync::Arc;

use super::partitions::{self, Partition};
use super::table::{self, CatalogColumn, Generated};
use super::trees::{self, TreeRules};
use crate::model::{Halt, HaltCode, Table, TableName};
use crate::source::postgres::conn::{Client, QueryResult, sql};

pub(crate) struct Published {
    pub id: u32,
    pub table: Arc<Table>,
    pub is_partitioned: bool,
    pub may_have_children: bool,
    pub row_filter: Option<String>,
    /// Whether the stream is known to carry its updates.
    pub has_updates: bool,
    /// Each key column's type and collation. Cursors mean nothing under any other.
    pub key_shape: String,
    /// The type ids of the key's columns.
    pub key_types: Vec<u32>,
    /// Generated columns that the stream does not carry.
    pub left_out: Vec<String>,
}

impl Published {
    /// The partitions or children that hold its rows. `None` is the table itself.
    pub async fn parts(
        &self,
        client: &mut Client,
        rules: &TreeRules,
    ) -> QueryResult<Vec<Option<u32>>> {
        let mut parts = Vec::from_iter((!self.is_partitioned).then_some(None));
        if self.is_partitioned {
            parts.extend(partitions::leaves(client, self.id).await?.into_iter().map(Some));
        } else if self.may_have_children {
            parts.extend(trees::children(client, rules, self.id).await?.into_iter().map(Some));
        }
        Ok(parts)
    }

    /// `None` if it is no longer one of the parts.
    pub async fn part(
        &self,
        client: &mut Client,
        rules: &TreeRules,
        id: u32,
    ) -> QueryResult<Option<Partition>> {
        match self.is_partitioned {
            true => partitions::find(client, self.id, id).await,
            false => trees::find(client, rules, self.id, id).await,
        }
    }
}

#[derive(PartialEq)]
struct Rules {
    columns: Vec<i16>,
    row_filter: Option<String>,
}

/// `None` if the table has been dropped, or is in none of the publications.
pub(crate) async fn describe(
    client: &mut Client,
    publications: &[String],
    name: &TableName,
    id: u32,
) -> QueryResult<Option<Published>> {
    let memberships =
        client.rows(&memberships_query(client.version), &[&id, &publications]).await?;
    let Some(catalog) = table::describe(client, id, publications, &mut None).await? else {
        return Ok(None);
    };
    let generated_in_lists = client.version >= 18_0000;
    let mut rules = memberships.iter().map(|row| {
        let is_published =
            |column: &&CatalogColumn| match (row.get::<_, Option<Vec<i16>>>(0), column.generated) {
                (Some(listed), kind) => {
                    listed.contains(&column.number) && (kind == Generated::No || generated_in_lists)
                }
                (None, Generated::No) => true,
                (None, Generated::Stored) => row.get(2),
                (None, Generated::Virtual) => false,
            };
        let columns =
            catalog.columns.iter().filter(is_published).map(|column| column.number).collect();
        Rules { columns, row_filter: row.get(1) }
    });
    let Some(first) = rules.next() else { return Ok(None) };
    if rules.any(|other| other != first) {
        let names = publications.join(", ");
        let cause =
            format!("publications {names} give table {name} different columns or row filters");
        let remedy = "publish the table through one of them, or in the same way through each";
        return Err(Halt::new(HaltCode::Publication, cause, remedy).into());
    }
    let has_updates = memberships.iter().any(|row| row.get(3));
    Ok(Some(Published { has_updates, ..shown(name, id, &catalog, first) }))
}

/// The table that has this name now. Only a lock on it keeps that so.
pub(crate) async fn by_name(
    client: &mut Client,
    publications: &[String],
    name: &TableName,
) -> QueryResult<Option<Published>> {
    let Some(id) = find(client, name).await? else { return Ok(None) };
    describe(client, publications, name, id).await
}

/// The table's id. A cast to `regclass` would need the right to use its schema.
pub(crate) async fn find(client: &mut Client, name: &TableName) -> QueryResult<Option<u32>> {
    let find = "SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
                WHERE n.nspname = $1::text::name AND c.relname = $2::text::name";
    Ok(client.rows(find, &[&name.schema, &name.table]).await?.pop().map(|row| row.get(0)))
}

/// A table as a publication that we create would show it.
pub(crate) async fn describe_planned(
    client: &mut Client,
    name: &TableName,
    id: u32,
) -> QueryResult<Option<Published>> {
    let Some(catalog) = table::describe(client, id, &[], &mut None).await? else { return Ok(None) };
    let is_published = |column: &&CatalogColumn| {
        column.generated == Generated::No
            || (column.generated == Generated::Stored && client.version >= 18_0000)
    };
    let columns = catalog.columns.iter().filter(is_published).map(|column| column.number).collect();
    Ok(Some(shown(name, id, &catalog, Rules { columns, row_filter: None })))
}

fn shown(name: &TableName, id: u32, catalog: &table::CatalogTable, rules: Rules) -> Published {
    let (shown, hidden): (Vec<_>, Vec<_>) =
        catalog.columns.iter().partition(|column| rules.columns.contains(&column.number));
    let position = |number: &i16| shown.iter().position(|column| column.number == *number);
    let key: Vec<_> = catalog.key.iter().map(position).collect::<Option<_>>().unwrap_or_default();
    let key_columns = || key.iter().filter_map(|&index| shown.get(index));
    let shape = key_columns().map(|key| {
        format!("{} {} {}", sql::identifier(&key.column.name), key.type_id, key.collation)
    });
    let generated = hidden.iter().filter(|column| column.generated != Generated::No);
    Published {
        id,
        is_partitioned: catalog.is_partitioned,
        may_have_children: catalog.may_have_children,
        row_filter: rules.row_filter,
        has_updates: false,
        key_shape: sql::list(shape),
        key_types: key_columns().map(|key| key.type_id).collect(),
        left_out: generated.map(|column| column.column.name.clone()).collect(),
        table: Arc::new(Table {
            name: name.clone(),
            columns: shown.iter().map(|column| column.column.clone()).collect(),
            key,
        }),
    }
}

/// For each publication that has the table: its column list, its row filter, and whether it
/// publishes generated columns and updates. `pg_publication_tables` would list every table to find this one.
fn memberships_query(version: i32) -> String {
    let generated = if version >= 18_0000 { "p.pubgencols = 's'" } else { "false" };
    let (restrictions, by_schema) = if version >= 15_0000 {
        (
            "r.prattrs::int2[], CASE WHEN NOT whole.schema THEN pg_catalog.pg_get_expr(r.prqual, r.prrelid) END",
            "p.oid = ANY (array(SELECT pnpubid FROM pg_catalog.pg_publication_namespace WHERE pnnspid = ANY (array(
                SELECT (SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = family.oid) FROM family))))",
        )
    } else {
        ("NULL::int2[], NULL::text", "false")
    };
    format!(
        "WITH family AS (
            SELECT $1::oid AS oid UNION SELECT relid::oid FROM pg_catalog.pg_partition_ancestors($1::oid)),
         listings AS MATERIALIZED (
            SELECT r.* FROM family, LATERAL (SELECT * FROM pg_catalog.pg_publication_rel WHERE prrelid = family.oid OFFSET 0) r)
         SELECT {restrictions}, {generated}, p.pubupdate
         FROM pg_catalog.pg_publication p
         CROSS JOIN LATERAL (SELECT {by_schema} AS schema) whole
         LEFT JOIN listings r ON r.prpubid = p.oid AND r.prrelid = $1::oid
         WHERE p.pubname = ANY ($2::text[]::name[])
           AND (p.puballtables OR whole.schema OR p.oid IN (SELECT prpubid FROM listings))"
    )
}
