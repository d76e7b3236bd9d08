//! Listing, creating, changing and deleting connectors.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::control::status_of;
use super::failure::{bad_request, conflict, find, no_connector, parse};
use super::settings::{self, FORM, JsonSettings};
use super::{Answer, Shared, answer};
use crate::config::{ConnectorPlugin, LEFT_AFTER_DELETION, Settings, mask};
use crate::kafka::Values;
use crate::worker::cluster::{Connector, Node, Record, Target};
use crate::worker::http::ApiError;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Deserialize)]
struct Creation {
    name: Option<String>,
    config: Option<JsonSettings>,
    initial_state: Option<String>,
}

fn info_of(node: &Node, name: &str, connector: &Connector) -> Value {
    let tasks = Vec::from_iter(connector.has_task().then(|| json!({"connector": name, "task": 0})));
    let config = node.config.shown(&connector.settings);
    json!({"name": name, "config": config, "tasks": tasks, "type": "source"})
}

pub(super) async fn list(State(api): Shared, Query(query): Query<Vec<(String, String)>>) -> Answer {
    let node = api.fresh_node().await?;
    let values = node.configs.values();
    let wanted = query.iter().filter(|(key, _)| key == "expand").map(|(_, part)| part.as_str());
    let wanted: Vec<_> = wanted.collect();
    if wanted.is_empty() {
        return answer(StatusCode::OK, Connector::names(&values).collect());
    }
    let expand = |name: &str| {
        let mut parts = Map::new();
        if let Some(status) = node.connect_status(name).filter(|_| wanted.contains(&"status")) {
            parts.insert("status".to_owned(), status_of(name, &status));
        }
        if let Some(connector) = find(&values, name).ok().filter(|_| wanted.contains(&"info")) {
            parts.insert("info".to_owned(), info_of(&node, name, &connector));
        }
        (name.to_owned(), parts)
    };
    answer(StatusCode::OK, Connector::names(&values).map(expand).collect())
}

pub(super) async fn info(State(api): Shared, Path(name): Path<String>) -> Answer {
    let node = api.fresh_node().await?;
    let connector = find(&node.configs.values(), &name)?;
    answer(StatusCode::OK, info_of(&node, &name, &connector))
}

pub(super) async fn config(State(api): Shared, Path(name): Path<String>) -> Answer {
    let node = api.fresh_node().await?;
    let connector = find(&node.configs.values(), &name)?;
    answer(StatusCode::OK, json!(node.config.shown(&connector.settings)))
}

pub(super) async fn tasks(State(api): Shared, Path(name): Path<String>) -> Answer {
    let node = api.fresh_node().await?;
    let connector = find(&node.configs.values(), &name)?;
    let mut config = node.config.shown(&connector.settings);
    let plugin = config.get("connector.class").and_then(|class| ConnectorPlugin::named(class));
    config
        .extend(plugin.map(|plugin| ("task.class".to_owned(), format!("{}Task", plugin.class()))));
    let task = json!({"id": {"connector": name, "task": 0}, "config": config});
    answer(StatusCode::OK, connector.has_task().then_some(task).into_iter().collect())
}

pub(super) async fn create(State(api): Shared, body: Bytes) -> Answer {
    let creation: Creation = parse(&body, &format!(r#"{{"name": "NAME", "config": {FORM}}}"#))?;
    let name = creation.name.unwrap_or_default().trim().to_owned();
    let target = match creation.initial_state {
        None => Target::Running,
        Some(state) => serde_json::from_value(state.to_uppercase().into())
            .map_err(|_| bad_request("initial_state must be RUNNING, PAUSED or STOPPED"))?,
    };
    let mut given = settings::from_json(creation.config.unwrap_or_default())?;
    settings::set_name(&mut given, &name)?;
    api.call(move |node| {
        store(node, &name, target, |values| match Connector::find(values, &name) {
            Some(_) => Err(conflict(format!("Connector {name} already exists"))),
            None => Ok(given.clone()),
        })
    })
    .await
}

pub(super) async fn put(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let mut given = settings::from_json(parse(&body, FORM)?)?;
    settings::set_name(&mut given, &name)?;
    api.call(move |node| store(node, &name, Target::Running, |_| Ok(given.clone()))).await
}

pub(super) async fn patch(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let patch = settings::texts(parse(&body, FORM)?)?;
    api.call(move |node| {
        store(node, &name, Target::Running, |values| {
            // From the masked settings, so that a patch can do no more with a secret than a put.
            let mut given = mask(&find(values, &name)?.settings);
            for (key, value) in patch.clone() {
                match value {
                    Some(value) => given.insert(key, value),
                    None => given.remove(&key),
                };
            }
            settings::set_name(&mut given, &name).map(|()| given)
        })
    })
    .await
}

/// Checks and stores what `give` makes of the stored connectors.
fn store(
    node: &Node,
    name: &str,
    first_target: Target,
    give: impl Fn(&Values) -> Result<Settings, ApiError>,
) -> Answer {
    let stored_in =
        |values: &Values| Connector::find(values, name).map(|it| it.ok().map(|it| it.settings));
    loop {
        // The check asks the database, and so must not hold up other edits.
        let before = node.configs.values();
        let proposal = settings::check(node, &before, give(&before)?).map_err(settings::invalid)?;
        let stored = node.edit(|values| {
            if stored_in(values) != stored_in(&before) {
                return Ok::<_, ApiError>((Vec::new(), None));
            }
            let (edits, connector) = node.put(values, &proposal, first_target)?;
            Ok((edits, Some(connector)))
        })?;
        let Some(connector) = stored else { continue };
        let mut info = info_of(node, name, &connector);
        if stored_in(&before).is_some() {
            return answer(StatusCode::OK, info);
        }
        info["tasks"] = json!([]);
        let location = format!("/connectors/{}", utf8_percent_encode(name, ESCAPED));
        return Ok((StatusCode::CREATED, [(LOCATION, location)], Json(info)).into_response());
    }
}

pub(super) async fn delete(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.edit(move |node| {
        remove(node, &name)?;
        tracing::warn!(
            "connector {name} is deleted. {LEFT_AFTER_DELETION}, until it is created again \
             or `rowferry retire` removes them"
        );
        Ok(StatusCode::NO_CONTENT.into_response())
    })
    .await
}

pub(super) fn remove(node: &Node, name: &str) -> Result<(), ApiError> {
    let key = Connector::key(name);
    node.edit(|values| match values.contains_key(&key) {
        true => Ok((vec![(key.clone(), None)], ())),
        false => Err(no_connector(name)),
    })
}
