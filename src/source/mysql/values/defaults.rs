//! The default that Debezium states for a column, in the text form of the column's values.

use super::numbers::without_padding;
use crate::model::SqlType;

/// `default` and `extra` are the catalog's `COLUMN_DEFAULT` and `EXTRA`. The result need not be a
/// value that the field can hold, and then the field has no default.
pub(super) fn stated(default: &str, extra: &str, kind: &SqlType, nullable: bool) -> Option<String> {
    use SqlType::*;
    if extra.contains("DEFAULT_GENERATED") {
        let is_clock = default.starts_with("CURRENT_TIMESTAMP");
        let is_left_out = nullable && matches!(kind, Timestamp { .. });
        return (is_clock && !is_left_out).then(|| "1970-01-01 00:00:00".to_owned());
    }
    Some(match *kind {
        Integer { .. } | Decimal { .. } | Year => {
            String::from_utf8_lossy(without_padding(default.as_bytes())).into_owned()
        }
        Bit { bits } => {
            let digits = default.strip_prefix("b'")?.strip_suffix('\'')?;
            format!("{digits:0>width$}", width = bits.into())
        }
        Binary { bytes } => {
            let digits = default.strip_prefix("0x").unwrap_or_default().to_ascii_lowercase();
            format!("\\x{digits:0<width$}", width = 2 * bytes.min(255) as usize)
        }
        VarBinary { .. } => {
            format!("\\x{}", default.strip_prefix("0x").unwrap_or_default().to_ascii_lowercase())
        }
        _ => default.to_owned(),
    })
}
