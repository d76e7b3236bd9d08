//! One table, as the catalog describes it now.

use super::{defaults, partitions, types};
use crate::model::{Column, Declaration, Halt};
use crate::source::postgres::conn::{Client, QueryResult};

/// Debezium states no default for a column of a domain. A default names no column, so `pg_get_expr`
/// needs no table. Given one, it would wait for that table's lock.
const COLUMNS: &str = "
    SELECT a.attnum, a.attname::text, a.atttypid, a.atttypmod, a.attnotnull, a.attgenerated::text,
           CASE WHEN a.attgenerated = '' AND t.typtype <> 'd'
                THEN pg_catalog.pg_get_expr(d.adbin, 0) END,
           a.attcollation, a.atthasdef OR t.typdefault IS NOT NULL, t.typname::text
    FROM pg_catalog.pg_attribute a
    JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum";

/// `indkey` also lists INCLUDE columns, which are no part of the key. The order goes by the
/// columns, as an index's id changes when it is rebuilt.
const UNIQUE_INDEXES: &str = "
    SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1], i.indisprimary, i.indisreplident
    FROM pg_catalog.pg_index i
    WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid
      AND (i.indimmediate OR i.indisprimary) AND i.indpred IS NULL AND i.indexprs IS NULL
    ORDER BY i.indisprimary DESC, 1";

const RELATION: &str = "SELECT relkind = 'p', relreplident::text, relhassubclass AND relkind = 'r' FROM pg_catalog.pg_class WHERE oid = $1";

pub(crate) struct CatalogTable {
    pub is_partitioned: bool,
    /// Whether any table inherits from it, or once did.
    pub may_have_children: bool,
    pub columns: Vec<CatalogColumn>,
    /// Column numbers, in the key's order.
    pub key: Vec<i16>,
}

pub(crate) struct CatalogColumn {
    pub number: i16,
    pub column: Column,
    pub type_id: u32,
    pub modifier: i32,
    pub generated: Generated,
    pub collation: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Generated {
    No,
    Stored,
    Virtual,
}

impl CatalogTable {
    pub fn key_names(&self) -> Vec<String> {
        let column = |number: &i16| self.columns.iter().find(|it| it.number == *number);
        self.key.iter().filter_map(column).map(|it| it.column.name.clone()).collect()
    }
}

/// `None` if the table has been dropped. `common_key` keeps its partitions' key for the next call.
pub(crate) async fn describe(
    client: &mut Client,
    table: u32,
    publications: &[String],
    common_key: &mut Option<Vec<String>>,
) -> QueryResult<Option<CatalogTable>> {
    let mut columns = Vec::new();
    for row in client.rows(COLUMNS, &[&table]).await? {
        let (type_id, modifier) = (row.get(2), row.get(3));
        let Some(kind) = types::resolve(client, type_id, modifier).await? else { continue };
        let generated = match row.get(5) {
            "" => Generated::No,
            "s" => Generated::Stored,
            "v" => Generated::Virtual,
            _ => return Err(Halt::internal("a column is generated in an unknown way").into()),
        };
        let default = row.get::<_, Option<&str>>(6).and_then(|text| defaults::stated(text, &kind));
        let declaration = client.target.config.reads_declarations.then(|| {
            let type_name = declared_name(row.get(9), row.get(6)).to_owned();
            Box::new(Declaration { type_name, ..Declaration::default() })
        });
        let column = Column {
            name: row.get(1),
            kind,
            nullable: !row.get::<_, bool>(4),
            default,
            is_filled: row.get(8),
            former_kinds: Vec::new(),
            declaration,
            inherited: None,
        };
        let (number, collation) = (row.get(0), row.get(7));
        columns.push(CatalogColumn { number, column, type_id, modifier, generated, collation });
    }
    let indexes = client.rows(UNIQUE_INDEXES, &[&table]).await?;
    let Some(relation) = client.rows(RELATION, &[&table]).await?.pop() else { return Ok(None) };
    let (is_partitioned, identity): (bool, &str) = (relation.get(0), relation.get(1));
    let indexes: Vec<_> = indexes
        .iter()
        .map(|row| UniqueIndex {
            columns: row.get(0),
            is_primary: row.get(1),
            is_identity: row.get(2) && identity == "i",
        })
        .collect();
    let is_required =
        |number| columns.iter().any(|column| column.number == number && !column.column.nullable);
    let mut key = choose_key(&indexes, is_required);
    if key.is_empty()
        && is_partitioned
        && identity != "f"
        && partitions::is_sent_whole(client, table, publications).await?
    {
        let names = match common_key {
            Some(known) => known.clone(),
            None => common_key.insert(partitions::common_key(client, table).await?).clone(),
        };
        let number = |name| columns.iter().find(|it| it.column.name == name).map(|it| it.number);
        key = names.into_iter().filter_map(number).collect();
        for own in columns.iter_mut().filter(|it| key.contains(&it.number)) {
            own.column.nullable = false;
        }
    }
    Ok(Some(CatalogTable { is_partitioned, may_have_children: relation.get(2), columns, key }))
}

/// JDBC calls an integer that a sequence fills by the name that declares one.
fn declared_name<'a>(type_name: &'a str, default: Option<&str>) -> &'a str {
    match (type_name, default.is_some_and(|it| it.contains("nextval("))) {
        ("int2", true) => "smallserial",
        ("int4", true) => "serial",
        ("int8", true) => "bigserial",
        _ => type_name,
    }
}

struct UniqueIndex {
    columns: Vec<i16>,
    is_primary: bool,
    is_identity: bool,
}

/// The primary key, or else a unique index of required columns. A delete carries only the replica
/// identity's columns, so where that is an index without the primary key in it, it is the key.
fn choose_key(indexes: &[UniqueIndex], is_required: impl Fn(i16) -> bool) -> Vec<i16> {
    let chosen = match indexes.iter().find(|index| index.is_identity) {
        Some(identity) => {
            let is_covered =
                |index: &&UniqueIndex| index.columns.iter().all(|c| identity.columns.contains(c));
            indexes.iter().filter(|index| index.is_primary).find(is_covered).or(Some(identity))
        }
        None => {
            indexes.iter().find(|index| index.columns.iter().all(|&column| is_required(column)))
        }
    };
    chosen.map(|index| index.columns.clone()).unwrap_or_default()
}
