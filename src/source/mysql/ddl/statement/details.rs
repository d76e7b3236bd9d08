//! What a column's declaration says beyond how its rows are read, as Debezium reports it.
//!
//! It is read from a copy of the reader, so nothing here can make a definition unknown.

use super::super::definition::Details;
use super::super::tokens::{Token, Tokens};
use super::Reader;
use crate::model::{Declaration, SqlType};

/// The words that can follow the first in a type's name.
const LATER_WORDS: &[&str] = &["CHAR", "CHARACTER", "VARCHAR", "VARBINARY", "VARYING", "PRECISION"];
const CLOCKS: &[&str] = &["CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"];

/// For a `COLUMN_TYPE` of the catalog's.
pub(crate) fn listed_declaration(column_type: &str) -> Declaration {
    let reader = Reader { tokens: Tokens::new(column_type, 0), database: "" };
    reader.details().unwrap_or_default().declaration
}

/// For a column of which only the type is known.
pub(crate) fn implied_declaration(kind: &SqlType) -> Declaration {
    let labels = vec!["''"; kind.labels().len()].join(",");
    listed_declaration(&match kind {
        SqlType::Enum { .. } => format!("enum({labels})"),
        SqlType::Set { .. } => format!("set({labels})"),
        _ => kind.to_string().replace("(0)", ""),
    })
}

/// One of `java.sql.Types`, if the name starts as a type's does.
pub(crate) fn jdbc_type(type_name: &str) -> Option<i32> {
    let is_varying = type_name.contains("VAR");
    Some(match type_name.split(' ').next()? {
        "NATIONAL" | "NCHAR" | "NVARCHAR" if is_varying => -9,
        "NATIONAL" | "NCHAR" => -15,
        "CHAR" | "CHARACTER" if is_varying => 12,
        "CHAR" | "CHARACTER" | "ENUM" | "SET" => 1,
        "LONG" if type_name.contains("VARBINARY") => 2004,
        "VARCHAR" | "TINYTEXT" | "TEXT" | "MEDIUMTEXT" | "LONGTEXT" | "LONG" => 12,
        "TINYBLOB" | "BLOB" | "MEDIUMBLOB" | "LONGBLOB" => 2004,
        "BINARY" => -2,
        "VARBINARY" => -3,
        "BIT" => -7,
        "BOOL" | "BOOLEAN" => 16,
        "TINYINT" | "INT1" => -6,
        "SMALLINT" | "INT2" => 5,
        "MEDIUMINT" | "MIDDLEINT" | "INT3" | "INT" | "INTEGER" | "INT4" | "YEAR" => 4,
        "BIGINT" | "INT8" => -5,
        "NUMERIC" => 2,
        "DECIMAL" | "DEC" | "FIXED" => 3,
        "FLOAT" | "FLOAT4" => 6,
        "REAL" => 7,
        "DOUBLE" | "FLOAT8" => 8,
        "DATE" => 91,
        "TIME" => 92,
        "DATETIME" => 93,
        "TIMESTAMP" => 2014,
        _ => return None,
    })
}

impl Reader<'_> {
    /// Reads from a column's type to the end of its clause.
    pub(super) fn details(mut self) -> Option<Details> {
        let mut details = Details { declaration: self.spelled_type()?, ..Details::default() };
        let (declaration, mut sign) = (&mut details.declaration, "");
        if declaration.type_name == "SERIAL" {
            (declaration.type_name, details.is_automatic) = ("BIGINT UNSIGNED".to_owned(), true);
        }
        while let Some(token) = self.in_clause().filter(|token| !token.is("REFERENCES")) {
            let Token::Word(word) = token else { continue };
            match &*word.to_ascii_uppercase() {
                "SIGNED" if sign.is_empty() => sign = " SIGNED",
                "UNSIGNED" if !sign.ends_with("ZEROFILL") => sign = " UNSIGNED",
                "ZEROFILL" => sign = " UNSIGNED ZEROFILL",
                "AUTO_INCREMENT" | "UPDATE" => details.is_automatic = true,
                "SERIAL" => details.is_automatic = self.takes("DEFAULT"),
                "DEFAULT" => details.default = self.clone().default_value(),
                "COMMENT" => {
                    declaration.comment = self.tokens.take_text().filter(|it| !it.is_empty())
                }
                _ => {}
            }
        }
        declaration.type_name += sign;
        Some(details)
    }

    fn spelled_type(&mut self) -> Option<Declaration> {
        let mut type_name = self.name()?.to_ascii_uppercase();
        while !self.clone().takes_all(&["CHARACTER", "SET"])
            && !self.clone().takes_all(&["CHAR", "SET"])
            && let Some(Token::Word(word)) = self.tokens.take_if(|it| it.is_any(LATER_WORDS))
        {
            type_name = format!("{type_name} {}", word.to_ascii_uppercase());
        }
        let sizes = match self.tokens.peek() {
            Some(Token::Symbol('(')) => self.bracketed(|reader| {
                Some(reader.tokens.next()?.as_name().and_then(|it| it.parse().ok()))
            })?,
            _ => Vec::new(),
        };
        let size = |index| sizes.get(index).copied().flatten();
        let (length, scale) = match &*type_name {
            "ENUM" => (Some(1), None),
            "SET" => (i32::try_from((2 * sizes.len()).saturating_sub(1)).ok(), None),
            "DECIMAL" | "DEC" | "NUMERIC" | "FIXED" => (size(0).or(Some(10)), size(1).or(Some(0))),
            "BIT" => (size(0).or(Some(1)), None),
            _ => (size(0), size(1)),
        };
        Some(Declaration { type_name, length, scale, ..Declaration::default() })
    }

    /// What follows `DEFAULT`. `None` for null or an expression; the clock is given as 1970.
    pub(super) fn default_value(mut self) -> Option<String> {
        if self.tokens.take_any(CLOCKS) {
            return Some("1970-01-01 00:00:00".to_owned());
        }
        let (_, word) = self.tokens.clone().next_spelled()?;
        let start = &self.tokens.rest()[self.tokens.rest().find(word)?..];
        // A string can have a character set, `b` or `x` before it.
        let prefix = self.tokens.take_if(|token| matches!(token, Token::Word(_)));
        let is_keyword = prefix.as_ref().is_some_and(|it| it.is_any(&["TRUE", "FALSE"]));
        self.tokens.take_text().or_else(|| {
            let end = start.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
            let number = &start[..end.unwrap_or(start.len())];
            let is_number = number.starts_with(|c: char| !c.is_ascii_alphabetic());
            (is_number || is_keyword).then(|| number.to_owned())
        })
    }
}
