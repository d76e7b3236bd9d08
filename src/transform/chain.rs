//! Runs the configured transforms over the draft of a record.

use super::smt::{fields, outbox, routing, unwrap};
use super::{Constant, Function, Group, Kind, Node};
use crate::config::{Action, CastType, Predicate, TooCostly, Transform};
use crate::model::{Halt, HaltCode};

pub(crate) const NEW_KEY_HEADER: &str = "__debezium.newkey";
pub(crate) const OLD_KEY_HEADER: &str = "__debezium.oldkey";

/// A record, as expressions over an event.
pub(crate) struct Draft {
    pub topic: String,
    /// `None` has no schema either, unlike a null leaf.
    pub key: Option<Node>,
    pub value: Option<Node>,
    pub headers: Vec<(String, Node)>,
    /// In milliseconds.
    pub timestamp: Option<Node>,
    pub partition: Option<Node>,
    /// For a tombstone, the envelope of the delete that it follows.
    pub follows: Option<Group>,
}

/// Gives a node's value for the event in hand. A draft holds only for events that give the same
/// answers, so a transform must ask the same questions whenever the earlier answers are the same.
pub(crate) trait Oracle {
    fn ask(&mut self, node: &Node) -> Result<Constant, Halt>;

    fn is_null(&mut self, node: Option<&Node>) -> Result<bool, Halt> {
        node.map_or(Ok(true), |node| Ok(self.ask(&node.nullness())? == true))
    }

    fn text(&mut self, field: &str, node: Node) -> Result<Option<String>, Halt> {
        let text = node.derive(field, Kind::String.optional(), Function::Cast(CastType::String));
        Ok(self.ask(&text)?.as_str().map(str::to_owned))
    }
}

/// `None` if a transform removes the record. Errors call the records those of `origin`.
pub(crate) fn apply_chain(
    chain: &[Transform],
    mut draft: Draft,
    origin: &str,
    oracle: &mut dyn Oracle,
) -> Result<Option<Draft>, Halt> {
    for transform in chain {
        match apply(transform, draft, origin, oracle) {
            Ok(Some(next)) => draft = next,
            Err(halt) if halt.code() == HaltCode::BadConfig => {
                let (alias, cause) = (&transform.alias, halt.cause());
                let cause = format!("transform {alias} fails on a record of {origin}: {cause}");
                return Err(Halt::new(halt.code(), cause, halt.remedy()));
            }
            end => return end,
        }
    }
    Ok(Some(draft))
}

fn apply(
    transform: &Transform,
    mut draft: Draft,
    origin: &str,
    oracle: &mut dyn Oracle,
) -> Result<Option<Draft>, Halt> {
    if let Some(predicate) = &transform.predicate {
        let holds = match predicate {
            Predicate::Topic(pattern) => pattern.matches(&draft.topic)?,
            Predicate::Header(name) => draft.headers.iter().any(|(other, _)| other == name),
            Predicate::Tombstone => oracle.is_null(draft.value.as_ref())?,
        };
        if holds == transform.negate {
            return Ok(Some(draft));
        }
    }
    match &transform.action {
        Action::Filter => return Ok(None),
        Action::Unwrap(options) => return unwrap::apply(options, draft, oracle),
        Action::Outbox(options) => return outbox::apply(options, draft, origin, oracle),
        Action::Route(rewrite) => draft.topic = rewrite.apply(&draft.topic)?.unwrap_or(draft.topic),
        Action::MergeTables(options) => routing::merge_tables(options, &mut draft)?,
        Action::ValueToKey(paths) => fields::value_to_key(paths, &mut draft, oracle)?,
        Action::EditKey(edit) => fields::edit_key(edit, &mut draft, oracle)?,
        Action::EditValue(edit) => fields::edit_value(edit, &mut draft, oracle)?,
    }
    Ok(Some(draft))
}

impl Draft {
    pub fn new(topic: String, key: Option<Node>, value: Option<Node>) -> Self {
        Self {
            topic,
            key,
            value,
            headers: Vec::new(),
            timestamp: None,
            partition: None,
            follows: None,
        }
    }

    /// The value, if it is still a change event's envelope, which Debezium tells by its name.
    pub(super) fn envelope(&self) -> Option<&Group> {
        let Some(Node::Struct(group)) = &self.value else { return None };
        group.name.as_ref()?.ends_with(".Envelope").then_some(group)
    }
}

impl Group {
    /// An envelope's `op`.
    pub(super) fn operation(&self, oracle: &mut dyn Oracle) -> Result<Constant, Halt> {
        oracle.ask(self.require("op")?)
    }

    pub(super) fn require(&self, name: &str) -> Result<&Node, Halt> {
        self.field(name).ok_or_else(|| no_field(name))
    }

    pub(super) fn add(&mut self, name: &str, node: Node) -> Result<(), Halt> {
        if self.field(name).is_some() {
            let cause = format!("there would be two fields called {name}");
            return Err(Halt::new(HaltCode::BadConfig, cause, "give one of them another name"));
        }
        self.fields.push((name.to_owned(), node));
        Ok(())
    }
}

/// A transform does not suit a record.
pub(super) fn unsuited(cause: impl Into<String>) -> Halt {
    let remedy = "correct the transform, or keep it off such records with a predicate";
    Halt::new(HaltCode::BadConfig, cause, remedy)
}

pub(super) fn no_field(name: &str) -> Halt {
    unsuited(format!("it has no field {name}"))
}

pub(super) fn as_struct(node: Node, what: &str) -> Result<Group, Halt> {
    node.into_group().ok_or_else(|| unsuited(format!("its {what} is not a struct of fields")))
}

impl From<TooCostly> for Halt {
    fn from(_: TooCostly) -> Self {
        Self::new(
            HaltCode::BadConfig,
            "a pattern takes too long to match, or its replacement gives over 1 MiB",
            "simplify it",
        )
    }
}
