//! Connect's casts. Where Java would wrap or clamp a number, there is no result.

use std::str::FromStr;

use num_bigint::BigInt;

use super::{Datum, Misfit};
use crate::config::CastType;
use crate::format::codec::string::writer::JavaString;
use crate::format::codec::writer::Writer;

pub(super) fn write<W: Writer>(
    target: CastType,
    input: Datum<'_>,
    text: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<(), Misfit> {
    match target {
        CastType::Int8 => W::integer(out, narrow::<i8>(input)?),
        CastType::Int16 => W::integer(out, narrow::<i16>(input)?),
        CastType::Int32 => W::integer(out, narrow::<i32>(input)?),
        CastType::Int64 => W::integer(out, integer(input)?),
        CastType::Float32 => W::float(out, floating(input, text, |wide| wide as f32)?),
        CastType::Float64 => W::double(out, floating(input, text, |wide| wide)?),
        CastType::Boolean => W::boolean(out, boolean(input)?),
        CastType::String => W::string(out, as_text(input, text)?.as_bytes()),
    }
    Ok(())
}

fn narrow<T: TryFrom<i64> + Into<i64>>(input: Datum<'_>) -> Result<i64, Misfit> {
    T::try_from(integer(input)?).map(T::into).map_err(|_| Misfit::OutOfRange)
}

/// A fraction is cut off.
fn integer(input: Datum<'_>) -> Result<i64, Misfit> {
    const LIMIT: f64 = (1_u64 << 63) as f64;
    match input {
        Datum::Integer(value) => Ok(value),
        Datum::Boolean(value) => Ok(value.into()),
        Datum::Float(value) => integer(Datum::Double(value.into())),
        Datum::Double(value) if (-LIMIT..LIMIT).contains(&value) => Ok(value as i64),
        Datum::Double(value) if value.is_nan() => Err(Misfit::NotANumber),
        Datum::Double(_) => Err(Misfit::OutOfRange),
        Datum::Text(text) => text.parse().map_err(|_| Misfit::NotANumber),
        Datum::Decimal { unscaled, scale } => {
            let whole = BigInt::from_signed_bytes_be(unscaled) / BigInt::from(10).pow(scale.into());
            whole.try_into().map_err(|_| Misfit::OutOfRange)
        }
        Datum::Null | Datum::Bytes(_) | Datum::Compound => Err(Misfit::WrongType),
    }
}

fn floating<F: FromStr + Copy + Into<f64>>(
    input: Datum<'_>,
    text: &mut Vec<u8>,
    round: fn(f64) -> F,
) -> Result<F, Misfit> {
    let (value, was_finite) = match input {
        Datum::Boolean(value) => (round(u8::from(value).into()), true),
        Datum::Float(value) => (round(value.into()), value.is_finite()),
        Datum::Double(value) => (round(value), value.is_finite()),
        // By way of the digits, so that it is rounded only once.
        _ => {
            let digits = match as_text(input, text)?.trim() {
                "POSITIVE_INFINITY" => "Infinity",
                "NEGATIVE_INFINITY" => "-Infinity",
                digits => digits,
            };
            let was_finite = digits.bytes().any(|byte| byte.is_ascii_digit());
            (digits.parse().map_err(|_| Misfit::NotANumber)?, was_finite)
        }
    };
    if was_finite && !value.into().is_finite() { Err(Misfit::OutOfRange) } else { Ok(value) }
}

/// As in Java, every string but `true` is false, and so is a number between -1 and 1.
fn boolean(input: Datum<'_>) -> Result<bool, Misfit> {
    match input {
        Datum::Text(text) => Ok(text.eq_ignore_ascii_case("true")),
        _ => match integer(input) {
            Err(Misfit::OutOfRange) => Ok(true),
            whole => Ok(whole? != 0),
        },
    }
}

fn as_text<'a>(input: Datum<'a>, text: &'a mut Vec<u8>) -> Result<&'a str, Misfit> {
    match input {
        Datum::Text(text) => return Ok(text),
        Datum::Boolean(value) => JavaString::boolean(text, value),
        Datum::Integer(value) => JavaString::integer(text, value),
        Datum::Float(value) => JavaString::float(text, value),
        Datum::Double(value) => JavaString::double(text, value),
        Datum::Bytes(bytes) => JavaString::bytes(text, bytes),
        Datum::Decimal { unscaled, scale } => JavaString::decimal(text, unscaled, scale),
        Datum::Null | Datum::Compound => return Err(Misfit::WrongType),
    }
    str::from_utf8(text).map_err(|_| Misfit::WrongType)
}
