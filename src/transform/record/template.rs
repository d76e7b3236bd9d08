//! A whole record as expressions over an event, which is what the transforms rearrange.

use crate::config::CastType;
use crate::model::Halt;
use crate::transform::{Constant, Function, Group, Kind, Node, Schema};

pub(crate) const NEW_KEY_HEADER: &str = "__debezium.newkey";
pub(crate) const OLD_KEY_HEADER: &str = "__debezium.oldkey";
const ENVELOPE_ENDING: &str = ".Envelope";

#[derive(Default)]
pub(crate) struct Template {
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
    /// In Debezium a tombstone gets what is added to its delete's headers, until a transform
    /// makes that record anew.
    pub has_own_headers: bool,
    /// What the value was before each `Flatten`.
    pub unflattened: Vec<Schema>,
}

/// Gives a node's value for the event that is being planned for. The resulting template is cached
/// under those values, so a transform must evaluate the same nodes whenever the earlier values are
/// the same.
pub(crate) trait Evaluator {
    fn evaluate(&mut self, node: &Node) -> Result<Constant, Halt>;

    fn is_null(&mut self, node: Option<&Node>) -> Result<bool, Halt> {
        node.map_or(Ok(true), |node| Ok(self.evaluate(&node.nullness())? == true))
    }

    fn text(&mut self, field: &str, node: Node) -> Result<Option<String>, Halt> {
        let text = node.derive(field, Kind::String.optional(), Function::Cast(CastType::String));
        Ok(self.evaluate(&text)?.as_str().map(str::to_owned))
    }
}

impl Template {
    pub fn new(topic: String, key: Option<Node>, value: Option<Node>) -> Self {
        Self { topic, key, value, ..Self::default() }
    }

    /// The value, if it is still a change event's envelope, which Debezium tells by its name.
    pub(crate) fn envelope(&self) -> Option<&Group> {
        self.value_named(ENVELOPE_ENDING)
    }

    /// The value, if it is a struct whose name ends so.
    pub(crate) fn value_named(&self, ending: &str) -> Option<&Group> {
        let Some(Node::Struct(group)) = &self.value else { return None };
        group.name.as_ref()?.ends_with(ending).then_some(group)
    }

    pub(crate) fn envelope_mut(&mut self) -> Option<&mut Group> {
        self.envelope()?;
        if let Some(Node::Struct(group)) = &mut self.value { Some(group) } else { None }
    }

    /// The envelope, or for a tombstone that of its delete.
    pub(crate) fn change_mut(&mut self) -> Option<&mut Group> {
        if self.follows.is_none() {
            return self.envelope_mut();
        }
        self.follows
            .as_mut()
            .filter(|it| it.name.as_ref().is_some_and(|it| it.ends_with(ENVELOPE_ENDING)))
    }

    /// For a tombstone that shares its delete's headers, the envelope of that delete.
    pub(crate) fn header_source(&self) -> Option<&Group> {
        self.follows.as_ref().filter(|_| !self.has_own_headers)
    }
}

impl Group {
    /// An envelope's `op`.
    pub(crate) fn operation(&self, evaluator: &mut dyn Evaluator) -> Result<Constant, Halt> {
        evaluator.evaluate(self.require("op")?)
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Node, Halt> {
        self.field(name).ok_or_else(|| no_field(name))
    }

    pub(crate) fn add(&mut self, name: &str, node: Node) -> Result<(), Halt> {
        if self.field(name).is_some() {
            let cause = format!("there would be two fields called {name}");
            return Err(Halt::bad_config(cause, "give one of them another name"));
        }
        self.fields.push((name.to_owned(), node));
        Ok(())
    }
}

/// The halt for a transform that cannot be applied to a record.
pub(crate) fn inapplicable(cause: impl Into<String>) -> Halt {
    let remedy = "correct the transform, or keep it off such records with a predicate";
    Halt::bad_config(cause, remedy)
}

pub(crate) fn no_field(name: &str) -> Halt {
    inapplicable(format!("it has no field {name}"))
}

pub(crate) fn bad_field(name: &str, problem: &str) -> Halt {
    inapplicable(format!("its field {name} {problem}"))
}

pub(crate) fn as_struct(node: Node, what: &str) -> Result<Group, Halt> {
    node.into_group().ok_or_else(|| inapplicable(format!("its {what} is not a struct of fields")))
}
