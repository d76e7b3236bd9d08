//! The results of `check` and `status`, for a person.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration};
use serde::Serialize;
use serde_json::json;

use super::{Standing, StatusReport};
use crate::model::{BackfillOutcome, Finding, StoredHalt, Verdict};
use crate::pipeline::{BackfillPhase, Equality, Problem, Severity, TopicState};
use crate::runtime::now_millis;

pub(super) fn check_lines(findings: &[Finding]) -> Vec<String> {
    let count = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    let [passed, warned, failed] = [Verdict::Pass, Verdict::Warn, Verdict::Fail].map(count);
    let summary = format!("{passed} passed, {warned} warned, {failed} failed");
    findings.iter().flat_map(finding_lines).chain([String::new(), summary]).collect()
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

pub(super) fn status_lines(report: &StatusReport) -> Vec<String> {
    status_rows(report).iter().map(|(label, text)| format!("{label:10} {text}")).collect()
}

fn status_rows(report: &StatusReport) -> Vec<(&'static str, String)> {
    let span = |seconds| HumanDuration(Duration::from_secs(seconds)).to_string();
    let mut state = word(report.state);
    if let (Some(cause), Some(seconds)) = (&report.cause, report.cause_seconds) {
        state += &format!(" for {}: {cause}", span(seconds));
    }
    let mut rows = vec![("Connector", report.connector.clone()), ("State", state)];
    rows.extend(report.worker.iter().map(|standing @ Standing { worker_id, state, .. }| {
        let worker = worker_id.as_deref().unwrap_or("none");
        let hint = if standing.is_idle() { " until you run `rowferry restart FILE`" } else { "" };
        ("Worker", format!("{worker}, where it is {state}{hint}"))
    }));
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
    let left: Vec<_> =
        report.tables.iter().filter(|table| table.backfill != BackfillPhase::Done).collect();
    if !report.tables.is_empty() {
        let (all, paused) =
            (report.tables.len(), if report.backfill_paused { ", paused" } else { "" });
        let outcomes = report
            .tables
            .iter()
            .filter(|it| it.backfill == BackfillPhase::Done)
            .filter_map(|it| it.last_backfill);
        let uncopied = [BackfillOutcome::Skipped, BackfillOutcome::Cancelled].map(|outcome| {
            (outcomes.clone().filter(|last| last.outcome == outcome).count(), word(outcome))
        });
        let done = all - left.len() - uncopied.iter().map(|(count, _)| count).sum::<usize>();
        let others = uncopied.iter().filter(|(count, _)| *count > 0);
        let others = String::from_iter(others.map(|(count, how)| format!(", {count} {how}")));
        rows.push(("Backfill", format!("{done} of {all} tables done{others}{paused}")));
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
    rows.extend(healing_rows(&report.healing, &report.attention));
    rows.extend(report.refused_signal.clone().map(|refusal| ("Refused", refusal)));
    let is_shown =
        |halt: &&StoredHalt| report.attention.iter().any(|it| it.code.as_ref() == Some(&halt.code));
    let past_halt = report.halt.as_ref().filter(|halt| !is_shown(halt));
    rows.extend(past_halt.map(|halt| ("Last halt", format!("[{}] {}", halt.code, halt.cause))));
    // Last, where a terminal leaves it in sight.
    rows.extend(report.attention.is_empty().then(|| ("Attention", "none is needed".to_owned())));
    for Problem { severity, code, cause, remedy, .. } in &report.attention {
        let label = if *severity == Severity::Critical { "Critical" } else { "Warning" };
        let code = code.as_ref().map(|code| format!("[{code}] ")).unwrap_or_default();
        rows.extend([(label, format!("{code}{cause}")), ("Remedy", remedy.clone())]);
    }
    rows
}

fn healing_rows(tables: &[TopicState], attention: &[Problem]) -> Vec<(&'static str, String)> {
    let is_in_doubt = |table: &String| attention.iter().any(|it| it.table.as_ref() == Some(table));
    let equal = tables.iter().filter(|it| it.state == Equality::Equal && !is_in_doubt(&it.table));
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

/// A variant's name, as JSON has it.
fn word(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}
