//! `check` and `status`: reports that change nothing, for a person or as JSON.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration};
use serde::Serialize;
use serde_json::json;

use crate::cli::console::print_lines;
use crate::cli::failure::Failure;
use crate::cli::options::RequestOptions;
use crate::commands;
use crate::commands::StatusReport;
use crate::config::ConnectorConfig;
use crate::model::{Finding, StoredHalt, Verdict};
use crate::pipeline::{BackfillPhase, Equality, TopicState, Uncaptured};
use crate::runtime::now_millis;

pub(crate) fn check(options: &RequestOptions) -> Result<(), Failure> {
    // Its warnings are among the findings.
    let connector = ConnectorConfig::from_file(&options.file)?;
    let findings = commands::check(&connector, &options.kafka.to_config()?)?;
    let count = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    let (warnings, failures) = (count(Verdict::Warn), count(Verdict::Fail));
    if options.json {
        print_lines([json!({"ok": failures == 0, "checks": findings}).to_string()]);
    } else {
        let summary =
            format!("{} passed, {warnings} warned, {failures} failed", count(Verdict::Pass));
        print_lines(findings.iter().flat_map(finding_lines).chain([String::new(), summary]));
    }
    if failures == 0 { Ok(()) } else { Err(Failure::Found) }
}

fn finding_lines(finding: &Finding) -> Vec<String> {
    let (verdict, subject) = (word(finding.verdict), word(finding.subject));
    let code = finding.code.map(|code| format!("[{code}] ")).unwrap_or_default();
    let remedy = finding.remedy.iter().map(|remedy| format!("{:19} Remedy: {remedy}", ""));
    [format!("{verdict}  {subject:13} {code}{}", finding.detail)]
        .into_iter()
        .chain(remedy)
        .collect()
}

pub(crate) fn status(options: &RequestOptions) -> Result<(), Failure> {
    let (connector, kafka) = options.load()?;
    let report = commands::status(&connector, &kafka)?;
    if options.json {
        print_lines([json!(report).to_string()]);
    } else {
        let rows = status_rows(&report);
        print_lines(rows.iter().map(|(label, text)| format!("{label:10} {text}")));
    }
    Ok(())
}

fn status_rows(report: &StatusReport) -> Vec<(&'static str, String)> {
    let span = |seconds| HumanDuration(Duration::from_secs(seconds)).to_string();
    let mut state = word(report.state);
    if let (Some(cause), Some(seconds)) = (&report.cause, report.cause_seconds) {
        state += &format!(" for {}: {cause}", span(seconds));
    }
    let mut rows = vec![("Connector", report.connector.clone()), ("State", state)];
    rows.extend(report.position.clone().map(|position| ("Position", position)));
    rows.extend(report.split.iter().map(|split| {
        let (changes, transaction) = (HumanCount(split.changes), &split.transaction);
        ("Split", format!("{changes} changes delivered of transaction {transaction}"))
    }));
    let lag = [
        report.lag_bytes.map(|bytes| HumanBytes(bytes).to_string()),
        report.lag_transactions.map(|count| format!("{} transactions", HumanCount(count))),
        report.lag_seconds.map(span),
    ];
    let lag: Vec<_> = lag.into_iter().flatten().collect();
    rows.extend((!lag.is_empty()).then(|| ("Lag", lag.join(", "))));
    rows.extend(report.database_error.iter().map(|error| ("Log", format!("unknown: {error}"))));
    rows.extend(report.log_line.clone());
    rows.extend(report.log_warning.clone().map(|warning| ("Warning", warning)));
    let problem = report.problem.as_ref().filter(|&problem| Some(problem) != report.halt.as_ref());
    rows.extend(problem.into_iter().flat_map(|halt| halt_rows("Problem", halt)));
    let left: Vec<_> =
        report.tables.iter().filter(|table| table.backfill != BackfillPhase::Done).collect();
    if !report.tables.is_empty() {
        let (all, paused) =
            (report.tables.len(), if report.backfill_paused { ", paused" } else { "" });
        rows.push(("Backfill", format!("{} of {all} tables done{paused}", all - left.len())));
    }
    for table in left {
        let sent = HumanCount(table.rows_sent.unwrap_or_default());
        let of = table.rows_estimate.map(|rows| format!(" of about {}", HumanCount(rows)));
        rows.push((
            "",
            format!(
                "{}: {}, {sent}{} rows",
                table.table,
                word(table.backfill),
                of.unwrap_or_default()
            ),
        ));
    }
    rows.extend(healing_rows(&report.healing));
    for Uncaptured { cause, remedy, .. } in &report.uncaptured {
        rows.extend([("Uncaptured", cause.clone()), ("Remedy", remedy.clone())]);
    }
    for drift in &report.drift {
        rows.push(("Drift", format!("{} at {}: {}", drift.table, drift.position, drift.cause)));
    }
    rows.extend(report.refused_signal.clone().map(|refusal| ("Refused", refusal)));
    rows.extend(report.halt.iter().flat_map(|halt| halt_rows("Last halt", halt)));
    rows
}

fn healing_rows(tables: &[TopicState]) -> Vec<(&'static str, String)> {
    let equal = tables.iter().filter(|it| it.state == Equality::Equal);
    let oldest = equal.clone().filter_map(|it| it.equal_at_millis).min();
    let mut rows = Vec::from_iter(oldest.map(|at| {
        let age = HumanDuration(Duration::from_millis(now_millis().abs_diff(at)));
        let all = tables.iter().filter(|it| it.state != Equality::Gone).count();
        (
            "Compared",
            format!("{} of {all} tables were found equal, the earliest {age} ago", equal.count()),
        )
    }));
    for TopicState { table, state, cause, kept_rows, .. } in tables {
        match (state, cause) {
            (Equality::Healing, Some(cause)) => rows.push(("Healing", format!("{table}: {cause}"))),
            (Equality::Incomparable, Some(cause)) => {
                rows.push(("Compared", format!("{table} cannot be, as {cause}")))
            }
            _ => {}
        }
        rows.extend(
            (*kept_rows > 0)
                .then(|| ("Kept", format!("{table}: {} dropped rows", HumanCount(*kept_rows)))),
        );
    }
    rows
}

fn halt_rows(label: &'static str, halt: &StoredHalt) -> [(&'static str, String); 2] {
    [(label, format!("[{}] {}", halt.code, halt.cause)), ("Remedy", halt.remedy.clone())]
}

/// A variant's name, as JSON has it.
fn word(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}
