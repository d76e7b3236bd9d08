//! Writes values that are known when planning.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::writer::{Collection, Nullability, Writer};
use crate::model::Halt;
use crate::transform::{Constant, DECIMAL, DECIMAL_SCALE, Kind, Schema};

/// Writes a whole field, or with no `name`, a value that stands alone.
pub(crate) fn write_constant<W: Writer>(
    out: &mut Vec<u8>,
    name: Option<&str>,
    schema: &Schema,
    value: &Constant,
) -> Result<(), Halt> {
    let nullability = Nullability::of(schema);
    let value = schema.null_replacement().filter(|_| value.is_null()).unwrap_or(value);
    match (name, value.is_null() && schema.optional) {
        (Some(name), true) => W::null_field(out, name, nullability),
        (None, true) => W::null(out, nullability),
        (Some(name), false) => {
            W::field(out, name, nullability, |out| write_value::<W>(out, schema, value))?
        }
        (None, false) => {
            W::present(out, nullability);
            write_value::<W>(out, schema, value)?;
        }
    }
    Ok(())
}

/// Writes a value that is not null, with nothing around it.
pub(crate) fn write_value<W: Writer>(
    out: &mut Vec<u8>,
    schema: &Schema,
    value: &Constant,
) -> Result<(), Halt> {
    let mismatch = || Halt::internal("a constant does not have its field's type");
    let alone = |out: &mut _, schema, value| write_constant::<W>(out, None, schema, value);
    // NaN and the infinities are strings.
    let number = || value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match (&schema.kind, value) {
        (Kind::Boolean, Constant::Bool(value)) => W::boolean(out, *value),
        (Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64, _) => {
            W::integer(out, value.as_i64().ok_or_else(mismatch)?)
        }
        (Kind::Float32, _) => W::float(out, number().parse().map_err(|_| mismatch())?),
        (Kind::Float64, _) => W::double(out, number().parse().map_err(|_| mismatch())?),
        (Kind::String, Constant::String(text)) => W::string(out, text.as_bytes()),
        (Kind::Bytes, Constant::String(text)) => {
            let bytes = BASE64_STANDARD.decode(text).map_err(|_| mismatch())?;
            match schema.number_parameter(DECIMAL_SCALE).filter(|_| schema.is_named(DECIMAL)) {
                Some(scale) => W::decimal(out, &bytes, scale),
                None => W::bytes(out, &bytes),
            }
        }
        (Kind::Array(item), Constant::Array(items)) => {
            W::collection(out, Collection::Array, items, |out, value| alone(out, item, value))?;
        }
        (Kind::Map(_, item), Constant::Object(entries)) => {
            W::collection(out, Collection::Map, entries, |out, (key, value)| {
                W::string(out, key.as_bytes());
                W::close_key(out, Collection::Map);
                alone(out, item, value)
            })?;
        }
        (Kind::Map(key, item), Constant::Array(pairs)) => {
            W::collection(out, Collection::Pairs, pairs, |out, pair| {
                alone(out, key, &pair[0])?;
                W::close_key(out, Collection::Pairs);
                alone(out, item, &pair[1])
            })?;
        }
        (Kind::Struct(fields), Constant::Object(_)) => {
            W::open_struct(out);
            for (name, field) in fields {
                write_constant::<W>(out, Some(name), field, &value[name])?;
            }
            W::close_struct(out);
        }
        _ => return Err(mismatch()),
    }
    Ok(())
}
