//! The config providers that ask a server: Kubernetes, and AWS Secrets Manager.

use std::collections::BTreeMap;
use std::thread;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::rewrite::ExactPattern;
use crate::model::Fault;
use crate::net::{KubernetesResource, SecretsManager};
use crate::runtime::Retry;

const RETRIES: u32 = 3;

#[derive(Clone)]
pub(crate) enum SecretStore {
    Kubernetes(KubernetesResource),
    /// With what comes before each secret's name.
    Aws(Box<SecretsManager>, Option<String>),
}

/// What a store holds under one name.
pub(super) struct Document {
    whole: Option<String>,
    entries: BTreeMap<String, String>,
}

impl SecretStore {
    /// The name and the key in what follows a reference's alias.
    pub(super) fn locate<'a>(&self, place: &'a str) -> (String, Option<&'a str>) {
        // It asks Connect to restart the connector now and then, and names nothing.
        let place = place.split_once("?ttl=").map_or(place, |(place, _)| place);
        let (name, key) = place.split_once(':').map_or((place, None), |it| (it.0, Some(it.1)));
        let name = match self {
            Self::Kubernetes(_) => name.to_owned(),
            // The colons of an ARN have to be encoded.
            Self::Aws(_, None) => percent_decode_str(name).decode_utf8_lossy().into_owned(),
            Self::Aws(_, Some(prefix)) => {
                format!("{}/{}", prefix.trim_end_matches('/'), name.trim_start_matches('/'))
            }
        };
        (name, key)
    }

    /// The error is a cause and its remedy.
    pub(super) fn fetch(&self, name: &str) -> Result<Document, String> {
        let mut retry = Retry::new(Some(RETRIES), RETRIES);
        loop {
            let fault = match self.fetch_once(name) {
                Ok(document) => return Ok(document),
                Err(fault) => fault,
            };
            match (retry.after(&fault), fault) {
                (Ok(delay), _) => thread::sleep(delay),
                (_, Fault::Halt(halt) | Fault::Retriable(halt)) => {
                    return Err(format!("{}; {}", halt.cause(), halt.remedy()));
                }
                (_, fault) => return Err(format!("{fault}; try again once it is up")),
            }
        }
    }

    fn fetch_once(&self, name: &str) -> Result<Document, Fault> {
        match self {
            Self::Kubernetes(kind) => Ok(Document { whole: None, entries: kind.read(name)? }),
            Self::Aws(manager, _) => manager.read(name).map(Document::of_json),
        }
    }
}

impl Document {
    fn of_json(text: String) -> Self {
        let fields: BTreeMap<String, Value> = serde_json::from_str(&text).unwrap_or_default();
        let entries = fields.into_iter().filter_map(|(key, value)| match value {
            Value::String(text) => Some((key, text)),
            Value::Number(_) | Value::Bool(_) => Some((key, value.to_string())),
            _ => None,
        });
        Self { entries: entries.collect(), whole: Some(text) }
    }

    /// A key with `*` gives each value whose key matches, on a line of its own, as for `*.crt`.
    pub(super) fn value(&self, key: Option<&str>) -> Option<String> {
        let Some(key) = key else { return self.whole.clone() };
        if let Some(value) = self.entries.get(key) {
            return Some(value.clone());
        }
        let parts = Vec::from_iter(key.split('*').map(fancy_regex::escape));
        let pattern = ExactPattern::new(&parts.join(".*")).ok()?;
        let matching = self.entries.iter().filter(|it| pattern.matches(it.0).unwrap_or(false));
        let values = Vec::from_iter(matching.map(|(_, value)| value.as_str()));
        (!values.is_empty()).then(|| values.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_names_a_secret_and_a_part_of_it() {
        let aws = |prefix: Option<&str>| SecretStore::Aws(Box::default(), prefix.map(Into::into));
        assert_eq!(aws(None).locate("arn%3Aaws%3Ax:a:b?ttl=5"), ("arn:aws:x".into(), Some("a:b")));
        assert_eq!(aws(Some("prod/")).locate("shop?ttl=5"), ("prod/shop".into(), None));
        let text = r#"{"port": 5432, "b.crt": "B", "a.crt": "A", "acrt": "C", "none": null}"#;
        let document = Document::of_json(text.into());
        for (key, value) in [
            (None, Some(text)),
            (Some("port"), Some("5432")),
            (Some("*.crt"), Some("A\nB")),
            (Some("none"), None),
            (Some("por."), None),
        ] {
            assert_eq!(document.value(key).as_deref(), value, "{key:?}");
        }
    }
}
