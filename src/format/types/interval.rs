//! `interval`, from text such as `P1Y2M-3DT4H5M6.7S`.

use super::error::{ConvertError, Result};
use super::text::{split_at_byte, split_sign, unsigned};
use super::time::fraction_micros;

const MINUTE: i128 = 60_000_000;
const DAY: i128 = 24 * 60 * MINUTE;
/// Debezium's month is a twelfth of 365.25 days.
const MONTH: i128 = DAY * 1_461 / 48;
/// Each part's letter, and its length in microseconds.
const PARTS: [(u8, i128); 6] = [
    (b'Y', 12 * MONTH),
    (b'M', MONTH),
    (b'D', DAY),
    (b'H', 60 * MINUTE),
    (b'M', MINUTE),
    (b'S', 1_000_000),
];
const DATE_PARTS: usize = 3;

/// The number of each of [`PARTS`], as text.
fn split(text: &[u8]) -> Result<[&[u8]; 6]> {
    let (date, time) = split_at_byte(text.strip_prefix(b"P").ok_or(ConvertError::Malformed)?, b'T');
    let mut halves = [date, time];
    let numbers = std::array::from_fn(|index| {
        let (half, (letter, _)) = (&mut halves[index / DATE_PARTS], PARTS[index]);
        if !half.contains(&letter) {
            return &b"0"[..];
        }
        let number;
        (number, *half) = split_at_byte(half, letter);
        number
    });
    if halves.iter().all(|half| half.is_empty()) {
        Ok(numbers)
    } else {
        Err(ConvertError::Malformed)
    }
}

fn sum(numbers: [&[u8]; 6]) -> Result<i128> {
    let part = |(number, (_, micros)): (&[u8], (u8, i128))| {
        let (negative, number) = split_sign(number);
        let (whole, fraction) = split_at_byte(number, b'.');
        let magnitude =
            i128::from(unsigned(whole)?) * micros + i128::from(fraction_micros(fraction)?);
        Ok(if negative { -magnitude } else { magnitude })
    };
    numbers.into_iter().zip(PARTS).map(part).sum()
}

pub(super) fn micros(text: &[u8]) -> Result<i64> {
    match text {
        b"infinity" => Ok(i64::MAX),
        b"-infinity" => Ok(i64::MIN),
        _ => sum(split(text)?)?.try_into().map_err(|_| ConvertError::IntervalOutOfRange),
    }
}

/// With every part written out, zero or not.
pub(super) fn as_text<'a>(text: &[u8], out: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    if matches!(text, b"infinity" | b"-infinity") {
        out.extend_from_slice(text);
        return Ok(out);
    }
    let numbers = split(text)?;
    // Only numbers may be copied.
    sum(numbers)?;
    out.push(b'P');
    for (index, (number, (letter, _))) in numbers.into_iter().zip(PARTS).enumerate() {
        out.extend((index == DATE_PARTS).then_some(b'T'));
        out.extend_from_slice(number);
        out.push(letter);
    }
    Ok(out)
}
