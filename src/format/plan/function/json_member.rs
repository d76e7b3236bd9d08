//! Writes a part of a JSON text under a schema, without building a tree of it.

use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::FunctionError;
use crate::format::codec::{Collection, Nullability, Writer, write_constant, write_value};
use crate::transform::{Constant, JsonText, Kind, Schema};

const NULL: &str = "null";

/// An object's members in their order, each with the text of its value.
struct Members<'a>(Vec<(JsonText<'a>, &'a str)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = object.next_entry::<_, &RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}

impl<'a> Members<'a> {
    /// Of two with one name, the last counts.
    fn by_name(&self) -> HashMap<&str, &'a str> {
        self.0.iter().map(|(name, value)| (&*name.0, *value)).collect()
    }
}

/// False, with nothing written, if there is no value at `path`.
pub(super) fn write<W: Writer>(
    json: &str,
    path: &[String],
    schema: &Schema,
    out: &mut Vec<u8>,
) -> Result<bool, FunctionError> {
    let mut json = json.trim_ascii();
    for name in path {
        json = if json.starts_with('{') {
            member(&parse::<Members<'_>>(json)?.by_name(), name)
        } else {
            NULL
        };
    }
    if json != NULL {
        value::<W>(json, schema, out)?;
    }
    Ok(json != NULL)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, FunctionError> {
    serde_json::from_str(json).map_err(|_| FunctionError::WrongType)
}

fn member<'a>(members: &HashMap<&str, &'a str>, name: &str) -> &'a str {
    members.get(name).copied().unwrap_or(NULL)
}

/// As [`write_constant`].
fn field<W: Writer>(
    name: Option<&str>,
    json: &str,
    schema: &Schema,
    out: &mut Vec<u8>,
) -> Result<(), FunctionError> {
    match name {
        _ if json == NULL => write_constant::<W>(out, name, schema, &Constant::Null)
            .map_err(|_| FunctionError::WrongType),
        Some(name) => {
            W::field(out, name, Nullability::of(schema), |out| value::<W>(json, schema, out))
        }
        None => {
            W::present(out, Nullability::of(schema));
            value::<W>(json, schema, out)
        }
    }
}

/// As [`write_value`], to which it leaves what takes no allocation or is rare.
fn value<W: Writer>(json: &str, schema: &Schema, out: &mut Vec<u8>) -> Result<(), FunctionError> {
    match &schema.kind {
        Kind::Struct(fields) => {
            let members: Members<'_> = parse(json)?;
            // The schema was usually made from members just like these.
            let is_in_order =
                members.0.iter().map(|it| &*it.0.0).eq(fields.iter().map(|it| &*it.0));
            let by_name = (!is_in_order).then(|| members.by_name());
            W::open_struct(out);
            for (index, (name, schema)) in fields.iter().enumerate() {
                let json =
                    by_name.as_ref().map_or_else(|| members.0[index].1, |it| member(it, name));
                field::<W>(Some(name), json, schema, out)?;
            }
            W::close_struct(out);
        }
        Kind::Array(item) => {
            let write = |out: &mut _, it: &RawValue| field::<W>(None, it.get(), item, out);
            W::collection(out, Collection::Array, parse::<Vec<_>>(json)?, write)?;
        }
        Kind::String => W::string(out, parse::<JsonText<'_>>(json)?.0.as_bytes()),
        Kind::Float64 if !json.starts_with('"') => W::double(out, parse(json)?),
        _ => write_value::<W>(out, schema, &parse(json)?).map_err(|_| FunctionError::WrongType)?,
    }
    Ok(())
}
