//! A column's type and cell, from what the table map says of it.

use super::cell::Cell;
use super::charset::Charset;
use super::metadata::{BINARY_COLLATION, LoggedColumn, code};
use super::times::FRACTION_DIGITS_MAX;
use crate::model::SqlType;
use crate::source::mysql::ddl::definition::as_in_catalog;

/// A column's character set, and the length of the longest character in it.
pub(super) type Encoding = (Charset, u32);

pub(super) fn layout(
    column: &LoggedColumn<'_>,
    encoding: Option<Encoding>,
) -> Option<(SqlType, Cell)> {
    let [first, second] = column.size.to_le_bytes();
    let integer = |bytes| {
        let unsigned = column.unsigned?;
        Some((SqlType::Integer { bytes, unsigned }, Cell::Integer { bytes, unsigned }))
    };
    let digits = Some(first).filter(|&digits| digits <= FRACTION_DIGITS_MAX);
    let length_bytes = Some(first).filter(|bytes| (1..=4).contains(bytes));
    let prefix_bytes = if second > 0 { 2 } else { 1 };
    match (column.declared, column.code, column.size) {
        (Some(SqlType::Uuid), code::STRING, 16) => return Some((SqlType::Uuid, Cell::Uuid)),
        (Some(SqlType::Inet6), code::STRING, 16) => return Some((SqlType::Inet6, Cell::Inet6)),
        (Some(SqlType::Inet4), code::STRING, 4) => return Some((SqlType::Inet4, Cell::Inet4)),
        (Some(SqlType::Vector), code::VARCHAR, _) => {
            return Some((SqlType::Vector, Cell::Vector { length_bytes: prefix_bytes }));
        }
        _ => {}
    }
    Some(match column.code {
        code::TINY => integer(1)?,
        code::SHORT => integer(2)?,
        code::INT24 => integer(3)?,
        code::LONG => integer(4)?,
        code::LONGLONG => integer(8)?,
        code::DECIMAL => {
            let (precision, scale) = (first, second);
            (SqlType::Decimal { precision, scale }, Cell::Decimal { precision, scale })
        }
        code::FLOAT => (SqlType::Float { has_scale: false }, Cell::Float),
        code::DOUBLE => (SqlType::Double, Cell::Double),
        code::BIT => {
            let bits = second.checked_mul(8)?.checked_add(first)?;
            (SqlType::Bit { bits }, Cell::Bit { bits })
        }
        code::YEAR => (SqlType::Year, Cell::Year),
        code::DATE => (SqlType::Date, Cell::Date),
        code::TIME2 => (SqlType::Time { digits: digits? }, Cell::Time { digits: digits? }),
        code::DATETIME2 => {
            (SqlType::DateTime { digits: digits? }, Cell::DateTime { digits: digits? })
        }
        code::TIMESTAMP2 => {
            (SqlType::Timestamp { digits: digits? }, Cell::Timestamp { digits: digits? })
        }
        code::JSON => (SqlType::Json, Cell::Json { length_bytes: length_bytes? }),
        code::VECTOR => (SqlType::Vector, Cell::Vector { length_bytes: length_bytes? }),
        code::GEOMETRY => (
            if column.is_point { SqlType::Point } else { SqlType::Geometry },
            Cell::Bytes { length_bytes: length_bytes?, bytes_min: 0 },
        ),
        code::ENUM | code::SET if (1..=8).contains(&column.size) => {
            labelled(column, first, &encoding?.0)?
        }
        code::BLOB => string(column, length_bytes?, encoding?)?,
        code::STRING | code::VARCHAR => string(column, prefix_bytes, encoding?)?,
        code::COMPRESSED_BLOB => {
            compressed(column, (code::BLOB, column.size), length_bytes?, encoding?)?
        }
        // Its size counts the byte that says how it is compressed.
        code::COMPRESSED_VARCHAR => compressed(
            column,
            (code::VARCHAR, column.size.checked_sub(1)?),
            prefix_bytes,
            encoding?,
        )?,
        _ => return None,
    })
}

fn string(
    column: &LoggedColumn<'_>,
    length_bytes: u8,
    (charset, character_bytes): Encoding,
) -> Option<(SqlType, Cell)> {
    let (bytes, is_padded) = (u32::from(column.size), column.code == code::STRING);
    if column.collation? == BINARY_COLLATION {
        let kind = match column.code {
            code::STRING => SqlType::Binary { bytes },
            code::VARCHAR => SqlType::VarBinary { bytes },
            _ => SqlType::Blob { length_bytes },
        };
        let bytes_min = if is_padded { column.size.into() } else { 0 };
        return Some((kind, Cell::Bytes { length_bytes, bytes_min }));
    }
    let characters = bytes.checked_div(character_bytes)?;
    let kind = match column.code {
        code::STRING => SqlType::Char { characters },
        code::VARCHAR => SqlType::VarChar { characters },
        _ => SqlType::Text { length_bytes },
    };
    Some((kind, Cell::Text { length_bytes, charset, is_padded }))
}

fn compressed(
    column: &LoggedColumn<'_>,
    (code, size): (u8, u16),
    length_bytes: u8,
    encoding: Encoding,
) -> Option<(SqlType, Cell)> {
    let plain = LoggedColumn { code, size, collation: column.collation, ..LoggedColumn::default() };
    let (kind, inflated) =
        (string(&plain, length_bytes, encoding.clone())?.0, string(&plain, 4, encoding)?.1);
    Some((kind, Cell::Compressed { length_bytes, inflated: Box::new(inflated) }))
}

fn labelled(column: &LoggedColumn<'_>, bytes: u8, charset: &Charset) -> Option<(SqlType, Cell)> {
    let decode = |label: &&[u8]| {
        let mut text = Vec::new();
        charset.append(&mut text, label);
        text
    };
    let labels: Vec<_> = column.labels.as_ref()?.iter().map(decode).collect();
    let listed =
        labels.iter().map(|label| as_in_catalog(&String::from_utf8_lossy(label))).collect();
    Some(match column.code {
        code::ENUM => (SqlType::Enum { labels: listed }, Cell::Enum { bytes, labels }),
        _ => (SqlType::Set { labels: listed }, Cell::Set { bytes, labels }),
    })
}
