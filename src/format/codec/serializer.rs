//! Chooses the writer for a configured converter, and says what its encoding allows.

use memchr::memmem;

use super::avro::schema::{default_value, full_name, schema_text};
use super::avro::writer::{Avro, BareBytes};
use super::json::reader::{PAYLOAD_OPENING, SCHEMA_OPENING};
use super::json::writer::{Json, NumericJson, schema_prefix};
use super::string::writer::JavaString;
use super::writer::Writer;
use crate::config::{Converter, DecimalFormat, NameAdjustment};
use crate::format::registry::subjects::Subjects;
use crate::model::{Fault, Halt, Header, SchemaId, Side, digest};
use crate::runtime::StopHandle;
use crate::transform::{Constant, Kind, Node, Schema};

/// What a tree is compiled into, once its writer has been chosen.
pub(crate) trait Compiled: Sized {
    /// Every run of the result writes `prefix`, the root's value and `suffix`.
    fn compile<W: Writer>(root: &Node, prefix: &[u8], suffix: &[u8]) -> Result<Self, Halt>;
}

pub(crate) struct Serializer {
    encoding: Encoding,
    side: Side,
    replaces_nulls: bool,
}

enum Encoding {
    Avro(Box<Subjects>),
    Json { schemas: bool, decimals: DecimalFormat },
    String,
}

impl Serializer {
    /// `stop` ends a wait for the registry.
    pub fn new(converter: &Converter, side: Side, stop: &StopHandle) -> Self {
        let encoding = match *converter {
            Converter::Avro(ref avro) => {
                Encoding::Avro(Box::new(Subjects::new(avro, side == Side::Key, stop)))
            }
            Converter::Json { schemas, decimals, .. } => Encoding::Json { schemas, decimals },
            Converter::String => Encoding::String,
        };
        Self { encoding, side, replaces_nulls: converter.replaces_nulls() }
    }

    /// Also gives the headers that say how to read the result. For Avro, this asks the registry
    /// unless it has been asked about the same schema before.
    pub fn compile<P: Compiled>(
        &mut self,
        topic: &str,
        root: &Node,
    ) -> Result<(P, Vec<Header>), Fault> {
        let replaced = self.replaces_nulls.then(|| root.clone().with_defaults_for_nulls());
        let root = replaced.as_ref().unwrap_or(root);
        let (schema, mut headers) = (root.schema(), Vec::new());
        let compiled = match self.encoding {
            Encoding::Avro(ref mut subjects) => {
                let text = schema_text(&schema, subjects.config.has_metadata);
                let id = subjects.id(topic, &full_name(&schema), text)?;
                let is_bare = !schema.optional && !subjects.config.registry.api.counts_lone_bytes();
                let compile = match schema.kind {
                    Kind::Bytes if is_bare => P::compile::<BareBytes>,
                    _ => P::compile::<Avro>,
                };
                headers = id.headers(self.side);
                compile(root, &id.prefix(), b"")
            }
            Encoding::Json { schemas, decimals: DecimalFormat::Base64 } => {
                compile_json::<P, Json>(root, schemas)
            }
            Encoding::Json { schemas, decimals: DecimalFormat::Numeric } => {
                compile_json::<P, NumericJson>(root, schemas)
            }
            Encoding::String => P::compile::<JavaString>(root, b"", b""),
        };
        Ok((compiled?, headers))
    }

    /// `None` if the encoding uses no registry.
    pub fn subjects(&mut self) -> Option<&mut Subjects> {
        if let Encoding::Avro(subjects) = &mut self.encoding { Some(subjects) } else { None }
    }

    /// Whether anything is written for a null that has a schema.
    pub fn writes_null(&self) -> bool {
        matches!(self.encoding, Encoding::Json { .. })
    }
}

fn compile_json<P: Compiled, W: Writer>(root: &Node, with_schema: bool) -> Result<P, Halt> {
    match with_schema {
        true => P::compile::<W>(root, &schema_prefix::<W>(&root.schema())?, b"}"),
        false => P::compile::<W>(root, b"", b""),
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
pub(crate) fn key_digest(converter: &Converter, key: &[u8]) -> u64 {
    let value = match SchemaId::split(key) {
        // Such a key may start with any bytes.
        _ if converter.has_id_in_header() => key,
        Some((_, value)) => value,
        _ if key.starts_with(SCHEMA_OPENING) => {
            &key[memmem::find(key, PAYLOAD_OPENING).unwrap_or(0)..]
        }
        _ => key,
    };
    digest(value, &[])
}
