//! A column's declaration, in each of the ways that its type can be spelled.

use super::super::definition::{
    BINARY, ColumnDefinition, Edit, Form, Index, PRIMARY, Placement, charset_name, essence,
};
use super::super::tokens::{MARIADB, REAL_AS_FLOAT, Token};
use super::Reader;
use crate::model::SqlType;

const NATIONAL: &str = "utf8mb3";
const FLOAT_BITS_MAX: u32 = 24;

/// A column, and what its declaration adds to the table.
struct Declared {
    column: ColumnDefinition,
    placement: Option<Placement>,
    /// The names of the indexes on it alone.
    unique: Vec<&'static str>,
    is_row_start: bool,
}

impl Reader<'_> {
    /// Reads from its name to the end of its clause.
    pub(super) fn column(
        &mut self,
        replaces: Option<String>,
        is_conditional: bool,
        edits: &mut Vec<Edit>,
    ) -> Option<()> {
        let mut name = self.name()?;
        while self.tokens.take_symbol('.') {
            name = self.name()?;
        }
        let is_serial = self.tokens.peek()?.is("SERIAL");
        let details = self.clone().details().map(Box::new);
        let (kind, charset) = self.column_type()?;
        let column = ColumnDefinition {
            name: name.clone(),
            kind: essence(kind),
            charset: charset.map(str::to_owned),
            is_required: is_serial,
            doubtful_labels: Vec::new(),
            details,
        };
        let unique = Vec::from_iter(is_serial.then_some(""));
        let mut declared = Declared { column, placement: None, unique, is_row_start: false };
        while let Some(token) = self.in_clause() {
            self.attribute(&token, &mut declared)?;
        }
        let Declared { column, placement, mut unique, is_row_start } = declared;
        edits.push(Edit::Column { replaces, column, placement, is_conditional });
        edits.extend(is_row_start.then_some(Edit::Form(Form::SystemVersioned)));
        unique.dedup();
        edits.extend(unique.into_iter().map(|own| {
            let index = Index {
                name: own.to_owned(),
                columns: vec![name.clone()],
                is_unique: true,
                is_indirect: false,
            };
            Edit::AddIndex { index, is_conditional }
        }));
        Some(())
    }

    fn attribute(&mut self, token: &Token<'_>, declared: &mut Declared) -> Option<()> {
        let Token::Word(word) = token else { return Some(()) };
        let (column, is_call) =
            (&mut declared.column, self.tokens.peek() == Some(Token::Symbol('(')));
        match &*word.to_ascii_uppercase() {
            "UNSIGNED" | "ZEROFILL" => {
                if let SqlType::Integer { unsigned, .. } = &mut column.kind {
                    *unsigned = true;
                }
            }
            "ASCII" if !is_call => column.charset = Some("latin1".to_owned()),
            "UNICODE" => column.charset = Some("ucs2".to_owned()),
            "BYTE" => column.charset = Some(BINARY.to_owned()),
            "NOT" => column.is_required |= self.takes("NULL"),
            "AUTO_INCREMENT" => column.is_required = true,
            "SERIAL" => {
                column.is_required = true;
                declared.unique.push("");
            }
            "KEY" => declared.unique.push(PRIMARY),
            "UNIQUE" => {
                self.takes("KEY");
                declared.unique.push("");
            }
            "FIRST" => declared.placement = Some(Placement::First),
            "AFTER" => declared.placement = Some(Placement::After(self.name()?)),
            "WITH" | "ROW" => declared.is_row_start |= self.tokens.take_any(&["SYSTEM", "START"]),
            // What follows may be a name that looks like a keyword.
            "DEFAULT" | "REFERENCES" | "CONSTRAINT" => drop(self.name()),
            _ => column.charset = self.charset(token).flatten().or(column.charset.take()),
        }
        Some(())
    }

    /// If `token` begins a character set or a collation, takes the rest of that. The inner `None`
    /// is `DEFAULT`.
    pub(super) fn charset(&mut self, token: &Token<'_>) -> Option<Option<String>> {
        let is_collation = token.is("COLLATE");
        if !(is_collation
            || token.is("CHARSET")
            || (token.is_any(&["CHARACTER", "CHAR"]) && self.takes("SET")))
        {
            return None;
        }
        self.tokens.take_symbol('=');
        if self.takes("DEFAULT") {
            return (!is_collation).then_some(None);
        }
        let name = self.tokens.take_text().or_else(|| self.name())?;
        let name = charset_name(name.split('_').next()?);
        // These collations of MariaDB's go with any Unicode character set.
        (!name.starts_with("uca")).then_some(Some(name))
    }

    /// With the character set that it implies.
    fn column_type(&mut self) -> Option<(SqlType, Option<&'static str>)> {
        use SqlType::*;
        let mut name = self.name()?.to_ascii_uppercase();
        let is_national = matches!(&*name, "NATIONAL" | "NCHAR" | "NVARCHAR");
        if name == "NATIONAL" {
            name = self.name()?.to_ascii_uppercase();
        }
        let is_fixed = matches!(&*name, "CHAR" | "CHARACTER" | "NCHAR");
        if is_fixed && self.tokens.take_any(&["VARYING", "VARCHAR", "VARCHARACTER"]) {
            "VARCHAR".clone_into(&mut name);
        }
        self.takes("PRECISION");
        if let "ENUM" | "SET" = &*name {
            let labels = self.bracketed(|reader| {
                Some(reader.tokens.take_text()?.trim_end_matches(' ').to_owned())
            })?;
            return Some((if name == "SET" { Set { labels } } else { Enum { labels } }, None));
        }
        let sizes: Vec<u32> = match self.tokens.peek() {
            Some(Token::Symbol('(')) => self.bracketed(|reader| reader.name()?.parse().ok())?,
            _ => Vec::new(),
        };
        let size = sizes.first().copied();
        let small = |default| u8::try_from(size.unwrap_or(default)).ok();
        let integer = |bytes| Integer { bytes, unsigned: name == "SERIAL" };
        let kind = match &*name {
            "TINYINT" | "INT1" | "BOOL" | "BOOLEAN" => integer(1),
            "SMALLINT" | "INT2" => integer(2),
            "MEDIUMINT" | "MIDDLEINT" | "INT3" => integer(3),
            "INT" | "INTEGER" | "INT4" => integer(4),
            "BIGINT" | "INT8" | "SERIAL" => integer(8),
            "DECIMAL" | "DEC" | "NUMERIC" | "FIXED" => Decimal {
                precision: small(0).map(|precision| if precision == 0 { 10 } else { precision })?,
                scale: sizes.get(1).copied().unwrap_or(0).try_into().ok()?,
            },
            "FLOAT" | "FLOAT4" if sizes.len() == 1 && size > Some(FLOAT_BITS_MAX) => Double,
            "FLOAT" | "FLOAT4" => Float { has_scale: false },
            "REAL" if self.tokens.has_mode(REAL_AS_FLOAT) => Float { has_scale: false },
            "DOUBLE" | "FLOAT8" | "REAL" => Double,
            "BIT" => Bit { bits: small(1)?.max(1) },
            "YEAR" | "SQL_TSI_YEAR" => Year,
            "DATE" => Date,
            "TIME" => Time { digits: small(0)? },
            "DATETIME" => DateTime { digits: small(0)? },
            "TIMESTAMP" => Timestamp { digits: small(0)? },
            "CHAR" | "CHARACTER" | "NCHAR" => Char { characters: size.unwrap_or(1) },
            "VARCHAR" | "VARCHARACTER" | "NVARCHAR" => VarChar { characters: size? },
            "BINARY" => Binary { bytes: size.unwrap_or(1) },
            "VARBINARY" => VarBinary { bytes: size? },
            "TINYBLOB" | "BLOB" | "MEDIUMBLOB" | "LONGBLOB" => Blob { length_bytes: 4 },
            "LONG" if self.takes("VARBINARY") => Blob { length_bytes: 4 },
            "TINYTEXT" | "TEXT" | "MEDIUMTEXT" | "LONGTEXT" | "LONG" => Text { length_bytes: 4 },
            "JSON" if self.tokens.has_mode(MARIADB) => {
                return Some((Text { length_bytes: 4 }, Some("utf8mb4")));
            }
            "JSON" => Json,
            "POINT" => Point,
            "GEOMETRY" | "LINESTRING" | "POLYGON" | "MULTIPOINT" | "MULTILINESTRING"
            | "MULTIPOLYGON" | "GEOMCOLLECTION" | "GEOMETRYCOLLECTION" => Geometry,
            "VECTOR" => Vector,
            "UUID" => Uuid,
            "INET4" => Inet4,
            "INET6" => Inet6,
            _ => return None,
        };
        Some((kind, is_national.then_some(NATIONAL)))
    }
}
