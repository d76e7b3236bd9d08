//! Walks Avro's bytes beside their schema: to find a record's fields, or to write readable JSON.
//!
//! `replay` and `verify` need only the bytes of each field. So this builds no tree of values, as
//! `apache-avro` does, which would cost more than all else that they do.

use std::collections::HashMap;
use std::ops::ControlFlow;

use serde_json::Value as Json;

use crate::format::codec::logical::{self, write_bytes, write_integer, write_text};
use crate::transform::{DECIMAL, VARIABLE_SCALE_DECIMAL};

const DEPTH_MAX: usize = 64;
/// Items that take no bytes have no other bound.
const EMPTY_ITEMS_MAX: usize = 1024;

/// An index into [`AvroTypes`].
pub(crate) type TypeId = u32;

enum Type {
    Null,
    Boolean,
    /// With the name of the date or time that it stands for.
    Integer(Option<String>),
    Float,
    Double,
    String,
    Bytes {
        size: Option<usize>,
        scale: Option<i64>,
    },
    /// Bytes that are the whole datum, which Confluent's serializers write without a length.
    BareBytes {
        scale: Option<i64>,
    },
    Enum(Vec<String>),
    Array(TypeId),
    Map(TypeId),
    Union(Vec<TypeId>),
    Record {
        fields: Vec<Field>,
        is_decimal: bool,
    },
}

struct Field {
    name: String,
    /// The name as JSON, with its colon.
    label: Vec<u8>,
    id: TypeId,
}

/// The types of every schema that has been added.
#[derive(Default)]
pub(crate) struct AvroTypes(Vec<Type>);

impl AvroTypes {
    /// `None` if the text is no Avro schema.
    pub fn add(&mut self, schema: &str, counts_lone_bytes: bool) -> Option<TypeId> {
        let id = self.compile(&serde_json::from_str(schema).ok()?, "", &mut HashMap::new())?;
        if let Type::Bytes { size: None, scale } = *self.get(id)?
            && !counts_lone_bytes
        {
            *self.0.get_mut(id as usize)? = Type::BareBytes { scale };
        }
        Some(id)
    }

    fn compile(
        &mut self,
        schema: &Json,
        enclosing: &str,
        named: &mut HashMap<String, TypeId>,
    ) -> Option<TypeId> {
        let (id, namespace) = (self.0.len().try_into().ok()?, namespace_of(schema, enclosing));
        let kind = schema.as_str().or(schema["type"].as_str());
        if let Some(&id) = kind.and_then(|k| named.get(&full_name(k, enclosing)).or(named.get(k))) {
            return Some(id);
        }
        // Its place is taken first, as a record can name itself.
        self.0.push(Type::Null);
        if let Some(name) = schema["name"].as_str() {
            named.insert(full_name(name, namespace), id);
        }
        let mut inner = |schema: &Json| self.compile(schema, namespace, named);
        let compiled = match kind {
            None => Type::Union(schema.as_array()?.iter().map(inner).collect::<Option<_>>()?),
            Some("null") => Type::Null,
            Some("boolean") => Type::Boolean,
            Some("int" | "long") => {
                let names = ["connect.name", "logicalType"].map(|key| schema[key].as_str());
                Type::Integer(names.into_iter().flatten().find_map(logical::temporal_name))
            }
            Some("float") => Type::Float,
            Some("double") => Type::Double,
            Some("string") => Type::String,
            Some("bytes" | "fixed") => Type::Bytes {
                size: schema["size"].as_u64().and_then(|size| size.try_into().ok()),
                scale: decimal_scale(schema),
            },
            Some("enum") => Type::Enum(serde_json::from_value(schema["symbols"].clone()).ok()?),
            Some("array") => Type::Array(inner(&schema["items"])?),
            Some("map") => Type::Map(inner(&schema["values"])?),
            Some("record") => {
                let field = |field: &Json| {
                    let label = format!("{}:", field["name"]).into_bytes();
                    let name = field["name"].as_str()?.to_owned();
                    Some(Field { name, label, id: inner(&field["type"])? })
                };
                let fields = schema["fields"].as_array()?.iter().map(field);
                let is_decimal = schema["connect.name"] == VARIABLE_SCALE_DECIMAL;
                Type::Record { fields: fields.collect::<Option<_>>()?, is_decimal }
            }
            Some(_) => return None,
        };
        *self.0.get_mut(id as usize)? = compiled;
        Some(id)
    }

    fn get(&self, id: TypeId) -> Option<&Type> {
        self.0.get(id as usize)
    }

    /// Reads past a union's choice of branch. The inner `None` is a null.
    #[inline(always)]
    pub fn branch(&self, mut id: TypeId, input: &mut &[u8]) -> Option<Option<TypeId>> {
        if let Type::Union(branches) = self.get(id)? {
            id = *branches.get(length(input)?)?;
        }
        Some((!matches!(self.get(id)?, Type::Null)).then_some(id))
    }

    /// Gives each field's name, and unless it is null its type and bytes. Those are the same
    /// whether the field is optional or not. `None` if this is no record, or it is damaged.
    #[inline]
    pub fn fields<'a>(
        &self,
        id: TypeId,
        mut input: &'a [u8],
        mut visit: impl FnMut(&[u8], Option<(TypeId, &'a [u8])>) -> ControlFlow<()>,
    ) -> Option<()> {
        let Type::Record { fields, .. } = self.get(id)? else { return None };
        for field in fields {
            let id = self.branch(field.id, &mut input)?;
            let start = input;
            id.map_or(Some(()), |id| self.skip(id, &mut input, 0))?;
            let bytes = start.get(..start.len() - input.len())?;
            if visit(field.name.as_bytes(), id.map(|id| (id, bytes))).is_break() {
                return Some(());
            }
        }
        input.is_empty().then_some(())
    }

    /// Most values have no parts, and are passed without a call.
    #[inline(always)]
    fn skip(&self, id: TypeId, input: &mut &[u8], depth: usize) -> Option<()> {
        match self.get(id)? {
            Type::Null => {}
            Type::Boolean => _ = take(input, 1)?,
            Type::Integer(_) | Type::Enum(_) => _ = long(input)?,
            Type::Float => _ = take(input, 4)?,
            Type::Double => _ = take(input, 8)?,
            Type::String | Type::Bytes { size: None, .. } => _ = bytes(input)?,
            Type::Bytes { size: Some(size), .. } => _ = take(input, *size)?,
            Type::BareBytes { .. } => *input = &[],
            compound => *input = self.after_parts(compound, input, depth + 1)?,
        }
        Some(())
    }

    /// What is left of `input` after a value that has parts.
    fn after_parts<'a>(&self, kind: &Type, mut input: &'a [u8], depth: usize) -> Option<&'a [u8]> {
        let (input, depth) = (&mut input, Some(depth).filter(|&depth| depth < DEPTH_MAX)?);
        match kind {
            Type::Array(item) => items(input, |input| self.skip(*item, input, depth))?,
            Type::Map(item) => {
                items(input, |input| bytes(input).and_then(|_| self.skip(*item, input, depth)))?;
            }
            Type::Union(branches) => self.skip(*branches.get(length(input)?)?, input, depth)?,
            Type::Record { fields, .. } => {
                for field in fields {
                    if let Some(id) = self.branch(field.id, input)? {
                        self.skip(id, input, depth)?;
                    }
                }
            }
            _ => return None,
        }
        Some(input)
    }

    /// `None` unless `input` is exactly one value.
    pub fn write_json(&self, id: TypeId, mut input: &[u8], out: &mut Vec<u8>) -> Option<()> {
        self.write(id, &mut input, out, 0)?;
        input.is_empty().then_some(())
    }

    fn write(&self, id: TypeId, input: &mut &[u8], out: &mut Vec<u8>, depth: usize) -> Option<()> {
        let depth = Some(depth + 1).filter(|&depth| depth < DEPTH_MAX)?;
        match self.get(id)? {
            Type::Null => out.extend(b"null"),
            Type::Boolean => {
                out.extend(if take(input, 1)? == [0] { "false" } else { "true" }.bytes())
            }
            Type::Integer(meaning) => write_integer(out, long(input)?, meaning.as_deref()),
            Type::Float => write_float(out, f32::from_le_bytes(take(input, 4)?.try_into().ok()?))?,
            Type::Double => write_float(out, f64::from_le_bytes(take(input, 8)?.try_into().ok()?))?,
            Type::String => write_text(out, bytes(input)?)?,
            Type::Bytes { size: Some(size), scale } => {
                write_bytes(out, take(input, *size)?, *scale)
            }
            Type::Bytes { size: None, scale } => write_bytes(out, bytes(input)?, *scale),
            Type::BareBytes { scale } => write_bytes(out, std::mem::take(input), *scale),
            Type::Enum(symbols) => write_text(out, symbols.get(length(input)?)?.as_bytes())?,
            Type::Union(branches) => {
                self.write(*branches.get(length(input)?)?, input, out, depth)?
            }
            Type::Record { is_decimal: true, .. } => {
                let scale = long(input)?;
                write_text(out, logical::decimal(bytes(input)?, scale)?.as_bytes())?;
            }
            Type::Record { fields, .. } => {
                out.push(b'{');
                for field in fields {
                    out.extend_from_slice(&field.label);
                    self.write(field.id, input, out, depth)?;
                    out.push(b',');
                }
                logical::close(out, b'}');
            }
            collection @ (Type::Array(item) | Type::Map(item)) => {
                let is_map = matches!(collection, Type::Map(_));
                out.push(if is_map { b'{' } else { b'[' });
                items(input, |input| {
                    if is_map {
                        write_text(out, bytes(input)?)?;
                        out.push(b':');
                    }
                    self.write(*item, input, out, depth).map(|()| out.push(b','))
                })?;
                logical::close(out, if is_map { b'}' } else { b']' });
            }
        }
        Some(())
    }
}

#[inline(always)]
fn long(input: &mut &[u8]) -> Option<i64> {
    let mut byte = *input.split_off_first()?;
    let (mut zigzag, mut shift) = (u64::from(byte & 0x7F), 7);
    while byte >= 0x80 {
        byte = *input.split_off_first()?;
        zigzag |= u64::from(byte & 0x7F).checked_shl(shift)?;
        shift += 7;
    }
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

#[inline(always)]
fn length(input: &mut &[u8]) -> Option<usize> {
    long(input)?.try_into().ok()
}

#[inline]
fn take<'a>(input: &mut &'a [u8], length: usize) -> Option<&'a [u8]> {
    input.split_off(..length)
}

#[inline(always)]
fn bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    length(input).and_then(|length| take(input, length))
}

fn items(input: &mut &[u8], mut item: impl FnMut(&mut &[u8]) -> Option<()>) -> Option<()> {
    let mut left = input.len() + EMPTY_ITEMS_MAX;
    loop {
        let count = match long(input)? {
            0 => return Some(()),
            // The block's size follows.
            count @ ..0 => long(input).and(usize::try_from(count.unsigned_abs()).ok())?,
            count => usize::try_from(count).ok()?,
        };
        left = left.checked_sub(count)?;
        (0..count).try_for_each(|_| item(input))?;
    }
}

/// JSON has no number for NaN and the infinities.
fn write_float<F>(out: &mut Vec<u8>, number: F) -> Option<()>
where
    F: Copy + Into<f64> + serde::Serialize,
{
    match number.into() {
        f64::INFINITY => write_text(out, b"Infinity"),
        f64::NEG_INFINITY => write_text(out, b"-Infinity"),
        wide if wide.is_nan() => write_text(out, b"NaN"),
        _ => serde_json::to_writer(out, &number).ok(),
    }
}

fn decimal_scale(schema: &Json) -> Option<i64> {
    if schema["connect.name"] == DECIMAL
        && let Some(scale) = schema["connect.parameters"]["scale"].as_str()
    {
        return scale.parse().ok();
    }
    (schema["logicalType"] == "decimal").then(|| schema["scale"].as_i64().unwrap_or(0))
}

fn namespace_of<'a>(schema: &'a Json, enclosing: &'a str) -> &'a str {
    let in_name = schema["name"].as_str().and_then(|name| Some(name.rsplit_once('.')?.0));
    in_name.or(schema["namespace"].as_str()).unwrap_or(enclosing)
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn decode(schema: Json, datum: &[u8]) -> Option<Json> {
        let (mut types, mut json) = (AvroTypes::default(), Vec::new());
        let root = types.add(&schema.to_string(), false).unwrap();
        types.write_json(root, datum, &mut json)?;
        Some(serde_json::from_slice(&json).unwrap())
    }

    #[test]
    fn bytes_that_are_the_whole_datum_have_no_length() {
        assert_eq!(decode(json!("bytes"), b"ab").unwrap(), "YWI=");
        assert_eq!(decode(json!(["null", "bytes"]), b"\x02\x04ab").unwrap(), "YWI=");
    }

    #[test]
    fn a_record_that_is_named_again_keeps_the_meaning_of_its_fields() {
        let row = json!({"type": "record", "name": "Value", "fields": [
            {"name": "day", "type": {"type": "int", "connect.name": "io.debezium.time.Date"}},
            {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "scale": 2, "precision": 4}},
        ]});
        let envelope = json!({"type": "record", "name": "Envelope", "namespace": "shop.t", "fields": [
            {"name": "before", "type": ["null", row], "default": null},
            {"name": "after", "type": ["null", "Value"], "default": null},
        ]});
        let datum = [0, 2, 4, 2, 0xFF];
        let after = json!({"day": "1970-01-03", "price": "-0.01"});
        assert_eq!(decode(envelope.clone(), &datum), Some(json!({"before": null, "after": after})));
        for length in 0..datum.len() {
            assert_eq!(decode(envelope.clone(), &datum[..length]), None, "{length} bytes");
        }
        assert_eq!(decode(envelope, &[0, 0, 0]), None);
    }

    #[test]
    fn values_that_json_lacks_become_text() {
        let decimal = json!({"type": "record", "name": "D", "connect.name": VARIABLE_SCALE_DECIMAL,
            "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]});
        let decimals = json!({"type": "array", "items": decimal});
        assert_eq!(decode(decimals, &[2, 2, 2, 15, 0]), Some(json!(["1.5"])));
        assert_eq!(decode(json!("bytes"), &[0xFF]), Some(json!("/w==")));
        assert_eq!(decode(json!("double"), &f64::NAN.to_le_bytes()), Some(json!("NaN")));
        assert_eq!(decode(json!("float"), &0.1_f32.to_le_bytes()), Some(json!(0.1)));
    }

    #[test]
    fn damaged_lengths_and_endless_nesting_are_refused() {
        let nulls = json!({"type": "array", "items": "null"});
        assert_eq!(decode(nulls, &[0xFE, 0xFF, 0xFF, 0xFF, 0x7F, 0]), None);
        assert_eq!(decode(json!("string"), &[1]), None);
        let endless =
            json!({"type": "record", "name": "R", "fields": [{"name": "r", "type": "R"}]});
        assert_eq!(decode(endless, &[]), None);
    }

    #[test]
    fn a_block_may_give_its_size() {
        let map = json!({"type": "map", "values": "int"});
        assert_eq!(decode(map, &[1, 6, 2, b'a', 4, 0]), Some(json!({"a": 2})));
    }
}
