//! Dates and times, in the proleptic Gregorian calendar.
//!
//! Years can run into the millions, as PostgreSQL's do, far past what date crates hold. The values
//! that stand for the infinities are Debezium's, and lie beyond every finite one.

use super::error::{ConvertError, Result};
use super::text::{digit, split_at_byte, split_sign, unsigned};
use crate::transform::Unit;

pub(super) const SECONDS_PER_DAY: i64 = 86_400;
const FRACTION_DIGITS_MAX: usize = 6;

struct Date<'a> {
    /// Year 0 is 1 BC.
    year: i64,
    month: i64,
    day: i64,
    /// `-MM-DD`.
    after_year: &'a [u8],
}

struct Clock<'a> {
    /// Since midnight.
    seconds: i64,
    nanos: u32,
    /// `HH:MM:SS`.
    whole: &'a [u8],
    /// The digits after the point.
    fraction: &'a [u8],
    /// The offset with its sign, or nothing.
    zone: &'a [u8],
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Result<i64> {
    Ok((digit(tens)? * 10 + digit(ones)?).into())
}

/// Gives the date, and the time if one follows it.
#[inline]
fn split_date(text: &[u8]) -> Result<(Date<'_>, &[u8])> {
    let (text, before_christ) =
        text.strip_suffix(b" BC").map_or((text, false), |text| (text, true));
    let (date, time) = split_at_byte(text, b' ');
    let (year, after_year) = date.split_last_chunk().ok_or(ConvertError::Malformed)?;
    let &[b'-', month_tens, month, b'-', day_tens, day] = after_year else {
        return Err(ConvertError::Malformed);
    };
    let year = i64::from(u32::try_from(unsigned(year)?).map_err(|_| ConvertError::Malformed)?);
    let year = if before_christ { 1 - year } else { year };
    let (month, day) = (two_digits(month_tens, month)?, two_digits(day_tens, day)?);
    Ok((Date { year, month, day, after_year }, time))
}

impl Date<'_> {
    #[inline]
    fn days_since_1970(&self) -> i64 {
        // In a year that starts in March, the leap day comes last.
        let (year, month) = if self.month > 2 {
            (self.year, self.month - 3)
        } else {
            (self.year - 1, self.month + 9)
        };
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + (153 * month + 2) / 5 + self.day - 719_469
    }

    /// ISO 8601 gives a sign to every year that is not four digits.
    fn append(&self, out: &mut Vec<u8>) {
        match self.year {
            ..0 => out.push(b'-'),
            10_000.. => out.push(b'+'),
            _ => {}
        }
        append_padded(out, self.year.abs(), 4);
        out.extend_from_slice(self.after_year);
    }
}

impl<'a> Clock<'a> {
    #[inline]
    fn parse(text: &'a [u8]) -> Result<Self> {
        let (whole, rest) = text.split_first_chunk().ok_or(ConvertError::Malformed)?;
        let &[hour_tens, hour, b':', minute_tens, minute, b':', second_tens, second] = whole else {
            return Err(ConvertError::Malformed);
        };
        let minutes = two_digits(hour_tens, hour)? * 60 + two_digits(minute_tens, minute)?;
        let seconds = minutes * 60 + two_digits(second_tens, second)?;
        let rest = rest.strip_prefix(b".").unwrap_or(rest);
        let (fraction, zone) =
            rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        Ok(Self { seconds, nanos: fraction_micros(fraction)? * 1_000, whole, fraction, zone })
    }

    /// Refuses any offset but zero.
    #[inline]
    fn parse_utc(text: &'a [u8]) -> Result<Self> {
        let clock = Self::parse(text)?;
        if matches!(clock.zone, b"" | b"+00") { Ok(clock) } else { Err(ConvertError::Malformed) }
    }

    fn append_fraction_and_zone(&self, out: &mut Vec<u8>, digits_min: usize) {
        let digits = digits_min.max(self.fraction.len());
        if digits > 0 {
            out.push(b'.');
            out.extend_from_slice(self.fraction);
            out.resize(out.len() + digits - self.fraction.len(), b'0');
        }
        out.push(b'Z');
    }
}

/// The digits after a point, as millionths.
#[inline]
pub(super) fn fraction_micros(digits: &[u8]) -> Result<u32> {
    const SCALES: [u32; FRACTION_DIGITS_MAX + 1] = [1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let scale = SCALES.get(digits.len()).ok_or(ConvertError::Malformed)?;
    Ok(digits.iter().try_fold(0, |sum, &byte| Ok(sum * 10 + u32::from(digit(byte)?)))? * scale)
}

fn append_padded(out: &mut Vec<u8>, number: i64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

pub(super) fn days(text: &[u8]) -> Result<i64> {
    match text {
        b"infinity" => Ok(2_146_033_979),
        b"-infinity" => Ok(-2_147_472_691),
        _ => {
            let days = i32::try_from(split_date(text)?.0.days_since_1970());
            days.map(i64::from).map_err(|_| ConvertError::Malformed)
        }
    }
}

pub(super) fn time_of_day(text: &[u8], unit: Unit) -> Result<i64> {
    let clock = Clock::parse_utc(text)?;
    unit.count(clock.seconds, clock.nanos).ok_or(ConvertError::Malformed)
}

pub(super) fn since_1970(text: &[u8], unit: Unit) -> Result<i64> {
    match (text, unit) {
        (b"infinity", Unit::Millis) => Ok(9_223_372_036_825_200_000),
        (b"-infinity", Unit::Millis) => Ok(-9_223_372_036_832_400_000),
        (b"infinity", _) => Ok(i64::MAX),
        (b"-infinity", _) => Ok(i64::MIN),
        _ => {
            let (date, time) = split_date(text)?;
            let clock = Clock::parse_utc(time)?;
            let count =
                unit.count(date.days_since_1970() * SECONDS_PER_DAY + clock.seconds, clock.nanos);
            count.filter(|&count| count != i64::MAX).ok_or(ConvertError::TimeOutOfRange)
        }
    }
}

pub(super) fn iso_date<'a>(text: &[u8], out: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    match text {
        b"infinity" => Ok(b"+5877611-06-21Z"),
        b"-infinity" => Ok(b"-5877611-06-22Z"),
        _ => {
            split_date(text)?.0.append(out);
            out.push(b'Z');
            Ok(out)
        }
    }
}

/// A time with an offset is moved to UTC.
pub(super) fn iso_time<'a>(text: &[u8], out: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let clock = Clock::parse(text)?;
    let seconds = match offset_seconds(clock.zone)? {
        // 24:00:00 is not midnight.
        0 => clock.seconds,
        offset => (clock.seconds - offset).rem_euclid(SECONDS_PER_DAY),
    };
    for part in [seconds / 3_600, seconds / 60 % 60, seconds % 60] {
        append_padded(out, part, 2);
        out.push(b':');
    }
    out.pop();
    clock.append_fraction_and_zone(out, 0);
    Ok(out)
}

fn offset_seconds(zone: &[u8]) -> Result<i64> {
    let (sign, parts) = match zone {
        [] => return Ok(0),
        [b'+', parts @ ..] => (1, parts),
        [b'-', parts @ ..] => (-1, parts),
        _ => return Err(ConvertError::Malformed),
    };
    let parts = parts.split(|&byte| byte == b':').zip([3_600, 60, 1]);
    parts
        .map(|(part, seconds)| match *part {
            [tens, ones] => Ok(sign * seconds * two_digits(tens, ones)?),
            _ => Err(ConvertError::Malformed),
        })
        .sum()
}

pub(super) fn iso_timestamp<'a>(text: &[u8], out: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    match text {
        b"infinity" => Ok(b"+292278994-08-16T23:00:00Z"),
        b"-infinity" => Ok(b"-292275055-05-16T23:00:00Z"),
        _ => zoned_timestamp(text, 0, out),
    }
}

pub(super) fn zoned_timestamp<'a>(
    text: &[u8],
    fraction_digits: usize,
    out: &'a mut Vec<u8>,
) -> Result<&'a [u8]> {
    if matches!(text, b"infinity" | b"-infinity") {
        out.extend_from_slice(text);
        return Ok(out);
    }
    let (date, time) = split_date(text)?;
    let clock = Clock::parse_utc(time)?;
    date.append(out);
    out.push(b'T');
    out.extend_from_slice(clock.whole);
    clock.append_fraction_and_zone(out, fraction_digits.min(FRACTION_DIGITS_MAX));
    Ok(out)
}

/// The sign, the seconds and the nanoseconds of `-838:59:59.000000`.
#[inline]
pub(super) fn span(text: &[u8]) -> Result<(bool, i64, u32)> {
    let (is_negative, rest) = split_sign(text);
    let (clock, fraction) = split_at_byte(rest, b'.');
    let (hours, rest) = split_at_byte(clock, b':');
    let (minutes, seconds) = split_at_byte(rest, b':');
    let part = |digits| {
        u16::try_from(unsigned(digits)?).map(i64::from).map_err(|_| ConvertError::Malformed)
    };
    let seconds = (part(hours)? * 60 + part(minutes)?) * 60 + part(seconds)?;
    Ok((is_negative, seconds, fraction_micros(fraction)? * 1_000))
}
