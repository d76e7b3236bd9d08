//! What a kind of registry must be able to answer.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::transport::{Answer, Transport};
use crate::model::Fault;

/// A subject is as [`subject_name`] gives it.
pub(super) trait Api {
    /// Whether a registry is there and takes our credentials. Creates nothing.
    fn check(&self, server: &Transport) -> Result<(), Fault>;

    fn find_schema(&self, server: &Transport, id: u32) -> Result<Option<Registered>, Fault>;

    fn latest(&self, server: &Transport, subject: &str) -> Result<Option<Version>, Fault>;

    /// The id of a schema that the subject already has.
    fn look_up(
        &self,
        server: &Transport,
        subject: &str,
        schema: &str,
    ) -> Result<Option<u32>, Fault>;

    /// The id, or the status of a refusal.
    fn register(
        &self,
        server: &Transport,
        subject: &str,
        schema: &str,
    ) -> Result<Answer<u32>, Fault>;

    /// Whether [`register`](Self::register) would find the schema compatible.
    fn would_accept(&self, server: &Transport, subject: &str, schema: &str) -> Result<bool, Fault>;
}

/// Apicurio's subjects are artifacts, which can be in a group: `group/artifact`.
pub(super) fn subject_name([group, name]: [String; 2]) -> String {
    if group.is_empty() { escape(&name) } else { format!("{}/{}", escape(&group), escape(&name)) }
}

/// For a part of a URL's path. It changes no name that a topic can have.
pub(super) fn escape(part: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(part, ESCAPED).to_string()
}

#[derive(Deserialize)]
pub(crate) struct Version {
    pub id: u32,
    #[serde(flatten)]
    pub schema: Registered,
}

#[derive(Deserialize)]
pub(crate) struct Registered {
    #[serde(rename = "schema")]
    pub text: String,
    #[serde(default, rename = "ruleSet")]
    rules: serde_json::Value,
}

impl Registered {
    pub fn without_rules(text: String) -> Self {
        Self { text, rules: serde_json::Value::Null }
    }

    /// Whether Confluent's serializers would run rules, such as encryption, on each record.
    pub fn has_rules(&self) -> bool {
        let lists = ["domainRules", "encodingRules"].map(|name| self.rules[name].as_array());
        lists.into_iter().flatten().flatten().any(|rule| rule["disabled"] != true)
    }
}
