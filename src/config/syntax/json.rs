//! Connector JSON, flat or as `{"name", "config"}`.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::declaration::Pairs;

/// What Connect's REST API puts beside `config`.
const WRAPPER_KEYS: [&str; 3] = ["tasks", "type", "initial_state"];

pub(super) fn parse(text: &str) -> Result<Node, String> {
    // Every JSON value is a `Node`, so the parser can only complain of syntax, and quotes nothing.
    serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))
}

pub(super) fn settings(root: &Node) -> Result<Pairs, String> {
    let Node::Object(members) = root else {
        return Err("must hold one JSON object, of settings or of \"name\" and \"config\"".into());
    };
    let mut pairs = Vec::new();
    for (key, node) in members {
        match node {
            Node::Object(settings) if key == "config" => {
                settings.iter().try_for_each(|(key, node)| add(&mut pairs, key, node))?;
            }
            _ if WRAPPER_KEYS.contains(&key.as_str()) => {}
            _ => add(&mut pairs, key, node)?,
        }
    }
    Ok(pairs)
}

/// JSON has no comments, so people write them as keys.
pub(crate) fn is_comment(key: &str) -> bool {
    key.starts_with(['_', '#', '$', '/']) || key.to_ascii_lowercase().starts_with("comment")
}

pub(super) fn add(pairs: &mut Pairs, key: &str, node: &Node) -> Result<(), String> {
    if !is_comment(key) {
        let fault = || format!("{key} must be a string, number, boolean or list, not an object");
        let value = node.to_text().ok_or_else(fault)?;
        pairs.push((key.to_owned(), value));
    }
    Ok(())
}

/// Unlike `serde_json::Value`, this keeps duplicate keys.
pub(super) enum Node {
    Scalar(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl Node {
    pub fn member(&self, name: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(key, _)| key == name).map(|(_, node)| node)
    }

    pub fn scalar(&self) -> Option<&str> {
        let Self::Scalar(text) = self else { return None };
        Some(text)
    }

    fn to_text(&self) -> Option<String> {
        match self {
            Self::Scalar(text) => Some(text.clone()),
            Self::List(items) => {
                let items: Option<Vec<_>> = items.iter().map(Self::to_text).collect();
                items.map(|items| items.join(","))
            }
            Self::Object(_) => None,
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $scalar:ty),+) => {$(
        fn $method<E>(self, value: $scalar) -> Result<Node, E> {
            Ok(Node::Scalar(value.to_string()))
        }
    )+};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(String::new()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Node, A::Error> {
        let members = std::iter::from_fn(|| members.next_entry().transpose());
        members.collect::<Result<_, _>>().map(Node::Object)
    }
}
