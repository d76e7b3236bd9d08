//! The text of dates and times. Zero and impossible dates are printed as they are stored.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::numbers::digits;
use crate::source::mysql::conn::Input;

pub(super) const FRACTION_DIGITS_MAX: u8 = 6;
/// In the server's packed form, the bits beneath the seconds.
const FRACTION_BITS: u32 = 24;

pub(super) fn append_year(out: &mut Vec<u8>, input: &mut Input<'_>) -> Option<()> {
    match input.byte()? {
        0 => out.push(b'0'),
        since_1900 => out.extend_from_slice(&digits::<4>(1900 + u64::from(since_1900))),
    }
    Some(())
}

pub(super) fn append_date(out: &mut Vec<u8>, input: &mut Input<'_>) -> Option<()> {
    let packed = input.little_endian(3)?;
    date(out, packed >> 9, packed >> 5 & 15, packed & 31)
}

pub(super) fn append_time(out: &mut Vec<u8>, input: &mut Input<'_>, digits: u8) -> Option<()> {
    append_packed_time(out, stored(input, 3, digits)?, digits)
}

pub(super) fn append_datetime(out: &mut Vec<u8>, input: &mut Input<'_>, digits: u8) -> Option<()> {
    append_packed_datetime(out, stored(input, 5, digits)?, digits)
}

pub(super) fn append_timestamp(out: &mut Vec<u8>, input: &mut Input<'_>, digits: u8) -> Option<()> {
    let seconds = input.big_endian(4)?;
    let micros = micros(input.big_endian(digits.div_ceil(2))?, digits)?;
    if seconds == 0 {
        out.extend_from_slice(b"0000-00-00 00:00:00");
        return fraction(out, 0, digits);
    }
    let day = Offset::UTC.to_datetime(Timestamp::from_second(seconds.cast_signed()).ok()?);
    let (year, month, day) = (day.year().unsigned_abs(), day.month(), day.day());
    date(out, year.into(), month.unsigned_abs().into(), day.unsigned_abs().into())?;
    out.push(b' ');
    clock(out, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)?;
    fraction(out, micros, digits)
}

/// A stored time is one signed number, its fraction included, offset by half of its range. This
/// gives it in the packed form, which JSON stores too.
fn stored(input: &mut Input<'_>, whole_bytes: u8, digits: u8) -> Option<i64> {
    let fraction_bytes = (digits <= FRACTION_DIGITS_MAX).then_some(digits.div_ceil(2))?;
    let bytes = whole_bytes + fraction_bytes;
    let number = input.big_endian(bytes)?.wrapping_sub(1 << (8 * bytes - 1)).cast_signed();
    let (magnitude, shift) = (number.unsigned_abs(), 8 * fraction_bytes);
    let micros = micros(magnitude & ((1 << shift) - 1), digits)?;
    let packed = i64::try_from((magnitude >> shift) << FRACTION_BITS | micros).ok()?;
    Some(packed * number.signum())
}

/// Each byte of a fraction holds two digits.
fn micros(fraction: u64, digits: u8) -> Option<u64> {
    let scale = [1, 10_000, 100, 1].get(usize::from(digits.div_ceil(2)))?;
    Some(fraction * scale).filter(|&micros| micros < 1_000_000)
}

pub(super) fn append_packed_time(out: &mut Vec<u8>, packed: i64, digits: u8) -> Option<()> {
    out.extend((packed < 0).then_some(b'-'));
    let (time, micros) = split(packed.unsigned_abs());
    clock(out, time >> 12, time >> 6 & 63, time & 63)?;
    fraction(out, micros, digits)
}

pub(super) fn append_packed_date(out: &mut Vec<u8>, packed: i64) -> Option<()> {
    let day = split(packed.try_into().ok()?).0 >> 17;
    date(out, (day >> 5) / 13, (day >> 5) % 13, day & 31)
}

pub(super) fn append_packed_datetime(out: &mut Vec<u8>, packed: i64, digits: u8) -> Option<()> {
    append_packed_date(out, packed)?;
    out.push(b' ');
    append_packed_time(out, packed & ((1 << (FRACTION_BITS + 17)) - 1), digits)
}

fn split(packed: u64) -> (u64, u64) {
    (packed >> FRACTION_BITS, packed & ((1 << FRACTION_BITS) - 1))
}

fn date(out: &mut Vec<u8>, year: u64, month: u64, day: u64) -> Option<()> {
    let ([a, b, c, d], [e, f], [g, h]) = (digits(year), digits(month), digits(day));
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    (year <= 9999 && month <= 12).then_some(())
}

fn clock(out: &mut Vec<u8>, hours: u64, minutes: u64, seconds: u64) -> Option<()> {
    let ([hundreds, a, b], [c, d], [e, f]) = (digits(hours), digits(minutes), digits(seconds));
    out.extend((hours >= 100).then_some(hundreds));
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    (hours <= 999 && minutes < 60 && seconds < 60).then_some(())
}

fn fraction(out: &mut Vec<u8>, micros: u64, count: u8) -> Option<()> {
    if count > 0 {
        out.push(b'.');
        out.extend_from_slice(digits::<6>(micros).get(..count.into())?);
    }
    (micros < 1_000_000).then_some(())
}
