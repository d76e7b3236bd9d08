//! What a table-map event says of its columns.

use crate::model::SqlType;
use crate::source::mysql::conn::Input;

pub(super) const BINARY_COLLATION: usize = 63;

/// The server's `enum_field_types`.
pub(super) mod code {
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const TIMESTAMP: u8 = 7;
    pub const LONGLONG: u8 = 8;
    pub const INT24: u8 = 9;
    pub const DATE: u8 = 10;
    pub const TIME: u8 = 11;
    pub const DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const TIMESTAMP2: u8 = 17;
    pub const DATETIME2: u8 = 18;
    pub const TIME2: u8 = 19;
    pub const COMPRESSED_BLOB: u8 = 140;
    pub const COMPRESSED_VARCHAR: u8 = 141;
    pub const VECTOR: u8 = 242;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const BLOB: u8 = 252;
    pub const VAR_STRING: u8 = 253;
    pub const STRING: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

/// The optional fields that end the event.
mod field {
    pub const SIGNEDNESS: u8 = 1;
    pub const DEFAULT_COLLATION: u8 = 2;
    pub const COLLATIONS: u8 = 3;
    pub const NAMES: u8 = 4;
    pub const SET_LABELS: u8 = 5;
    pub const ENUM_LABELS: u8 = 6;
    pub const GEOMETRY_TYPES: u8 = 7;
    pub const KEY: u8 = 8;
    pub const KEY_WITH_PREFIXES: u8 = 9;
    pub const DEFAULT_LABEL_COLLATION: u8 = 10;
    pub const LABEL_COLLATIONS: u8 = 11;
}

const COLUMNS_MAX: usize = 4096;
const GEOMETRY_POINT: usize = 1;

#[derive(Default)]
pub(super) struct Logged<'a> {
    pub columns: Vec<LoggedColumn<'a>>,
    pub key: Vec<usize>,
}

/// Names and labels are logged only under `binlog_row_metadata=FULL`.
#[derive(Default)]
pub(super) struct LoggedColumn<'a> {
    pub name: Option<&'a str>,
    pub code: u8,
    /// The type's length, precision or the like; for a decimal or a `BIT`, two of them.
    pub size: u16,
    pub nullable: bool,
    pub unsigned: Option<bool>,
    pub collation: Option<usize>,
    pub labels: Option<Vec<&'a [u8]>>,
    pub is_point: bool,
    /// From the table's definition. It tells MariaDB's own types from the bytes that they are logged as.
    pub declared: Option<&'a SqlType>,
}

pub(super) enum Unreadable {
    Malformed,
    UnknownType { column: usize, code: u8 },
}

impl<'a> Logged<'a> {
    /// `input` is the part of the event that follows the table's name. Of MariaDB's optional
    /// fields only the names are read, as its tables' definitions are needed anyway.
    pub fn read(mut input: Input<'a>, is_mariadb: bool) -> Result<Self, Unreadable> {
        let codes = input.packed_string().filter(|codes| (1..=COLUMNS_MAX).contains(&codes.len()));
        let codes = codes.ok_or(Unreadable::Malformed)?;
        if let Some(column) = codes.iter().position(|&code| size_bytes(code).is_none()) {
            return Err(Unreadable::UnknownType { column, code: codes[column] });
        }
        Self::read_known(codes, input, is_mariadb).ok_or(Unreadable::Malformed)
    }

    fn read_known(codes: &[u8], mut input: Input<'a>, is_mariadb: bool) -> Option<Self> {
        let mut sizes = Input(input.packed_string()?);
        let nullable = input.bitmap(codes.len())?;
        let mut logged = Self::default();
        for (index, &code) in codes.iter().enumerate() {
            let size = sizes.little_endian(size_bytes(code)?)?.try_into().ok()?;
            let (code, size) = if code == code::STRING { real_type(size)? } else { (code, size) };
            let nullable = nullable.has(index);
            logged.columns.push(LoggedColumn { code, size, nullable, ..LoggedColumn::default() });
        }
        // Each takes a pass over the columns, and the server writes none twice.
        let mut unread = Vec::from_iter(field::SIGNEDNESS..=field::LABEL_COLLATIONS);
        while let Some(kind) = input.byte() {
            let content = Input(input.packed_string()?);
            // No other field, such as which columns are invisible, bears on the rows.
            if (field::SIGNEDNESS..=field::LABEL_COLLATIONS).contains(&kind)
                && (!is_mariadb || kind == field::NAMES)
            {
                unread.swap_remove(unread.iter().position(|&other| other == kind)?);
                logged.read_field(kind, content)?;
            }
        }
        let has_key =
            logged.key.len() <= COLUMNS_MAX && logged.key.iter().all(|&index| index < codes.len());
        (sizes.is_empty() && has_key).then_some(logged)
    }

    /// Each field lists something for the columns of certain types alone.
    fn read_field(&mut self, kind: u8, mut input: Input<'a>) -> Option<()> {
        use code::*;
        let is_concerned = |code| match kind {
            field::SIGNEDNESS => {
                matches!(
                    code,
                    TINY | SHORT | INT24 | LONG | LONGLONG | FLOAT | DOUBLE | DECIMAL | YEAR
                )
            }
            field::DEFAULT_COLLATION | field::COLLATIONS => {
                matches!(code, STRING | VARCHAR | BLOB | VECTOR)
            }
            field::DEFAULT_LABEL_COLLATION | field::LABEL_COLLATIONS => matches!(code, ENUM | SET),
            field::SET_LABELS => code == SET,
            field::ENUM_LABELS => code == ENUM,
            field::GEOMETRY_TYPES => code == GEOMETRY,
            _ => true,
        };
        let mut columns: Vec<_> =
            self.columns.iter_mut().filter(|column| is_concerned(column.code)).collect();
        match kind {
            field::SIGNEDNESS => {
                let bits = input.take(columns.len().div_ceil(8))?;
                for (index, column) in columns.into_iter().enumerate() {
                    column.unsigned = Some(bits[index / 8] << (index % 8) & 0x80 != 0);
                }
            }
            field::DEFAULT_COLLATION | field::DEFAULT_LABEL_COLLATION => {
                let default = input.packed()?;
                columns.iter_mut().for_each(|column| column.collation = Some(default));
                while !input.is_empty() {
                    let column = columns.get_mut(input.packed()?)?;
                    column.collation = Some(input.packed()?);
                }
            }
            field::COLLATIONS | field::LABEL_COLLATIONS => {
                for column in columns {
                    column.collation = Some(input.packed()?);
                }
            }
            field::NAMES => {
                for column in columns {
                    column.name = Some(str::from_utf8(input.packed_string()?).ok()?);
                }
            }
            field::SET_LABELS | field::ENUM_LABELS => {
                for column in columns {
                    let labels = (0..input.packed()?).map(|_| input.packed_string());
                    column.labels = Some(labels.collect::<Option<_>>()?);
                }
            }
            field::GEOMETRY_TYPES => {
                for column in columns {
                    column.is_point = input.packed()? == GEOMETRY_POINT;
                }
            }
            field::KEY => return input.all(Input::packed).map(|key| self.key = key),
            field::KEY_WITH_PREFIXES => {
                let parts = input.all(|part| Some((part.packed()?, part.packed()?).0));
                return parts.map(|key| self.key = key);
            }
            _ => return None,
        }
        // Anything left over means that the server concerns other columns than we do.
        input.is_empty().then_some(())
    }
}

/// How much the event says of a column with this type. `None` for a type that we do not know.
fn size_bytes(code: u8) -> Option<u8> {
    use code::*;
    match code {
        TINY | SHORT | INT24 | LONG | LONGLONG | YEAR | DATE => Some(0),
        FLOAT | DOUBLE | TIME2 | DATETIME2 | TIMESTAMP2 | BLOB | COMPRESSED_BLOB | JSON
        | GEOMETRY | VECTOR => Some(1),
        DECIMAL | BIT | VARCHAR | COMPRESSED_VARCHAR | STRING => Some(2),
        _ => None,
    }
}

/// `CHAR`, `ENUM` and `SET` are logged as one type. The first byte of its size is the real one,
/// with the length's two highest bits folded in.
fn real_type(size: u16) -> Option<(u8, u16)> {
    let [first, low] = size.to_le_bytes();
    let (code, high) = (first | 0x30, (!first & 0x30) >> 4);
    matches!(code, code::STRING | code::ENUM | code::SET)
        .then_some((code, u16::from_le_bytes([low, high])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_map_with_too_many_columns_or_a_field_twice_is_malformed() {
        let is_read = |columns: u16, fields: &[u8]| {
            let (codes, nulls) =
                (vec![code::DATE; columns.into()], vec![0; columns.div_ceil(8).into()]);
            let event = [&[252][..], &columns.to_le_bytes(), &codes, &[0], &nulls, fields].concat();
            Logged::read(Input(&event), false).is_ok()
        };
        assert!(is_read(4096, &[field::KEY, 1, 0, 99, 0, 99, 0]));
        assert!(!is_read(4097, &[]));
        assert!(!is_read(1, &[field::KEY, 1, 0, field::KEY, 1, 0]));
        assert!(!is_read(1, &[&[field::KEY, 252, 1, 16][..], &[0; 4097]].concat()));
    }
}
