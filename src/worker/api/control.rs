//! A connector's status, and pausing, resuming, stopping and restarting it.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::{find, no_connector, not_found};
use super::{Answer, Shared, VERSION, answer};
use crate::worker::cluster::{ConnectStatus, Connector, FAILED, Node, RESTARTING, Record, Target};
use crate::worker::http::ApiError;

/// A connector's name and a task's id.
type TaskPath = Path<(String, String)>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Restart {
    include_tasks: Option<String>,
    only_failed: Option<String>,
}

pub(super) fn status_of(name: &str, status: &ConnectStatus) -> Value {
    let mut connector = state_of(status.connector, status);
    if let (None, Some(trace)) = (status.task, &status.trace) {
        connector["trace"] = json!(trace);
    }
    let tasks = Vec::from_iter(task_of(status));
    json!({"name": name, "connector": connector, "tasks": tasks, "type": "source"})
}

fn state_of(state: &str, status: &ConnectStatus) -> Value {
    let worker_id = status.worker_id.as_deref().unwrap_or_default();
    json!({"state": state, "worker_id": worker_id, "version": VERSION})
}

fn task_of(status: &ConnectStatus) -> Option<Value> {
    let mut task = state_of(status.task?, status);
    task["id"] = json!(0);
    if let Some(trace) = &status.trace {
        task["trace"] = json!(trace);
    }
    if let Some(health) = &status.health {
        task["health"] = json!(health);
    }
    Some(task)
}

pub(super) async fn status(State(api): Shared, Path(name): Path<String>) -> Answer {
    let status = api.fresh_node().await?.connect_status(&name);
    let unknown = || not_found(format!("No status found for connector {name}"));
    answer(StatusCode::OK, status_of(&name, &status.ok_or_else(unknown)?))
}

pub(super) async fn task_status(State(api): Shared, Path((name, id)): TaskPath) -> Answer {
    let task = api.fresh_node().await?.connect_status(&name).as_ref().and_then(task_of);
    let unknown = || not_found(format!("No status found for task {name}-{id}"));
    answer(StatusCode::OK, task.filter(|_| id == "0").ok_or_else(unknown)?)
}

pub(super) async fn pause(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.edit(move |node| set_target(node, &name, Target::Paused, StatusCode::ACCEPTED)).await
}

pub(super) async fn resume(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.edit(move |node| set_target(node, &name, Target::Running, StatusCode::ACCEPTED)).await
}

pub(super) async fn stop(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.edit(move |node| set_target(node, &name, Target::Stopped, StatusCode::NO_CONTENT)).await
}

fn set_target(node: &Node, name: &str, target: Target, status: StatusCode) -> Answer {
    change_target(node, name, target).map(|()| status.into_response())
}

pub(super) fn change_target(node: &Node, name: &str, target: Target) -> Result<(), ApiError> {
    let changed = |it: Connector| Connector { target, ..it }.revised();
    change(node, name, |it| (it.target != target).then(|| changed(it))).map(drop)
}

/// Stores what `change` makes of the connector, if anything, and says whether it did.
pub(super) fn change(
    node: &Node,
    name: &str,
    change: impl Fn(Connector) -> Option<Connector>,
) -> Result<bool, ApiError> {
    node.edit(|values| {
        let edit = change(find(values, name)?).map(|connector| connector.edit(name));
        let has_changed = edit.is_some();
        Ok((Vec::from_iter(edit), has_changed))
    })
}

/// Gives a running connector a new revision. One that is paused or stopped stays so.
pub(super) fn restart_if_running(node: &Node, name: &str) -> Result<bool, ApiError> {
    change(node, name, |it| (it.target == Target::Running).then(|| it.revised()))
}

pub(super) async fn restart(
    State(api): Shared,
    Path(name): Path<String>,
    Query(options): Query<Restart>,
) -> Answer {
    let [include_tasks, only_failed] = [options.include_tasks, options.only_failed]
        .map(|flag| flag.is_some_and(|flag| flag.eq_ignore_ascii_case("true")));
    api.edit(move |node| {
        let mut status = node.connect_status(&name).ok_or_else(|| no_connector(&name))?;
        if (!only_failed || status.state() == FAILED) && restart_if_running(node, &name)? {
            status.connector = if only_failed { status.connector } else { RESTARTING };
            status.task = Some(RESTARTING);
        }
        if !include_tasks && !only_failed {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        answer(StatusCode::ACCEPTED, status_of(&name, &status))
    })
    .await
}

pub(super) async fn restart_task(State(api): Shared, Path((name, id)): TaskPath) -> Answer {
    api.edit(move |node| {
        if !find(&node.configs.values(), &name)?.has_task() || id != "0" {
            return Err(not_found(format!("Unknown task: {name}-{id}")));
        }
        restart_if_running(node, &name)?;
        Ok(StatusCode::NO_CONTENT.into_response())
    })
    .await
}
