//! MySQL's column types: their names, their fields, their changes, and their values' texts.

mod converters;
mod fields;
mod names;
mod texts;
mod widening;

use crate::config::{ColumnConverter, TypeModes};
use crate::format::mapping::{self, Mapping};
use crate::format::{ConvertError, Dialect};
use crate::model::{Column, ColumnType, Declaration, Halt, SqlType};
use crate::source::mysql::ddl::statement::implied_declaration;

/// Every column that this source describes has a declared [`SqlType`].
#[derive(Debug)]
pub(crate) struct MysqlDialect;

impl Dialect for MysqlDialect {
    fn map_column(&self, column: &Column, modes: TypeModes) -> Mapping {
        let declared = column.kind.declared();
        declared.map_or_else(mapping::text, |kind| fields::map_column(column, kind, modes))
    }

    fn convert_column(
        &self,
        converter: &ColumnConverter,
        column: (&str, &Column),
        modes: TypeModes,
    ) -> Option<Result<(Column, Mapping), Halt>> {
        converters::convert(converter, column, modes)
    }

    fn declaration(&self, column: &Column) -> Declaration {
        let known = column.declaration.as_deref().cloned();
        known.or_else(|| column.kind.declared().map(implied_declaration)).unwrap_or_default()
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
