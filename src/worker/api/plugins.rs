//! The connector classes, their settings, and checking a config without storing it.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::failure::{bad_request, not_found, parse};
use super::{Answer, Shared, VERSION, answer, settings};
use crate::config::{ConnectorPlugin, Definition, mask};
use crate::worker::http::ApiError;

/// What `kcctl apply --dry-run` sends for a config whose name is beside it.
const STAND_IN_NAME: &str = "dummy-name";

fn plugin(class: &str) -> Result<ConnectorPlugin, ApiError> {
    ConnectorPlugin::named(class).ok_or_else(|| {
        let classes: Vec<_> = ConnectorPlugin::all().map(ConnectorPlugin::class).collect();
        not_found(format!("Unknown plugin {class}; there are {}", classes.join(" and ")))
    })
}

pub(super) async fn list(Query(query): Query<BTreeMap<String, String>>) -> Answer {
    let entry = |class, kind| json!({"class": class, "type": kind, "version": VERSION});
    let mut plugins: Vec<_> =
        ConnectorPlugin::all().map(|it| entry(it.class(), "source")).collect();
    if query.get("connectorsOnly").is_some_and(|only| !only.eq_ignore_ascii_case("true")) {
        plugins.extend(ConnectorPlugin::converter_classes().map(|class| entry(class, "converter")));
    }
    answer(StatusCode::OK, plugins.into())
}

pub(super) async fn definitions(Path(class): Path<String>) -> Answer {
    answer(StatusCode::OK, json!(plugin(&class)?.definitions()))
}

pub(super) async fn validate(State(api): Shared, Path(class): Path<String>, body: Bytes) -> Answer {
    let plugin = plugin(&class).map_err(|error| bad_request(error.message))?;
    let given = settings::from_json(parse(&body, settings::FORM)?)?;
    let named = given.get("connector.class").and_then(|class| ConnectorPlugin::named(class));
    if named != Some(plugin) {
        let class = plugin.class();
        return Err(bad_request(format!("The config's connector.class must be {class}")));
    }
    api.call(move |node| {
        let shown = mask(&given);
        // With no name, the connector that has the same slot may be the one that is to be changed.
        let is_nameless = given.get("name").is_some_and(|name| name == STAND_IN_NAME);
        let stored = if is_nameless { Default::default() } else { node.configs.values() };
        let errors = settings::check(node, &stored, given).err().unwrap_or_default();
        let (count, mut errors) = (errors.len(), by_setting(errors));
        let (mut groups, mut configs) = (Vec::new(), Vec::new());
        for definition in plugin.definitions() {
            let (name, choices) = (&definition.name, &definition.choices);
            let value = shown.get(name).map(String::as_str).or(definition.default_value);
            let value = value_of(name, value, choices, errors.remove(name).unwrap_or_default());
            groups.push(definition.group);
            configs.push(json!({"definition": definition, "value": value}));
        }
        for (name, errors) in errors {
            let value = value_of(&name, shown.get(&name).map(String::as_str), &[], errors);
            let definition = Definition::undeclared(name);
            groups.push(definition.group);
            configs.push(json!({"definition": definition, "value": value}));
        }
        groups.dedup();
        let name = plugin.class();
        answer(
            StatusCode::OK,
            json!({"name": name, "error_count": count, "groups": groups, "configs": configs}),
        )
    })
    .await
}

/// An error starts with its setting's name, unless it is of several.
fn by_setting(errors: Vec<String>) -> BTreeMap<String, Vec<String>> {
    let mut by_setting = BTreeMap::<_, Vec<_>>::new();
    for error in errors {
        let first = error.split(' ').next().filter(|word| word.contains('.'));
        by_setting.entry(first.unwrap_or("name").to_owned()).or_default().push(error);
    }
    by_setting
}

fn value_of(name: &str, value: Option<&str>, choices: &[&str], errors: Vec<String>) -> Value {
    json!({"name": name, "value": value, "recommended_values": choices, "errors": errors, "visible": true})
}
