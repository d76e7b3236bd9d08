//! The expressions that a script may be, and what can be told of one without a record.

use serde_json::Value;

use crate::config::syntax::rewrite::ExactPattern;

#[derive(Clone, Debug)]
pub(crate) enum Formula {
    /// Null, a boolean, a number or a string.
    Literal(Value),
    Variable(Variable),
    Member(Box<Self>, String),
    /// What stands before `?.`.
    UnlessNull(Box<Self>),
    Call(Box<Self>, Method, Option<Box<Self>>),
    /// Unlike a method, Groovy's operators for this take null.
    Matches {
        text: Box<Self>,
        pattern: ExactPattern,
        takes_null: bool,
    },
    Not(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    /// The condition, and the results if it holds and if not.
    Choice(Box<[Self; 3]>),
    Compare(Comparison, Box<[Self; 2]>),
    /// JavaScript's `===`, by which a missing field is not null.
    Identical(Box<[Self; 2]>),
    OneOf(Box<Self>, Vec<Value>),
    Join(Box<[Self; 2]>),
    Remainder(Box<[Self; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variable {
    Key,
    Value,
    KeySchema,
    ValueSchema,
    Topic,
    Header,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    StartsWith,
    EndsWith,
    Contains,
    ContainsKey,
    Equals,
    LowerCase,
    UpperCase,
    Trim,
    Length,
    IsEmpty,
    ToString,
    Schema,
    Name,
    Field,
}

impl Formula {
    /// Whether it gives the same for every record of a table.
    pub fn depends_only_on_table(&self, in_envelope: bool) -> bool {
        self.reads_only(&|variable, path| match (variable, path) {
            (Variable::Value, ["source", "connector" | "name" | "db" | "schema" | "table"]) => {
                in_envelope
            }
            _ => variable == Variable::Topic,
        })
    }

    /// Whether it may read a column that is not in the key.
    pub fn may_read_row(&self) -> bool {
        !self.reads_only(&|variable, path| match variable {
            Variable::Value => matches!(path, ["op" | "__op"] | ["source", ..]),
            _ => variable != Variable::Header,
        })
    }

    /// Whether `allows` holds for each variable that it reads, with the fields that it takes of it.
    fn reads_only(&self, allows: &dyn Fn(Variable, &[&str]) -> bool) -> bool {
        if let Some((variable, path)) = self.path() {
            return allows(variable, &path);
        }
        let all = |parts: &[Self]| parts.iter().all(|part| part.reads_only(allows));
        match self {
            Self::Literal(_) | Self::Variable(_) => true,
            Self::Call(target, _, argument) => {
                target.reads_only(allows) && argument.iter().all(|it| it.reads_only(allows))
            }
            Self::Member(part, _)
            | Self::UnlessNull(part)
            | Self::Matches { text: part, .. }
            | Self::Not(part)
            | Self::OneOf(part, _) => part.reads_only(allows),
            Self::And(parts)
            | Self::Or(parts)
            | Self::Compare(_, parts)
            | Self::Identical(parts)
            | Self::Join(parts)
            | Self::Remainder(parts) => all(&**parts),
            Self::Choice(parts) => all(&**parts),
        }
    }

    fn path(&self) -> Option<(Variable, Vec<&str>)> {
        match self {
            Self::Variable(variable) => Some((*variable, Vec::new())),
            Self::UnlessNull(target) => target.path(),
            Self::Member(target, name) => {
                let (variable, mut path) = target.path()?;
                path.push(name);
                Some((variable, path))
            }
            _ => None,
        }
    }

    /// False only if it cannot give `topic` for a record that is of another topic.
    pub fn may_name(&self, topic: &str) -> bool {
        match self {
            Self::Literal(value) => value == topic,
            Self::Variable(Variable::Topic) => false,
            Self::Choice(parts) => parts[1..].iter().any(|it| it.may_name(topic)),
            Self::Join(parts) => parts[0].may_start(topic) && parts[1].may_end(topic),
            _ => true,
        }
    }

    fn may_start(&self, topic: &str) -> bool {
        match self {
            Self::Literal(Value::String(text)) => topic.starts_with(text),
            Self::Join(parts) => parts[0].may_start(topic),
            _ => true,
        }
    }

    fn may_end(&self, topic: &str) -> bool {
        !matches!(self, Self::Literal(Value::String(text)) if !topic.ends_with(text))
    }
}
