//! The ways in which a column's text becomes a field's value.

use crate::config::{BinaryMode, DecimalMode};

/// Each has an arm in `format/types/convert.rs`.
#[derive(Clone)]
pub(crate) enum Conversion {
    Text,
    Boolean,
    /// An integer that stands for a boolean. As a number, that is 1 if it is positive and else 0.
    Flag {
        is_number: bool,
        /// Then it must be 0 or 1, or two rows could have one key.
        is_in_key: bool,
    },
    /// A signed integer that must fit so many bits.
    Integer {
        bits: u8,
    },
    Float,
    Double,
    /// A decimal, which may have more digits than a double.
    DecimalDouble,
    Decimal {
        scale: u16,
    },
    VariableDecimal,
    /// The scale is the column's, or zero if it has none.
    DecimalText {
        scale: u16,
    },
    Money {
        digits: u8,
        mode: DecimalMode,
    },
    Binary(BinaryMode),
    Bits,
    /// A `varbit` that may lose its length.
    BitsAsNumber,
    /// A `varbit` that must not lose its length, and the same for `varbit(1)`.
    VaryingBits,
    VaryingBit,
    Date,
    Time(Unit),
    Timestamp(Unit),
    IsoDate,
    /// Moved to UTC, if it has an offset.
    IsoTime,
    IsoTimestamp,
    ZonedTimestamp {
        fraction_digits: usize,
    },
    IntervalMicros,
    IntervalText,
    HstoreJson,
    HstoreMap,
    Shape(Shape),
    /// Extended WKB, in hexadecimal.
    ExtendedWkb {
        has_extensions_field: bool,
    },
    /// A list of numbers with no nulls.
    Vector(Box<Conversion>),
    SparseVector,
    Array {
        element: Box<Conversion>,
        delimiter: u8,
    },
    /// An unsigned 64-bit number as an int64, which holds only the lower half of them.
    UnsignedLong,
    /// A float in a field for doubles.
    WidenedFloat,
    /// A bit string in as many bytes as its length needs.
    PaddedBits,
    /// JSON without its spaces.
    CompactJson,
    /// A time that may be negative or longer than a day.
    Span(Unit),
    /// Such a time, for a field that takes neither.
    TimeOfDay(Box<Conversion>),
    Calendar(Box<Calendar>),
    /// An SRID followed by WKB, in hexadecimal.
    SridWkb {
        is_point: bool,
    },
}

/// The checks for zero dates and short years that come before the conversion of a date.
#[derive(Clone)]
pub(crate) struct Calendar {
    pub conversion: Conversion,
    pub zero_date: ZeroDate,
    pub may_replace_in_key: bool,
    /// Whether the years 0 to 99 are taken for 1970 to 2069.
    pub adjusts_years: bool,
}

/// What is done with a day that no calendar has.
#[derive(Clone)]
pub(crate) enum ZeroDate {
    Halts,
    HaltsInKey,
    Null,
    Becomes(String),
}

impl Conversion {
    pub fn calendar(&mut self) -> Option<&mut Calendar> {
        if let Self::Calendar(calendar) = self { Some(calendar) } else { None }
    }
}

/// A figure whose text is a list of coordinates, such as `((0,0),(1,1))`.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Point,
    Circle,
    Line,
    Box,
    Segment,
    Path,
    Polygon,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    /// Rounds down; `None` if the count does not fit.
    #[inline]
    pub fn count(self, seconds: i64, nanos: u32) -> Option<i64> {
        let (per_second, fraction) = match self {
            Self::Millis => (1_000, nanos / 1_000_000),
            Self::Micros => (1_000_000, nanos / 1_000),
            Self::Nanos => (1_000_000_000, nanos),
        };
        i64::try_from(i128::from(seconds) * per_second + i128::from(fraction)).ok()
    }
}
