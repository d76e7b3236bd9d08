//! Finds the schema of a JSON payload.
//!
//! Payloads are told apart by their outline: JSON with the number of a type in place of each scalar,
//! and one item in each array. There is a plan for each outline.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, json};

use crate::config::Expansion;
use crate::transform::{Kind, Schema};

/// A double holds no more.
const SIGNIFICANT_DIGITS_MAX: usize = 17;
/// Each struct is named by its whole path, so a long key over many objects would fill the memory.
const NAMES_BYTES_MAX: usize = 16 << 20;

const BOOLEAN: u8 = 1;
const INT32: u8 = 2;
const INT64: u8 = 3;
const FLOAT64: u8 = 4;
const STRING: u8 = 5;
const BYTES: u8 = 6;

/// A JSON string, which is copied only if it has an escape.
#[derive(Deserialize, PartialEq, Eq, Hash)]
pub(crate) struct JsonText<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Appends the outline. `None` unless `text` is an object that a struct can hold without loss.
pub(crate) fn outline_payload(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let (start, mut parser) = (out.len(), serde_json::Deserializer::from_str(text));
    Outliner(out).deserialize(&mut parser).and_then(|()| parser.end()).ok()?;
    (out[start] == b'{' && numbers_fit(text.as_bytes())).then_some(())
}

/// Writes an outline while parsing, as this runs for each event and a tree costs several times more.
/// Null and `[]` stay as they are, as a sibling in an array may tell their type.
struct Outliner<'a>(&'a mut Vec<u8>);

impl Outliner<'_> {
    fn scalar<E>(self, kind: u8) -> Result<(), E> {
        self.0.push(b'0' + kind);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Outliner<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Outliner<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.0.extend_from_slice(b"null");
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        self.scalar(BOOLEAN)
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.scalar(if i32::try_from(number).is_ok() { INT32 } else { INT64 })
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.scalar(if i32::try_from(number).is_ok() { INT32 } else { INT64 })
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.scalar(FLOAT64)
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        self.scalar(STRING)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        while let Some(JsonText(name)) = members.next_key()? {
            match name {
                // It had no escape, and so needs none.
                Cow::Borrowed(name) => {
                    self.0.push(b'"');
                    self.0.extend_from_slice(name.as_bytes());
                    self.0.push(b'"');
                }
                name => serde_json::to_writer(&mut *self.0, &name).map_err(Error::custom)?,
            }
            self.0.push(b':');
            members.next_value_seed(Outliner(self.0))?;
            self.0.push(b',');
        }
        self.0.pop_if(|last| *last == b',');
        self.0.push(b'}');
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (out, mut merged) = (self.0, None);
        out.push(b'[');
        let start = out.len();
        items.next_element_seed(Outliner(out))?;
        let end = out.len();
        while end > start && items.next_element_seed(Outliner(out))?.is_some() {
            let (first, item) = out[start..].split_at(end - start);
            if first != item {
                let parse = |outline| serde_json::from_slice(outline).map_err(A::Error::custom);
                let all = merge(merged.map_or_else(|| parse(first), Ok)?, parse(item)?);
                merged = Some(all.ok_or_else(|| A::Error::custom("items of different types"))?);
            }
            out.truncate(end);
        }
        if let Some(merged) = merged {
            out.truncate(start);
            serde_json::to_writer(&mut *out, &merged).map_err(Error::custom)?;
        }
        out.push(b']');
        Ok(())
    }
}

fn names_bytes(outline: &Value, path_bytes: usize) -> usize {
    match outline {
        Value::Object(members) => {
            let inner =
                members.iter().map(|(name, it)| names_bytes(it, path_bytes + 1 + name.len()));
            path_bytes + inner.sum::<usize>()
        }
        Value::Array(_) => names_bytes(&outline[0], path_bytes),
        _ => 0,
    }
}

/// An outline that holds the values of both.
fn merge(earlier: Value, later: Value) -> Option<Value> {
    match (earlier, later) {
        (Value::Null, only) | (only, Value::Null) => Some(only),
        (Value::Object(mut earlier), Value::Object(later)) => {
            for (name, member) in later {
                let slot = earlier.entry(name).or_insert(Value::Null);
                *slot = merge(slot.take(), member)?;
            }
            Some(Value::Object(earlier))
        }
        (Value::Array(mut earlier), Value::Array(mut later)) => {
            match (earlier.pop(), later.pop()) {
                (Some(earlier), Some(later)) => Some(json!([merge(earlier, later)?])),
                (earlier, later) => Some(earlier.or(later).into_iter().collect()),
            }
        }
        (earlier, later) => (earlier == later).then_some(later),
    }
}

/// Gives a type to what still has none, or leaves it out. An array's item cannot be left out.
fn fill_types(outline: Value, expansion: Expansion) -> Option<Value> {
    match outline {
        Value::Null => expansion.keeps_nulls.then(|| json!(BYTES)),
        Value::Array(mut items) => match items.pop() {
            Some(item) => Some(json!([fill_types(item, expansion)?])),
            None => expansion.keeps_empty_arrays.then(|| json!([STRING])),
        },
        Value::Object(members) => {
            let mut kept = Map::new();
            for (name, member) in members {
                let is_empty = member.is_null() || member.as_array().is_some_and(Vec::is_empty);
                match fill_types(member, expansion) {
                    None if is_empty => {}
                    settled => _ = kept.insert(name, settled?),
                }
            }
            Some(Value::Object(kept))
        }
        scalar => Some(scalar),
    }
}

/// Whether each number in valid JSON fits an int64 or a double. The parser would round it.
fn numbers_fit(mut text: &[u8]) -> bool {
    let is_numeric = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    // A number that may not fit covers one of these blocks.
    let mut blocks = text.chunks_exact(SIGNIFICANT_DIGITS_MAX.div_ceil(2));
    if !blocks.any(|block| block.iter().all(is_numeric)) {
        return true;
    }
    while let Some(start) = text.iter().position(|it| matches!(it, b'"' | b'-' | b'0'..=b'9')) {
        if text[start] == b'"' {
            text = after_string(&text[start + 1..]);
            continue;
        }
        let length = text[start..].iter().take_while(|it| is_numeric(it)).count();
        let number;
        (number, text) = text[start..].split_at(length);
        if length > SIGNIFICANT_DIGITS_MAX && !str::from_utf8(number).is_ok_and(number_fits) {
            return false;
        }
    }
    true
}

fn after_string(mut text: &[u8]) -> &[u8] {
    while let Some(index) = memchr::memchr2(b'"', b'\\', text) {
        if text[index] == b'"' {
            return &text[index + 1..];
        }
        text = text.get(index + 2..).unwrap_or_default();
    }
    &[]
}

fn number_fits(number: &str) -> bool {
    match number.split(['e', 'E']).next() {
        Some(digits) if digits.len() < number.len() || digits.contains('.') => {
            let significant = digits.trim_matches(['-', '0', '.']).bytes();
            significant.filter(u8::is_ascii_digit).count() <= SIGNIFICANT_DIGITS_MAX
        }
        _ => number.parse::<i64>().is_ok(),
    }
}

/// Each struct is named by its path, which starts with `name`. `None` if no struct will do.
pub(super) fn payload_schema(
    outline: &[u8],
    expansion: Expansion,
    name: Option<&str>,
) -> Option<Schema> {
    let outline = fill_types(serde_json::from_slice(outline).ok()?, expansion)?;
    (names_bytes(&outline, 0) <= NAMES_BYTES_MAX).then(|| schema(&outline, name))
}

pub(super) fn schema_of_payload(text: &str, expansion: Expansion) -> Option<Schema> {
    let mut outline = Vec::new();
    outline_payload(text, &mut outline)?;
    payload_schema(&outline, expansion, None)
}

fn schema(outline: &Value, name: Option<&str>) -> Schema {
    match outline {
        Value::Object(members) => {
            let path =
                |field: &str| name.map_or(field.to_owned(), |name| format!("{name}.{field}"));
            let fields = members.iter().map(|(field, it)| (field, schema(it, Some(&path(field)))));
            Schema { name: name.map(str::to_owned), ..Kind::fields(fields).optional() }
        }
        Value::Array(_) => Kind::array(schema(&outline[0], name)).optional(),
        _ => match outline.as_u64().and_then(|kind| kind.try_into().ok()) {
            Some(BOOLEAN) => Kind::Boolean,
            Some(INT32) => Kind::Int32,
            Some(INT64) => Kind::Int64,
            Some(FLOAT64) => Kind::Float64,
            Some(BYTES) => Kind::Bytes,
            _ => Kind::String,
        }
        .optional(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_whose_schema_would_be_out_of_all_proportion_is_not_expanded() {
        let expansion = Expansion { keeps_nulls: false, keeps_empty_arrays: false };
        let expands = |text: String| schema_of_payload(&text, expansion).is_some();
        let wide = |count: usize| {
            let objects: Map<_, _> = (0..count).map(|n| (n.to_string(), json!({}))).collect();
            json!({ "k".repeat(1 << 16): objects }).to_string()
        };
        assert!(expands(wide(250)) && !expands(wide(260)));
        let deep = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        assert!(expands(deep(127)) && !expands(deep(128)));
    }
}
