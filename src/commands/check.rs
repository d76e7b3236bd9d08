//! `check`: the steps that a start halts on, and then the advice that it logs.

use std::sync::Arc;

use super::status::lag_seconds;
use crate::config::{ConnectorConfig, Converter, DatabaseConfig, KafkaConfig};
use crate::format::Encoder;
use crate::kafka::{Cluster, StoredState};
use crate::model::{Fault, Finding, Halt, HaltCode, Subject, Verdict};
use crate::pipeline::advice::{self, Findings};
use crate::pipeline::check_first_start;
use crate::runtime::{StopHandle, now_millis, query_runtime};
use crate::source::{self, LogReport, Observer, Source, StartPlan, dialect, position_text};

/// Whether the database can be reached, and lets the user capture its changes.
pub(crate) fn try_database(config: &ConnectorConfig) -> Result<(), Fault> {
    let (config, runtime) = (Arc::new(config.clone()), query_runtime()?);
    source::connect(&config, runtime.handle(), &StopHandle::default()).map(drop)
}

/// Changes nothing. A failure hides only the checks that depend on it.
pub(crate) fn check(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Vec<Finding>, Halt> {
    let (config, runtime, stop) =
        (Arc::new(config.clone()), query_runtime()?, StopHandle::default());
    let mut findings = Findings::default();
    let warnings = config.warnings().iter().map(|warning| Finding::pass(Subject::Config, warning));
    findings.0.extend(warnings.map(|finding| Finding { verdict: Verdict::Warn, ..finding }));
    findings.step(Subject::Config, source::SpillArea::check(&config.spill).map_err(Fault::from));

    let mut database =
        findings.step(Subject::Database, Observer::connect(&config, runtime.handle(), &stop));
    let source = database.as_ref().and_then(|_| {
        findings.step(Subject::Database, source::connect(&config, runtime.handle(), &stop))
    });
    if source.is_some() {
        let (settings, user) = match &config.database {
            DatabaseConfig::Postgres(postgres) => ("WAL", &postgres.user),
            DatabaseConfig::Mysql(mysql) => ("binlog", &mysql.user),
        };
        findings.pass(
            Subject::Database,
            format!("the server's version and {settings} settings allow capture, and user {user} may replicate"),
        );
    }
    let has_registry = [&config.records.key, &config.records.value]
        .iter()
        .any(|converter| matches!(converter, Converter::Avro { .. }))
        && findings
            .step(Subject::Registry, Encoder::new(&config, dialect(&config)).check_registry())
            .is_some();
    if has_registry {
        findings.pass(Subject::Registry, "it answers, and takes the credentials");
    }
    let cluster = findings.step(Subject::Kafka, Cluster::connect(kafka, &config, &stop));
    // Before the state, or the slot of a running pipeline would seem to be ahead of it.
    let log =
        database.as_mut().and_then(|database| findings.step(log_subject(&config), database.log()));
    let stored = cluster.as_ref().and_then(|cluster| {
        findings.pass(Subject::Kafka, "it answers, and takes the credentials");
        findings.0.push(cluster.tls_finding());
        findings.step(Subject::State, cluster.check_own_topics())?;
        let stored = findings.step(Subject::State, cluster.read_state())?;
        let holds = if stored.checkpoint.is_some() { "can be read" } else { "holds nothing yet" };
        findings.pass(Subject::State, format!("topic {} {holds}", config.state_topic));
        Some(stored)
    });
    if let (Some(mut source), Some(database), Some(log)) = (source, &mut database, log) {
        check_start(
            &config,
            &mut *source,
            database,
            &log,
            cluster.as_ref().zip(stored.as_ref()),
            &mut findings,
        );
    }
    let stored = stored.unwrap_or_default();
    advice::gather(
        &config,
        database.as_mut(),
        cluster.as_ref(),
        &stored,
        has_registry,
        &mut findings,
    );
    findings.0.sort_by_key(|finding| finding.subject);
    Ok(findings.0)
}

fn log_subject(config: &ConnectorConfig) -> Subject {
    match config.database {
        DatabaseConfig::Postgres(_) => Subject::Slot,
        DatabaseConfig::Mysql(_) => Subject::Binlog,
    }
}

fn denials(start_plan: &StartPlan) -> impl Iterator<Item = Finding> {
    start_plan.unreadable.iter().map(|blocker| blocker.finding(Subject::Privileges))
}

fn check_start(
    config: &ConnectorConfig,
    source: &mut dyn Source,
    database: &mut Observer,
    log: &LogReport,
    kafka: Option<(&Cluster, &StoredState)>,
    findings: &mut Findings,
) {
    let (subject, slot) = (log_subject(config), log.slot());
    let checkpoint = kafka.and_then(|(_, stored)| stored.checkpoint.as_ref());
    if checkpoint.is_some_and(|checkpoint| checkpoint.retired) {
        return findings
            .pass(subject, "none is needed, as snapshot.mode=initial_only has finished");
    }
    if let Some(Err(halt)) = slot.map(|slot| slot.check_free()) {
        findings.fail(subject, halt);
    }
    if let Some((checkpoint, position)) =
        checkpoint.and_then(|stored| Some((stored, position_text(stored)?)))
    {
        let lag_seconds = lag_seconds(checkpoint, Some(log.head()), now_millis());
        findings.0.extend(log.log_use().warning(lag_seconds));
        let resumes = source.check_same(checkpoint).and_then(|()| {
            database.check_covers(log, checkpoint)?;
            database.check_publications(checkpoint)
        });
        if findings.step(subject, resumes).is_some() {
            let keeper = slot.map_or("the server".to_owned(), |slot| format!("slot {}", slot.name));
            findings
                .pass(subject, format!("{keeper} has the log from the stored position {position}"));
            // A connector that has started goes on without these, as far as it can.
            let blocking = kafka.iter().flat_map(|(_, stored)| stored.status.unreadable.values());
            let blocking: Vec<_> = blocking.map(|it| it.finding(Subject::Privileges)).collect();
            let lacking = match source.start_plan() {
                Ok(start_plan) => denials(&start_plan).collect(),
                Err(fault) => vec![Finding::fail(Subject::Privileges, fault)],
            };
            let harmless =
                lacking.into_iter().filter(|it| blocking.iter().all(|b| b.detail != it.detail));
            findings.0.extend(harmless.map(|it| Finding {
                verdict: Verdict::Warn,
                code: None,
                ..it
            }));
            findings.0.extend(blocking);
        }
        return;
    }
    let first = match kafka {
        Some((cluster, _)) => check_first_start(
            config,
            source,
            &Encoder::new(config, dialect(config)),
            cluster,
            checkpoint.is_some(),
        ),
        None => source.start_plan(),
    };
    match first.map_err(Fault::into_halt) {
        Ok(start_plan) if !start_plan.unreadable.is_empty() => {
            findings.0.extend(denials(&start_plan))
        }
        Ok(_) => match slot {
            Some(slot) => {
                let privileges = "the tables can be read, and the publications set up";
                findings.pass(Subject::Privileges, privileges);
                let plan = if slot.exists() { "exists" } else { "can be created" };
                findings.pass(subject, format!("slot {} {plan}", slot.name));
            }
            None => findings.pass(Subject::Privileges, "the tables can be read"),
        },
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
