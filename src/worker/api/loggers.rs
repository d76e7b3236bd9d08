//! Reading and changing the levels of the log.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;

use super::failure::{bad_request, not_found, parse};
use super::{Answer, Shared, answer};
use crate::model::Fault;
use crate::runtime::{Logger, Loggers};
use crate::worker::cluster::{LevelChange, Record};

/// Any name can be given a level, and is then kept.
const LOGGERS_MAX: usize = 256;
const NAME_BYTES_MAX: usize = 256;

fn describe(logger: &Logger) -> Value {
    let level = logger.level.to_string().to_uppercase();
    json!({"level": level, "last_modified": logger.modified_at_millis})
}

fn canonical(name: String) -> String {
    if name.eq_ignore_ascii_case("root") { name.to_lowercase() } else { name }
}

pub(super) async fn list() -> Answer {
    answer(StatusCode::OK, Loggers::all().iter().map(|(name, it)| (name, describe(it))).collect())
}

pub(super) async fn get(Path(name): Path<String>) -> Answer {
    let name = canonical(name);
    let logger = Loggers::all().get(&name).map(describe);
    answer(StatusCode::OK, logger.ok_or_else(|| not_found(format!("Logger {name} not found.")))?)
}

pub(super) async fn set(
    State(api): Shared,
    Path(name): Path<String>,
    Query(query): Query<BTreeMap<String, String>>,
    body: Bytes,
) -> Answer {
    let body: BTreeMap<String, String> = parse(&body, r#"{"level": "DEBUG"}"#)?;
    let level = body.get("level").ok_or_else(|| bad_request("The body must give a level"))?;
    let level = match level.to_uppercase().as_str() {
        "OFF" => LevelFilter::OFF,
        "FATAL" | "ERROR" => LevelFilter::ERROR,
        "WARN" => LevelFilter::WARN,
        "INFO" => LevelFilter::INFO,
        "DEBUG" => LevelFilter::DEBUG,
        "TRACE" | "ALL" => LevelFilter::TRACE,
        _ => {
            return Err(not_found(
                "No such level; there are OFF, ERROR, WARN, INFO, DEBUG and TRACE",
            ));
        }
    };
    let (name, known) = (canonical(name), Loggers::all());
    if name.len() > NAME_BYTES_MAX || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(bad_request(format!(
            "A logger's name is at most {NAME_BYTES_MAX} printable characters"
        )));
    } else if known.len() >= LOGGERS_MAX && !known.contains_key(&name) {
        return Err(bad_request(format!(
            "There are {LOGGERS_MAX} loggers already; use one of those"
        )));
    } else if !Loggers::has_effect(&name) {
        tracing::warn!("nothing is logged under {name}; set the level of rowferry or librdkafka");
    }
    if !query.get("scope").is_some_and(|scope| scope.eq_ignore_ascii_case("cluster")) {
        return answer(StatusCode::OK, json!(Loggers::set(&name, level)));
    }
    api.edit(move |node| {
        node.edit(|values| {
            Ok::<_, Fault>((vec![LevelChange::after(values, level).edit(&name)], ()))
        })?;
        Ok(StatusCode::NO_CONTENT.into_response())
    })
    .await
}
