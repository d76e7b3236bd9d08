//! The statements that page through a table. Only the server orders keys.

use crate::model::{Key, KeyRange};
use crate::source::postgres::catalog::{Link, Partition, Published};
use crate::source::postgres::conn::{Client, QueryResult, sql};

/// A domain is compared as its base type: the operators are the base type's, and a cast to the
/// domain would check constraints that stored rows need not meet.
const BASE_TYPE: &str = "
    WITH RECURSIVE chain AS (
        SELECT oid, typbasetype, typnamespace FROM pg_catalog.pg_type WHERE oid = $1
        UNION ALL
        SELECT t.oid, t.typbasetype, t.typnamespace FROM pg_catalog.pg_type t JOIN chain ON t.oid = chain.typbasetype)
    SELECT pg_catalog.format_type(chain.oid, -1), n.nspname::text,
           n.nspname = ANY (pg_catalog.current_schemas(true))
    FROM chain JOIN pg_catalog.pg_namespace n ON n.oid = chain.typnamespace WHERE typbasetype = 0";

#[derive(Clone)]
pub(crate) struct Select {
    columns: String,
    from: String,
    /// The table with all that inherit from it.
    tree: String,
    /// The table's bare name, by which a condition may refer to it.
    alias: String,
    /// The key's columns, each cast to its type.
    keys: Vec<String>,
    key_types: Vec<String>,
    conditions: Vec<String>,
    /// What confines a read through the parent to one partition.
    bounds: String,
}

impl Select {
    /// Must be called inside the transaction that will run the statements. The columns in `unreadable`
    /// read as null.
    pub async fn new(
        client: &mut Client,
        published: &Published,
        filter: Option<&str>,
        unreadable: &[String],
    ) -> QueryResult<Self> {
        let table = &published.table;
        let (mut keys, mut key_types) = (Vec::new(), Vec::new());
        for (name, type_id) in table.key_names().iter().zip(&published.key_types) {
            let base = client.row(BASE_TYPE, &[type_id]).await?;
            if !base.get::<_, bool>(2) {
                // Out of the path, citext's operators would quietly give way to text's, and the
                // comparisons would disagree with the ORDER BY.
                let extend = "SELECT pg_catalog.set_config('search_path', \
                    concat_ws(', ', nullif(current_setting('search_path'), ''), quote_ident($1)), true)";
                client.rows(extend, &[&base.get::<_, &str>(1)]).await?;
            }
            let base: String = base.get(0);
            keys.push(format!("{}::{base}", sql::identifier(name)));
            key_types.push(base);
        }
        let only = if published.is_partitioned { "" } else { "ONLY " };
        let conditions = published.row_filter.as_deref().into_iter().chain(filter);
        let value = |name| {
            if unreadable.contains(name) { "NULL".to_owned() } else { sql::identifier(name) }
        };
        Ok(Self {
            bounds: "true".to_owned(),
            columns: sql::list(table.columns.iter().map(|column| value(&column.name))),
            from: format!("{only}{}", sql::table(&table.name)),
            tree: sql::table(&table.name),
            alias: sql::identifier(&table.name.table),
            keys,
            key_types,
            conditions: conditions.map(|condition| format!("({condition})")).collect(),
        })
    }

    /// The same statements, for one partition.
    pub async fn within(&self, client: &mut Client, partition: &Partition) -> QueryResult<Self> {
        if partition.is_readable {
            // Under ONLY, TimescaleDB leaves out a chunk's compressed rows.
            let only = if partition.link == Link::Chunk { "" } else { "ONLY " };
            let from = format!("{only}{} AS {}", partition.name, self.alias);
            return Ok(Self { from, ..self.clone() });
        } else if partition.link != Link::Declared {
            return Ok(self.across(&[partition.id]));
        }
        let bounds =
            "SELECT '(' || coalesce(pg_catalog.pg_get_partition_constraintdef($1), 'true') || ')'";
        Ok(Self { bounds: client.value(bounds, &[&partition.id]).await?, ..self.clone() })
    }

    /// The same statements, for these tables of its `INHERITS` tree. They lock all of the tree.
    pub fn across(&self, tables: &[u32]) -> Self {
        let ids = sql::list(tables.iter().map(u32::to_string));
        Self {
            from: self.tree.clone(),
            bounds: format!("tableoid = ANY ('{{{ids}}}'::oid[])"),
            ..self.clone()
        }
    }

    /// Takes the locks that the other statements will, and reads up to so many rows.
    pub fn any_rows(&self, limit: usize) -> String {
        format!("SELECT FROM {} WHERE {} LIMIT {limit}", self.from, self.bounds)
    }

    pub fn key_length(&self) -> usize {
        self.keys.len()
    }

    pub fn whole(&self) -> String {
        self.rows([])
    }

    /// A row comparison, which the key's index answers without reading what lies before it.
    pub fn range(&self, range: &KeyRange, limit: usize) -> String {
        let after = range.after.as_ref().map(|after| self.compare(">", after));
        let rows = self.rows(after.into_iter().chain([self.compare("<=", &range.through)]));
        format!("{rows} ORDER BY {} LIMIT {limit}", self.keys.join(", "))
    }

    /// Whether it reads every row of one table, so that `ctid` tells them apart.
    pub fn is_of_whole_table(&self) -> bool {
        self.from.starts_with("ONLY ") && self.conditions.is_empty()
    }

    /// In no particular order.
    pub fn meeting(&self, condition: String, limit: usize) -> String {
        format!("{} LIMIT {limit}", self.rows([condition]))
    }

    /// Of the rows on a random share of the pages, the share for which the order of the keys returns
    /// to a page that it has left.
    pub fn scatter(&self, percent: f64) -> String {
        let page = "(ctid::text::point)[0]";
        format!(
            "SELECT (count(*) FILTER (WHERE page IS DISTINCT FROM earlier) - count(DISTINCT page))::float8
                    / nullif(count(*), 0)
             FROM (SELECT {page}, lag({page}) OVER (ORDER BY {}) FROM {} TABLESAMPLE SYSTEM ({percent}))
                  sample (page, earlier)",
            self.keys.join(", "),
            self.from
        )
    }

    pub fn keys(&self, keys: &[Key]) -> String {
        let tuples = sql::list(keys.iter().map(|key| self.tuple(key)));
        self.rows([format!("({}) IN ({tuples})", self.keys.join(", "))])
    }

    /// Like [`keys`](Self::keys), with the id of the transaction that wrote each row at its end.
    pub fn versions(mut self, keys: &[Key]) -> String {
        self.columns.push_str(", xmin");
        self.keys(keys)
    }

    pub fn largest_key(&self) -> String {
        let order = sql::list(self.keys.iter().map(|key| format!("{key} DESC")));
        let (keys, from, bounds) = (self.keys.join(", "), &self.from, &self.bounds);
        format!("SELECT {keys} FROM {from} WHERE {bounds} ORDER BY {order} LIMIT 1")
    }

    /// The keys below `largest` on a random share of the table's pages, in order.
    pub fn sample_keys(&self, percent: f64, largest: &Key) -> String {
        let (keys, below) = (self.keys.join(", "), self.compare("<", largest));
        format!(
            "SELECT {keys} FROM {} TABLESAMPLE SYSTEM ({percent}) WHERE {} AND {below} ORDER BY {keys}",
            self.from, self.bounds
        )
    }

    fn rows(&self, more: impl IntoIterator<Item = String>) -> String {
        let conditions =
            [self.bounds.clone()].into_iter().chain(more).chain(self.conditions.clone());
        let condition = Vec::from_iter(conditions).join(" AND ");
        format!("SELECT {} FROM {} WHERE {condition}", self.columns, self.from)
    }

    fn compare(&self, operator: &str, key: &Key) -> String {
        format!("({}) {operator} {}", self.keys.join(", "), self.tuple(key))
    }

    fn tuple(&self, key: &Key) -> String {
        let cast = |(value, kind): (&String, _)| format!("{}::{kind}", sql::literal(value));
        format!("({})", sql::list(key.0.iter().zip(&self.key_types).map(cast)))
    }
}
