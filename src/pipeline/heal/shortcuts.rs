//! The topics that need no comparison: nothing can differ, or nearly every row does.

use super::link::Link;
use super::policy::has_all_rows;
use crate::config::{ConnectorConfig, Operation};
use crate::engine::heal_protocol::{Outcome, PassTable, PassTopic, Step};
use crate::engine::{Protection, evolve};
use crate::model::{ChunkRows, Fault, ReadOutcome, ReadRequest, Row, Scope, Suspicion, Value};
use crate::source::{Source, database};

/// A smaller table is compared in no time.
const LARGE_TABLE_ROWS: u64 = 50_000;
const SAMPLED_RANGES: usize = 8;
const SAMPLED_ROWS: usize = 100;

/// The outcome, if there is a shortcut to it.
pub(super) fn take(
    config: &ConnectorConfig,
    topic: &mut PassTopic,
    protection: &mut Protection,
    source: &mut dyn Source,
    link: &Link,
) -> Result<Option<Outcome>, Fault> {
    let tables = &topic.tables;
    if !tables.iter().any(|it| it.is_captured || (it.deletes_dropped && it.accepted.is_some())) {
        return Ok(Some(Outcome::Unneeded));
    } else if tables.iter().any(|it| config.is_outbox(&it.name)) {
        let may_lack_events = tables
            .iter()
            .any(|it| it.mark.has(Suspicion::Anything) || it.mark.has(Suspicion::Asked));
        let reason = "it is an outbox, whose events cannot be sent again".to_owned();
        return Ok(Some(if may_lack_events {
            Outcome::Incomparable(reason)
        } else {
            Outcome::Unneeded
        }));
    }
    for table in &mut topic.tables {
        consult_catalog(config, protection, table, source)?;
    }
    let suspicions = Vec::from_iter(topic.tables.iter().flat_map(|it| &it.mark.suspicions));
    let may_reuse_name = topic.tables.iter().any(|it| it.has_dropped_columns);
    if !may_reuse_name
        && !suspicions.is_empty()
        && suspicions.iter().all(|&&it| it == Suspicion::Altered)
    {
        return Ok(Some(Outcome::Unneeded));
    }
    let only_values = suspicions
        .iter()
        .all(|it| matches!(it, Suspicion::Unsure | Suspicion::Altered | Suspicion::Values));
    if let [table] = &topic.tables[..]
        && only_values
        && !table.mark.new_columns.is_empty()
        && has_all_rows(config, topic)
        && config.obstacle(&table.name).is_none()
        && config
            .records
            .skipped
            .iter()
            .all(|&it| matches!(it, Operation::Delete | Operation::Truncate))
        && source.rows_estimate(&table.name)? >= LARGE_TABLE_ROWS
        && is_mostly_filled(table, source)?
    {
        link.ask(Step::ReadAll(table.name.clone()))?;
        return Ok(Some(Outcome::Resent));
    }
    Ok(None)
}

/// Adds to the table's mark what its present columns say of it.
fn consult_catalog(
    config: &ConnectorConfig,
    protection: &mut Protection,
    PassTable { name, mark, accepted, has_unknown_past, .. }: &mut PassTable,
    source: &mut dyn Source,
) -> Result<(), Fault> {
    // No record of it can be out of date if it has never had one.
    let is_unsent = accepted.is_none() && !*has_unknown_past && mark.is_only_altered();
    if is_unsent || !(mark.has(Suspicion::Altered) || mark.has(Suspicion::Values)) {
        return Ok(());
    }
    let described = source.describe(name)?.map(|it| protection.apply(&it)).transpose()?;
    let is_shown = |column: &str| config.records.columns.includes_name(name, column);
    let evolution = accepted
        .as_ref()
        .zip(described)
        .map(|(old, new)| evolve(old, &new, database(config), is_shown));
    mark.suspicions.insert(evolution.as_ref().map_or(Suspicion::Unsure, |it| it.suspicion));
    mark.new_columns.extend(evolution.into_iter().flat_map(|it| it.added));
    Ok(())
}

/// Whether most rows of a sample have a value in one of the new columns.
fn is_mostly_filled(
    PassTable { name, mark, .. }: &PassTable,
    source: &dyn Source,
) -> Result<bool, Fault> {
    let read = |scope| source.read(&ReadRequest::apart(name, scope, true));
    let ReadOutcome::Planned(plan) = read(Scope::Plan {
        ranges_max: SAMPLED_RANGES,
        await_writers: false,
        may_be_by_page: false,
        estimates_rows: false,
    })?
    else {
        return Ok(false);
    };
    let (mut sampled, mut filled) = (0, 0);
    for range in plan.ranges.into_iter().take(SAMPLED_RANGES) {
        let scope =
            Scope::Range { key_shape: plan.key_shape.clone(), range, rows_max: SAMPLED_ROWS };
        let ReadOutcome::Chunk(chunk) = read(scope)? else { return Ok(false) };
        let ChunkRows::Memory(rows) = chunk.rows else { return Ok(false) };
        let is_filled = |row: &&Row| {
            let mut values = chunk.table.columns.iter().zip(row.values());
            values.any(|(column, value)| {
                value != Value::Null && mark.new_columns.contains(&column.name)
            })
        };
        (sampled, filled) = (sampled + rows.len(), filled + rows.iter().filter(is_filled).count());
    }
    Ok(filled * 2 > sampled)
}
