//! JSON, byte for byte as Connect's converter writes it, since a key's bytes pick its partition.

use std::fmt::{Debug, UpperExp};
use std::io::Write;

use base64::prelude::BASE64_STANDARD;

use super::reader::{PAYLOAD_OPENING, SCHEMA_OPENING};
use crate::format::codec::constant::write_constant;
use crate::format::codec::java_text::{append_base64, append_decimal, append_java_float};
use crate::format::codec::writer::{Collection, Nullability, Writer};
use crate::model::Halt;
use crate::transform::{Kind, Schema};

pub(crate) type Json = JsonWriter<false, false>;
/// Under `decimal.format=NUMERIC`.
pub(crate) type NumericJson = JsonWriter<false, true>;
/// The form of a struct in a header: a decimal is a number, and only `"` and `\` are escaped.
pub(crate) type HeaderJson = JsonWriter<true, true>;

pub(crate) struct JsonWriter<const IN_HEADER: bool, const NUMERIC: bool>;

impl<const IN_HEADER: bool, const NUMERIC: bool> Writer for JsonWriter<IN_HEADER, NUMERIC> {
    fn null(out: &mut Vec<u8>, _: Nullability) {
        out.extend_from_slice(b"null");
    }

    fn boolean(out: &mut Vec<u8>, value: bool) {
        out.extend_from_slice(if value { b"true" } else { b"false" });
    }

    fn integer(out: &mut Vec<u8>, value: i64) {
        out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }

    fn float(out: &mut Vec<u8>, value: f32) {
        write_number(out, value);
    }

    fn double(out: &mut Vec<u8>, value: f64) {
        write_number(out, value);
    }

    fn string(out: &mut Vec<u8>, mut text: &[u8]) {
        out.push(b'"');
        let needs_escape = |&byte: &u8| {
            (byte == b'"') | (byte == b'\\') | (!IN_HEADER & !(0x20..0xF0).contains(&byte))
        };
        while let Some(index) = find(text, needs_escape) {
            let (plain, rest) = text.split_at(index);
            out.extend_from_slice(plain);
            text = match rest {
                [b'"', rest @ ..] => {
                    out.extend_from_slice(b"\\\"");
                    rest
                }
                _ => escape_first(out, rest),
            };
        }
        out.extend_from_slice(text);
        out.push(b'"');
    }

    fn bytes(out: &mut Vec<u8>, bytes: &[u8]) {
        out.push(b'"');
        append_base64(out, bytes, &BASE64_STANDARD);
        out.push(b'"');
    }

    fn decimal(out: &mut Vec<u8>, unscaled: &[u8], scale: u16) {
        if NUMERIC { append_decimal(out, unscaled, scale) } else { Self::bytes(out, unscaled) }
    }

    fn open_struct(out: &mut Vec<u8>) {
        out.push(b'{');
    }

    fn open_field(out: &mut Vec<u8>, name: &str) {
        Self::string(out, name.as_bytes());
        out.push(b':');
    }

    fn open_collection(out: &mut Vec<u8>, collection: Collection) {
        out.push(if collection == Collection::Map { b'{' } else { b'[' });
    }

    fn open_item(out: &mut Vec<u8>, collection: Collection) {
        out.extend((collection == Collection::Pairs).then_some(b'['));
    }

    fn close_key(out: &mut Vec<u8>, collection: Collection) {
        out.push(if collection == Collection::Map { b':' } else { b',' });
    }

    fn close_item(out: &mut Vec<u8>, collection: Collection) {
        out.extend((collection == Collection::Pairs).then_some(b']'));
        out.push(b',');
    }

    fn close_collection(out: &mut Vec<u8>, collection: Collection, _: usize, count: usize) {
        out.pop_if(|_| count > 0);
        out.push(if collection == Collection::Map { b'}' } else { b']' });
    }
}

/// `position`, but a block at a time and with no branch in it, so that it compiles to vector code.
#[inline]
fn find(text: &[u8], is_wanted: impl Fn(&u8) -> bool) -> Option<usize> {
    let lacks_it = |block: &&[u8; 16]| !block.iter().fold(false, |any, it| any | is_wanted(it));
    let skipped = 16 * text.as_chunks().0.iter().take_while(lacks_it).count();
    Some(skipped + text[skipped..].iter().position(&is_wanted)?)
}

/// Escapes the first character of `text`, unless it is a quote, and gives the rest.
#[cold]
fn escape_first<'a>(out: &mut Vec<u8>, text: &'a [u8]) -> &'a [u8] {
    let width = if text.first().is_some_and(u8::is_ascii) { 1 } else { 4 };
    let (first, rest) = text.split_at(width.min(text.len()));
    match first {
        b"\\" => out.extend_from_slice(b"\\\\"),
        b"\x08" => out.extend_from_slice(b"\\b"),
        b"\t" => out.extend_from_slice(b"\\t"),
        b"\n" => out.extend_from_slice(b"\\n"),
        b"\x0C" => out.extend_from_slice(b"\\f"),
        b"\r" => out.extend_from_slice(b"\\r"),
        _ => {
            for unit in String::from_utf8_lossy(first).encode_utf16() {
                // Writing to a vector cannot fail.
                let _ = write!(out, "\\u{unit:04X}");
            }
        }
    }
    rest
}

/// JSON has no NaN or infinity, so those are strings.
fn write_number<F: Copy + Debug + UpperExp + Into<f64>>(out: &mut Vec<u8>, value: F) {
    let quote = (!value.into().is_finite()).then_some(b'"');
    out.extend(quote);
    append_java_float(out, value);
    out.extend(quote);
}

/// What comes before the payload when `schemas.enable` is set. A `}` follows the payload.
pub(crate) fn schema_prefix<W: Writer>(schema: &Schema) -> Result<Vec<u8>, Halt> {
    let mut out = SCHEMA_OPENING.to_vec();
    describe::<W>(&mut out, schema, None)?;
    out.extend_from_slice(PAYLOAD_OPENING);
    Ok(out)
}

fn describe<W: Writer>(
    out: &mut Vec<u8>,
    schema: &Schema,
    field: Option<&str>,
) -> Result<(), Halt> {
    const REQUIRED: Nullability = Nullability::Required;
    let text = |out: &mut _, name: &str, text: Option<&str>| {
        if let Some(text) = text {
            W::field(out, name, REQUIRED, |out| W::string(out, text.as_bytes()));
        }
    };
    let part = |out: &mut _, name, part| {
        W::field(out, name, REQUIRED, |out| describe::<W>(out, part, None))
    };
    W::open_struct(out);
    text(out, "type", Some(type_name(&schema.kind)));
    match &schema.kind {
        Kind::Array(item) => part(out, "items", item)?,
        Kind::Map(key, value) => {
            part(out, "keys", key).and_then(|()| part(out, "values", value))?
        }
        Kind::Struct(fields) => W::field(out, "fields", REQUIRED, |out| {
            W::collection(out, Collection::Array, fields, |out, (name, field)| {
                describe::<W>(out, field, Some(name))
            })
        })?,
        _ => {}
    }
    W::field(out, "optional", REQUIRED, |out| W::boolean(out, schema.optional));
    text(out, "name", schema.name.as_deref());
    if let Some(version) = schema.version {
        W::field(out, "version", REQUIRED, |out| W::integer(out, version.into()));
    }
    text(out, "doc", schema.doc.as_deref());
    if !schema.parameters.is_empty() {
        W::field(out, "parameters", REQUIRED, |out| {
            W::open_struct(out);
            schema.parameters.iter().for_each(|(name, value)| text(out, name, Some(value)));
            W::close_struct(out);
        });
    }
    if let Some(default) = &schema.default {
        write_constant::<W>(out, Some("default"), schema, default)?;
    }
    text(out, "field", field);
    W::close_struct(out);
    Ok(())
}

fn type_name(kind: &Kind) -> &'static str {
    match kind {
        Kind::Boolean => "boolean",
        Kind::Int8 => "int8",
        Kind::Int16 => "int16",
        Kind::Int32 => "int32",
        Kind::Int64 => "int64",
        Kind::Float32 => "float",
        Kind::Float64 => "double",
        Kind::String => "string",
        Kind::Bytes => "bytes",
        Kind::Array(_) => "array",
        Kind::Map(..) => "map",
        Kind::Struct(_) => "struct",
    }
}
