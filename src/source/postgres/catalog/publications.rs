//! The publications as the catalog has them, and the statements that create and change them.
//!
//! There are two. A table with no replica identity goes in the second, which publishes only
//! inserts, because the first would make the server refuse the application's updates to it.

use std::collections::{HashMap, HashSet};
use std::iter::zip;

use crate::model::{Halt, HaltCode, TableName};
use crate::source::identity::SourceIdentity;
use crate::source::postgres::conn::{Client, QueryResult, START_AFRESH, sql};

/// Changing a publication waits for a vacuum or an index build, though it holds up no write.
const LOCK_TIMEOUT: &str = "SET LOCAL lock_timeout = '5s'";
/// Stands in for `pg_publication_namespace`, which version 14 lacks.
const NO_SCHEMAS: &str = "(SELECT 0::oid AS oid, 0::oid AS pnpubid, 0::oid AS pnnspid WHERE false)";

#[derive(Default)]
pub(crate) struct Publication {
    pub id: u32,
    pub name: String,
    pub all_tables: bool,
    pub publishes_inserts: bool,
    /// Whether it publishes both updates and deletes.
    pub publishes_changes: bool,
    /// Whether it publishes neither.
    pub publishes_no_changes: bool,
    pub publishes_truncates: bool,
    pub publishes_generated: bool,
    pub via_root: bool,
    /// Whether the user has its owner's rights.
    pub is_owned: bool,
    pub comment: String,
    /// The tables that were added by name, each with the id of that membership.
    pub listed: HashMap<u32, u32>,
    /// Those of them that were added in the transaction that created them.
    pub listed_at_creation: HashSet<u32>,
    /// The schemas that were added whole, each with the id of that membership.
    pub schemas: HashMap<String, u32>,
    /// Changes when its options do.
    pub options: u64,
    /// The listed tables that have a column list or a row filter.
    pub restricted: HashSet<u32>,
    /// The tables under whose names changes are sent.
    pub tables: HashSet<u32>,
}

/// How the comment on a publication that we created begins.
pub(crate) const OUR_MARK: &str = "Created by rowferry";

impl Publication {
    pub fn is_ours(&self) -> bool {
        self.comment.starts_with(OUR_MARK)
    }

    /// What [`create`] makes.
    pub fn empty(name: &str, inserts_only: bool, via_root: bool, version: i32) -> Self {
        Self {
            name: name.to_owned(),
            publishes_inserts: true,
            publishes_changes: !inserts_only,
            publishes_no_changes: inserts_only,
            publishes_truncates: true,
            via_root,
            is_owned: true,
            publishes_generated: version >= 18_0000,
            ..Self::default()
        }
    }
}

/// The comment on the publications that we create.
pub(crate) fn mark(connector: &str, slot: &str) -> String {
    format!("{OUR_MARK} for connector {connector} and slot {slot}")
}

pub(crate) fn inserts_name(main: &str) -> String {
    format!("{main}_inserts")
}

fn has_restriction(version: i32) -> &'static str {
    if version >= 15_0000 { "prattrs IS NOT NULL OR prqual IS NOT NULL" } else { "false" }
}

/// An expression for whether a publication among `names` gives `table` a column list or a row filter.
pub(crate) fn is_restricted(version: i32, table: &str, names: &str) -> String {
    let has_restriction = has_restriction(version);
    format!(
        "array(SELECT prpubid FROM pg_catalog.pg_publication_rel WHERE prrelid = {table} AND ({has_restriction}))
         && array(SELECT oid FROM pg_catalog.pg_publication WHERE pubname::text = ANY ({names}))"
    )
}

/// Those of `names` that exist, in the same order.
pub(crate) async fn load(client: &mut Client, names: &[String]) -> QueryResult<Vec<Publication>> {
    let generated = if client.version >= 18_0000 { "p.pubgencols = 's'" } else { "false" };
    let is_restricted = has_restriction(client.version);
    let schemas = "SELECT m.oid, n.nspname::text AS name FROM pg_catalog.pg_publication_namespace m
         JOIN pg_catalog.pg_namespace n ON n.oid = m.pnnspid WHERE m.pnpubid = p.oid";
    let tables = include_str!("publication_tables.sql");
    let mut query = format!(
        "SELECT p.pubname::text, p.puballtables, p.pubinsert, p.pubupdate AND p.pubdelete, {generated},
                coalesce(pg_catalog.obj_description(p.oid, 'pg_publication'), ''),
                coalesce(listed.tables, '{{}}'), coalesce(listed.memberships, '{{}}'),
                array({tables}),
                coalesce(listed.restricted, '{{}}'), p.xmin::text::int8,
                array(SELECT name FROM ({schemas}) s ORDER BY oid), array(SELECT oid FROM ({schemas}) s ORDER BY oid),
                p.oid, NOT (p.pubupdate OR p.pubdelete), p.pubtruncate, p.pubviaroot,
                pg_catalog.pg_has_role(p.pubowner, 'USAGE'),
                array(SELECT r.prrelid FROM pg_catalog.pg_publication_rel r
                      WHERE r.prpubid = p.oid AND r.xmin = (
                          SELECT xmin FROM pg_catalog.pg_type
                          WHERE oid = (SELECT reltype FROM pg_catalog.pg_class WHERE oid = r.prrelid)))
         FROM pg_catalog.pg_publication p, LATERAL (
            SELECT array_agg(prrelid) AS tables, array_agg(oid) AS memberships,
                   array_agg(prrelid) FILTER (WHERE {is_restricted}) AS restricted
            FROM pg_catalog.pg_publication_rel WHERE prpubid = p.oid) listed
         WHERE p.pubname::text = ANY ($1) ORDER BY array_position($1, p.pubname::text)"
    );
    if client.version < 15_0000 {
        query = query.replace("pg_catalog.pg_publication_namespace", NO_SCHEMAS);
    }
    let publication = |row: &tokio_postgres::Row| Publication {
        id: row.get(13),
        name: row.get(0),
        all_tables: row.get(1),
        publishes_inserts: row.get(2),
        publishes_changes: row.get(3),
        publishes_no_changes: row.get(14),
        publishes_truncates: row.get(15),
        publishes_generated: row.get(4),
        via_root: row.get(16),
        is_owned: row.get(17),
        listed_at_creation: row.get::<_, Vec<u32>>(18).into_iter().collect(),
        comment: row.get(5),
        listed: zip(row.get::<_, Vec<u32>>(6), row.get::<_, Vec<u32>>(7)).collect(),
        tables: row.get::<_, Vec<u32>>(8).into_iter().collect(),
        restricted: row.get::<_, Vec<u32>>(9).into_iter().collect(),
        options: row.get::<_, i64>(10).unsigned_abs(),
        schemas: zip(row.get::<_, Vec<String>>(11), row.get::<_, Vec<u32>>(12)).collect(),
    };
    Ok(client.rows(&query, &[&names]).await?.iter().map(publication).collect())
}

/// The publications that a stream reads, none of which may have been missing for a moment: from
/// version 18 on, the server passes over the changes of that time with only a warning.
pub(crate) async fn load_all(
    client: &mut Client,
    source: &SourceIdentity,
) -> QueryResult<Vec<Publication>> {
    let publications = load(client, &source.publications).await?;
    let hides_gaps = client.version >= 18_0000;
    for (index, name) in source.publications.iter().enumerate() {
        let is_recreated = |id| source.publication_ids.get(index).is_some_and(|&known| known != id);
        let fate = match publications.iter().find(|found| found.name == *name) {
            None => "dropped, and changes made since then",
            Some(found) if hides_gaps && is_recreated(found.id) => {
                "dropped and created again, and changes made in between"
            }
            Some(_) => continue,
        };
        let cause = format!("publication {name} has been {fate} cannot be decoded");
        return Err(Halt::new(HaltCode::Publication, cause, START_AFRESH).into());
    }
    Ok(publications)
}

/// Checks them as [`load_all`] does, and keeps their ids for its next time.
pub(crate) async fn identify(client: &mut Client, source: &mut SourceIdentity) -> QueryResult<()> {
    let publications = load_all(client, source).await?;
    let id = |name: &String| publications.iter().find(|found| found.name == *name).map(|it| it.id);
    source.publication_ids = source.publications.iter().filter_map(id).collect();
    Ok(())
}

pub(crate) fn create(name: &str, inserts_only: bool, via_root: bool, version: i32) -> String {
    let publish = if inserts_only { ", publish = 'insert, truncate'" } else { "" };
    let generated = if version >= 18_0000 { ", publish_generated_columns = stored" } else { "" };
    format!(
        "CREATE PUBLICATION {} WITH (publish_via_partition_root = {via_root}{publish}{generated})",
        sql::identifier(name)
    )
}

pub(crate) fn comment(name: &str, comment: &str) -> String {
    format!("COMMENT ON PUBLICATION {} IS {}", sql::identifier(name), sql::literal(comment))
}

pub(crate) fn add(name: &str, table: &TableName) -> String {
    format!("ALTER PUBLICATION {} ADD TABLE ONLY {}", sql::identifier(name), sql::table(table))
}

pub(crate) fn remove(name: &str, table: &TableName) -> String {
    format!("ALTER PUBLICATION {} DROP TABLE ONLY {}", sql::identifier(name), sql::table(table))
}

/// Runs the statements as one transaction, which ends with `end`.
pub(crate) async fn change(client: &Client, statements: &[String], end: &str) -> QueryResult<()> {
    let sql = format!("BEGIN READ WRITE; {LOCK_TIMEOUT}; {}; {end}", statements.join("; "));
    let changed = client.execute(&sql).await;
    if changed.is_err() {
        client.execute("ROLLBACK").await?;
    }
    changed
}
