//! The fields that Debezium's own converters give columns.
//!
//! A column whose type a converter cannot read keeps its usual field.

use super::fields::map_column;
use crate::config::{ColumnConverter, DateType, TimeMode, TypeModes};
use crate::format::mapping::Mapping;
use crate::model::{Column, Halt, SqlType};
use crate::transform::{Conversion, Kind, ZeroDate};

/// `name` is the column's in full.
pub(super) fn convert(
    converter: &ColumnConverter,
    (name, column): (&str, &Column),
    modes: TypeModes,
) -> Option<Result<(Column, Mapping), Halt>> {
    use SqlType::*;
    let (kind, declaration) = (column.kind.declared()?, column.declaration.as_ref());
    let flag = |is_number| Conversion::Flag { is_number, is_in_key: false };
    let mapping = match converter {
        ColumnConverter::TinyIntToBoolean { columns, checks_length } => {
            let is_boolean = matches!(kind, Integer { bytes: 1, .. })
                && declaration.is_none_or(|it| !it.type_name.ends_with("ZEROFILL"))
                && (!checks_length || declaration.is_some_and(|it| it.length == Some(1)));
            (is_boolean && columns.has(name)).then(|| (Kind::Boolean.required(), flag(false)))?
        }
        ColumnConverter::JdbcSink { booleans, reals, strings, has_doubles } => match kind {
            Integer { .. } | Bit { bits: 1 } if booleans.has(name) => {
                (Kind::Int16.required(), flag(true))
            }
            Float { .. } | Double if reals.has(name) => match (has_doubles, kind) {
                (true, Double) => (Kind::Float64.required(), Conversion::Double),
                (true, _) => (Kind::Float64.required(), Conversion::WidenedFloat),
                (false, _) => (Kind::Float32.required(), Conversion::Float),
            },
            Char { .. } | VarChar { .. } | Text { .. } if strings.has(name) => {
                let mut schema = Kind::String.required();
                let charset = declaration.and_then(|it| it.charset.clone());
                schema.parameters.extend(charset.map(|it| (CHARSET_PARAMETER, it)));
                (schema, Conversion::Text)
            }
            _ => return None,
        },
        ColumnConverter::ZeroDates(fallbacks) => {
            let date_type = match kind {
                Date => DateType::Date,
                DateTime { .. } => DateType::DateTime,
                Timestamp { .. } => DateType::Timestamp,
                _ => return None,
            };
            let fallback = fallbacks.of(name, date_type)?.map_err(|example| {
                let cause = format!("the fallback for column {name} is not of its type");
                Halt::bad_config(cause, format!("give it in the form {example}"))
            });
            return Some(fallback.map(|fallback| with_fallback(column, kind, fallback, modes)));
        }
    };
    Some(Ok((column.clone(), mapping)))
}

const CHARSET_PARAMETER: &str = "__debezium.source.column.character_set";

/// The fallback also takes the place of any default, and the field ignores `time.precision.mode`.
fn with_fallback(
    column: &Column,
    kind: &SqlType,
    fallback: Option<&str>,
    modes: TypeModes,
) -> (Column, Mapping) {
    let fallback = fallback.map(str::to_owned);
    let column = Column {
        nullable: column.nullable || fallback.is_none(),
        default: column.default.as_ref().and(fallback.clone()),
        ..column.clone()
    };
    let (schema, mut conversion) =
        map_column(&column, kind, TypeModes { time: TimeMode::Adaptive, ..modes });
    if let Some(calendar) = conversion.calendar() {
        calendar.zero_date = fallback.map_or(ZeroDate::Null, ZeroDate::Becomes);
    }
    (column, (schema, conversion))
}
