//! What the user should know of a captured table that has children, or is a hypertable.

use super::catch_all;
use crate::model::{Blocker, Finding, Subject};
use crate::source::postgres::catalog::{Entry, Inventory};
use crate::source::postgres::conn::{Client, QueryResult, sql};

const APART: &str =
    "for a topic for each child, set publish.via.inheritance.root=false and select them";

/// A column that one of the tables `$2` has, and table `$1` lacks.
const OWN_COLUMN: &str = "
    SELECT attrelid, attname::text FROM pg_catalog.pg_attribute
    WHERE attrelid = ANY ($2) AND attnum > 0 AND NOT attisdropped AND attname NOT IN (
        SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = $1)
    ORDER BY attrelid, attnum LIMIT 1";

const TIMESCALE_SETTINGS: &str = "
    SELECT coalesce(current_setting('timescaledb.enable_compression_wal_markers', true)::bool, false),
           (SELECT min(name) FROM unnest(ARRAY['timescaledb.enable_compressed_direct_batch_delete',
                                               'timescaledb.enable_direct_compress_copy',
                                               'timescaledb.enable_direct_compress_insert']) name
            WHERE current_setting(name, true)::bool),
           current_setting('timescaledb.enable_chunk_auto_publication', true)::bool IS TRUE
               OR EXISTS (SELECT FROM pg_catalog.pg_publication WHERE puballtables)";

#[derive(Default)]
pub(super) struct Advice {
    pub warnings: Vec<Finding>,
    /// Its cause follows the table's name.
    pub blocker: Option<Blocker>,
}

pub(super) async fn advise(
    client: &mut Client,
    inventory: &Inventory,
    root: &Entry,
) -> QueryResult<Advice> {
    let (mut advice, name) = (Advice::default(), &root.name);
    let mut warn = |detail: String, remedy: String| {
        advice.warnings.push(Finding::warn(Subject::Tables, detail, remedy));
    };
    if let Some(hypertable) = inventory.hypertable(root) {
        let (row, service) = (client.row(TIMESCALE_SETTINGS, &[]).await?, client.target.service());
        if let Some(setting) =
            row.get::<_, Option<&str>>(1).filter(|_| hypertable.may_be_compressed)
        {
            let detail = format!(
                "under {setting}, a write to compressed rows of {name} can be missing from the log"
            );
            warn(detail, service.set(setting, "off"));
        }
        let misses_rows = root.key.is_empty() && !row.get::<_, bool>(2);
        if let Some(main) = inventory.publications.first().filter(|_| misses_rows) {
            let detail = format!(
                "hypertable {name} has no key, so rows that a chunk gets before it is published cannot be sent"
            );
            let set = service.set("timescaledb.enable_chunk_auto_publication", "on");
            let (who, create) =
                (service.administrator(), catch_all::create(&catch_all::name(&main.name), main));
            warn(
                detail,
                format!(
                    "give it a primary key; or {set}; or, once all hypertables exist, have {who} run: {create}"
                ),
            );
        }
        advice.blocker = (hypertable.may_be_compressed && !row.get::<_, bool>(0)).then(|| {
            Blocker::new(
                "is not captured rightly: the log does not tell its compression from deletes and inserts",
                service.set("timescaledb.enable_compression_wal_markers", "on"),
            )
        });
        return Ok(advice);
    }
    let children = inventory.children(root);
    if children.is_empty() {
        return Ok(advice);
    }
    if !root.key.is_empty() {
        warn(
            format!(
                "the server does not keep the key of {name} unique across the tables that inherit from it, and rows that share a key are one row in its topic"
            ),
            format!("keep their keys apart; or, {APART}"),
        );
    }
    if let Some(child) = children.iter().find(|child| !inventory.has_identity(child)) {
        let key = match root.key.is_empty() {
            true => format!("give {name} a primary key"),
            false => format!("give it the primary key of {name}"),
        };
        warn(
            format!(
                "table {}, which inherits from {name}, is captured insert-only, as no replica identity of its own has the key of {name}",
                child.name
            ),
            format!(
                "{key}, or run, for it and any like it: ALTER TABLE {} REPLICA IDENTITY FULL",
                sql::table(&child.name)
            ),
        );
    }
    let ids: Vec<_> = children.iter().map(|child| child.id).collect();
    for row in client.rows(OWN_COLUMN, &[&root.id, &ids]).await? {
        let (Some(child), column) = (inventory.get(row.get(0)), row.get::<_, &str>(1)) else {
            continue;
        };
        warn(
            format!(
                "column {column} of {} is left out, with any other that {name} lacks, as its rows go to the topic of {name}",
                child.name
            ),
            format!("add it to {name}; or, {APART}"),
        );
    }
    Ok(advice)
}
