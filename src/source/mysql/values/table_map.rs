//! The event that announces a table before its rows.

use std::collections::HashMap;

use super::catalog::{self, as_in_catalog};
use super::cell::Cell;
use super::charset::Charset;
use super::metadata::{BINARY_COLLATION, Logged, LoggedColumn, Unreadable, code};
use super::rows::RowDecoder;
use super::times::FRACTION_DIGITS_MAX;
use crate::model::{Column, Fault, Halt, HaltCode, SqlType, Table, TableName};
use crate::source::mysql::conn::{Client, Input, input::malformed};

/// Which table a table-map or rows event is about.
pub(in crate::source::mysql) fn table_id(body: &[u8]) -> Result<u64, Halt> {
    Input(body).little_endian(6).ok_or_else(|| malformed("an event"))
}

pub(in crate::source::mysql) struct TableMap {
    pub name: TableName,
    /// Read only for a captured table, so that no other can cause a halt.
    columns: Vec<u8>,
}

/// A column's character set, and the length of the longest character in it.
pub(super) type Encoding = (Charset, u32);

impl TableMap {
    pub fn parse(body: &[u8]) -> Result<Self, Halt> {
        let read = |mut input: Input<'_>| {
            let _id_and_flags = input.take(8)?;
            let mut name = || {
                let name = str::from_utf8(input.packed_string()?).ok()?;
                (input.byte()? == 0).then_some(name)
            };
            Some(Self { name: TableName::new(name()?, name()?), columns: input.0.to_vec() })
        };
        read(Input(body)).ok_or_else(|| malformed("a table map"))
    }

    /// The log alone says how rows are read. The catalog adds only defaults and the like, and may
    /// well have another table of this name by now, or none.
    pub async fn resolve(&self, client: &mut Client) -> Result<RowDecoder, Fault> {
        let logged = self.logged()?;
        let collations = catalog::collations(client).await?;
        let mut encodings = HashMap::new();
        for (index, column) in logged.columns.iter().enumerate() {
            if let Some((name, bytes_max)) = column.collation.and_then(|id| collations.get(&id)) {
                let is_key = logged.key.contains(&index) && column.labels.is_none();
                let charset = Charset::load(client, name, *bytes_max, is_key).await?;
                encodings.insert(index, (charset, *bytes_max));
            }
        }
        let (mut table, cells) = self.lay_out(&logged, |index| encodings.remove(&index))?;
        catalog::complete(&mut table, &catalog::columns(client, &self.name).await?);
        Ok(RowDecoder::new(table, cells))
    }

    /// How many columns the logged rows have.
    pub fn width(&self) -> usize {
        Input(&self.columns).packed().unwrap_or_default()
    }

    pub(super) fn logged(&self) -> Result<Logged<'_>, Halt> {
        let name = &self.name;
        match Logged::read(Input(&self.columns)) {
            Ok(logged) if logged.columns.iter().all(|column| column.name.is_some()) => Ok(logged),
            Ok(_) => Err(Halt::new(
                HaltCode::SourceSettings,
                format!("rows of {name} were logged while binlog_row_metadata was not FULL"),
                "run `SET PERSIST binlog_row_metadata = FULL`, then start afresh with `rowferry \
                 reset FILE`, as those rows can never be read",
            )),
            Err(Unreadable::Malformed) => Err(malformed(format_args!("a table map of {name}"))),
            Err(Unreadable::UnknownType { column, code }) => Err(Halt::new(
                HaltCode::Protocol,
                format!("column {} of {name} has the unknown type {code}", column + 1),
                "exclude the table, or use a release of rowferry that knows this server's types",
            )),
        }
    }

    pub(super) fn lay_out(
        &self,
        logged: &Logged<'_>,
        mut encoding: impl FnMut(usize) -> Option<Encoding>,
    ) -> Result<(Table, Vec<Cell>), Halt> {
        let read = |(index, column): (usize, &LoggedColumn<'_>)| {
            let (name, nullable) = (column.name.unwrap_or_default().to_owned(), column.nullable);
            let (kind, cell) = layout(column, encoding(index)).ok_or_else(|| {
                malformed(format_args!("a type for column {name} of {}", self.name))
            })?;
            Ok((
                Column {
                    name,
                    kind: kind.into(),
                    nullable,
                    default: None,
                    is_filled: false,
                    former_kinds: Vec::new(),
                    inherited: None,
                },
                cell,
            ))
        };
        let (columns, cells) =
            logged.columns.iter().enumerate().map(read).collect::<Result<_, Halt>>()?;
        Ok((Table { name: self.name.clone(), columns, key: logged.key.clone() }, cells))
    }
}

fn layout(column: &LoggedColumn<'_>, encoding: Option<Encoding>) -> Option<(SqlType, Cell)> {
    let [first, second] = column.size.to_le_bytes();
    let integer = |bytes| {
        let unsigned = column.unsigned?;
        Some((SqlType::Integer { bytes, unsigned }, Cell::Integer { bytes, unsigned }))
    };
    let digits = Some(first).filter(|&digits| digits <= FRACTION_DIGITS_MAX);
    let length_bytes = Some(first).filter(|bytes| (1..=4).contains(bytes));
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
        code::STRING | code::VARCHAR => string(column, if second > 0 { 2 } else { 1 }, encoding?)?,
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
