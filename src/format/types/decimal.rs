//! Decimal numbers, and amounts of money.

use std::iter::repeat_n;

use num_bigint::{BigInt, Sign};

use super::error::{ConvertError, Result};
use super::text::{digit, parse, split_at_byte, split_sign};
use crate::config::DecimalMode;
use crate::format::codec::{Nullability, Writer, append_plain};

/// So many digits always fit an `i64`.
const SMALL_DIGITS_MAX: usize = 18;
const MEDIUM_DIGITS_MAX: usize = 38;
/// The most digits that a source stores (PostgreSQL's limits). A conversion takes time that is the
/// square of the length.
const WHOLE_DIGITS_MAX: usize = 131_072;
const SCALE_MAX: usize = 16_383;

/// The number times ten to the `scale`, as Java's `BigInteger.toByteArray` gives it.
pub(super) fn unscaled<'a>(text: &[u8], scale: usize, bytes: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    if matches!(text, b"NaN" | b"Infinity" | b"-Infinity") {
        return Err(ConvertError::NotFinite);
    }
    let (negative, digits) = split_sign(text);
    let (whole, mut fraction) = split_at_byte(digits, b'.');
    if fraction.len() > scale {
        fraction = without_final_zeros(fraction);
    }
    let padding = scale.checked_sub(fraction.len()).ok_or(ConvertError::NumberOutOfRange)?;
    let mut digits =
        whole.iter().chain(fraction).copied().chain(repeat_n(b'0', padding)).map(digit);
    let magnitude = match whole.len() + scale {
        _ if whole.is_empty() => return Err(ConvertError::Malformed),
        ..=SMALL_DIGITS_MAX => {
            digits.try_fold(0, |sum, digit| Ok(sum * 10 + i64::from(digit?)))?.into()
        }
        count if count <= MEDIUM_DIGITS_MAX => {
            digits.try_fold(0, |sum, digit| Ok(sum * 10 + i128::from(digit?)))?
        }
        _ if whole.len() > WHOLE_DIGITS_MAX || scale > SCALE_MAX => {
            return Err(ConvertError::NumberOutOfRange);
        }
        _ => {
            let sign = if negative { Sign::Minus } else { Sign::Plus };
            let number = BigInt::from_radix_be(sign, &digits.collect::<Result<Vec<_>>>()?, 10);
            bytes.extend(number.ok_or(ConvertError::Malformed)?.to_signed_bytes_be());
            return Ok(bytes);
        }
    };
    Ok(shortest_bytes(if negative { -magnitude } else { magnitude }, bytes))
}

fn shortest_bytes(value: i128, bytes: &mut Vec<u8>) -> &[u8] {
    let sign_bits = (value ^ (value >> 127)).leading_zeros();
    bytes.extend_from_slice(&value.to_be_bytes());
    &bytes[(sign_bits as usize - 1) / 8..]
}

pub(super) fn without_final_zeros(mut digits: &[u8]) -> &[u8] {
    while let [rest @ .., b'0'] = digits {
        digits = rest;
    }
    digits
}

/// With the least scale that keeps the value, so that equal keys have equal bytes.
pub(super) fn write_variable<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let scale = without_final_zeros(split_at_byte(text, b'.').1).len();
    let value = unscaled(text, scale, bytes)?;
    let scale = i32::try_from(scale).map_err(|_| ConvertError::Malformed)?;
    W::open_struct(out);
    W::field(out, "scale", Nullability::Required, |out| W::integer(out, scale.into()));
    W::field(out, "value", Nullability::Required, |out| W::bytes(out, value));
    W::close_struct(out);
    Ok(())
}

pub(super) fn as_text(text: &[u8]) -> &[u8] {
    match text {
        b"NaN" => b"NAN",
        b"Infinity" => b"POSITIVE_INFINITY",
        b"-Infinity" => b"NEGATIVE_INFINITY",
        _ => text,
    }
}

/// The server stores a count of the currency's smallest unit, which is the text's digits. Where
/// the text puts the point says nothing, as it is written under the C locale. True if it
/// was rounded.
pub(super) fn write_money<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    digits: u8,
    mode: DecimalMode,
    buffer: &mut Vec<u8>,
) -> Result<bool> {
    let (negative, rest) = split_sign(text);
    let mut units = 0_u64;
    for &byte in rest.iter().filter(|byte| !b"$,.".contains(byte)) {
        let next = u64::from(digit(byte)?);
        let sum = units.checked_mul(10).and_then(|tens| tens.checked_add(next));
        units = sum.ok_or(ConvertError::Malformed)?;
    }
    if mode == DecimalMode::Precise {
        let units = if negative { -i128::from(units) } else { units.into() };
        W::decimal(out, shortest_bytes(units, buffer), digits.into());
        return Ok(false);
    }
    append_plain(buffer, negative, itoa::Buffer::new().format(units), digits.into());
    if mode == DecimalMode::Double {
        let value = parse(buffer)?;
        W::double(out, value);
        return Ok(super::loss::is_rounded(buffer, value));
    }
    W::string(out, buffer);
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_is_longer_than_the_servers_longest_is_refused() {
        let read =
            |zeros, scale| unscaled("0".repeat(zeros).as_bytes(), scale, &mut Vec::new()).map(drop);
        assert_eq!(read(WHOLE_DIGITS_MAX, SCALE_MAX), Ok(()));
        assert_eq!(read(WHOLE_DIGITS_MAX + 1, 0), Err(ConvertError::NumberOutOfRange));
        assert_eq!(read(1, SCALE_MAX + 1), Err(ConvertError::NumberOutOfRange));
    }
}
