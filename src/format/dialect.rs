//! What each source tells the format layer about its column types.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};

use super::codec::logical::temporal;
use super::types::ConvertError;
use super::types::mapping::Mapping;
use crate::config::{ColumnConverter, TypeModes};
use crate::model::{Column, ColumnType, Declaration, Halt, TypeRules};

/// One database's column types. It does no I/O, and is consulted when planning, never per value.
pub(crate) trait Dialect: TypeRules {
    /// The field that Debezium gives the column, and how the column's text becomes its value.
    fn map_column(&self, column: &Column, modes: TypeModes) -> Mapping;

    /// The same under a converter, with the column as the field has it. `None` if the converter
    /// leaves it alone. `name` is the column's in full.
    fn convert_column(
        &self,
        _: &ColumnConverter,
        (_name, _column): (&str, &Column),
        _: TypeModes,
    ) -> Option<Result<(Column, Mapping), Halt>> {
        None
    }

    /// As far as the column's type tells it, if the catalog has not.
    fn declaration(&self, column: &Column) -> Declaration;

    /// Whether the type has no mapping, and consumers would not expect its text.
    fn is_sent_as_text(&self, _kind: &ColumnType, _modes: TypeModes) -> bool {
        false
    }

    /// The `n` of `varchar(n)` and `char(n)`.
    fn declared_length(&self, kind: &ColumnType) -> Option<usize>;

    /// What a halt says of a value that cannot be converted, and the remedy.
    fn explain(&self, error: ConvertError) -> (&'static str, &'static str) {
        error.explain()
    }

    /// The text of some value of the type, for the sample rows that `verify` encodes.
    fn sample_text(&self, kind: &ColumnType) -> String;

    /// The texts that the server may give a key's value whose field reads as `field`. They must be
    /// spelled as the server spells them, or the pipeline would not see that a change is to the
    /// same key.
    fn guess_texts(&self, kind: &ColumnType, field: &str) -> Vec<String>;
}

/// The ISO 8601 times that a field may stand for: itself, or its number in each of these units.
pub(crate) fn guess_times(field: &str, units: &[&str]) -> Vec<String> {
    match field.parse() {
        Ok(number) => units.iter().filter_map(|unit| temporal(number, unit)).collect(),
        Err(_) => vec![field.to_owned()],
    }
}

/// The `\x` texts of the bytes that a field may stand for, under any `binary.handling.mode`.
pub(crate) fn guess_bytes(field: &str) -> Vec<String> {
    let decoded = [BASE64_STANDARD.decode(field), BASE64_URL_SAFE.decode(field)];
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let digits = decoded.into_iter().flatten().map(hex).chain([field.to_owned()]);
    digits.map(|digits: String| format!("\\x{digits}")).collect()
}
