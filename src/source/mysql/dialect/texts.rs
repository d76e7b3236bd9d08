//! The texts of MySQL's values, for `verify`'s sample rows and for the keys that it repairs.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::format::logical::decimal;
use crate::format::{guess_bytes, guess_times};
use crate::model::SqlType::{self, *};

pub(super) fn sample(kind: &SqlType) -> String {
    match kind {
        Bit { bits } => "1".repeat((*bits).into()),
        Year => "2000".into(),
        Date => "2000-01-01".into(),
        Time { .. } => "01:00:00".into(),
        DateTime { .. } | Timestamp { .. } => "2000-01-01 01:00:00".into(),
        Binary { .. } | VarBinary { .. } | Blob { .. } => "\\x01".into(),
        Enum { labels } | Set { labels } => labels.first().cloned().unwrap_or_default(),
        // No reference system, little-endian, a point, and its two coordinates.
        Point | Geometry => format!("\\x000000000101000000{:032}", 0),
        Vector => "[1.0]".into(),
        Uuid => uuid::Uuid::nil().to_string(),
        Inet4 => "0.0.0.1".into(),
        Inet6 => "::1".into(),
        _ => "1".into(),
    }
}

pub(super) fn guess(kind: &SqlType, text: &str) -> Vec<String> {
    let own = [text.to_owned()].into_iter();
    let times = |units: &[&str], digits: u8| {
        // Milliseconds would have cut the value.
        let is_exact = |unit: &&str| digits <= 3 || !unit.starts_with("Time");
        let texts = guess_times(text, &Vec::from_iter(units.iter().copied().filter(is_exact)));
        // It may stand for a zero date, and a repair would then delete the key of a row that exists.
        let is_epoch =
            |iso: &&String| matches!(&*server_time(iso, 0), "1970-01-01" | "1970-01-01 00:00:00");
        let texts = texts.iter().filter(|iso| !is_epoch(iso));
        texts.map(|iso| server_time(iso, digits.into())).collect()
    };
    let as_decimal = |scale| decimal(&BASE64_STANDARD.decode(text).ok()?, scale);
    match *kind {
        Integer { bytes: 8, unsigned: true } => own.chain(as_decimal(0)).collect(),
        // A converter has made it a boolean.
        Integer { .. } if matches!(text, "true" | "false") => {
            vec![u8::from(text == "true").to_string()]
        }
        Decimal { scale, .. } => {
            let is_spelled_so = |guess: &String| {
                guess.split_once('.').map_or(0, |(_, places)| places.len()) == usize::from(scale)
            };
            own.chain(as_decimal(scale.into())).filter(is_spelled_so).collect()
        }
        Date => times(&["Date"], 0),
        Time { digits } => times(&["MicroTime", "Time", "NanoTime"], digits),
        DateTime { digits } => times(&["MicroTimestamp", "Timestamp", "NanoTimestamp"], digits),
        Timestamp { digits } => times(&[], digits),
        Binary { .. } | VarBinary { .. } | Blob { .. } => guess_bytes(text),
        Bit { bits: 1 } => vec!["0".to_owned(), "1".to_owned()],
        Bit { bits } => {
            let number =
                |bytes: Vec<u8>| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
            let number = BASE64_STANDARD.decode(text).ok().map(number);
            Vec::from_iter(number.map(|number| format!("{number:0width$b}", width = bits.into())))
        }
        // One value has many texts here.
        Float { .. } | Double => Vec::new(),
        _ => own.collect(),
    }
}

/// The server writes as many digits of a second as the column has.
fn server_time(iso: &str, digits: usize) -> String {
    let time = iso.trim_end_matches('Z').replace('T', " ");
    let (whole, fraction) = time.split_once('.').unwrap_or((&time, ""));
    if digits == 0 { whole.to_owned() } else { format!("{whole}.{fraction:0<digits$.digits$}") }
}
