//! What a transform can do to a value, row by row. Null stays null, except where noted.

use crate::config::{CastType, DateFormat, Expansion, Hashing, UnixPrecision};
use crate::transform::{Constant, DATE, Schema, TIME, TIMESTAMP};

#[derive(Clone)]
pub(crate) enum Function {
    /// Never null.
    IsNull,
    /// Null, or a string of nothing but spaces. Never null.
    IsBlank,
    Mask(Constant),
    /// The hash in hexadecimal, cut to at most `digits`.
    Hash {
        hashing: Hashing,
        digits: usize,
    },
    /// To so many bytes, or for a string so many UTF-16 units.
    Truncate(usize),
    Cast(CastType),
    Time {
        from: TimeForm,
        to: TimeForm,
    },
    /// What [`outline_payload`](super::outline_payload) gives for a JSON text.
    JsonOutline(Expansion),
    /// The value at this path in a JSON text, under the schema that its outline gave.
    JsonMember(Vec<String>),
}

#[derive(Clone)]
pub(crate) enum TimeForm {
    Date,
    Time,
    Timestamp,
    Unix(UnixPrecision),
    Text(DateFormat),
    /// How Connect shows its three logical types. It is only written.
    Shown,
}

impl TimeForm {
    /// The form of one of Connect's logical types.
    pub fn of(schema: &Schema) -> Option<Self> {
        match schema.name.as_deref()? {
            DATE => Some(Self::Date),
            TIME => Some(Self::Time),
            TIMESTAMP => Some(Self::Timestamp),
            _ => None,
        }
    }
}
