//! Small parsers of a value's text, and the scratch space that the converters share.

use std::str::FromStr;

use super::error::{ConvertError, Result};
use crate::model::Altered;

/// Space for values that have to be built before they are written.
#[derive(Default)]
pub(crate) struct Scratch {
    pub value: Vec<u8>,
    /// An array's or hstore's item, without its escapes.
    pub(super) item: Vec<u8>,
    pub altered: Altered,
}

impl Scratch {
    pub(super) fn cleared(&mut self) -> &mut Vec<u8> {
        self.value.clear();
        &mut self.value
    }
}

/// A reader would replace bytes that are not UTF-8 without a word.
#[inline]
pub(super) fn checked_utf8(text: &[u8]) -> Result<&[u8]> {
    if text.is_ascii() || str::from_utf8(text).is_ok() {
        Ok(text)
    } else {
        Err(ConvertError::Malformed)
    }
}

pub(super) fn boolean(text: &[u8]) -> Result<bool> {
    match text {
        b"t" | b"1" | b"true" => Ok(true),
        b"f" | b"0" | b"false" => Ok(false),
        _ => Err(ConvertError::Malformed),
    }
}

#[inline]
pub(super) fn integer(text: &[u8]) -> Result<i64> {
    let (negative, digits) = split_sign(text);
    let magnitude = unsigned(digits)?;
    let value =
        if negative { 0_i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() };
    value.ok_or(ConvertError::Malformed)
}

/// Up to 19 digits, which cannot overflow.
#[inline]
pub(super) fn unsigned(digits: &[u8]) -> Result<u64> {
    if !(1..=19).contains(&digits.len()) {
        return Err(ConvertError::Malformed);
    }
    digits.iter().try_fold(0, |value, &byte| Ok(value * 10 + u64::from(digit(byte)?)))
}

#[inline]
pub(super) fn digit(byte: u8) -> Result<u8> {
    if byte.is_ascii_digit() { Ok(byte - b'0') } else { Err(ConvertError::Malformed) }
}

#[inline]
pub(super) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest))
}

/// Splits around the first `separator`; without one, the second part is empty.
#[inline]
pub(super) fn split_at_byte(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut parts = text.splitn(2, |&byte| byte == separator);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

pub(super) fn between<'a>(open: &[u8], text: &'a [u8], close: &[u8]) -> Result<&'a [u8]> {
    text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).ok_or(ConvertError::Malformed)
}

pub(super) fn parse<T: FromStr>(text: &[u8]) -> Result<T> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(ConvertError::Malformed)
}

/// A `numeric` can be too large for a double.
pub(super) fn double(text: &[u8]) -> Result<f64> {
    let value: f64 = parse(text)?;
    if value.is_infinite() && !text.ends_with(b"Infinity") {
        Err(ConvertError::NumberOutOfRange)
    } else {
        Ok(value)
    }
}

/// JSON without the spaces between its tokens.
pub(super) fn compact_json<'a>(mut json: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    let mut in_string = false;
    loop {
        let stop = if in_string { b'\\' } else { b' ' };
        let Some(index) = memchr::memchr2(b'"', stop, json) else { break };
        let (kept, passed) = match json[index] {
            b' ' => (index, index + 1),
            b'\\' => ((index + 2).min(json.len()), (index + 2).min(json.len())),
            _ => {
                in_string = !in_string;
                (index + 1, index + 1)
            }
        };
        out.extend_from_slice(&json[..kept]);
        json = &json[passed..];
    }
    out.extend_from_slice(json);
    out
}
