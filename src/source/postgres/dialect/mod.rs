//! PostgreSQL's column types: their fields, their changes, and their values' texts.

mod declarations;
mod fields;
mod texts;
mod widening;

pub(super) use fields::USUAL_MONEY_DIGITS;

use crate::config::TypeModes;
use crate::format::Dialect;
use crate::format::mapping::Mapping;
use crate::model::{Column, ColumnType, Declaration};

#[derive(Debug)]
pub(crate) struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn map_column(&self, column: &Column, modes: TypeModes) -> Mapping {
        fields::map_type(&column.kind, modes)
    }

    fn declaration(&self, column: &Column) -> Declaration {
        declarations::of(column)
    }

    fn is_sent_as_text(&self, kind: &ColumnType, modes: TypeModes) -> bool {
        fields::is_sent_as_text(kind, modes)
    }

    fn declared_length(&self, kind: &ColumnType) -> Option<usize> {
        let length = usize::try_from(kind.modifier.checked_sub(fields::HEADER_BYTES)?).ok();
        length.filter(|_| matches!(&*kind.name, "varchar" | "bpchar"))
    }

    fn sample_text(&self, kind: &ColumnType) -> String {
        texts::sample(kind).to_owned()
    }

    fn guess_texts(&self, kind: &ColumnType, field: &str) -> Vec<String> {
        texts::guess(kind, field)
    }
}
