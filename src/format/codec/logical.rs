//! The text of decimals, dates and times that records carry as plain numbers.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use num_bigint::{BigInt, Sign};

/// Above PostgreSQL's limits. It keeps a damaged scale from asking for gigabytes of zeros.
const SCALE_MAX: usize = 200_000;
pub(crate) const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

const SECOND: i64 = 1_000_000_000;
const MILLISECOND: i64 = 1_000_000;
const MICROSECOND: i64 = 1000;
const DAY: i64 = 86_400 * SECOND;

/// Appends a JSON string; `None` unless `text` is UTF-8.
pub(super) fn write_text(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    serde_json::to_writer(out, str::from_utf8(text).ok()?).ok()
}

pub(super) fn write_integer(out: &mut Vec<u8>, number: i64, meaning: Option<&str>) {
    match meaning.and_then(|meaning| temporal(number, meaning)) {
        Some(text) => _ = write_text(out, text.as_bytes()),
        None => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
    }
}

/// Appends a decimal if there is a scale, or else Base64.
pub(super) fn write_bytes(out: &mut Vec<u8>, bytes: &[u8], scale: Option<i64>) {
    let decimal = scale.and_then(|scale| decimal(bytes, scale));
    write_text(out, decimal.unwrap_or_else(|| BASE64_STANDARD.encode(bytes)).as_bytes());
}

/// Ends an object or array whose members each end in a comma.
pub(crate) fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

/// `name`, if it is that of a date or a time.
pub(super) fn temporal_name(name: &str) -> Option<String> {
    temporal(0, name).map(|_| name.to_owned())
}

/// `unscaled` is big-endian two's complement.
pub(crate) fn decimal(unscaled: &[u8], scale: i64) -> Option<String> {
    let places = usize::try_from(scale.unsigned_abs()).ok().filter(|&n| n <= SCALE_MAX)?;
    let (sign, magnitude) = BigInt::from_signed_bytes_be(unscaled).into_parts();
    let mut text = magnitude.to_string();
    if scale > 0 {
        text.insert_str(0, &"0".repeat((places + 1).saturating_sub(text.len())));
        text.insert(text.len() - places, '.');
    } else if sign != Sign::NoSign {
        text.push_str(&"0".repeat(places));
    }
    Some(if sign == Sign::Minus { format!("-{text}") } else { text })
}

/// ISO 8601 text for `number`, if `meaning` (a Connect name or an Avro logical type) is a date or
/// a time, and the year has four digits.
pub(crate) fn temporal(number: i64, meaning: &str) -> Option<String> {
    let name = meaning.strip_prefix("io.debezium.time.");
    let name = name.or(meaning.strip_prefix("org.apache.kafka.connect.data.")).unwrap_or(meaning);
    let moment = |unit| since_epoch(number, unit).map(|moment| moment.to_string());
    match name {
        "Date" | "date" => since_epoch(number, DAY).map(|moment| moment.date().to_string()),
        "Time" | "time-millis" => time(number, MILLISECOND),
        "MicroTime" | "time-micros" => time(number, MICROSECOND),
        "NanoTime" => time(number, 1),
        "Timestamp" | "local-timestamp-millis" => moment(MILLISECOND),
        "MicroTimestamp" | "local-timestamp-micros" => moment(MICROSECOND),
        "NanoTimestamp" => moment(1),
        "timestamp-millis" => Some(moment(MILLISECOND)? + "Z"),
        "timestamp-micros" => Some(moment(MICROSECOND)? + "Z"),
        _ => None,
    }
}

fn since_epoch(count: i64, unit_nanos: i64) -> Option<DateTime> {
    let (nanos, second) = (i128::from(count) * i128::from(unit_nanos), i128::from(SECOND));
    let duration =
        SignedDuration::new((nanos / second).try_into().ok()?, (nanos % second).try_into().ok()?);
    EPOCH.checked_add(duration).ok()
}

/// Not a clock time: PostgreSQL has 24:00:00, and MySQL has negative times.
fn time(count: i64, unit_nanos: i64) -> Option<String> {
    let nanos = count.checked_mul(unit_nanos)?.checked_abs()?;
    let (seconds, sign) = (nanos / SECOND, if count < 0 { "-" } else { "" });
    let fraction = format!(".{:09}", nanos % SECOND);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    Some(format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_their_scale() {
        for (unscaled, scale, text) in [
            (&[0x04, 0xB0][..], 2, "12.00"),
            (&[0xFB], 3, "-0.005"),
            (&[0], 2, "0.00"),
            (&[12], -2, "1200"),
            (&[0], -2, "0"),
        ] {
            assert_eq!(decimal(unscaled, scale).as_deref(), Some(text));
        }
        assert_eq!(decimal(&[1], i32::MAX.into()), None);
    }

    #[test]
    fn times_are_iso_8601_or_else_left_as_numbers() {
        for (number, name, text) in [
            (-1, "Date", Some("1969-12-31")),
            (-1, "MicroTimestamp", Some("1969-12-31T23:59:59.999999")),
            (1500, "Timestamp", Some("1970-01-01T00:00:01.5")),
            (86_400_000_000, "MicroTime", Some("24:00:00")),
            (-500, "Time", Some("-00:00:00.5")),
            (i64::MAX, "MicroTimestamp", None),
            (i64::MIN, "Date", None),
            (1, "MicroDuration", None),
        ] {
            assert_eq!(temporal(number, &format!("io.debezium.time.{name}")).as_deref(), text);
        }
    }
}
