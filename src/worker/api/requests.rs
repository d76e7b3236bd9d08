//! The routes for what the commands `status`, `backfill`, `heal` and `accept` do.

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::failure::{bad_request, not_found, parse};
use super::settings::resolve;
use super::supervised::Supervised;
use super::{Answer, Api, Shared, answer, conceal_json};
use crate::commands::{self, Request};
use crate::model::HealAction;
use crate::pipeline::TableQuery;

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
        let report = commands::status(&config, &kafka, Some(&Supervised { node, name: &name }));
        let report = report.map_err(|halt| config.invocation.word_refusal(&halt))?;
        answer(StatusCode::OK, conceal_json(config.invocation.word_json(json!(report))))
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

pub(super) async fn backfill(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form = r#"{"tables": ["SCHEMA.TABLE"], "where": "SQL"}, with or without "where""#;
    let Backfill { tables, filter } = parse(&body, form)?;
    if tables.is_empty() {
        return Err(bad_request("tables must name at least one table"));
    }
    send(&api, name, Request::Backfill { tables, filter }).await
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
    send(&api, name, request).await
}

pub(super) async fn heal(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form =
        r#"{"tables": ["SCHEMA.TABLE"]}, perhaps with "delete_kept": true or "dismiss": true"#;
    let Healing { tables, delete_kept, dismiss } = parse(&body, form)?;
    let action = match (delete_kept, dismiss) {
        _ if tables.is_empty() => return Err(bad_request("tables must name at least one table")),
        (true, true) => return Err(bad_request("delete_kept and dismiss rule each other out")),
        (true, false) => HealAction::DeleteKept,
        (false, true) => HealAction::Dismiss,
        (false, false) => HealAction::Compare,
    };
    send(&api, name, Request::Heal { tables, action }).await
}

pub(super) async fn accept(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let form = r#"{"table": "SCHEMA.TABLE"}, perhaps with "change": "TEXT"; or {"all": true}"#;
    let Acceptance { table, change, all } = parse(&body, form)?;
    if all == table.is_some() || (all && change.is_some()) {
        return Err(bad_request(format!("The body must be {form}")));
    }
    if let Some(table) = table {
        return send(&api, name, Request::Accept { table, change }).await;
    }
    api.call(move |node| {
        let (config, kafka) = resolve(node, &name)?;
        let changes =
            commands::accept_all(&config, &kafka, Some(&Supervised { node, name: &name }));
        let changes = changes.map_err(|halt| config.invocation.word_refusal(&halt))?;
        answer(StatusCode::ACCEPTED, commands::accepted_json(&changes))
    })
    .await
}

async fn send(api: &Api, name: String, request: Request) -> Answer {
    api.request(move |node, withdrawal| {
        let ((config, kafka), supervised) =
            (resolve(node, &name)?, Supervised { node, name: &name });
        let receipt =
            commands::send_request(&config, &kafka, request, Some(&supervised), withdrawal);
        let receipt = receipt.map_err(|halt| config.invocation.word_refusal(&halt))?;
        answer(StatusCode::ACCEPTED, json!(receipt))
    })
    .await
}
