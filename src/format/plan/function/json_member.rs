//! Writes a part of a JSON text under a schema, as a rule without building a tree of it.

use std::fmt;
use std::marker::PhantomData;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::FunctionError;
use crate::format::codec::{Collection, Nullability, Writer, write_constant, write_value};
use crate::transform::{Constant, JsonText, Kind, Schema};

const NULL: &str = "null";
/// Among more fields than this, a search for each member that is out of place costs too much.
const SEARCHED_FIELDS_MAX: usize = 256;

/// False, with nothing written, if there is no value at `path`.
pub(super) fn write<W: Writer>(
    json: &str,
    path: &[String],
    schema: &Schema,
    out: &mut Vec<u8>,
) -> Result<bool, FunctionError> {
    let mut json = json.trim_ascii();
    for name in path {
        if !json.starts_with('{') {
            return Ok(false);
        }
        let members: HashMap<JsonText<'_>, &RawValue> = parse(json)?;
        json = members.get(&JsonText(name.into())).map_or(NULL, |member| member.get());
    }
    if json == NULL {
        return Ok(false);
    }
    let (start, mut parser) = (out.len(), serde_json::Deserializer::from_str(json));
    let streamed = Streamed::<W>::new(Place::Root, schema, out).deserialize(&mut parser);
    if streamed.and_then(|()| parser.end()).is_err() {
        out.truncate(start);
        write_value::<W>(out, schema, &parse(json)?).map_err(|_| FunctionError::WrongType)?;
    }
    Ok(true)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, FunctionError> {
    serde_json::from_str(json).map_err(|_| FunctionError::WrongType)
}

/// Writes what [`write_value`] would, while it parses. It fails on an object that has a member
/// twice, or not in the order of the schema, which was made from objects like it.
struct Streamed<'a, W> {
    place: Place<'a>,
    schema: &'a Schema,
    out: &'a mut Vec<u8>,
    writer: PhantomData<W>,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Root,
    Field(&'a str),
    Item,
}

impl<'a, W: Writer> Streamed<'a, W> {
    fn new(place: Place<'a>, schema: &'a Schema, out: &'a mut Vec<u8>) -> Self {
        Self { place, schema, out, writer: PhantomData }
    }

    #[inline]
    fn present<E>(self, value: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        let nullability = Nullability::of(self.schema);
        match self.place {
            Place::Root => value(self.out),
            Place::Field(name) => W::field(self.out, name, nullability, value),
            Place::Item => {
                W::present(self.out, nullability);
                value(self.out)
            }
        }
    }

    fn constant<E: Error>(self, value: impl Into<Constant>) -> Result<(), E> {
        let schema = self.schema;
        self.present(|out| write_value::<W>(out, schema, &value.into()).map_err(E::custom))
    }
}

impl<'de, W: Writer> DeserializeSeed<'de> for Streamed<'_, W> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if let Place::Item = self.place {
            W::open_item(self.out, Collection::Array);
        }
        parser.deserialize_any(self)
    }
}

impl<'de, W: Writer> Visitor<'de> for Streamed<'_, W> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        let name = if let Place::Field(name) = self.place { Some(name) } else { None };
        write_constant::<W>(self.out, name, self.schema, &Constant::Null).map_err(E::custom)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.constant(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.constant(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.constant(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        let Kind::Float64 = self.schema.kind else { return self.constant(value) };
        self.present(|out| {
            W::double(out, value);
            Ok(())
        })
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let Kind::String = self.schema.kind else { return self.constant(text) };
        self.present(|out| {
            W::string(out, text.as_bytes());
            Ok(())
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Kind::Array(item) = &self.schema.kind else { return Err(Error::custom("an array")) };
        self.present(|out| {
            W::open_collection(out, Collection::Array);
            let (start, mut count) = (out.len(), 0);
            while items.next_element_seed(Streamed::<W>::new(Place::Item, item, out))?.is_some() {
                W::close_item(out, Collection::Array);
                count += 1;
            }
            W::close_collection(out, Collection::Array, start, count);
            Ok(())
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Kind::Struct(fields) = &self.schema.kind else { return Err(Error::custom("a map")) };
        let write_absent = |fields: &[(String, Schema)], out: &mut Vec<u8>| {
            fields.iter().try_for_each(|(name, schema)| {
                Streamed::<W>::new(Place::Field(name), schema, out).visit_unit()
            })
        };
        self.present(|out| {
            W::open_struct(out);
            let mut next = 0;
            while let Some(JsonText(name)) = members.next_key()? {
                let index = match fields.get(next) {
                    Some((expected, _)) if *expected == name => Some(next),
                    _ if fields.len() > SEARCHED_FIELDS_MAX => return Err(Error::custom("wide")),
                    _ => fields.iter().position(|(field, _)| *field == name),
                };
                let Some(index) = index else {
                    members.next_value::<IgnoredAny>()?;
                    continue;
                };
                write_absent(fields.get(next..index).ok_or_else(|| Error::custom("order"))?, out)?;
                let (name, schema) = &fields[index];
                members.next_value_seed(Streamed::<W>::new(Place::Field(name), schema, out))?;
                next = index + 1;
            }
            write_absent(&fields[next..], out)?;
            W::close_struct(out);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::codec::Json;

    #[test]
    fn members_in_any_order_give_what_a_tree_of_them_would() {
        let item = Kind::fields([("x", Kind::Int32.optional()), ("y", Kind::Float64.optional())]);
        let schema = Kind::fields([
            ("a", Kind::String.optional()),
            ("b", Kind::array(item.optional()).optional()),
            ("c", Kind::Boolean.optional()),
        ])
        .optional();
        for json in [
            r#"{"a":"\"é","b":[{"x":-1,"y":2},null,{"y":1e-3},{}],"c":true}"#,
            r#" { "left out": null, "b" : [ ], "also": [] } "#,
            r#"{"c":false,"a":"late"}"#,
            r#"{"b":[{"y":0.5,"x":1}]}"#,
            r#"{"a":"first","\u0061":"last"}"#,
            r#"{"a":7,"c":true,"a":null}"#,
        ] {
            let (mut written, mut expected) = (b"before".to_vec(), b"before".to_vec());
            assert!(write::<Json>(json, &[], &schema, &mut written).is_ok_and(|is_there| is_there));
            write_value::<Json>(&mut expected, &schema, &json.parse().unwrap()).unwrap();
            assert_eq!(str::from_utf8(&written), str::from_utf8(&expected));
        }
        assert!(write::<Json>(r#"{"c":"text"}"#, &[], &schema, &mut Vec::new()).is_err());
    }
}
