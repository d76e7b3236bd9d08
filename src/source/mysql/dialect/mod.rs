//! MySQL's column types: their names, their fields, their changes, and their values' texts.

mod fields;
mod names;
mod texts;
mod widening;

use crate::config::TypeModes;
use crate::format::mapping::{self, Mapping};
use crate::format::{ConvertError, Dialect};
use crate::model::{Column, ColumnType, SqlType};

/// Every column that this source describes has a declared [`SqlType`].
#[derive(Debug)]
pub(crate) struct MysqlDialect;

impl Dialect for MysqlDialect {
    fn map_column(&self, column: &Column, modes: TypeModes) -> Mapping {
        let declared = column.kind.declared();
        declared.map_or_else(mapping::text, |kind| fields::map_column(column, kind, modes))
    }

    fn declared_length(&self, kind: &ColumnType) -> Option<usize> {
        match *kind.declared()? {
            SqlType::Char { characters } | SqlType::VarChar { characters } => {
                characters.try_into().ok()
            }
            _ => None,
        }
    }

    fn explain(&self, error: ConvertError) -> (&'static str, &'static str) {
        match error {
            ConvertError::Malformed => (
                "holds bytes that are no value of its type or its character set",
                "leave the column out with column.exclude.list, or mend the value and start afresh with `rowferry reset FILE`",
            ),
            _ => error.explain(),
        }
    }

    fn sample_text(&self, kind: &ColumnType) -> String {
        kind.declared().map(texts::sample).unwrap_or_default()
    }

    fn guess_texts(&self, kind: &ColumnType, field: &str) -> Vec<String> {
        kind.declared().map(|kind| texts::guess(kind, field)).unwrap_or_default()
    }
}
