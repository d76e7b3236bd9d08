//! The names of MySQL's types. They are stored with each table's schema, so they must not change.

use std::fmt;

use crate::model::{ColumnType, SqlType, TypeClass};

/// Leaves out labels, which are row values.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |length_bytes: &u8| match length_bytes {
            1 => "tiny",
            2 => "",
            3 => "medium",
            _ => "long",
        };
        match self {
            Self::Integer { bytes, unsigned } => {
                let size = match bytes {
                    1 => "tiny",
                    2 => "small",
                    3 => "medium",
                    4 => "",
                    _ => "big",
                };
                write!(f, "{size}int{}", if *unsigned { " unsigned" } else { "" })
            }
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Float { .. } => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Bit { bits } => write!(f, "bit({bits})"),
            Self::Year => f.write_str("year"),
            Self::Date => f.write_str("date"),
            Self::Time { digits } => write!(f, "time({digits})"),
            Self::DateTime { digits } => write!(f, "datetime({digits})"),
            Self::Timestamp { digits } => write!(f, "timestamp({digits})"),
            Self::Char { characters } => write!(f, "char({characters})"),
            Self::VarChar { characters } => write!(f, "varchar({characters})"),
            Self::Text { length_bytes } => write!(f, "{}text", size(length_bytes)),
            Self::Binary { bytes } => write!(f, "binary({bytes})"),
            Self::VarBinary { bytes } => write!(f, "varbinary({bytes})"),
            Self::Blob { length_bytes } => write!(f, "{}blob", size(length_bytes)),
            Self::Enum { labels } => write!(f, "enum of {} labels", labels.len()),
            Self::Set { labels } => write!(f, "set of {} labels", labels.len()),
            Self::Json => f.write_str("json"),
            Self::Point => f.write_str("point"),
            Self::Geometry => f.write_str("geometry"),
            Self::Vector => f.write_str("vector"),
            Self::Uuid => f.write_str("uuid"),
            Self::Inet4 => f.write_str("inet4"),
            Self::Inet6 => f.write_str("inet6"),
        }
    }
}

impl From<SqlType> for ColumnType {
    fn from(kind: SqlType) -> Self {
        Self { name: kind.to_string(), modifier: -1, class: TypeClass::Declared(kind) }
    }
}

#[cfg(test)]
mod tests {
    use crate::model::ColumnType;

    /// Stored schemas hold them, so the file must never be edited. A new name would be a change of type.
    #[test]
    fn types_of_the_first_format_open_with_the_names_that_they_have_today() {
        let stored: Vec<ColumnType> = serde_json::from_str(include_str!(
            "../../../model/state/stored/version-1-mysql-types.json"
        ))
        .unwrap();
        for kind in stored {
            assert_eq!(ColumnType::from(kind.declared().unwrap().clone()), kind);
        }
    }
}
