//! The text of JSON's numbers and strings, and of the SQL values that MySQL adds to them.

use std::iter::repeat_n;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::stored::{Stored, tag};
use crate::source::mysql::conn::Input;
use crate::source::mysql::values::metadata::code;
use crate::source::mysql::values::numbers::{append_decimal, append_hex, append_integer};
use crate::source::mysql::values::times::{
    FRACTION_DIGITS_MAX, append_packed_date, append_packed_datetime, append_packed_time,
};

/// The server breaks Base64 into lines of 76 characters.
const BASE64_LINE_BYTES: usize = 57;
/// A double with more zeros than this, before or after its digits, is given an exponent.
const PLAIN_PLACES_MAX: i32 = 15;

/// Gives the length of the value's data, if that is not fixed.
pub(super) fn append(out: &mut Vec<u8>, Stored { tag, bytes }: Stored<'_>) -> Option<usize> {
    let mut input = Input(bytes);
    match tag {
        tag::LITERAL => {
            let literal = ["null", "true", "false"].get(usize::from(input.byte()?))?;
            out.extend_from_slice(literal.as_bytes());
        }
        tag::INT16 => append_integer(out, i16::from_le_bytes(input.array()?)),
        tag::UINT16 => append_integer(out, u16::from_le_bytes(input.array()?)),
        tag::INT32 => append_integer(out, i32::from_le_bytes(input.array()?)),
        tag::UINT32 => append_integer(out, u32::from_le_bytes(input.array()?)),
        tag::INT64 => append_integer(out, i64::from_le_bytes(input.array()?)),
        tag::UINT64 => append_integer(out, u64::from_le_bytes(input.array()?)),
        tag::DOUBLE => append_double(out, f64::from_le_bytes(input.array()?))?,
        tag::STRING => {
            let text = sized(input)?;
            append_string(out, text);
            return Some(text.len());
        }
        tag::OPAQUE => {
            let (code, data) = (input.byte()?, sized(input)?);
            append_opaque(out, code, data)?;
            return Some(data.len());
        }
        _ => return None,
    }
    Some(0)
}

/// The length comes first, seven bits to a byte.
fn sized(mut input: Input<'_>) -> Option<&[u8]> {
    let mut length = 0_u64;
    for shift in [0, 7, 14, 21, 28] {
        let byte = input.byte()?;
        length |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return input.take(length.try_into().ok()?);
        }
    }
    None
}

pub(super) fn append_string(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    while let Some(index) = text.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
        out.extend_from_slice(&text[..index]);
        out.push(b'\\');
        match text[index] {
            plain @ (b'"' | b'\\') => out.push(plain),
            0x08 => out.push(b'b'),
            0x0C => out.push(b'f'),
            b'\n' => out.push(b'n'),
            b'\r' => out.push(b'r'),
            b'\t' => out.push(b't'),
            control => {
                out.extend_from_slice(b"u00");
                append_hex(out, &[control]);
            }
        }
        text = &text[index + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

fn append_opaque(out: &mut Vec<u8>, code: u8, data: &[u8]) -> Option<()> {
    let mut input = Input(data);
    match code {
        code::DECIMAL => {
            let [precision, scale] = input.array()?;
            return append_decimal(out, &mut input, precision, scale);
        }
        code::VAR_STRING => {
            append_string(out, data);
            return Some(());
        }
        _ => out.push(b'"'),
    }
    let packed = input.array().map(i64::from_le_bytes);
    match code {
        code::DATE => append_packed_date(out, packed?)?,
        code::TIME => append_packed_time(out, packed?, FRACTION_DIGITS_MAX)?,
        code::DATETIME | code::TIMESTAMP => {
            append_packed_datetime(out, packed?, FRACTION_DIGITS_MAX)?
        }
        _ => {
            out.extend_from_slice(b"base64:type");
            append_integer(out, code);
            out.push(b':');
            for (index, bytes) in data.chunks(BASE64_LINE_BYTES).enumerate() {
                out.extend_from_slice(if index > 0 { b"\\n" } else { b"" });
                let mut line = [0; BASE64_LINE_BYTES / 3 * 4];
                let length = BASE64_STANDARD.encode_slice(bytes, &mut line).ok()?;
                out.extend_from_slice(&line[..length]);
            }
        }
    }
    out.push(b'"');
    Some(())
}

fn append_double(out: &mut Vec<u8>, number: f64) -> Option<()> {
    let mut room = [0; 32];
    let (digits, point) = shortest_digits(number.abs(), &mut room)?;
    let (count, places) = (digits.len(), point.unsigned_abs() as usize);
    out.extend(number.is_sign_negative().then_some(b'-'));
    match point {
        ..=0 if point > -PLAIN_PLACES_MAX => {
            out.extend_from_slice(b"0.");
            out.extend(repeat_n(b'0', places));
            out.extend_from_slice(digits);
        }
        1.. if places < count => {
            out.extend_from_slice(&digits[..places]);
            out.push(b'.');
            out.extend_from_slice(&digits[places..]);
        }
        1..=PLAIN_PLACES_MAX => {
            out.extend_from_slice(digits);
            out.extend(repeat_n(b'0', places - count));
            out.extend_from_slice(b".0");
        }
        _ => {
            out.push(digits[0]);
            out.extend((count > 1).then_some(b'.'));
            out.extend_from_slice(&digits[1..]);
            out.push(b'e');
            append_integer(out, point - 1);
        }
    }
    Some(())
}

/// At least one digit, and how many places after the first one's start the point comes.
fn shortest_digits(number: f64, room: &mut [u8; 32]) -> Option<(&[u8], i32)> {
    if number == 0.0 || !number.is_finite() {
        return (number == 0.0).then_some((b"0", 1));
    }
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(number);
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = room.get_mut(..whole.len() + fraction.len())?;
    all.iter_mut().zip(whole.bytes().chain(fraction.bytes())).for_each(|(to, from)| *to = from);
    let is_significant = |digit: &u8| *digit != b'0';
    let (first, last) =
        (all.iter().position(is_significant)?, all.iter().rposition(is_significant)?);
    let point = i32::try_from(whole.len()).ok()? - i32::try_from(first).ok()?;
    Some((&all[first..=last], point + exponent.parse::<i32>().ok()?))
}
