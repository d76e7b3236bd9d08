//! Checks the settings that select tables and rows against the tables that exist, and applies them.

use std::fmt::Display;
use std::sync::Arc;

use crate::config::{BackfillConfig, ConnectorConfig};
use crate::model::{Finding, Halt, ReadRequest, Subject, Table, TableName};

pub(crate) fn pattern_findings(config: &ConnectorConfig, names: &[&TableName]) -> Vec<Finding> {
    let warn = |(setting, pattern): (&str, &str)| {
        let kind = setting.split('.').next().unwrap_or_default();
        let candidates = names
            .iter()
            .map(|name| if kind == "table" { name.to_string() } else { name.schema.clone() });
        let nearest = candidates.min_by_key(|name| strsim::levenshtein(name, pattern));
        let nearest = nearest.map(|name| format!("; the nearest is {name}")).unwrap_or_default();
        let whole =
            if kind == "table" { "schema.table".to_owned() } else { format!("{kind} name") };
        Finding::warn(
            Subject::Patterns,
            format!("the pattern `{pattern}` in {setting} matches nothing"),
            format!("make it match a whole {whole}{nearest}"),
        )
    };
    let mut findings: Vec<_> = config.tables.unmatched(names).into_iter().map(warn).collect();
    if findings.is_empty() {
        findings.push(Finding::pass(Subject::Patterns, "none is without a match"));
    }
    findings
}

/// Each configured condition, with its table. One that names no table is refused: a typo would
/// otherwise leave the intended table unfiltered.
pub(crate) fn conditions<'a>(
    config: &'a ConnectorConfig,
    tables: &'a [Arc<Table>],
) -> Result<Vec<(&'a TableName, &'a str)>, Halt> {
    let conditions = &config.backfill.conditions;
    let find = |name: &String| {
        let table = tables.iter().find(|table| table.name.to_string() == *name);
        match table.and_then(|table| Some((table, conditions.of(&table.name)?))) {
            None => Err(unusable_condition(name, "no captured table has exactly that name")),
            Some((table, _)) if table.key.is_empty() => Err(keyless_condition(&table.name)),
            Some((table, condition)) => Ok((&table.name, condition)),
        }
    };
    conditions.tables().map(find).collect()
}

pub(crate) fn unusable_condition(table: impl Display, objection: &str) -> Halt {
    let cause = format!("snapshot.select.statement.overrides.{table} cannot be used: {objection}");
    Halt::bad_config(cause, "correct it")
}

/// A keyless table's backfill replaces the changes that its snapshot sees, so it must miss no row.
fn keyless_condition(table: &TableName) -> Halt {
    Halt::bad_config(
        format!("snapshot.select.statement.overrides names {table}, which has no key"),
        "give it a primary key, or on PostgreSQL a row filter in the publication instead",
    )
}

/// The condition on the rows of a read: a signal's own, or else the configured one.
pub(crate) fn filter_of<'a>(
    config: &'a BackfillConfig,
    request: &'a ReadRequest,
) -> Option<&'a str> {
    request.filter.as_deref().or(configured_filter(config, request))
}

/// A table can lose its key after the start has checked its configured condition.
pub(crate) fn check_filterable(
    config: &BackfillConfig,
    request: &ReadRequest,
    table: &Table,
) -> Result<(), Halt> {
    match configured_filter(config, request) {
        Some(_) if table.key.is_empty() => Err(keyless_condition(&request.table)),
        _ => Ok(()),
    }
}

fn configured_filter<'a>(config: &'a BackfillConfig, request: &ReadRequest) -> Option<&'a str> {
    config.conditions.of(&request.table).filter(|_| request.is_automatic)
}
