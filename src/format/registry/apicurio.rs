//! Version 2 of Apicurio's core API. Its Confluent API has no groups, and only one kind of id.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use ureq::http::Method;

use super::api::{Api, Registered, Version, escape};
use super::transport::{Answer, Call, Transport};
use crate::model::{Fault, IdKind};

const DEFAULT_GROUP: &str = "default";
/// Bounds the requests for one schema.
const REFERENCES_MAX: usize = 1000;
const DEPTH_MAX: usize = 128;

pub(super) struct Apicurio(pub IdKind);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ids {
    global_id: u32,
    content_id: u32,
}

/// A type that a schema names, and another artifact defines.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    name: String,
    group_id: Option<String>,
    artifact_id: String,
    version: String,
}

impl Apicurio {
    fn id(&self, ids: Ids) -> u32 {
        if self.0 == IdKind::Global { ids.global_id } else { ids.content_id }
    }
}

impl Api for Apicurio {
    fn check(&self, server: &Transport) -> Result<(), Fault> {
        #[derive(Deserialize)]
        struct Results {
            #[serde(rename = "count")]
            _count: u64,
        }
        server.check::<Results>(&Call::get("/search/artifacts?limit=1"))
    }

    fn find_schema(&self, server: &Transport, id: u32) -> Result<Option<Registered>, Fault> {
        let ids = if self.0 == IdKind::Global { "globalIds" } else { "contentIds" };
        let path = format!("/ids/{ids}/{id}");
        let Some(mut schema) = server.find::<Value>(&Call::get(&path))? else { return Ok(None) };
        // Some versions of the converter register each nested record as an artifact of its own.
        inline(&mut schema, "", &mut definitions(server, path)?, 0);
        Ok(Some(Registered::without_rules(schema.to_string())))
    }

    fn latest(&self, server: &Transport, subject: &str) -> Result<Option<Version>, Fault> {
        let found = server.find(&Call::get(format!("{}/meta", artifact_path(subject))))?;
        let Some(id) = found.map(|ids| self.id(ids)) else { return Ok(None) };
        Ok(self.find_schema(server, id)?.map(|schema| Version { id, schema }))
    }

    /// By the exact text, as Apicurio's canonical form takes fields in any order to be the same.
    fn look_up(
        &self,
        server: &Transport,
        subject: &str,
        schema: &str,
    ) -> Result<Option<u32>, Fault> {
        let call = with_schema(Method::POST, format!("{}/meta", artifact_path(subject)), schema);
        Ok(server.find(&call)?.map(|ids| self.id(ids)))
    }

    fn register(
        &self,
        server: &Transport,
        subject: &str,
        schema: &str,
    ) -> Result<Answer<u32>, Fault> {
        let (group, artifact) = split(subject);
        let path = format!("/groups/{group}/artifacts?ifExists=RETURN_OR_UPDATE");
        let mut call = with_schema(Method::POST, path, schema);
        call.headers.extend([
            ("X-Registry-ArtifactId", percent_decode_str(artifact).decode_utf8_lossy().into()),
            ("X-Registry-ArtifactType", "AVRO".into()),
        ]);
        Ok(server.ask(&call)?.map(|ids| self.id(ids)))
    }

    fn would_accept(&self, server: &Transport, subject: &str, schema: &str) -> Result<bool, Fault> {
        let call = with_schema(Method::PUT, format!("{}/test", artifact_path(subject)), schema);
        match server.ask::<Value>(&call)? {
            Ok(_) | Err(404) => Ok(true),
            Err(409) => Ok(false),
            Err(status) => Err(server.refusal(status)),
        }
    }
}

fn split(subject: &str) -> (&str, &str) {
    subject.split_once('/').unwrap_or((DEFAULT_GROUP, subject))
}

fn artifact_path(subject: &str) -> String {
    let (group, artifact) = split(subject);
    format!("/groups/{group}/artifacts/{artifact}")
}

fn with_schema(method: Method, path: String, schema: &str) -> Call {
    Call::with_body(method, path, "application/json", schema.to_owned())
}

/// The types that the schema at `path` refers to, also through one another, by their full names.
fn definitions(server: &Transport, path: String) -> Result<HashMap<String, Value>, Fault> {
    let (mut definitions, mut paths) = (HashMap::new(), vec![path]);
    while let Some(path) = paths.pop().filter(|_| definitions.len() < REFERENCES_MAX) {
        let references = server.find::<Vec<Reference>>(&Call::get(format!("{path}/references")))?;
        // Before 2.2 there are none, and the path is unknown.
        let references = references.into_iter().flatten().take(REFERENCES_MAX - definitions.len());
        for Reference { name, group_id, artifact_id, version } in references {
            let group = group_id.unwrap_or(DEFAULT_GROUP.to_owned());
            let [group, artifact, version] = [group, artifact_id, version].map(|it| escape(&it));
            let path = format!("/groups/{group}/artifacts/{artifact}/versions/{version}");
            if let Entry::Vacant(entry) = definitions.entry(name) {
                entry.insert(server.find(&Call::get(&path))?.unwrap_or_default());
                paths.push(path);
            }
        }
    }
    Ok(definitions)
}

/// Puts each definition where its name is first used. One that lies too deep stays unknown.
fn inline(
    schema: &mut Value,
    namespace: &str,
    definitions: &mut HashMap<String, Value>,
    depth: usize,
) {
    let depth = depth + 1;
    match schema {
        _ if depth > DEPTH_MAX => {}
        Value::String(name) => {
            let found = definitions.remove(&format!("{namespace}.{name}"));
            if let Some(definition) = found.or_else(|| definitions.remove(name)) {
                *schema = definition;
                inline(schema, "", definitions, depth);
            }
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|it| inline(it, namespace, definitions, depth))
        }
        Value::Object(members) => {
            let namespace =
                members.get("namespace").and_then(Value::as_str).unwrap_or(namespace).to_owned();
            for (name, member) in members {
                if matches!(name.as_str(), "type" | "fields" | "items" | "values") {
                    inline(member, &namespace, definitions, depth);
                }
            }
        }
        _ => {}
    }
}
