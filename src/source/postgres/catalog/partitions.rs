//! Looks up a table's partitions, so that it can be read one partition at a time.
//!
//! A statement locks each partition that it may touch, with all its indexes, and the server's lock
//! table is small and shared with the application. `pg_partition_tree` locks them all too.

use crate::source::postgres::conn::{Client, QueryResult};

/// Each key may lie in another partition.
pub(crate) const KEYS_PER_STATEMENT: usize = 32;

// The statements here run for each partition or table. They look rows up by subqueries and not by
// joins, for which the planner scans a whole catalog if its statistics are old or lopsided.

/// Starts a statement, and gives it `family`: the table `$1` and all its partitions.
pub(crate) const FAMILY: &str = "
    WITH RECURSIVE family (oid) AS (
        SELECT $1::oid UNION ALL
        SELECT unnest(array(SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = family.oid AND NOT inhdetachpending))
        FROM family WHERE (SELECT relkind = 'p' FROM pg_catalog.pg_class WHERE oid = family.oid))";

/// The same, with the tables that inherit from it too.
pub(crate) const DESCENDANTS: &str = "
    WITH RECURSIVE family (oid) AS (
        SELECT $1::oid UNION
        SELECT unnest(array(SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = family.oid AND NOT inhdetachpending))
        FROM family WHERE (SELECT relhassubclass FROM pg_catalog.pg_class WHERE oid = family.oid))";

/// The rows of `pg_class` for `family`, as `c`.
pub(crate) const MEMBERS: &str =
    "family, LATERAL (SELECT * FROM pg_catalog.pg_class WHERE oid = family.oid OFFSET 0) c";

/// Whether table `c` in schema `n` can be read by itself.
pub(super) const IS_READABLE: &str =
    "has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    AND NOT row_security_active(c.oid)";

/// How a table holds some of another's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Link {
    Declared,
    Child,
    Chunk,
}

/// A partition, and how it can be read by itself.
pub(crate) struct Partition {
    pub id: u32,
    /// Quoted, with its schema.
    pub name: String,
    /// Privileges and policies are its own, and need not be its parent's.
    pub is_readable: bool,
    /// Whether the planner can tell from its bounds that no other partition has its rows.
    pub is_prunable: bool,
    pub link: Link,
}

/// The partitions that hold the rows.
pub(crate) async fn leaves(client: &mut Client, table: u32) -> QueryResult<Vec<u32>> {
    let leaves = format!(
        "{FAMILY} SELECT array(
            SELECT c.oid FROM {MEMBERS} WHERE relkind <> 'p' ORDER BY c.oid)"
    );
    client.value(&leaves, &[&table]).await
}

pub(crate) async fn rows_estimate(client: &mut Client, table: u32) -> QueryResult<u64> {
    let count = format!(
        "{DESCENDANTS} SELECT coalesce(sum(greatest(reltuples, 0)), 0)::int8
             FROM {MEMBERS} WHERE relkind = 'r'"
    );
    Ok(client.value::<i64>(&count, &[&table]).await?.unsigned_abs())
}

/// `None` if it is no longer a partition of `table`.
pub(crate) async fn find(
    client: &mut Client,
    table: u32,
    id: u32,
) -> QueryResult<Option<Partition>> {
    let find = format!("
        WITH RECURSIVE line (child, parent) AS (
            SELECT 0::oid, $2::oid UNION ALL
            SELECT line.parent, unnest(array(SELECT inhparent FROM pg_catalog.pg_inherits
                                             WHERE inhrelid = line.parent AND NOT inhdetachpending))
            FROM line)
        SELECT format('%I.%I', n.nspname, c.relname),
               {IS_READABLE},
               NOT EXISTS (SELECT FROM line WHERE (SELECT partstrat = 'h' OR partdefid = child
                                                   FROM pg_catalog.pg_partitioned_table WHERE partrelid = parent))
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = $2 AND c.relispartition AND EXISTS (SELECT FROM line WHERE parent = $1)");
    let row = client.rows(&find, &[&table, &id]).await?.pop();
    Ok(row.map(|it| Partition {
        id,
        name: it.get(0),
        is_readable: it.get(1),
        is_prunable: it.get(2),
        link: Link::Declared,
    }))
}

/// Whether `readers` statements over all the partitions would take half of the lock table.
pub(crate) async fn would_fill_lock_table(
    client: &mut Client,
    table: u32,
    readers: usize,
) -> QueryResult<bool> {
    let crowd = format!(
        "{DESCENDANTS} SELECT 2 * $2::int8 * sum(1 + (SELECT count(*) FROM pg_catalog.pg_index WHERE indrelid = oid))
            > current_setting('max_locks_per_transaction')::int8 * current_setting('max_connections')::int8
         FROM family"
    );
    client.value(&crowd, &[&table, &i64::try_from(readers).unwrap_or(i64::MAX)]).await
}

/// False if a partition logs only its key, though the stream calls that a whole old row.
pub(crate) async fn log_whole_rows(client: &mut Client, table: u32) -> QueryResult<bool> {
    let whole = format!(
        "{FAMILY} SELECT NOT EXISTS (
            SELECT FROM {MEMBERS} WHERE c.relkind = 'r' AND c.oid <> $1 AND c.relreplident <> 'f'
              AND (SELECT bool_or({IS_IDENTITY}) FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid))"
    );
    client.value(&whole, &[&table]).await
}

/// Whether index `i` is the replica identity of table `c`.
pub(super) const IS_IDENTITY: &str =
    "CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END";

/// Whether a publication sends the partitions' updates and deletes under the table's name.
pub(super) async fn is_sent_whole(
    client: &mut Client,
    table: u32,
    publications: &[String],
) -> QueryResult<bool> {
    let is_published = "SELECT EXISTS (SELECT FROM pg_catalog.pg_publication p
        WHERE pubname::text = ANY ($2) AND pubviaroot AND pubdelete AND (puballtables OR p.oid = ANY (array(
            SELECT prpubid FROM pg_catalog.pg_publication_rel WHERE prrelid = $1))))";
    client.value(is_published, &[&table, &publications]).await
}

/// The columns that identify a row in every one of the partitions. Deletes carry nothing else.
pub(super) async fn common_key(client: &mut Client, table: u32) -> QueryResult<Vec<String>> {
    let keys = format!(
        "{FAMILY} SELECT DISTINCT array(
            SELECT a.attname::text FROM pg_catalog.pg_index i,
                 unnest((i.indkey::int2[])[0:i.indnkeyatts - 1]) WITH ORDINALITY k (number, place),
                 pg_catalog.pg_attribute a
            WHERE i.indrelid = c.oid AND {IS_IDENTITY} AND a.attrelid = c.oid AND a.attnum = k.number
            ORDER BY k.place)
         FROM {MEMBERS} WHERE c.relkind <> 'p'"
    );
    Ok(match client.rows(&keys, &[&table]).await?.as_slice() {
        [only] => only.get(0),
        _ => Vec::new(),
    })
}

/// Begins a part of the transaction whose locks [`release`] gives up. The snapshot stays.
pub(crate) async fn hold(client: &Client) -> QueryResult<()> {
    client.execute("SAVEPOINT locks").await
}

pub(crate) async fn release(client: &Client) -> QueryResult<()> {
    client.execute("ROLLBACK TO SAVEPOINT locks").await
}
