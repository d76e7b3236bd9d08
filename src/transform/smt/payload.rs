//! Finds the schema of a JSON payload.
//!
//! Payloads are told apart by their outline: JSON with the name of a type in place of each scalar,
//! and one item in each array. There is a plan for each outline.

use serde_json::{Map, Value, json};

use crate::config::Expansion;
use crate::transform::{Kind, Schema};

/// A double holds no more.
const SIGNIFICANT_DIGITS_MAX: usize = 17;
/// Each struct is named by its whole path, so a long key over many objects would fill the memory.
const NAMES_BYTES_MAX: usize = 16 << 20;

/// `None` unless `text` is an object that a struct can hold without loss.
pub(crate) fn outline_payload(text: &str, expansion: Expansion) -> Option<String> {
    let payload = serde_json::from_str(text).ok().filter(Value::is_object)?;
    let outline = numbers_fit(text).then(|| fill_types(outline(&payload)?, expansion))??;
    (names_bytes(&outline, 0) <= NAMES_BYTES_MAX).then(|| outline.to_string())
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

/// Null and `[]` stay as they are, as a sibling in an array may tell their type.
fn outline(value: &Value) -> Option<Value> {
    Some(match value {
        Value::Null => Value::Null,
        Value::Bool(_) => json!("boolean"),
        Value::String(_) => json!("string"),
        Value::Number(number) => match number.as_i64().map(i32::try_from) {
            Some(Ok(_)) => json!("int32"),
            Some(Err(_)) => json!("int64"),
            None => json!("float64"),
        },
        Value::Array(items) if items.is_empty() => json!([]),
        Value::Array(items) => {
            let item =
                items.iter().try_fold(Value::Null, |all, item| merge(all, outline(item)?))?;
            json!([item])
        }
        Value::Object(members) => {
            let outlined = members.iter().map(|(name, member)| Some((name, outline(member)?)));
            outlined.collect::<Option<_>>()?
        }
    })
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
        Value::Null => expansion.keeps_nulls.then(|| json!("bytes")),
        Value::Array(mut items) => match items.pop() {
            Some(item) => Some(json!([fill_types(item, expansion)?])),
            None => expansion.keeps_empty_arrays.then(|| json!(["string"])),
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
fn numbers_fit(text: &str) -> bool {
    let (mut quoted, mut escaped) = (false, false);
    let tokens = text.split(|character: char| {
        quoted ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        quoted || !matches!(character, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    });
    let fits = |number: &str| match number.split(['e', 'E']).next() {
        Some(digits) if digits.len() < number.len() || digits.contains('.') => {
            let significant = digits.trim_matches(['-', '0', '.']).bytes();
            significant.filter(u8::is_ascii_digit).count() <= SIGNIFICANT_DIGITS_MAX
        }
        _ => number.parse::<i64>().is_ok(),
    };
    tokens.filter(|token| !token.is_empty()).all(fits)
}

/// Each struct is named by its path, which starts with `name`.
pub(super) fn payload_schema(outline: &str, name: Option<&str>) -> Option<Schema> {
    Some(schema(&serde_json::from_str(outline).ok()?, name))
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
        _ => match outline.as_str() {
            Some("boolean") => Kind::Boolean,
            Some("int32") => Kind::Int32,
            Some("int64") => Kind::Int64,
            Some("float64") => Kind::Float64,
            Some("bytes") => Kind::Bytes,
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
        let expands = |text: String| outline_payload(&text, expansion).is_some();
        let wide = |count: usize| {
            let objects: Map<_, _> = (0..count).map(|n| (n.to_string(), json!({}))).collect();
            json!({ "k".repeat(1 << 16): objects }).to_string()
        };
        assert!(expands(wide(250)) && !expands(wide(260)));
        let deep = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        assert!(expands(deep(127)) && !expands(deep(128)));
    }
}
