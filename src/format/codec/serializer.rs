//! A configured converter, for keys or for values.

use super::avro::{Avro, BareBytes, Subjects, full_name, schema_text};
use super::json::writer::{Json, schema_prefix};
use super::string::writer::JavaString;
use crate::config::{Converter, SubjectStrategy};
use crate::format::plan::program::Program;
use crate::model::Fault;
use crate::transform::{Kind, Node};

/// Starts Confluent's wire format, before the schema's id.
const MAGIC: u8 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Key,
    Value,
}

pub(crate) enum Serializer {
    Avro { subjects: Box<Subjects>, strategy: SubjectStrategy, side: Side },
    Json { schemas: bool },
    String,
}

impl Serializer {
    pub fn new(converter: &Converter, side: Side) -> Self {
        match converter {
            Converter::Avro { registry, auto_register, subjects } => Self::Avro {
                subjects: Box::new(Subjects::new(registry, *auto_register, side == Side::Key)),
                strategy: *subjects,
                side,
            },
            Converter::Json { schemas } => Self::Json { schemas: *schemas },
            Converter::String => Self::String,
        }
    }

    pub fn check_registry(&self) -> Result<(), Fault> {
        match self {
            Self::Avro { subjects, .. } => subjects.registry.check(),
            Self::Json { .. } | Self::String => Ok(()),
        }
    }

    /// For Avro, this asks the registry unless it has been asked about the same schema before.
    pub fn compile(&mut self, topic: &str, root: &Node) -> Result<Program, Fault> {
        let schema = root.schema();
        Ok(match self {
            Self::Avro { subjects, strategy, side } => {
                let subject = match (strategy, side) {
                    (SubjectStrategy::Topic, Side::Key) => format!("{topic}-key"),
                    (SubjectStrategy::Topic, Side::Value) => format!("{topic}-value"),
                    (SubjectStrategy::Record, _) => full_name(&schema),
                    (SubjectStrategy::TopicRecord, _) => format!("{topic}-{}", full_name(&schema)),
                };
                let id = subjects.id(topic, subject, schema_text(&schema))?;
                let compile = match schema.kind {
                    Kind::Bytes if !schema.optional => Program::compile::<BareBytes>,
                    _ => Program::compile::<Avro>,
                };
                compile(root, &[&[MAGIC][..], &id.to_be_bytes()].concat(), b"")
            }
            Self::Json { schemas: true } => {
                Program::compile::<Json>(root, &schema_prefix(&schema), b"}")
            }
            Self::Json { schemas: false } => Program::compile::<Json>(root, b"", b""),
            Self::String => Program::compile::<JavaString>(root, b"", b""),
        }?)
    }
}
