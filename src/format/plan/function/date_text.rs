//! Writes and reads times as `SimpleDateFormat` does in English and UTC, for the years 1 to 9999.

use std::io::Write;

use jiff::civil::{Date, Time};
use jiff::{SignedDuration, Span};

use crate::config::{DateFormat, DatePart};
use crate::format::codec::logical::EPOCH;

const MONTHS: &str =
    "January February March April May June July August September October November December";
const WEEKDAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";
/// Java's window for years of two digits moves with the clock. This is POSIX's.
const FIRST_SHORT_YEAR: i32 = 1969;

pub(super) fn write(format: &DateFormat, millis: i64, out: &mut Vec<u8>) -> Option<()> {
    let time = EPOCH.checked_add(SignedDuration::from_millis(millis)).ok();
    let time = time.filter(|time| time.year() > 0)?;
    let hour = i16::from(time.hour());
    // In English a week starts on Sunday, and is of the year that it ends in.
    let weekday = i16::from(time.weekday().to_sunday_zero_offset());
    let saturday = || time.date().checked_add(Span::new().days(6 - weekday)).ok();
    for &part in &format.0 {
        let (letter, width) = match part {
            DatePart::Field(letter, width) => (letter, width),
            DatePart::Literal(character) => {
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                continue;
            }
        };
        let name = |names: &'static str, number: i8| {
            let name = names.split(' ').nth(usize::try_from(number - 1).ok()?)?;
            Some(if width < 4 { &name[..3] } else { name })
        };
        let word = match (letter, width) {
            ('G', _) => Some("AD"),
            ('M' | 'L', 3..) => Some(name(MONTHS, time.month())?),
            ('E', _) => Some(name(WEEKDAYS, time.weekday().to_monday_one_offset())?),
            ('a', _) => Some(if hour < 12 { "AM" } else { "PM" }),
            ('X', _) => Some("Z"),
            ('Z', _) => Some("+0000"),
            ('z', ..4) => Some("UTC"),
            ('z', _) => Some("Coordinated Universal Time"),
            _ => None,
        };
        if let Some(word) = word {
            out.extend_from_slice(word.as_bytes());
            continue;
        }
        let number = match (letter, width) {
            ('y', 2) => time.year() % 100,
            ('y', _) => time.year(),
            ('Y', 2) => saturday()?.year() % 100,
            ('Y', _) => saturday()?.year(),
            ('w', _) => (saturday()?.day_of_year() + 6) / 7,
            ('W', _) => (i16::from(time.day()) + 12 - weekday) / 7,
            ('F', _) => (i16::from(time.day()) + 6) / 7,
            ('u', _) => time.weekday().to_monday_one_offset().into(),
            ('M' | 'L', _) => time.month().into(),
            ('d', _) => time.day().into(),
            ('D', _) => time.day_of_year(),
            ('H', _) => hour,
            ('k', _) => (hour + 23) % 24 + 1,
            ('K', _) => hour % 12,
            ('h', _) => (hour + 11) % 12 + 1,
            ('m', _) => time.minute().into(),
            ('s', _) => time.second().into(),
            _ => time.millisecond(),
        };
        // Java puts a wide `S`'s zeros in front, which turns 0.123 seconds into 0.000123.
        let digits = if letter == 'S' { width.min(3) } else { width };
        write!(out, "{number:0digits$}").ok()?;
        out.resize(out.len() + width - digits, b'0');
    }
    Some(())
}

/// As in Java, text after the last field is passed over.
pub(super) fn read(format: &DateFormat, mut text: &str) -> Option<i64> {
    let (mut year, mut month, mut day, mut days_later) = (1970, 1, 1, 0);
    let (mut hour, mut half_day, mut minute, mut second, mut millis) = (0, 0, 0, 0, 0);
    let (mut is_clock_hour, mut offset_minutes) = (false, 0);
    for (index, &part) in format.0.iter().enumerate() {
        let (letter, width) = match part {
            DatePart::Field(letter, width) => (letter, width),
            DatePart::Literal(character) => {
                text = text.strip_prefix(character)?;
                continue;
            }
        };
        match (letter, width) {
            ('G', _) => _ = take_name(&mut text, "AD")?,
            // Java goes by the week then, and passes over the month and the day.
            ('Y' | 'w' | 'W' | 'F', _) => return None,
            ('M' | 'L', 3..) => month = take_name(&mut text, MONTHS)? + 1,
            ('E', _) => _ = take_name(&mut text, WEEKDAYS)?,
            ('a', _) => half_day = take_name(&mut text, "AM PM")?,
            ('X' | 'Z' | 'z', _) => offset_minutes = take_offset(&mut text)?,
            _ => {
                // Only a field that another follows at once is held to its width.
                let abuts = matches!(format.0.get(index + 1), Some(&DatePart::Field(next, count))
                    if !"GEaXZz".contains(next) && (!"ML".contains(next) || count < 3));
                let digits = take_digits(&mut text, if abuts { width } else { usize::MAX })?;
                if letter == 'S' {
                    // A fraction, which Java would take for a count of milliseconds.
                    let three = digits.bytes().chain([b'0'; 2]).take(3);
                    millis = three.fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'));
                    continue;
                }
                let number: i32 = digits.parse().ok()?;
                match letter {
                    'y' if width <= 2 && digits.len() == 2 => {
                        year = FIRST_SHORT_YEAR + (number - FIRST_SHORT_YEAR).rem_euclid(100);
                    }
                    'y' => year = number,
                    'M' | 'L' => month = number,
                    'u' => {}
                    'd' => day = number,
                    'D' => days_later = number - 1,
                    'H' | 'k' => hour = if letter == 'k' && number == 24 { 0 } else { number },
                    'h' | 'K' if number > 12 => return None,
                    'h' | 'K' => (hour, is_clock_hour) = (number % 12, true),
                    'm' => minute = number,
                    _ => second = number,
                }
            }
        }
    }
    // A date BC has a sign in front or the era behind.
    if text.ends_with(" BC") {
        return None;
    }
    hour += if is_clock_hour { 12 * half_day } else { 0 };
    let [month, day, hour, minute, second] = [month, day, hour, minute, second].map(i8::try_from);
    let date = Date::new(year.try_into().ok()?, month.ok()?, day.ok()?).ok()?;
    let date = date.checked_add(Span::new().try_days(days_later).ok()?).ok()?;
    let clock = Time::new(hour.ok()?, minute.ok()?, second.ok()?, 0).ok()?;
    let seconds = date.to_datetime(clock).duration_since(EPOCH).as_secs();
    Some((seconds - i64::from(offset_minutes) * 60) * 1_000 + i64::from(millis))
}

fn take_digits<'a>(text: &mut &'a str, count_max: usize) -> Option<&'a str> {
    let count = text.bytes().take(count_max).take_while(u8::is_ascii_digit).count();
    let digits;
    (digits, *text) = text.split_at(count);
    (count > 0).then_some(digits)
}

/// The place in `names` of the name, whole or in three letters, that the text starts with.
fn take_name(text: &mut &str, names: &str) -> Option<i32> {
    names.split(' ').zip(0..).find_map(|(name, index)| {
        [name, name.get(..3).unwrap_or(name)].into_iter().find_map(|name| {
            let (start, rest) = text.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then(|| {
                *text = rest;
                index
            })
        })
    })
}

/// Minutes east of UTC, from `Z`, `UTC`, `GMT+01:00`, `+01`, `+0100` or `+01:00`.
fn take_offset(text: &mut &str) -> Option<i32> {
    let is_named = take_name(text, "UTC GMT Z").is_some();
    let sign = match text.as_bytes().first() {
        Some(b'+') => 1,
        Some(b'-') => -1,
        _ => return is_named.then_some(0),
    };
    *text = &text[1..];
    let hours: i32 = take_digits(text, 2)?.parse().ok()?;
    *text = text.strip_prefix(':').unwrap_or(text);
    let minutes: i32 = take_digits(text, 2).map_or(Some(0), |digits| digits.parse().ok())?;
    Some(sign * (hours * 60 + minutes))
}
