//! `check`: runs the checks that would halt a start, and then those whose advice it logs.

use super::connections::{Connections, cluster, encoder};
use super::status::lag_seconds;
use crate::config::{ConnectorConfig, Converter, KafkaConfig};
use crate::kafka::{Cluster, StoredState};
use crate::model::{Fault, Finding, Halt, HaltCode, Subject, Verdict};
use crate::pipeline::advice::{self, Findings};
use crate::pipeline::check_first_start;
use crate::runtime::now_millis;
use crate::source::{self, LogReport, Source, StartPlan, database};

/// Whether the database can be reached, and lets the user capture its changes.
pub(crate) fn try_database(config: &ConnectorConfig) -> Result<(), Fault> {
    Connections::new(config)?.source_for_capture().map(drop)
}

/// Changes nothing. A failure hides only the checks that depend on it.
pub(crate) fn check(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Vec<Finding>, Halt> {
    let connections = Connections::new(config)?;
    let mut findings = Findings::default();
    let warnings = config.warnings().iter().map(|warning| Finding::pass(Subject::Config, warning));
    findings.0.extend(warnings.map(|finding| Finding { verdict: Verdict::Warn, ..finding }));
    findings.step(Subject::Config, source::SpillArea::check(&config.spill).map_err(Fault::from));

    let mut source = findings.step(Subject::Database, connections.source());
    let capture =
        source.as_mut().and_then(|it| findings.step(Subject::Database, it.check_capture()));
    findings.0.extend(capture.iter().map(|passed| Finding::pass(Subject::Database, passed)));
    let has_registry = [&config.records.key, &config.records.value]
        .iter()
        .any(|converter| matches!(converter, Converter::Avro { .. }))
        && findings.step(Subject::Registry, encoder(config).check_registry()).is_some();
    if has_registry {
        findings.pass(Subject::Registry, "it answers, and takes the credentials");
    }
    let cluster = findings.step(Subject::Kafka, cluster(config, kafka));
    // The log before the state, as `check_covers` requires.
    let log = source
        .as_mut()
        .and_then(|it| findings.step(database(config).log_subject(), it.log_report()));
    let stored = cluster.as_ref().and_then(|cluster| {
        findings.pass(Subject::Kafka, "it answers, and takes the credentials");
        findings.0.push(cluster.tls_finding());
        findings.step(Subject::State, cluster.check_own_topics())?;
        let stored = findings.step(Subject::State, cluster.read_state())?;
        let holds = if stored.checkpoint.is_some() { "can be read" } else { "holds nothing yet" };
        findings.pass(Subject::State, format!("topic {} {holds}", config.state_topic));
        Some(stored)
    });
    if let (Some(source), Some(_), Some(log)) = (&mut source, capture, log) {
        let kafka = cluster.as_ref().zip(stored.as_ref());
        check_start(config, &mut **source, log, kafka, &mut findings);
    }
    // A new connection, as a check that failed may have left the first one inside a transaction.
    let source = source.and_then(|_| findings.step(Subject::Database, connections.source()));
    let stored = stored.unwrap_or_default();
    let registry_tables_max = if has_registry { usize::MAX } else { 0 };
    advice::gather(config, source, cluster.as_ref(), &stored, registry_tables_max, &mut findings);
    findings.0.sort_by_key(|finding| finding.subject);
    Ok(findings.0)
}

fn denials(start_plan: &StartPlan) -> impl Iterator<Item = Finding> {
    start_plan.unreadable.iter().map(|blocker| blocker.finding(Subject::Privileges))
}

fn check_start(
    config: &ConnectorConfig,
    source: &mut dyn Source,
    log: LogReport,
    kafka: Option<(&Cluster, &StoredState)>,
    findings: &mut Findings,
) {
    let subject = database(config).log_subject();
    let checkpoint = kafka.and_then(|(_, stored)| stored.checkpoint.as_ref());
    if checkpoint.is_some_and(|checkpoint| checkpoint.retired) {
        return findings
            .pass(subject, "none is needed, as snapshot.mode=initial_only has finished");
    }
    let head = checkpoint.map_or(log.head, |checkpoint| database(config).head(&log, checkpoint));
    if let Some(halt) = log.other_reader {
        findings.fail(subject, halt);
    }
    if let Some((checkpoint, position)) =
        checkpoint.and_then(|stored| Some((stored, database(config).position_text(stored)?)))
    {
        let lag_seconds = lag_seconds(checkpoint, Some(head), now_millis());
        findings.0.extend(log.log_use.warning(lag_seconds));
        if findings.step(subject, source.check_resumable(checkpoint)).is_some() {
            let holder = log.holder;
            findings
                .pass(subject, format!("{holder} has the log from the stored position {position}"));
            // A connector that has started goes on without these, as far as it can.
            let blocking = kafka.iter().flat_map(|(_, stored)| stored.status.unreadable.values());
            let blocking: Vec<_> = blocking.map(|it| it.finding(Subject::Privileges)).collect();
            let lacking = match source.start_plan() {
                Ok(start_plan) => denials(&start_plan).collect(),
                Err(fault) => vec![Finding::fail(Subject::Privileges, fault)],
            };
            let harmless =
                lacking.into_iter().filter(|it| blocking.iter().all(|b| b.detail != it.detail));
            let as_warning = |it| Finding { verdict: Verdict::Warn, code: None, ..it };
            findings.0.extend(harmless.map(as_warning));
            findings.0.extend(blocking);
        }
        return;
    }
    let first = match kafka {
        Some((cluster, _)) => {
            check_first_start(config, source, &encoder(config), cluster, checkpoint.is_some())
        }
        None => source.start_plan(),
    };
    match first.map_err(Fault::into_halt) {
        Ok(start_plan) if !start_plan.unreadable.is_empty() => {
            findings.0.extend(denials(&start_plan))
        }
        Ok(start_plan) => findings.0.extend(start_plan.passed),
        Err(halt) => {
            let subject = match halt.code() {
                HaltCode::PermissionDenied => Subject::Privileges,
                HaltCode::SlotUnavailable => Subject::Slot,
                HaltCode::StateMissing => Subject::State,
                HaltCode::NameCollision => Subject::Names,
                _ => Subject::Tables,
            };
            findings.fail(subject, halt);
        }
    }
}
