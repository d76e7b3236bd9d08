//! JSON, byte for byte as Connect's converter writes it, since a key's bytes pick its partition.

use std::fmt::{Debug, UpperExp};
use std::io::Write;

use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::format::codec::java_text::{append_base64, append_decimal, append_java_float};
use crate::format::codec::writer::{Collection, Nullability, Writer};
use crate::transform::{Kind, Schema};

pub(crate) type Json = JsonWriter<false>;
/// The form of a struct in a header: a decimal is a number, and only `"` and `\` are escaped.
pub(crate) type HeaderJson = JsonWriter<true>;

pub(crate) struct JsonWriter<const IN_HEADER: bool>;

impl<const IN_HEADER: bool> Writer for JsonWriter<IN_HEADER> {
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
        let needs_escape = |&byte: &u8| match byte {
            b'"' | b'\\' => true,
            ..0x20 | 0xF0.. => !IN_HEADER,
            _ => false,
        };
        while let Some(index) = text.iter().position(needs_escape) {
            let (plain, rest) = text.split_at(index);
            out.extend_from_slice(plain);
            text = escape_first(out, rest);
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
        if IN_HEADER { append_decimal(out, unscaled, scale) } else { Self::bytes(out, unscaled) }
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

/// Escapes the first character of `text`, and gives the rest.
fn escape_first<'a>(out: &mut Vec<u8>, text: &'a [u8]) -> &'a [u8] {
    let width = if text.first().is_some_and(u8::is_ascii) { 1 } else { 4 };
    let (first, rest) = text.split_at(width.min(text.len()));
    match first {
        b"\"" => out.extend_from_slice(b"\\\""),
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
pub(crate) fn schema_prefix(schema: &Schema) -> Vec<u8> {
    let mut out = b"{\"schema\":".to_vec();
    write_value(&mut out, &describe(schema));
    out.extend_from_slice(b",\"payload\":");
    out
}

fn describe(schema: &Schema) -> Value {
    let field = |(name, schema): &(String, Schema)| {
        let mut field = describe(schema);
        field["field"] = json!(name);
        field
    };
    let mut json = match &schema.kind {
        Kind::Boolean => json!({"type": "boolean"}),
        Kind::Int8 => json!({"type": "int8"}),
        Kind::Int16 => json!({"type": "int16"}),
        Kind::Int32 => json!({"type": "int32"}),
        Kind::Int64 => json!({"type": "int64"}),
        Kind::Float32 => json!({"type": "float"}),
        Kind::Float64 => json!({"type": "double"}),
        Kind::String => json!({"type": "string"}),
        Kind::Bytes => json!({"type": "bytes"}),
        Kind::Array(item) => json!({"type": "array", "items": describe(item)}),
        Kind::Map(key, value) => {
            json!({"type": "map", "keys": describe(key), "values": describe(value)})
        }
        Kind::Struct(fields) => {
            json!({"type": "struct", "fields": Value::from_iter(fields.iter().map(field))})
        }
    };
    let parameters = schema.parameters.iter().map(|(name, value)| (*name, value.as_str()));
    for (name, value) in [
        ("optional", Some(schema.optional.into())),
        ("name", schema.name.as_deref().map(Value::from)),
        ("version", schema.version.map(Value::from)),
        ("doc", schema.doc.as_deref().map(Value::from)),
        ("parameters", (!schema.parameters.is_empty()).then(|| parameters.collect())),
        ("default", schema.default.clone()),
    ] {
        if let Some(value) = value {
            json[name] = value;
        }
    }
    json
}

/// Unlike `serde_json`, this escapes strings and writes floats as Java does.
fn write_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::String(text) => Json::string(out, text.as_bytes()),
        Value::Number(number) if number.is_f64() => {
            Json::double(out, number.as_f64().unwrap_or_default())
        }
        Value::Array(items) => {
            let Ok(()) = Json::collection(out, Collection::Array, items, |out, item| {
                write_value(out, item);
                Ok::<_, std::convert::Infallible>(())
            });
        }
        Value::Object(members) => {
            Json::open_struct(out);
            for (name, value) in members {
                Json::field(out, name, Nullability::Required, |out| write_value(out, value));
            }
            Json::close_struct(out);
        }
        _ => out.extend_from_slice(value.to_string().as_bytes()),
    }
}
