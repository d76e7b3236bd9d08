//! Turns a request's JSON into a connector's settings, restores masked secrets, and validates them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::failure::{bad_request, find};
use crate::commands;
use crate::config::{
    ConnectorConfig, KafkaConfig, Settings, conceal_from_caller, mask_keys_in, unmask,
};
use crate::kafka::Values;
use crate::model::Fault;
use crate::runtime::check_open_files;
use crate::worker::cluster::{Node, Proposal};
use crate::worker::http::ApiError;

pub(super) type JsonSettings = Map<String, Value>;

pub(super) const FORM: &str = r#"{"KEY": "VALUE", …}"#;

/// `None` for a null.
pub(super) fn texts(json: JsonSettings) -> Result<BTreeMap<String, Option<String>>, ApiError> {
    let entry = |(key, value): (String, Value)| match value {
        Value::Null => Ok((key, None)),
        Value::String(text) => Ok((key, Some(text))),
        Value::Bool(_) | Value::Number(_) => Ok((key, Some(value.to_string()))),
        _ => Err(bad_request(format!("{key} must be a string, a number or a boolean"))),
    };
    json.into_iter().map(entry).collect()
}

pub(super) fn from_json(json: JsonSettings) -> Result<Settings, ApiError> {
    let entry = |(key, value): (String, Option<String>)| match value {
        Some(value) => Ok((key, value)),
        None => Err(invalid(vec![format!("{key} must not be null; leave it out")])),
    };
    texts(json)?.into_iter().map(entry).collect()
}

pub(super) fn set_name(settings: &mut Settings, name: &str) -> Result<(), ApiError> {
    let given = settings.entry("name".to_owned()).or_insert_with(|| name.to_owned());
    if given == name {
        return Ok(());
    }
    Err(bad_request(format!(
        "Connector name configuration ({given}) doesn't match connector name in the URL ({name})"
    )))
}

/// The settings to store, or all that is wrong with them. As Debezium does, it tries the database.
pub(super) fn check(
    node: &Node,
    values: &Values,
    given: Settings,
) -> Result<Proposal, Vec<String>> {
    let name = given.get("name").cloned().unwrap_or_default();
    let stored = find(values, &name).map(|stored| stored.settings).unwrap_or_default();
    let settings = unmask(given, &stored).map_err(|error| error.errors().to_vec())?;
    let shown = |text: &String| conceal_from_caller(&mask_keys_in(text, &settings));
    let (config, _) = (node.config.connector(&settings))
        .map_err(|error| error.errors().iter().map(shown).collect::<Vec<_>>())?;
    let proposal = Proposal::new(&config, settings.clone());
    if let Some(conflict) = proposal.conflict(values) {
        return Err(vec![format!("{conflict}; choose another")]);
    }
    if let Err(halt) = check_open_files().map_err(Fault::into_halt) {
        return Err(vec![format!("this worker is full, as {}; {}", halt.cause(), halt.remedy())]);
    }
    match commands::try_database(&config) {
        Ok(()) => Ok(proposal),
        Err(fault) => Err(vec![shown(&format!("database.hostname cannot be used: {fault}"))]),
    }
}

/// Scripts look for the first words, which are Connect's.
pub(super) fn invalid(errors: Vec<String>) -> ApiError {
    let (count, errors) = (errors.len(), errors.join("\n"));
    bad_request(format!(
        "Connector configuration is invalid and contains the following {count} error(s):\n{errors}"
    ))
}

/// A stored connector, as this worker would run it.
pub(super) fn resolve(node: &Node, name: &str) -> Result<(ConnectorConfig, KafkaConfig), ApiError> {
    let settings = find(&node.configs.values(), name)?.settings;
    node.config.connector(&settings).map_err(|error| {
        invalid(error.errors().iter().map(|text| mask_keys_in(text, &settings)).collect())
    })
}
