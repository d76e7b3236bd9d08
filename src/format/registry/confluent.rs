//! Confluent's schema registry API, which Karapace, Redpanda and Apicurio have too.
//!
//! The crate `schema_registry_converter` cannot take its place: it gives a response's status only
//! inside a message, and drops a schema's `ruleSet`. See `docs/contributing/architecture.md`.

use serde::Deserialize;
use ureq::http::Method;

use super::api::{Api, Registered, Version};
use super::transport::{Answer, Call, Transport};
use crate::model::Fault;

pub(super) struct Confluent;

#[derive(Deserialize)]
struct Id {
    id: u32,
}

impl Api for Confluent {
    fn check(&self, server: &Transport) -> Result<(), Fault> {
        server.check::<Vec<String>>(&Call::get("/schemas/types"))
    }

    fn find_schema(&self, server: &Transport, id: u32) -> Result<Option<Registered>, Fault> {
        server.find(&Call::get(format!("/schemas/ids/{id}")))
    }

    fn latest(&self, server: &Transport, subject: &str) -> Result<Option<Version>, Fault> {
        server.find(&Call::get(format!("/subjects/{subject}/versions/latest")))
    }

    fn look_up(
        &self,
        server: &Transport,
        subject: &str,
        schema: &str,
    ) -> Result<Option<u32>, Fault> {
        Ok(server.find(&post(format!("/subjects/{subject}"), schema))?.map(|Id { id }| id))
    }

    fn register(
        &self,
        server: &Transport,
        subject: &str,
        schema: &str,
    ) -> Result<Answer<u32>, Fault> {
        Ok(server.ask(&post(format!("/subjects/{subject}/versions"), schema))?.map(|Id { id }| id))
    }

    fn would_accept(&self, server: &Transport, subject: &str, schema: &str) -> Result<bool, Fault> {
        #[derive(Deserialize)]
        struct Verdict {
            is_compatible: bool,
        }
        // Only the first heeds a transitive level, and older registries have only the second.
        for versions in ["versions", "versions/latest"] {
            let path = format!("/compatibility/subjects/{subject}/{versions}");
            match server.ask(&post(path, schema))? {
                Ok(Verdict { is_compatible }) => return Ok(is_compatible),
                Err(404 | 405) => {}
                Err(409 | 422) => return Ok(false),
                Err(status) => return Err(server.refusal(status)),
            }
        }
        Ok(true)
    }
}

fn post(path: String, schema: &str) -> Call {
    // Apicurio 2 takes the quotes off a default of "{}", and then refuses the schema.
    let schema = schema.replace(r#":"{}""#, r#":"\u007b}""#);
    let body = serde_json::json!({ "schema": schema }).to_string();
    Call::with_body(Method::POST, path, "application/vnd.schemaregistry.v1+json", body)
}
