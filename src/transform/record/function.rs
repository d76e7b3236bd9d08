//! What a transform can do to a value, row by row. Null stays null, except where noted.

use jiff::tz::TimeZone;

use crate::config::{
    CastType, Comparison, DateFormat, ExactPattern, GeometryEdit, Hashing, Method, PartitionHash,
    UnixPrecision,
};
use crate::transform::{Constant, DATE, Schema, TIME, TIMESTAMP, Unit};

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
    JsonOutline,
    /// The value at this path in a JSON text, under the schema that its outline gave.
    JsonMember(Vec<String>),
    /// The value's JSON text. The next two take that.
    Json,
    VectorText,
    Geometry(GeometryEdit),
    Zone(TimeZone, ZonedForm),
    /// Of a value of this schema, or if that is null, of the other value.
    HashCode {
        hash: PartitionHash,
        of: Box<Schema>,
    },
    /// Of two hashes, wrapping. Null only if both are.
    Sum,
    /// Which of so many a hash picks.
    Partition(i32),
    /// Never null.
    Script(Operator),
}

#[derive(Clone)]
pub(crate) enum Operator {
    /// False for null, zero and an empty string.
    Truth,
    /// Null is less than any value.
    Compare(Comparison),
    OneOf(Vec<Constant>),
    /// False for null.
    Matches(ExactPattern),
    Join,
    Remainder,
    /// One of a string's.
    Method(Method),
    /// This and the next take a list's JSON text.
    ItemCount,
    HasItem,
}

/// How a field holds a time that `TimezoneConverter` converts.
#[derive(Clone, Copy)]
pub(crate) enum ZonedForm {
    /// This and the next are text with an offset.
    Timestamp,
    Time,
    /// A time with no zone, which is taken to be in the zone and becomes the instant.
    Local(Unit),
    /// An instant, which becomes what the zone's clocks show.
    Instant(Unit),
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
