//! Connect's casts. Where Java would wrap or clamp a number, there is no result.

use std::str::FromStr;

use num_bigint::BigInt;

use super::{FunctionError, Operand};
use crate::config::CastType;
use crate::format::codec::{JavaString, Writer};

pub(super) fn write<W: Writer>(
    target: CastType,
    input: Operand<'_>,
    text: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<(), FunctionError> {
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

fn narrow<T: TryFrom<i64> + Into<i64>>(input: Operand<'_>) -> Result<i64, FunctionError> {
    T::try_from(integer(input)?).map(T::into).map_err(|_| FunctionError::OutOfRange)
}

/// A fraction is cut off.
fn integer(input: Operand<'_>) -> Result<i64, FunctionError> {
    const LIMIT: f64 = (1_u64 << 63) as f64;
    match input {
        Operand::Integer(value) => Ok(value),
        Operand::Boolean(value) => Ok(value.into()),
        Operand::Float(value) => integer(Operand::Double(value.into())),
        Operand::Double(value) if (-LIMIT..LIMIT).contains(&value) => Ok(value as i64),
        Operand::Double(value) if value.is_nan() => Err(FunctionError::NotANumber),
        Operand::Double(_) => Err(FunctionError::OutOfRange),
        Operand::Text(text) => text.parse().map_err(|_| FunctionError::NotANumber),
        Operand::Decimal { unscaled, scale } => {
            let whole = BigInt::from_signed_bytes_be(unscaled) / BigInt::from(10).pow(scale.into());
            whole.try_into().map_err(|_| FunctionError::OutOfRange)
        }
        Operand::Null | Operand::Bytes(_) | Operand::Compound => Err(FunctionError::WrongType),
    }
}

pub(super) fn floating<F: FromStr + Copy + Into<f64>>(
    input: Operand<'_>,
    text: &mut Vec<u8>,
    round: fn(f64) -> F,
) -> Result<F, FunctionError> {
    let (value, was_finite) = match input {
        Operand::Boolean(value) => (round(u8::from(value).into()), true),
        Operand::Float(value) => (round(value.into()), value.is_finite()),
        Operand::Double(value) => (round(value), value.is_finite()),
        // By way of the digits, so that it is rounded only once.
        _ => {
            let digits = match as_text(input, text)?.trim() {
                "POSITIVE_INFINITY" => "Infinity",
                "NEGATIVE_INFINITY" => "-Infinity",
                digits => digits,
            };
            let was_finite = digits.bytes().any(|byte| byte.is_ascii_digit());
            (digits.parse().map_err(|_| FunctionError::NotANumber)?, was_finite)
        }
    };
    if was_finite && !value.into().is_finite() { Err(FunctionError::OutOfRange) } else { Ok(value) }
}

/// As in Java, every string but `true` is false, and so is a number between -1 and 1.
fn boolean(input: Operand<'_>) -> Result<bool, FunctionError> {
    match input {
        Operand::Text(text) => Ok(text.eq_ignore_ascii_case("true")),
        _ => match integer(input) {
            Err(FunctionError::OutOfRange) => Ok(true),
            whole => Ok(whole? != 0),
        },
    }
}

pub(super) fn as_text<'a>(
    input: Operand<'a>,
    text: &'a mut Vec<u8>,
) -> Result<&'a str, FunctionError> {
    match input {
        Operand::Text(text) => return Ok(text),
        Operand::Boolean(value) => JavaString::boolean(text, value),
        Operand::Integer(value) => JavaString::integer(text, value),
        Operand::Float(value) => JavaString::float(text, value),
        Operand::Double(value) => JavaString::double(text, value),
        Operand::Bytes(bytes) => JavaString::bytes(text, bytes),
        Operand::Decimal { unscaled, scale } => JavaString::decimal(text, unscaled, scale),
        Operand::Null | Operand::Compound => return Err(FunctionError::WrongType),
    }
    str::from_utf8(text).map_err(|_| FunctionError::WrongType)
}
