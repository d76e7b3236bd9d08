//! Writes a key's text into SQL. Stored keys are not trusted, so none is copied unchecked.

use std::net::IpAddr;

use crate::model::{Column, SqlType};
use crate::source::mysql::conn::sql;
use crate::source::mysql::ddl::definition::as_in_catalog;

/// A literal that compares with the column as its index orders. `None` if `text` is no such value.
pub(in crate::source::mysql) fn key_literal(column: &Column, text: &str) -> Option<String> {
    use SqlType::*;
    let is_made_of = |marks: &str| {
        text.chars().all(|character| character.is_ascii_digit() || marks.contains(character))
    };
    match column.kind.declared()? {
        Integer { .. } | Year => Some(text.parse::<i128>().ok()?.to_string()),
        Decimal { .. } => {
            (is_made_of("-.") && text.parse::<f64>().is_ok()).then(|| text.to_owned())
        }
        // The server widens the column to compare it, and `1.1` would then not be equal.
        Float { .. } => double(text.parse::<f32>().ok()?.into()),
        Double => double(text.parse().ok()?),
        Bit { .. } => Some(u64::from_str_radix(text, 2).ok()?.to_string()),
        Time { .. } => {
            is_time(text.strip_prefix('-').unwrap_or(text)).then(|| format!("TIME'{text}'"))
        }
        Date => is_date(text).then(|| format!("'{text}'")),
        DateTime { .. } | Timestamp { .. } => {
            let (date, time) = text.split_once(' ')?;
            (is_date(date) && is_time(time)).then(|| format!("'{text}'"))
        }
        Char { .. } | VarChar { .. } | Text { .. } => Some(sql::literal(text)),
        Binary { .. } | VarBinary { .. } | Blob { .. } => {
            let digits = text.strip_prefix("\\x").filter(|digits| digits.len() % 2 == 0)?;
            digits.bytes().all(|digit| digit.is_ascii_hexdigit()).then(|| format!("X'{digits}'"))
        }
        Enum { labels } => match place(labels, text) {
            None if text.is_empty() => Some("0".to_owned()),
            place => Some((place? + 1).to_string()),
        },
        Set { labels } => {
            let mut members = text.split(',').filter(|_| !text.is_empty());
            let bits = members.try_fold(0_u64, |bits, member| {
                Some(bits | 1_u64.checked_shl(place(labels, member)?.try_into().ok()?)?)
            });
            Some(bits?.to_string())
        }
        Uuid => Some(format!("'{}'", uuid::Uuid::try_parse(text).ok()?)),
        Inet4 | Inet6 => Some(format!("'{}'", text.parse::<IpAddr>().ok()?)),
        Json | Point | Geometry | Vector => None,
    }
}

fn double(number: f64) -> Option<String> {
    number.is_finite().then(|| format!("{number:e}"))
}

/// `None` too if the catalog shows two labels alike.
fn place(labels: &[String], text: &str) -> Option<usize> {
    let label = as_in_catalog(text);
    let first = labels.iter().position(|other| *other == label);
    first.filter(|_| first == labels.iter().rposition(|other| *other == label))
}

fn is_date(text: &str) -> bool {
    are_numbers(text.split('-'), &[9999, 12, 31])
}

fn is_time(text: &str) -> bool {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    are_numbers(clock.split(':').chain([fraction]), &[838, 59, 59, 999_999])
}

fn are_numbers<'a>(mut parts: impl Iterator<Item = &'a str>, maxima: &[u32]) -> bool {
    let fits = |part: &str, max| {
        part.bytes().all(|digit| digit.is_ascii_digit())
            && part.parse().is_ok_and(|n: u32| n <= max)
    };
    maxima.iter().all(|&max| parts.next().is_some_and(|part| fits(part, max)))
        && parts.next().is_none()
}
