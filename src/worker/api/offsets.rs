//! The routes for a connector's offset and for the topics that it has written to.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::control::{change, restart_if_running};
use super::failure::{bad_request, find, parse};
use super::settings::resolve;
use super::{Answer, Shared, answer};
use crate::commands;
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::worker::cluster::{Connector, Node, Record, Target};
use crate::worker::http::ApiError;

const FORM: &str = r#"{"offsets": [{"partition": {"server": "PREFIX"}, "offset": {…}}]}"#;

#[derive(Deserialize)]
struct Offsets {
    offsets: Vec<Offset>,
}

#[derive(Deserialize)]
struct Offset {
    partition: Value,
    /// Null asks for a reset.
    offset: Value,
}

fn partition(config: &ConnectorConfig) -> Value {
    json!({"server": config.topic_prefix})
}

pub(super) async fn get(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.call(move |node| {
        let (config, kafka) = resolve(node, &name)?;
        let entry = |offset| json!({"partition": partition(&config), "offset": offset});
        let offsets = Vec::from_iter(commands::offset(&config, &kafka)?.map(entry));
        answer(StatusCode::OK, json!({"offsets": offsets}))
    })
    .await
}

pub(super) async fn alter(State(api): Shared, Path(name): Path<String>, body: Bytes) -> Answer {
    let Offsets { offsets } = parse(&body, FORM)?;
    let alter = move |config: &ConnectorConfig, kafka: &KafkaConfig| match offsets.as_slice() {
        [only] if only.partition == partition(config) => match &only.offset {
            Value::Null => Ok(commands::reset_offset(config, kafka)?),
            offset => Ok(commands::alter_offset(config, kafka, offset)?),
        },
        _ => {
            Err(bad_request("Give one offset, for the partition whose server is the topic.prefix"))
        }
    };
    api.call(move |node| while_stopped(node, &name, "altered", alter)).await
}

pub(super) async fn reset(State(api): Shared, Path(name): Path<String>) -> Answer {
    let reset =
        |config: &ConnectorConfig, kafka: &KafkaConfig| Ok(commands::reset_offset(config, kafka)?);
    api.call(move |node| while_stopped(node, &name, "reset", reset)).await
}

/// The connector's last run need not have ended: a change to the offset fences it.
fn while_stopped(
    node: &Node,
    name: &str,
    how: &str,
    change: impl FnOnce(&ConnectorConfig, &KafkaConfig) -> Result<(), ApiError>,
) -> Answer {
    node.configs.catch_up()?;
    if find(&node.configs.values(), name)?.target != Target::Stopped {
        return Err(bad_request(format!(
            "Connectors must be in the STOPPED state before their offsets can be modified: \
             PUT /connectors/{name}/stop"
        )));
    }
    let (config, kafka) = resolve(node, name)?;
    let changed = change(&config, &kafka);
    // The change also fences a run that was resumed meanwhile, so that one must restart.
    changed.and(restart_if_running(node, name))?;
    let message = format!("The offsets for this connector have been {how} successfully");
    answer(StatusCode::OK, json!({"message": message}))
}

/// As in Connect, a connector that does not exist has no topics, and that is no error.
pub(super) async fn topics(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.call(move |node| {
        let mut topics = Vec::new();
        if let Some(connector) = Connector::find(&node.configs.values(), &name).transpose()? {
            let (config, kafka) = resolve(node, &name)?;
            let mut ends = commands::topic_ends(&config, &kafka)?;
            ends.retain(|topic, end| connector.topics_reset_at.get(topic) != Some(end));
            topics.extend(ends.into_keys());
        }
        answer(StatusCode::OK, json!({name: {"topics": topics}}))
    })
    .await
}

pub(super) async fn reset_topics(State(api): Shared, Path(name): Path<String>) -> Answer {
    api.call(move |node| {
        if node.configs.values().contains_key(&Connector::key(&name)) {
            let (config, kafka) = resolve(node, &name)?;
            let ends = commands::topic_ends(&config, &kafka)?;
            change(node, &name, |it| Some(Connector { topics_reset_at: ends.clone(), ..it }))?;
        }
        Ok(StatusCode::ACCEPTED.into_response())
    })
    .await
}
