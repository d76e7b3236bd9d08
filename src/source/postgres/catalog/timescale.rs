//! TimescaleDB's hypertables, whose rows are in chunks that inherit from them.

use crate::model::TableName;
use crate::source::postgres::conn::{Client, QueryResult};

/// Where chunks are, unless their hypertable names another schema.
pub(super) const CHUNK_SCHEMA: &str = "_timescaledb_internal";

const HAS_CATALOG: &str = "
    SELECT EXISTS (SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
                   WHERE n.nspname = '_timescaledb_catalog' AND c.relname = 'hypertable'
                     AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))";

/// The catalog's columns vary by version. Without `compression_state`, any may be compressed.
const HYPERTABLES: &str = "
    SELECT c.oid, h.associated_schema_name::text, h.associated_table_prefix::text,
           to_jsonb(h) ->> 'compression_state' IS DISTINCT FROM '0'
    FROM _timescaledb_catalog.hypertable h
    JOIN pg_catalog.pg_namespace n ON n.nspname = h.schema_name
    JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = h.table_name";

pub(crate) struct Hypertable {
    pub id: u32,
    chunk_schema: String,
    chunk_prefix: String,
    pub may_be_compressed: bool,
}

impl Hypertable {
    /// By its name alone, so also for a chunk that has been dropped.
    pub fn has_chunk(&self, name: &TableName) -> bool {
        let number = name.table.strip_prefix(&self.chunk_prefix);
        let number = number.and_then(|rest| rest.strip_prefix('_')?.strip_suffix("_chunk"));
        name.schema == self.chunk_schema && number.is_some_and(|it| it.parse::<u32>().is_ok())
    }
}

/// `None` without the extension.
pub(crate) async fn hypertables(client: &mut Client) -> QueryResult<Option<Vec<Hypertable>>> {
    if !client.value::<bool>(HAS_CATALOG, &[]).await? {
        return Ok(None);
    }
    let hypertable = |row: &tokio_postgres::Row| Hypertable {
        id: row.get(0),
        chunk_schema: row.get(1),
        chunk_prefix: row.get(2),
        may_be_compressed: row.get(3),
    };
    Ok(Some(client.rows(HYPERTABLES, &[]).await?.iter().map(hypertable).collect()))
}

/// Compression deletes a chunk's rows and decompression inserts them, each between two logical
/// messages. For such a message's prefix, says whether it is the first of the two.
pub(crate) fn starts_compression(prefix: &str) -> Option<bool> {
    match prefix.strip_prefix("::timescaledb-")? {
        "compression-start" | "decompression-start" => Some(true),
        "compression-end" | "decompression-end" => Some(false),
        _ => None,
    }
}
