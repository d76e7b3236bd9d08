//! The routes for what the commands `status`, `backfill`, `heal` and `accept` do.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::control::restart_if_running;
use super::failure::{bad_request, not_found, parse};
use super::settings::resolve;
use super::{Answer, Shared, answer};
use crate::commands::{self, Request};
use crate::config::conceal;
use crate::model::{HealAction, map_texts};
use crate::worker::cluster::Node;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Backfill {
    tables: Vec<String>,
    #[serde(rename = "where")]
    filter: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Selection {
    #[serde(default)]
    tables: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Acceptance {
    table: Option<String>,
    change: Option<String>,
    #[serde(default)]
    all: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Healing {
    tables: Vec<String>,
    #[serde(default)]
    delete_kept: bool,
    #[serde(default)]
    dismiss: bool,
}

pub(super) async fn report(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.call(move |node| {
        let (config, kafka) = resolve(node, &name)?;
        answer(StatusCode::OK, conceal_json(json!(commands::status(&config, &kafka)?)))
    })
    .await
}

/// Hides values that came from config providers, as they may be secrets.
pub(super) fn conceal_json(json: Value) -> Value {
    map_texts(json, &|text| conceal(text).into_owned())
}

pub(super) async fn backfill(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form = r#"{"tables": ["SCHEMA.TABLE"], "where": "SQL"}, with or without "where""#;
    let Backfill { tables, filter } = parse(&body, form)?;
    if tables.is_empty() {
        return Err(bad_request("tables must name at least one table"));
    }
    api.call(move |node| send(node, &name, "backfill", Request::Backfill { tables, filter })).await
}

pub(super) async fn control_backfill(
    State(api): Shared,
    Path((name, action)): Path<(String, String)>,
    body: Bytes,
) -> Answer {
    let Selection { tables } = parse(&body, r#"{"tables": ["SCHEMA.TABLE"]}"#)?;
    let request = match action.as_str() {
        "cancel" => Request::Cancel { tables },
        "pause" | "resume" if !tables.is_empty() => {
            return Err(bad_request(format!(
                "A {action} is for every backfill, and takes no tables"
            )));
        }
        "pause" => Request::Pause,
        "resume" => Request::Resume,
        _ => return Err(not_found("A backfill can be given pause, resume or cancel")),
    };
    api.call(move |node| send(node, &name, &action, request)).await
}

pub(super) async fn heal(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form =
        r#"{"tables": ["SCHEMA.TABLE"]}, perhaps with "delete_kept": true or "dismiss": true"#;
    let Healing { tables, delete_kept, dismiss } = parse(&body, form)?;
    let (what, action) = match (delete_kept, dismiss) {
        _ if tables.is_empty() => return Err(bad_request("tables must name at least one table")),
        (true, true) => return Err(bad_request("delete_kept and dismiss rule each other out")),
        (true, false) => ("delete-kept", HealAction::DeleteKept),
        (false, true) => ("dismiss", HealAction::Dismiss),
        (false, false) => ("heal", HealAction::Compare),
    };
    api.call(move |node| send(node, &name, what, Request::Heal { tables, action })).await
}

pub(super) async fn accept(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form = r#"{"table": "SCHEMA.TABLE"}, perhaps with "change": "TEXT"; or {"all": true}"#;
    let Acceptance { table, change, all } = parse(&body, form)?;
    if all == table.is_some() || (all && change.is_some()) {
        return Err(bad_request(format!("The body must be {form}")));
    }
    api.call(move |node| {
        let accepted = match table {
            Some(table) => send(node, &name, "accept", Request::Accept { table, change })?,
            None => {
                let (config, kafka) = resolve(node, &name)?;
                answer(
                    StatusCode::ACCEPTED,
                    commands::accepted_json(&commands::accept_all(&config, &kafka)?),
                )?
            }
        };
        restart_if_running(node, &name)?;
        Ok(accepted)
    })
    .await
}

fn send(node: &Node, name: &str, what: &str, request: Request) -> Answer {
    let (config, kafka) = resolve(node, name)?;
    let tables = commands::send_request(&config, &kafka, request)?;
    let tables: Vec<_> = tables.iter().map(ToString::to_string).collect();
    answer(StatusCode::ACCEPTED, json!({"request": what, "tables": tables}))
}
