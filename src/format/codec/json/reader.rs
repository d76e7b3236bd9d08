//! Finds the members of JSON without parsing them, and makes Connect's JSON readable by its schema.

use std::collections::HashMap;
use std::ops::ControlFlow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use crate::format::codec::logical::{self, write_bytes, write_integer};
use crate::transform::{DECIMAL, VARIABLE_SCALE_DECIMAL};

/// An index into [`JsonTypes`].
pub(crate) type TypeId = u32;

/// The type of JSON that has no schema, or is readable as it is.
pub(crate) const PLAIN: TypeId = 0;

pub(crate) const SCHEMA_OPENING: &[u8] = br#"{"schema":"#;
pub(crate) const PAYLOAD_OPENING: &[u8] = br#","payload":"#;
/// Enough for the keys and values of a few tables that share a topic.
const RECENT_PREFIXES_MAX: usize = 8;

enum Type {
    Plain,
    Temporal(String),
    Decimal(i64),
    VariableDecimal,
    Array(TypeId),
    /// The fields that are not plain.
    Struct(Vec<(String, TypeId)>),
}

pub(crate) struct JsonTypes {
    types: Vec<Type>,
    /// By all that comes before a JSON record's payload.
    by_prefix: HashMap<Vec<u8>, u32>,
    recent_prefixes: Vec<(Vec<u8>, u32)>,
}

impl Default for JsonTypes {
    fn default() -> Self {
        Self { types: vec![Type::Plain], by_prefix: HashMap::new(), recent_prefixes: Vec::new() }
    }
}

impl JsonTypes {
    /// The type and the payload of JSON that carries its schema.
    pub fn open<'a>(&mut self, bytes: &'a [u8]) -> Option<(u32, &'a [u8])> {
        let (mut rest, bytes) = (bytes.strip_prefix(SCHEMA_OPENING)?, bytes.strip_suffix(b"}")?);
        let mut recent = self.recent_prefixes.iter();
        if let Some(found) = recent.find_map(|(p, id)| Some((*id, bytes.strip_prefix(&p[..])?))) {
            return Some(found);
        }
        let schema = next_value(&mut rest)?;
        let payload = rest.strip_prefix(PAYLOAD_OPENING)?.strip_suffix(b"}")?;
        let prefix = bytes.get(..bytes.len() - payload.len())?.to_vec();
        let id = match self.by_prefix.get(&prefix) {
            Some(&id) => id,
            None => self.add(&serde_json::from_slice(schema).ok()?),
        };
        self.by_prefix.insert(prefix.clone(), id);
        self.recent_prefixes.insert(0, (prefix, id));
        self.recent_prefixes.truncate(RECENT_PREFIXES_MAX);
        Some((id, payload))
    }

    fn add(&mut self, schema: &Json) -> TypeId {
        let name = schema["name"].as_str().unwrap_or_default();
        let scale = schema["parameters"]["scale"].as_str().and_then(|scale| scale.parse().ok());
        let compiled = match (schema["type"].as_str(), name) {
            (_, VARIABLE_SCALE_DECIMAL) => Some(Type::VariableDecimal),
            (_, DECIMAL) => scale.map(Type::Decimal),
            (Some("array"), _) => {
                Some(self.add(&schema["items"])).filter(|&id| id != PLAIN).map(Type::Array)
            }
            (Some("struct"), _) => {
                let fields = schema["fields"].as_array().into_iter().flatten();
                let fields =
                    fields.filter_map(|f| Some((f["field"].as_str()?.into(), self.add(f))));
                let fields: Vec<_> = fields.filter(|&(_, id)| id != PLAIN).collect();
                (!fields.is_empty()).then_some(Type::Struct(fields))
            }
            _ => logical::temporal_name(name).map(Type::Temporal),
        };
        let Some((compiled, id)) = compiled.zip(self.types.len().try_into().ok()) else {
            return PLAIN;
        };
        self.types.push(compiled);
        id
    }

    /// The type of a member of a struct.
    #[inline]
    pub fn of_field(&self, id: TypeId, name: &[u8]) -> TypeId {
        let Some(Type::Struct(fields)) = self.types.get(id as usize) else { return PLAIN };
        fields.iter().find(|(field, _)| field.as_bytes() == name).map_or(PLAIN, |&(_, id)| id)
    }

    /// Copies what it need not change, so that every number keeps its digits.
    pub fn write_json(&self, id: TypeId, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
        serde_json::from_str::<IgnoredAny>(str::from_utf8(value).ok()?).ok()?;
        self.write(id, value, out)
    }

    fn write(&self, id: TypeId, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let base64 = |text: &[u8]| BASE64_STANDARD.decode(text.get(1..text.len() - 1)?).ok();
        match (self.types.get(id as usize)?, value.first()?) {
            (Type::Temporal(meaning), b'-' | b'0'..=b'9') => {
                write_integer(out, str::from_utf8(value).ok()?.parse().ok()?, Some(meaning));
            }
            (Type::Decimal(scale), b'"') => write_bytes(out, &base64(value)?, Some(*scale)),
            (Type::VariableDecimal, b'{') => {
                let parts: Json = serde_json::from_slice(value).ok()?;
                let unscaled = BASE64_STANDARD.decode(parts["value"].as_str()?).ok()?;
                write_bytes(out, &unscaled, Some(parts["scale"].as_i64()?));
            }
            (Type::Struct(_), b'{') => {
                let mut written = Some(());
                out.push(b'{');
                members(value, |name, member| {
                    for part in [b"\"", name, b"\":"] {
                        out.extend_from_slice(part);
                    }
                    written = written.and(self.write(self.of_field(id, name), member, out));
                    out.push(b',');
                    ControlFlow::Continue(())
                })?;
                written?;
                logical::close(out, b'}');
            }
            (Type::Array(item), b'[') => {
                let mut rest = value.get(1..)?.trim_ascii_start();
                out.push(b'[');
                while !rest.starts_with(b"]") {
                    self.write(*item, next_value(&mut rest)?, out)?;
                    out.push(b',');
                    rest = rest.strip_prefix(b",").unwrap_or(rest);
                }
                logical::close(out, b']');
            }
            // A line break can only be spacing.
            _ if memchr::memchr2(b'\r', b'\n', value).is_some() => {
                out.extend(value.iter().filter(|byte| !b"\r\n".contains(byte)));
            }
            _ => out.extend_from_slice(value),
        }
        Some(())
    }
}

/// Gives each member's name, as it stands between its quotes, and its value. `None` if `object` is
/// not one.
#[inline]
pub(crate) fn members<'a>(
    object: &'a [u8],
    mut visit: impl FnMut(&'a [u8], &'a [u8]) -> ControlFlow<()>,
) -> Option<()> {
    let mut rest = object.trim_ascii_start().strip_prefix(b"{")?.trim_ascii_start();
    while !rest.starts_with(b"}") {
        let name = next_value(&mut rest)?.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        rest = rest.strip_prefix(b":")?;
        if visit(name, next_value(&mut rest)?).is_break() {
            break;
        }
        rest = rest.strip_prefix(b",").unwrap_or(rest);
    }
    Some(())
}

/// Takes one value, and the space around it, off the front of `input`.
fn next_value<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = input.trim_ascii_start();
    let (mut end, mut depth) = (0, 0_usize);
    loop {
        match (text.get(end)?, depth) {
            (b',' | b':' | b'}' | b']', 0) => break,
            (b'{' | b'[', _) => depth += 1,
            (b'}' | b']', _) => depth -= 1,
            (b'"', _) => loop {
                end += 1 + memchr::memchr2(b'"', b'\\', text.get(end + 1..)?)?;
                if text.get(end) == Some(&b'"') {
                    break;
                }
                end += 1;
            },
            _ => {}
        }
        end += 1;
    }
    let (value, rest) = text.split_at_checked(end)?;
    *input = rest;
    Some(value.trim_ascii_end()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_and_quotes_inside_strings_end_nothing() {
        let object = br#"{"a": "x\\", "b\"" : [{"c": "\"}],"}] , "d":null}"#;
        let mut found = Vec::new();
        let all = members(object, |name, value| {
            found.push([name, value].map(|text| str::from_utf8(text).unwrap()));
            ControlFlow::Continue(())
        });
        assert_eq!(all, Some(()));
        assert_eq!(found, [["a", r#""x\\""#], [r#"b\""#, r#"[{"c": "\"}],"}]"#], ["d", "null"]]);
        for length in 0..object.len() {
            assert_eq!(members(&object[..length], |_, _| ControlFlow::Continue(())), None);
        }
    }
}
