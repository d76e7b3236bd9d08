//! Advisory checks, which need not delay a start. `check` lists them, and `run` logs them as it
//! streams.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Pipeline;
use super::schema_topic::SchemaTopic;
use crate::config::ConnectorConfig;
use crate::engine::{self, Protection};
use crate::format::{DryRun, Encoder, OfflineSchemas};
use crate::kafka::{Cluster, StoredState, TopicContents};
use crate::model::{
    CHANGES_JOINER, ColumnListing, Fault, Finding, Halt, HaltCode, Inherited, Subject, Table,
    Verdict, table_flags,
};
use crate::runtime::{in_current_span, query_runtime, spawn};
use crate::source::{self, Source, database};

/// Each takes several requests, which would compete with the stream's under a registry's rate limit.
const REGISTRY_TABLES_IN_BACKGROUND: usize = 100;

#[derive(Default)]
pub(crate) struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn pass(&mut self, subject: Subject, detail: impl Into<String>) {
        self.0.push(Finding::pass(subject, detail));
    }

    /// Two checks can meet the same fault, which is listed once.
    pub fn fail(&mut self, subject: Subject, fault: impl Into<Fault>) {
        let finding = Finding::fail(subject, fault);
        if !self.0.iter().any(|known| known.detail == finding.detail) {
            self.0.push(finding);
        }
    }

    pub fn step<T>(&mut self, subject: Subject, outcome: Result<T, Fault>) -> Option<T> {
        outcome.map_err(|fault| self.fail(subject, fault)).ok()
    }

    /// Says `detail` unless something has been said of the subject.
    fn otherwise_pass(&mut self, subject: Subject, detail: &str) {
        if !self.0.iter().any(|finding| finding.subject == subject) {
            self.pass(subject, detail);
        }
    }
}

/// Logs the advice from a thread of its own, as it takes several requests for each table.
pub(super) fn log_in_background(pipeline: &Pipeline, stored: StoredState) -> Result<(), Halt> {
    let (config, kafka, stop) =
        (pipeline.config.clone(), pipeline.kafka.clone(), pipeline.stop.clone());
    // Its own, as the pipeline may end first.
    let runtime = query_runtime()?;
    let advise = move || {
        let source = source::connect(&config, runtime.handle(), &stop).ok();
        let (cluster, mut findings) =
            (Cluster::connect(&kafka, &config, &stop).ok(), Findings::default());
        gather(
            &config,
            source,
            cluster.as_ref(),
            &stored,
            REGISTRY_TABLES_IN_BACKGROUND,
            &mut findings,
        );
        // The pipeline itself speaks of the tables that it leaves out, and of servers that are away.
        let is_news = |finding: &&Finding| {
            finding.verdict != Verdict::Pass
                && finding.subject != Subject::Tables
                && finding.code != Some(HaltCode::RetriesExhausted.as_str())
        };
        for finding in findings.0.iter().filter(is_news) {
            // The server's policy is its owner's choice, and not a fault of this connector's.
            let text = config.invocation.word(&finding.to_string());
            match finding.subject {
                Subject::Retention => tracing::info!("{text}"),
                _ => tracing::warn!("{text}"),
            }
        }
    };
    spawn("advice", in_current_span(advise)).map(drop).map_err(Halt::no_thread)
}

/// The registry is asked about so many tables, of which those that have changed come first.
pub(crate) fn gather(
    config: &ConnectorConfig,
    source: Option<Box<dyn Source>>,
    cluster: Option<&Cluster>,
    stored: &StoredState,
    registry_tables_max: usize,
    findings: &mut Findings,
) {
    let (mut topics, mut names) = (BTreeMap::new(), Vec::new());
    if let Some(mut source) = source {
        let of_server = findings.step(Subject::Retention, source.server_findings());
        findings.0.extend(of_server.into_iter().flatten());
        // A damaged checkpoint is reported elsewhere.
        let _ = stored.checkpoint.as_ref().map(|checkpoint| source.recall(checkpoint, None));
        if let Some(plan) = findings.step(Subject::Tables, source.capture_plan()) {
            findings.0.extend(plan.findings);
            let tables = judge_protection(config, plan.tables, &plan.listings, stored, findings);
            judge_columns(config, &tables, findings);
            let tables = judge_changes(config, &tables, stored, findings);
            judge_schemas(config, &tables, stored, registry_tables_max, findings);
            for table in &tables {
                names.push(table.name.clone());
                let contents = match config.records.columns.key(table).is_empty() {
                    true => TopicContents::KeylessRows,
                    false if config.may_compact(&table.name) => TopicContents::KeyedRows,
                    false => TopicContents::Events,
                };
                let known = topics.entry(config.topic_of(&table.name)).or_insert(contents);
                *known = contents.max(*known);
            }
        }
    }
    if let Some(cluster) = cluster {
        let of_brokers = findings.step(Subject::Transactions, cluster.transaction_findings());
        findings.0.extend(of_brokers.into_iter().flatten());
        let of_topics = findings.step(Subject::Topics, cluster.topic_findings(&topics, stored));
        findings.0.extend(of_topics.into_iter().flatten());
        if config.database.has_schema_changes() {
            let mut topic = SchemaTopic::new(&Arc::new(config.clone()), cluster);
            topic.recall(stored);
            topic.note_tables(&names);
            let finding =
                topic.finding(&Encoder::new(config, database(config), &Default::default()));
            let finding = findings.step(Subject::Topics, finding).flatten();
            findings.0.extend(finding);
        }
    }
}

/// The protection that a start would give these tables. Fails if a pattern just misses a column.
pub(crate) fn protect(
    config: &ConnectorConfig,
    stored: &StoredState,
    listings: &[ColumnListing],
) -> Result<Protection, Halt> {
    let captured: Vec<_> = match &stored.state {
        Some(state) => state.tables.keys().collect(),
        None => listings.iter().map(|listing| &listing.table).collect(),
    };
    let (rules, histories) = (config.records.columns.clone(), stored.histories.clone());
    let mut protection = Protection::new(rules, histories, &stored.tables, captured.into_iter());
    protection.discover(listings)?;
    Ok(protection)
}

/// Gives the tables with the masks and exclusions that have followed their columns.
fn judge_protection(
    config: &ConnectorConfig,
    tables: Vec<Arc<Table>>,
    listings: &[ColumnListing],
    stored: &StoredState,
    findings: &mut Findings,
) -> Vec<Arc<Table>> {
    let idle = config.records.columns.idle_pattern_findings(&tables);
    if !idle.is_empty() {
        findings.0.retain(|it| (it.subject, it.verdict) != (Subject::Patterns, Verdict::Pass));
    }
    findings.0.extend(idle);
    let protected = protect(config, stored, listings).and_then(|mut protection| {
        let tables = tables.iter().map(|it| protection.apply(it)).collect::<Result<Vec<_>, _>>()?;
        let withheld = protection.withheld().filter(|it| tables.iter().any(|t| t.name == *it.0));
        findings.0.extend(withheld.map(|(_, blocker)| blocker.finding(Subject::Tables)));
        Ok(tables)
    });
    let tables = findings.step(Subject::Patterns, protected.map_err(Fault::from)).unwrap_or(tables);
    for (table, column) in tables.iter().flat_map(|it| it.columns.iter().map(|own| (&it.name, own)))
    {
        if let Some(Inherited { origin, is_certain: true }) = &column.inherited {
            let name = format!("{table}.{}", column.name);
            findings.0.push(Finding::warn(
                Subject::Tables,
                format!("column {name} is protected like {origin}, as it seems to be that one, renamed or copied"),
                format!("keep {origin} in the settings, or if it is not that one, add {name} to column.unprotected.list"),
            ));
        }
    }
    tables
}

fn judge_columns(config: &ConnectorConfig, tables: &[Arc<Table>], findings: &mut Findings) {
    for table in tables {
        let name = &table.name;
        if table.key.is_empty() {
            let detail = format!(
                "table {name} has no key, so its records have none, and its backfill is one Kafka transaction"
            );
            findings.0.push(Finding::warn(Subject::Keys, detail, "give it a primary key"));
        }
        let unmapped = table
            .columns
            .iter()
            .filter(|column| database(config).is_sent_as_text(&column.kind, config.records.types));
        let unmapped: Vec<_> =
            unmapped.map(|column| format!("{} ({})", column.name, column.kind.name)).collect();
        if !unmapped.is_empty() {
            findings.0.push(Finding::warn(
                Subject::Types,
                format!("table {name} has columns whose types have no mapping, and which are sent as the server's text: {}", unmapped.join(", ")),
                "leave them out, unless consumers can read that text",
            ));
        }
    }
    if !tables.is_empty() {
        findings.otherwise_pass(Subject::Keys, "every table has a key");
        findings.otherwise_pass(Subject::Types, "every column's type has a mapping");
    }
}

/// Each table as its records would be written, and the changes of it that would halt the connector.
pub(crate) fn evolutions(
    config: &ConnectorConfig,
    tables: &[Arc<Table>],
    stored: &StoredState,
) -> impl Iterator<Item = (Arc<Table>, String)> {
    let accepted: BTreeMap<_, _> =
        stored.tables.iter().map(|accepted| (&accepted.table.name, &accepted.table)).collect();
    tables.iter().map(move |table| {
        let name = &table.name;
        let Some(accepted) = accepted.get(name) else { return (table.clone(), String::new()) };
        let mut evolution = engine::evolve(accepted, table, database(config), |column| {
            config.records.columns.includes_name(name, column)
        });
        evolution.destructive.retain(|change| {
            !config.healing.evolves(name) && !stored.status.unaccepted(name, change).is_empty()
        });
        (Arc::new(evolution.table), evolution.destructive.join(CHANGES_JOINER))
    })
}

/// Gives the schemas that records would be written under.
fn judge_changes(
    config: &ConnectorConfig,
    tables: &[Arc<Table>],
    stored: &StoredState,
    findings: &mut Findings,
) -> Vec<Arc<Table>> {
    let judge = |(table, description): (Arc<Table>, String)| {
        let name = &table.name;
        if !description.is_empty() {
            let cause = format!(
                "table {name} has changed in a way that halts the connector at its next row: {description}"
            );
            let remedy = format!(
                "undo the change, or prepare its consumers and run `rowferry accept FILE {}`",
                table_flags([name])
            );
            findings.fail(Subject::Schemas, Halt::new(HaltCode::SchemaChange, cause, remedy));
        }
        table
    };
    evolutions(config, tables, stored).map(judge).collect()
}

fn judge_schemas(
    config: &ConnectorConfig,
    tables: &[Arc<Table>],
    stored: &StoredState,
    registry_tables_max: usize,
    findings: &mut Findings,
) {
    let accepted: BTreeMap<_, _> =
        stored.tables.iter().map(|accepted| (&accepted.table.name, &accepted.table)).collect();
    let mut in_order = Vec::from_iter(tables);
    in_order
        .sort_by_cached_key(|table| accepted.get(&table.name).is_none_or(|it| **it == ***table));
    let schemas = OfflineSchemas::default();
    let mut encoder = Encoder::offline(config, database(config), &schemas);
    let (asked, others) = in_order.split_at(registry_tables_max.min(tables.len()));
    for table in asked {
        findings.step(Subject::Names, encoder.prepare(table));
    }
    if !others.is_empty() {
        findings.step(Subject::Names, encoder.check_tables(tables).map_err(Fault::from));
    }
    findings.otherwise_pass(Subject::Names, "no two tables share a topic, or columns a field");
    let (schemas, dry_run) = (schemas.after(0), DryRun::new(&config.records));
    if schemas.is_empty() {
        return;
    }
    for schema in &schemas {
        match dry_run.id(schema) {
            Ok(_) => {}
            Err(Fault::Halt(halt)) => findings.fail(Subject::Schemas, halt),
            Err(fault) => return findings.fail(Subject::Schemas, fault),
        }
    }
    findings
        .otherwise_pass(Subject::Schemas, "the registry would accept each table's present schemas");
}
