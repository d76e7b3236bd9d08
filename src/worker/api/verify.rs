//! Comparing a connector's topics with its tables. That can take hours, so it runs in the
//! background, and its result goes to the status topic.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::{conflict, find, not_found, parse};
use super::settings::resolve;
use super::{Answer, Api, Shared, answer, conceal_json};
use crate::commands::{Meter, Summary, Verify};
use crate::config::conceal;
use crate::model::{Fault, Halt, Invocation};
use crate::runtime::{StopHandle, now_millis, spawn};
use crate::worker::cluster::{Node, Record, Verification, catch_panic, conceal_halt};
use crate::worker::http::ApiError;

const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// How long the pipeline may stand still while a verification waits for it.
const PIPELINE_WAIT: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VerifyRequest {
    tables: Vec<String>,
    repair: bool,
    sole_writer: bool,
}

/// Clears `is_verifying`. A worker compares one connector at a time, which bounds its memory.
pub(super) struct VerifyGuard(Arc<Api>);

impl VerifyGuard {
    pub fn take(api: Arc<Api>) -> Result<Self, ApiError> {
        if api.is_verifying.swap(true, Ordering::SeqCst) {
            return Err(conflict("This worker is verifying a connector; wait until it is done"));
        }
        Ok(Self(api))
    }
}

impl Drop for VerifyGuard {
    fn drop(&mut self) {
        self.0.is_verifying.store(false, Ordering::SeqCst);
    }
}

fn state_of(node: &Node, verification: &Verification) -> &'static str {
    match verification {
        Verification { summary: Some(_), .. } => "done",
        Verification { halt: Some(_), .. } => "failed",
        Verification { worker, .. } if node.group_view().members.contains(worker) => "running",
        _ => "abandoned",
    }
}

fn shown(node: &Node, verification: &Verification) -> Value {
    json!({
        "state": state_of(node, verification),
        "worker_id": verification.worker.address,
        "started_at_millis": verification.started_at_millis,
        "summary": verification.summary,
        "halt": verification.halt,
    })
}

fn last(node: &Node, name: &str) -> Result<Option<Verification>, Fault> {
    node.statuses.catch_up_with_appends()?;
    Ok(Verification::find(&node.statuses.values(), name).and_then(Result::ok))
}

/// Changes when the last verification does, so that the page need not ask for it each second.
pub(super) fn stamp(node: &Node, name: &str) -> Option<String> {
    let last = Verification::find(&node.statuses.values(), name)?.ok()?;
    Some(format!("{} {}", last.started_at_millis, state_of(node, &last)))
}

/// These tables are now for healing to judge, or have been taken as they are.
pub(super) fn forget_differences(node: &Node, name: &str, tables: &[String]) -> Result<(), Fault> {
    let Some(mut last) = last(node, name)? else { return Ok(()) };
    if tables.iter().filter(|&table| last.differing.remove(table).is_some()).count() == 0 {
        return Ok(());
    }
    node.statuses.append(&vec![last.edit(name)])
}

/// Stores the result of a verification that a command has made.
pub(super) fn store(
    node: &Node,
    name: &str,
    summary: &Summary,
    is_of_all_tables: bool,
) -> Result<(), Fault> {
    let mut verification = following(node, last(node, name)?);
    conclude(&mut verification, &node.config.invocation(name), summary, is_of_all_tables);
    node.statuses.append(&vec![verification.edit(name)])
}

fn following(node: &Node, earlier: Option<Verification>) -> Verification {
    let (differing, remedies) = earlier.map(|it| (it.differing, it.remedies)).unwrap_or_default();
    Verification {
        worker: node.me.clone(),
        started_at_millis: now_millis(),
        summary: None,
        halt: None,
        differing,
        remedies,
    }
}

fn conclude(
    verification: &mut Verification,
    invocation: &Invocation,
    summary: &Summary,
    is_of_all_tables: bool,
) {
    let Verification { differing, remedies, started_at_millis, .. } = verification;
    let reports = summary.by_table();
    // A table that is no longer captured could otherwise never be cleared.
    if is_of_all_tables {
        differing.retain(|table, _| reports.contains_key(table));
    }
    for (table, report) in reports {
        if report.is_proven_equal() {
            differing.remove(&table);
        } else if report.differs() {
            remedies.remove(&table);
            remedies.extend(report.remedy.as_deref().map(|it| (table.clone(), conceal(it).into())));
            differing.insert(table, *started_at_millis);
        }
    }
    remedies.retain(|table, _| differing.contains_key(table));
    verification.summary = Some(conceal_json(invocation.word_json(summary.to_json())));
}

pub(super) async fn get(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.call(move |node| {
        find(&node.configs.values(), &name)?;
        let never = || not_found(format!("Connector {name} has not been verified"));
        answer(StatusCode::OK, shown(node, &last(node, &name)?.ok_or_else(never)?))
    })
    .await
}

pub(super) async fn start(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form = r#"{"tables": ["SCHEMA.TABLE"], "repair": true, "sole_writer": true}, or any part"#;
    let (request, own) = (parse(&body, form)?, api.clone());
    api.request(move |node, withdrawal| begin(own, node.clone(), name, request, withdrawal)).await
}

fn begin(
    api: Arc<Api>,
    node: Arc<Node>,
    name: String,
    request: VerifyRequest,
    withdrawal: &StopHandle,
) -> Answer {
    let (config, kafka) = resolve(&node, &name)?;
    // For this worker's own verifications, `is_verifying` is more current than the status topic.
    let earlier = last(&node, &name)?;
    if earlier.as_ref().is_some_and(|it| it.worker != node.me && state_of(&node, it) == "running") {
        return Err(conflict("Another worker is verifying this connector; wait until it is done"));
    }
    let guard = VerifyGuard::take(api)?;
    let verify = Verify {
        tables: request.tables,
        shows_keys: false,
        as_json: true,
        repairs: request.repair,
        is_sole_writer: request.sole_writer,
        wait: PIPELINE_WAIT,
    };
    let mut verification = following(&node, earlier);
    withdrawal.sleep(Duration::ZERO)?;
    node.statuses.append(&vec![verification.edit(&name)])?;
    let begun = shown(&node, &verification);
    let work = move || {
        let _span = tracing::error_span!("connector", name).entered();
        let run = || verify.run(&config, &kafka, &node.stop, &Meter::default(), io::sink());
        let outcome = catch_panic(run);
        // Some may have been dismissed meanwhile.
        if let Ok(Some(latest)) = last(&node, &name) {
            verification.differing = latest.differing;
        }
        match outcome {
            Ok(summary) => {
                conclude(&mut verification, &config.invocation, &summary, verify.tables.is_empty())
            }
            Err(halt) => {
                verification.halt = Some(conceal_halt(&config.invocation.word_refusal(&halt)))
            }
        }
        // Before the result shows, so that whoever has waited for it can start the next.
        drop(guard);
        while let Err(fault) = node.statuses.append(&vec![verification.edit(&name)]) {
            tracing::warn!("the result of the verification cannot be stored: {fault}");
            if matches!(fault, Fault::Halt(_)) || node.stop.sleep(RETRY_INTERVAL).is_err() {
                break;
            }
        }
    };
    spawn("verify", work).map_err(Halt::no_thread)?;
    answer(StatusCode::ACCEPTED, begun)
}
