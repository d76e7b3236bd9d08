//! A script's operators, on values whose types the plan has checked.

use std::cmp::Ordering;

use num_bigint::BigInt;
use serde_json::Value;

use super::cast::{as_text, floating};
use super::{FunctionError, Operand};
use crate::config::{Comparison, Method};
use crate::format::codec::Writer;
use crate::transform::Operator;

pub(super) fn write<W: Writer>(
    operator: &Operator,
    [left, right]: [Operand<'_>; 2],
    text: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<(), FunctionError> {
    match (operator, left, right) {
        (Operator::Truth, ..) => W::boolean(out, truth(left, text)?),
        (Operator::Compare(comparison), ..) => {
            W::boolean(out, holds(*comparison, order(left, right, text)?))
        }
        (Operator::OneOf(items), ..) => W::boolean(out, is_among(left, items, text)?),
        (Operator::Matches(_), Operand::Null, _) => W::boolean(out, false),
        (Operator::Matches(pattern), ..) => {
            let matches = pattern.matches(as_text(left, text)?);
            W::boolean(out, matches.map_err(|_| FunctionError::TooCostly)?);
        }
        (Operator::Join, ..) => {
            for part in [left, right] {
                match part {
                    Operand::Null => text.extend_from_slice(b"null"),
                    Operand::Text(part) => text.extend_from_slice(part.as_bytes()),
                    _ => _ = as_text(part, text)?,
                }
            }
            W::string(out, text);
        }
        (Operator::Remainder, Operand::Integer(number), Operand::Integer(divisor))
            if divisor != 0 =>
        {
            W::integer(out, number.wrapping_rem(divisor));
        }
        (Operator::ItemCount, Operand::Text(json), _) => W::integer(out, items(json)?.len() as i64),
        (Operator::HasItem, Operand::Text(json), _) => {
            W::boolean(out, is_among(right, &items(json)?, text)?)
        }
        (Operator::Method(method), Operand::Text(target), _) => {
            call::<W>(*method, target, right, out)?
        }
        _ => return Err(FunctionError::BadArgument),
    }
    Ok(())
}

fn call<W: Writer>(
    method: Method,
    text: &str,
    argument: Operand<'_>,
    out: &mut Vec<u8>,
) -> Result<(), FunctionError> {
    match (method, argument) {
        (Method::StartsWith, Operand::Text(part)) => W::boolean(out, text.starts_with(part)),
        (Method::EndsWith, Operand::Text(part)) => W::boolean(out, text.ends_with(part)),
        (Method::Contains, Operand::Text(part)) => W::boolean(out, text.contains(part)),
        (Method::LowerCase, _) => W::string(out, text.to_lowercase().as_bytes()),
        (Method::UpperCase, _) => W::string(out, text.to_uppercase().as_bytes()),
        (Method::Trim, _) => W::string(out, text.trim_matches(|it| it <= ' ').as_bytes()),
        (Method::Length, _) => W::integer(out, text.encode_utf16().count() as i64),
        _ => return Err(FunctionError::BadArgument),
    }
    Ok(())
}

fn truth(value: Operand<'_>, text: &mut Vec<u8>) -> Result<bool, FunctionError> {
    Ok(match value {
        Operand::Null => false,
        Operand::Text(text) => !text.is_empty(),
        _ => order(value, Operand::Integer(0), text)?.is_some_and(Ordering::is_ne),
    })
}

fn holds(comparison: Comparison, order: Option<Ordering>) -> bool {
    order.map_or(
        comparison == Comparison::Unequal,
        match comparison {
            Comparison::Equal => Ordering::is_eq,
            Comparison::Unequal => Ordering::is_ne,
            Comparison::Less => Ordering::is_lt,
            Comparison::AtMost => Ordering::is_le,
            Comparison::Greater => Ordering::is_gt,
            Comparison::AtLeast => Ordering::is_ge,
        },
    )
}

/// `None` for NaN, and for values of different types.
fn order(
    left: Operand<'_>,
    right: Operand<'_>,
    text: &mut Vec<u8>,
) -> Result<Option<Ordering>, FunctionError> {
    use Operand::{Boolean, Decimal, Double, Float, Integer, Null, Text};
    Ok(match (left, right) {
        (Null, _) | (_, Null) => Some(matches!(right, Null).cmp(&matches!(left, Null))),
        (Text(left), Text(right)) if left.is_ascii() || right.is_ascii() => Some(left.cmp(right)),
        (Text(left), Text(right)) => Some(left.encode_utf16().cmp(right.encode_utf16())),
        (Boolean(left), Boolean(right)) => Some(left.cmp(&right)),
        (Integer(left), Integer(right)) => Some(left.cmp(&right)),
        (Integer(_) | Decimal { .. }, Integer(_) | Decimal { .. }) => {
            let ((left, left_unit), (right, right_unit)) = (fraction(left), fraction(right));
            Some((left * right_unit).cmp(&(right * left_unit)))
        }
        (
            Integer(_) | Decimal { .. } | Float(_) | Double(_),
            Integer(_) | Decimal { .. } | Float(_) | Double(_),
        ) => {
            let mut double = |number| {
                text.clear();
                floating(number, text, |wide| wide)
            };
            double(left)?.partial_cmp(&double(right)?)
        }
        _ => None,
    })
}

/// An exact number's numerator and denominator.
fn fraction(number: Operand<'_>) -> (BigInt, BigInt) {
    match number {
        Operand::Decimal { unscaled, scale } => {
            (BigInt::from_signed_bytes_be(unscaled), BigInt::from(10).pow(scale.into()))
        }
        Operand::Integer(number) => (number.into(), 1.into()),
        _ => (0.into(), 1.into()),
    }
}

fn items(json: &str) -> Result<Vec<Value>, FunctionError> {
    serde_json::from_str(json).map_err(|_| FunctionError::WrongType)
}

fn is_among(
    value: Operand<'_>,
    items: &[Value],
    text: &mut Vec<u8>,
) -> Result<bool, FunctionError> {
    for item in items {
        let item = match item {
            Value::Null => Operand::Null,
            Value::Bool(item) => Operand::Boolean(*item),
            Value::String(item) => Operand::Text(item),
            _ => (item.as_i64().map(Operand::Integer))
                .or(item.as_f64().map(Operand::Double))
                .unwrap_or(Operand::Compound),
        };
        if order(value, item, text)? == Some(Ordering::Equal) {
            return Ok(true);
        }
    }
    Ok(false)
}
