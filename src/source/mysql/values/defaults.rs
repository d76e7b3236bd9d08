//! The default that Debezium states for a column, in the text form of the column's values.

use super::numbers::{append_hex, without_padding};
use crate::model::SqlType;
use crate::source::mysql::ddl::unescape;

/// For either server's `COLUMN_DEFAULT`.
pub(super) fn listed(
    default: Option<Vec<u8>>,
    (extra, is_mariadb): (&str, bool),
    kind: &SqlType,
    nullable: bool,
) -> Option<String> {
    let stated = if is_mariadb { stated_by_mariadb } else { stated };
    stated(&String::from_utf8(default?).ok()?, extra, kind, nullable)
}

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
        VarBinary { .. } | Blob { .. } => {
            format!("\\x{}", default.strip_prefix("0x").unwrap_or_default().to_ascii_lowercase())
        }
        _ => default.to_owned(),
    })
}

/// MariaDB's catalog has a default as SQL: a string in quotes, a number, or an expression.
pub(super) fn stated_by_mariadb(
    default: &str,
    _extra: &str,
    kind: &SqlType,
    nullable: bool,
) -> Option<String> {
    use SqlType::*;
    let (default, extra) = match (unescape(default, true), kind) {
        (_, Uuid | Inet4 | Inet6) => return None,
        // A byte that is no character is shown as a question mark.
        (Some(text), Binary { .. } | VarBinary { .. } | Blob { .. }) => {
            let mut digits = b"0x".to_vec();
            append_hex(&mut digits, Some(text.as_bytes()).filter(|_| !text.contains('?'))?);
            (String::from_utf8(digits).ok()?, "")
        }
        (Some(text), _) => (text, ""),
        _ if default.starts_with("b'") || default.parse::<f64>().is_ok() => {
            (default.to_owned(), "")
        }
        _ => (default.to_ascii_uppercase(), "DEFAULT_GENERATED"),
    };
    stated(&default, extra, kind, nullable)
}
