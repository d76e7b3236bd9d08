//! The routes for what the commands `status`, `backfill`, `heal` and `accept` do.

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::control::restart_if_running;
use super::failure::{bad_request, not_found, parse};
use super::settings::resolve;
use super::{Answer, Shared, answer, verify};
use crate::commands::{self, Request};
use crate::config::conceal;
use crate::model::{Fault, HealAction, map_texts};
use crate::pipeline::TableQuery;
use crate::runtime::StopHandle;
use crate::worker::cluster::Node;
use crate::worker::http::ApiError;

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
        let mut report = commands::status(&config, &kafka)?;
        // The report has the fresher look at the servers, and the cluster knows what is not stored.
        for problem in node.connect_status(&name).into_iter().flat_map(|it| it.attention) {
            if !report.attention.iter().any(|known| known.is_like(&problem)) {
                report.attention.push(problem);
            }
        }
        report.attention.sort_by_key(|problem| problem.severity);
        answer(StatusCode::OK, conceal_json(json!(report)))
    })
    .await
}

pub(super) async fn tables(
    State(api): Shared,
    Path(name): Path<String>,
    Query(query): Query<TableQuery>,
) -> Answer {
    api.call(move |node| {
        let (config, kafka) = resolve(node, &name)?;
        answer(StatusCode::OK, json!(commands::list_tables(&config, &kafka, &query)?))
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
    let request = Request::Backfill { tables, filter };
    api.request(move |node, withdrawal| sent("backfill", send(node, &name, request, withdrawal)?))
        .await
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
    api.request(move |node, withdrawal| sent(&action, send(node, &name, request, withdrawal)?))
        .await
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
    api.request(move |node, withdrawal| {
        let tables = send(node, &name, Request::Heal { tables, action }, withdrawal)?;
        verify::forget_differences(node, &name, &tables)?;
        sent(what, tables)
    })
    .await
}

pub(super) async fn accept(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form = r#"{"table": "SCHEMA.TABLE"}, perhaps with "change": "TEXT"; or {"all": true}"#;
    let Acceptance { table, change, all } = parse(&body, form)?;
    if all == table.is_some() || (all && change.is_some()) {
        return Err(bad_request(format!("The body must be {form}")));
    }
    api.request(move |node, withdrawal| {
        let accepted = match table {
            Some(table) => {
                sent("accept", send(node, &name, Request::Accept { table, change }, withdrawal)?)?
            }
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

/// Gives the tables that the request is for.
fn send(
    node: &Node,
    name: &str,
    request: Request,
    withdrawal: &StopHandle,
) -> Result<Vec<String>, ApiError> {
    let (config, kafka) = resolve(node, name)?;
    let tables = commands::send_request_unless(&config, &kafka, request, withdrawal);
    Ok(tables.map_err(Fault::into_halt)?.iter().map(ToString::to_string).collect())
}

fn sent(what: &str, tables: Vec<String>) -> Answer {
    answer(StatusCode::ACCEPTED, json!({"request": what, "tables": tables}))
}
