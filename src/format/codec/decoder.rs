//! Reads a key or a value, whichever converter wrote it: field by field, or as JSON.

use std::ops::ControlFlow;

use super::avro::reader::AvroTypes;
use super::json::reader::{self as json, JsonTypes, PLAIN};
use super::logical;
use super::string::reader as struct_text;
use crate::config::{Converter, RegistryConfig, TlsSettings};
use crate::format::{OfflineSchemas, Registry};
use crate::model::{Fault, Halt, Payload, SchemaId};
use crate::runtime::StopHandle;

/// Where Avro schemas are found.
#[derive(Default)]
pub(crate) enum Schemas {
    #[default]
    None,
    /// The connector's converter is not Avro's.
    NotExpected,
    Registry(Registry),
    OfflineSchemas(OfflineSchemas),
}

#[derive(Default)]
pub(crate) struct Decoder {
    schemas: Schemas,
    avro: AvroTypes,
    json: JsonTypes,
    /// `None` for a schema that is not Avro.
    by_id: foldhash::HashMap<SchemaId, Option<u32>>,
}

/// A value that is not null, without the schema or schema id that came with it.
#[derive(Clone, Copy)]
pub(crate) struct Datum<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
}

/// How to read a datum. It means something only to the decoder that gave it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Avro(u32),
    Json(u32),
    Text,
}

impl Kind {
    pub const BYTES: usize = 5;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let (tag, id) = match self {
            Self::Avro(id) => (0, id),
            Self::Json(id) => (1, id),
            Self::Text => (2, 0),
        };
        let [a, b, c, d] = id.to_ne_bytes();
        [tag, a, b, c, d]
    }

    pub fn from_bytes([tag, id @ ..]: [u8; Self::BYTES]) -> Self {
        match tag {
            0 => Self::Avro(u32::from_ne_bytes(id)),
            1 => Self::Json(u32::from_ne_bytes(id)),
            _ => Self::Text,
        }
    }
}

#[derive(Debug)]
pub(crate) enum DecodeError {
    /// This record is at fault. The text never quotes it.
    Malformed(String),
    Registry(Fault),
}

impl DecodeError {
    pub fn unfit(kind: Kind) -> Self {
        Self::Malformed(String::from(match kind {
            Kind::Avro(_) => "it does not fit its schema",
            Kind::Json(_) => "it is not the JSON that was expected",
            Kind::Text => "it is not Avro, JSON or the text that was expected",
        }))
    }
}

impl Decoder {
    pub fn new(schemas: Schemas) -> Self {
        Self { schemas, ..Self::default() }
    }

    /// For what this converter wrote.
    pub fn of(converter: &Converter, stop: &StopHandle) -> Self {
        Self::new(Registry::of(converter, stop).map_or(Schemas::NotExpected, Schemas::Registry))
    }

    /// `url` is that of a registry.
    pub fn at(url: &str, tls: &TlsSettings, stop: &StopHandle) -> Self {
        Self::new(Schemas::Registry(Registry::new(&RegistryConfig::at(url, tls), stop)))
    }

    /// `None` for a null.
    #[inline]
    pub fn open<'a>(
        &mut self,
        payload: impl Into<Payload<'a>>,
    ) -> Result<Option<Datum<'a>>, DecodeError> {
        let payload = payload.into();
        if let Some((id, bytes)) = payload.split() {
            return self.open_avro(id, bytes);
        }
        match payload.bytes {
            None => Ok(None),
            Some([0, ..]) => Err(DecodeError::Malformed("its schema id is cut short".into())),
            Some(bytes) if bytes.starts_with(struct_text::OPENING) => {
                Ok(Some(Datum { kind: Kind::Text, bytes }))
            }
            Some(bytes) => {
                let (id, bytes) = self.json.open(bytes).unwrap_or((PLAIN, bytes));
                Ok((bytes != b"null").then_some(Datum { kind: Kind::Json(id), bytes }))
            }
        }
    }

    /// Gives each field's name and value. A field of text that is null is left out.
    #[inline]
    pub fn fields<'a>(
        &self,
        Datum { kind, bytes }: Datum<'a>,
        mut visit: impl FnMut(&[u8], Option<Datum<'a>>) -> ControlFlow<()>,
    ) -> Result<(), DecodeError> {
        let visited = match kind {
            Kind::Avro(id) => self.avro.fields(id, bytes, |name, value| {
                visit(name, value.map(|(id, bytes)| Datum { kind: Kind::Avro(id), bytes }))
            }),
            Kind::Json(id) => json::members(bytes, |name, bytes| {
                let kind = Kind::Json(self.json.of_field(id, name));
                visit(name, (bytes != b"null").then_some(Datum { kind, bytes }))
            }),
            Kind::Text => {
                struct_text::fields(bytes, |name, bytes| visit(name, Some(Datum { kind, bytes })))
            }
        };
        visited.ok_or_else(|| DecodeError::unfit(kind))
    }

    /// The values of these fields, which are read no further than the last of them.
    #[inline]
    pub fn pick<'a, const N: usize>(
        &self,
        datum: Datum<'a>,
        names: [&str; N],
    ) -> Result<[Option<Datum<'a>>; N], DecodeError> {
        let (mut values, mut left) = ([None; N], N);
        self.fields(datum, |name, value| {
            // Byte by byte, as the names are too short to be worth a call of `memcmp`.
            let is_it = |wanted: &&str| {
                wanted.len() == name.len() && wanted.bytes().zip(name).all(|(a, b)| a == *b)
            };
            if let Some(index) = names.iter().position(is_it) {
                (values[index], left) = (value, left - 1);
            }
            if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(values)
    }

    /// Appends one JSON value, without a line break.
    pub fn write_json(&self, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<(), DecodeError> {
        let Datum { kind, bytes } = datum;
        let written = match kind {
            Kind::Avro(id) => self.avro.write_json(id, bytes, out),
            Kind::Json(PLAIN) => {
                self.json.write_json(PLAIN, bytes, out).or_else(|| logical::write_text(out, bytes))
            }
            Kind::Json(id) => self.json.write_json(id, bytes, out),
            Kind::Text => logical::write_text(out, bytes),
        };
        written.ok_or_else(|| DecodeError::unfit(kind))
    }

    pub fn write_record<'a>(
        &mut self,
        payload: impl Into<Payload<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        match self.open(payload)? {
            Some(datum) => self.write_json(datum, out)?,
            None => out.extend(b"null"),
        }
        Ok(())
    }

    /// As [`write_record`](Self::write_record), but JSON stays as it was sent, with its schema.
    pub fn write_as_sent<'a>(
        &mut self,
        payload: impl Into<Payload<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        let payload = payload.into();
        match payload.bytes.filter(|_| payload.header_id.is_none()) {
            None | Some([0, ..]) => self.write_record(payload, out),
            Some(bytes) => self.write_json(Datum { kind: Kind::Json(PLAIN), bytes }, out),
        }
    }

    /// A string's text, or else the datum's JSON.
    pub fn to_text(&self, datum: Datum<'_>) -> Result<String, DecodeError> {
        let mut json = Vec::new();
        self.write_json(datum, &mut json)?;
        Ok(serde_json::from_slice(&json).unwrap_or_else(|_| String::from_utf8_lossy(&json).into()))
    }

    /// The id of the datum's schema, if that came in a header.
    pub fn header_id(&self, datum: Datum<'_>) -> Option<SchemaId> {
        let Kind::Avro(kind) = datum.kind else { return None };
        // A schema's types follow its root.
        let earlier = self.by_id.iter().filter(|(_, root)| root.is_some_and(|root| root <= kind));
        let (id, _) = earlier.max_by_key(|(_, root)| **root)?;
        Some(*id).filter(|id| !id.placement.is_in_payload())
    }

    fn open_avro<'a>(
        &mut self,
        id: SchemaId,
        mut bytes: &'a [u8],
    ) -> Result<Option<Datum<'a>>, DecodeError> {
        let root = match self.by_id.get(&id) {
            Some(&root) => root,
            None => {
                let (text, counts_lone_bytes) = self.schema(id).map_err(DecodeError::Registry)?;
                let root = self.avro.add(&text, counts_lone_bytes);
                *self.by_id.entry(id).or_insert(root)
            }
        };
        let not_avro = || DecodeError::Malformed(format!("schema {} is not Avro", id.number));
        let root = root.ok_or_else(not_avro)?;
        let unfit = || DecodeError::unfit(Kind::Avro(root));
        let root = self.avro.branch(root, &mut bytes).ok_or_else(unfit)?;
        Ok(root.map(|id| Datum { kind: Kind::Avro(id), bytes }))
    }

    /// Its text, and whether its converter counts lone bytes.
    fn schema(&self, id: SchemaId) -> Result<(String, bool), Fault> {
        match &self.schemas {
            Schemas::Registry(registry) => {
                Ok((registry.schema(id)?, registry.config().api.counts_lone_bytes()))
            }
            Schemas::OfflineSchemas(offline_schemas) => {
                let schema = offline_schemas.get(id.number);
                Ok(schema.map(|it| (it.text, it.counts_lone_bytes)).unwrap_or_default())
            }
            Schemas::None => {
                let cause = "it is Avro, and its schema is in a registry";
                Err(Halt::bad_config(cause, "add --schema-registry URL").into())
            }
            Schemas::NotExpected => {
                let cause = "it is Avro, and the connector's converter is not";
                let remedy = "name the converters that wrote it; if they are in a worker's file, \
                              add --worker-config FILE, or give the connector's name and --worker URL";
                Err(Halt::bad_config(cause, remedy).into())
            }
        }
    }
}

impl Datum<'_> {
    /// Whether this is the string `text`, which is short and needs no escapes.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        match (self.kind, self.bytes) {
            (Kind::Avro(_), [_, bytes @ ..])
            | (Kind::Json(_), [b'"', bytes @ .., b'"'])
            | (Kind::Json(_) | Kind::Text, bytes) => bytes == text.as_bytes(),
            _ => false,
        }
    }
}

/// Decodes what an offline encoder wrote.
pub(crate) struct OfflineDecoder {
    pub offline_schemas: OfflineSchemas,
    decoder: Decoder,
}

impl Default for OfflineDecoder {
    fn default() -> Self {
        let offline_schemas = OfflineSchemas::default();
        let decoder = Decoder::new(Schemas::OfflineSchemas(offline_schemas.clone()));
        Self { offline_schemas, decoder }
    }
}

impl OfflineDecoder {
    /// JSON is given as it was written, with its schema if it has one.
    pub fn decode(&mut self, payload: Option<&[u8]>) -> serde_json::Value {
        let mut json = Vec::new();
        let decoded = self.decoder.write_as_sent(payload, &mut json).ok();
        let decoded = decoded.and_then(|()| serde_json::from_slice(&json).ok());
        decoded.unwrap_or_else(|| String::from_utf8_lossy(payload.unwrap_or_default()).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(payload: &[u8]) -> Result<String, DecodeError> {
        let mut json = Vec::new();
        Decoder::new(Schemas::None).write_record(Some(payload), &mut json)?;
        Ok(String::from_utf8(json).unwrap())
    }

    #[test]
    fn json_keeps_its_digits_and_text_becomes_a_string_on_one_line() {
        let json = decode(b"{\"n\":\r\n 1.000000000000000000000001}").unwrap();
        assert_eq!(json, r#"{"n": 1.000000000000000000000001}"#);
        assert_eq!(decode(b"two\nlines").unwrap(), r#""two\nlines""#);
        assert_eq!(decode(b"").unwrap(), r#""""#);
    }

    #[test]
    fn other_bytes_are_malformed_and_avro_needs_a_registry() {
        for payload in [&b"\xff"[..], b"\0\0\0"] {
            assert!(matches!(decode(payload), Err(DecodeError::Malformed(_))));
        }
        assert!(matches!(decode(b"\0\0\0\0\x01"), Err(DecodeError::Registry(Fault::Halt(_)))));
    }

    #[test]
    fn json_that_carries_its_schema_is_made_readable_by_it() {
        let day = r#"{"type":"int32","name":"io.debezium.time.Date""#;
        let price = r#"{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}"#;
        let fields = format!(
            r#"{{"type":"array","items":{day}}},"field":"days"}},{price},"field":"price"}}"#
        );
        let payload = r#"{"days":[1,null],"price":"BLA=","n":1.50}"#;
        let record =
            format!(r#"{{"schema":{{"type":"struct","fields":[{fields}]}},"payload":{payload}}}"#);
        let readable = r#"{"days":["1970-01-02",null],"price":"12.00","n":1.50}"#;
        assert_eq!(decode(record.as_bytes()).unwrap(), readable);
    }
}
