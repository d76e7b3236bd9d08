//! Chooses the writer for a configured converter, and says what its encoding allows.

use memchr::memmem;

use super::avro::schema::{default_value, full_name, schema_text};
use super::avro::writer::{Avro, BareBytes};
use super::json::reader::{PAYLOAD_OPENING, SCHEMA_OPENING};
use super::json::writer::{Json, schema_prefix};
use super::string::writer::JavaString;
use super::writer::Writer;
use crate::config::{Converter, NameAdjustment};
use crate::format::registry::subjects::Subjects;
use crate::model::{Fault, Halt, digest};
use crate::transform::{Constant, Kind, Node, Schema};

/// Starts Confluent's wire format, before the schema's id. No JSON or text starts with it.
pub(super) const MAGIC_BYTE: u8 = 0;

/// What a tree is compiled into, once its writer has been chosen.
pub(crate) trait Compiled: Sized {
    /// Every run of the result writes `prefix`, the root's value and `suffix`.
    fn compile<W: Writer>(root: &Node, prefix: &[u8], suffix: &[u8]) -> Result<Self, Halt>;
}

pub(crate) enum Serializer {
    Avro(Box<Subjects>),
    Json { schemas: bool },
    String,
}

impl Serializer {
    pub fn new(converter: &Converter, is_for_keys: bool) -> Self {
        match converter {
            Converter::Avro { registry, auto_register, subjects } => Self::Avro(Box::new(
                Subjects::new(registry, *auto_register, *subjects, is_for_keys),
            )),
            Converter::Json { schemas } => Self::Json { schemas: *schemas },
            Converter::String => Self::String,
        }
    }

    /// For Avro, this asks the registry unless it has been asked about the same schema before.
    pub fn compile<P: Compiled>(&mut self, topic: &str, root: &Node) -> Result<P, Fault> {
        let schema = root.schema();
        Ok(match self {
            Self::Avro(subjects) => {
                let id = subjects.id(topic, &full_name(&schema), schema_text(&schema))?;
                let compile = match schema.kind {
                    Kind::Bytes if !schema.optional => P::compile::<BareBytes>,
                    _ => P::compile::<Avro>,
                };
                compile(root, &[&[MAGIC_BYTE][..], &id.to_be_bytes()].concat(), b"")
            }
            Self::Json { schemas: true } => P::compile::<Json>(root, &schema_prefix(&schema), b"}"),
            Self::Json { schemas: false } => P::compile::<Json>(root, b"", b""),
            Self::String => P::compile::<JavaString>(root, b"", b""),
        }?)
    }

    /// `None` if the encoding uses no registry.
    pub fn subjects(&mut self) -> Option<&mut Subjects> {
        if let Self::Avro(subjects) = self { Some(subjects) } else { None }
    }

    /// Whether anything is written for a null that has a schema.
    pub fn writes_null(&self) -> bool {
        matches!(self, Self::Json { .. })
    }
}

/// Whether the encoding's schemas can state this default.
pub(crate) fn can_be_default(converter: &Converter, schema: &Schema, value: &Constant) -> bool {
    !matches!(converter, Converter::Avro { .. }) || default_value(schema, value).is_some()
}

/// What the encoding does to field names, whatever is configured.
pub(crate) fn name_adjustment(converter: &Converter) -> NameAdjustment {
    if let Converter::Avro { .. } = converter { NameAdjustment::Avro } else { NameAdjustment::None }
}

/// A hash of a key's value, whichever schema or schema id comes before it.
pub(crate) fn key_digest(key: &[u8]) -> u64 {
    let value = match key {
        [MAGIC_BYTE, _, _, _, _, value @ ..] => value,
        _ if key.starts_with(SCHEMA_OPENING) => {
            &key[memmem::find(key, PAYLOAD_OPENING).unwrap_or(0)..]
        }
        _ => key,
    };
    digest(value, &[])
}
