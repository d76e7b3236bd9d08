//! SQL types with their parameters, for a source that describes columns by their declarations.

use serde::{Deserialize, Serialize};

/// What changes no value's text, such as a character set or a display width, is left out. A `Date`,
/// `DateTime` or `Timestamp` is unchecked, so it can hold a zero date such as `0000-00-00`.
///
/// A `Float` has a scale if it was declared as `FLOAT(M,D)`. The sizes of `Text` and `Blob` go by
/// the bytes that a length takes. `Geometry` is any spatial type but `Point`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SqlType {
    Integer { bytes: u8, unsigned: bool },
    Decimal { precision: u8, scale: u8 },
    Float { has_scale: bool },
    Double,
    Bit { bits: u8 },
    Year,
    Date,
    Time { digits: u8 },
    DateTime { digits: u8 },
    Timestamp { digits: u8 },
    Char { characters: u32 },
    VarChar { characters: u32 },
    Text { length_bytes: u8 },
    Binary { bytes: u32 },
    VarBinary { bytes: u32 },
    Blob { length_bytes: u8 },
    Enum { labels: Vec<String> },
    Set { labels: Vec<String> },
    Json,
    Point,
    Geometry,
    Vector,
    Uuid,
    Inet4,
    Inet6,
}

impl SqlType {
    /// Empty for any type but `ENUM` and `SET`.
    pub fn labels(&self) -> &[String] {
        match self {
            Self::Enum { labels } | Self::Set { labels } => labels,
            _ => &[],
        }
    }
}
