//! Why a column's text could not become a field's value.

pub(crate) type Result<T> = std::result::Result<T, ConvertError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConvertError {
    Malformed,
    Missing,
    NotFinite,
    NumberOutOfRange,
    TimeOutOfRange,
    IntervalOutOfRange,
    ArrayShape,
    BitLength,
    VectorTooLong,
    UnsignedOutOfRange,
    NotTimeOfDay,
    ZeroDate,
    ZeroDateInKey,
    NotBooleanInKey,
    /// A zero date that is sent as null, which is an error only if the field is required.
    BecomesNull,
}

impl ConvertError {
    /// What the column does wrong, and the remedy.
    pub fn explain(self) -> (&'static str, &'static str) {
        const AS_STRING: &str = "set decimal.handling.mode=string, which keeps every value";
        const EXCLUDE: &str = "exclude the table, or leave the column out of the publication and start afresh with `rowferry reset FILE`";
        match self {
            Self::Malformed => ("has text that its field's type cannot be read from", EXCLUDE),
            Self::Missing => (
                "has no value in the log, though its field needs one",
                "give the table a replica identity that includes its key, then start afresh with `rowferry reset FILE`",
            ),
            Self::NotFinite => ("holds NaN or an infinity, which a decimal cannot", AS_STRING),
            Self::NumberOutOfRange => ("holds a number that its field cannot", AS_STRING),
            Self::TimeOutOfRange => (
                "holds a time that is too far from 1970 for 64 bits",
                "set time.precision.mode=isostring, which keeps every value",
            ),
            Self::IntervalOutOfRange => (
                "holds an interval that is too long for 64 bits of microseconds",
                "set interval.handling.mode=string, which keeps every value",
            ),
            Self::ArrayShape => (
                "holds an array with several dimensions, or that does not start at 1",
                "set array.handling.mode=string, which keeps every array",
            ),
            Self::BitLength => (
                "holds a bit string whose length its field would lose",
                "set varbit.handling.mode=string, which keeps every value, or =number, which \
                 drops leading zeros as Debezium does",
            ),
            Self::VectorTooLong => ("holds a sparse vector of over 32,767 dimensions", EXCLUDE),
            Self::UnsignedOutOfRange => (
                "holds a number that is too large for a signed 64 bits",
                "set bigint.unsigned.handling.mode=precise, which keeps every value",
            ),
            Self::NotTimeOfDay => (
                "holds a time that is negative, or 24 hours or more",
                "set time.precision.mode=adaptive_time_microseconds, which keeps every time",
            ),
            Self::ZeroDate | Self::BecomesNull => (
                "holds a zero or impossible date",
                "set zero.date.handling.mode=null, which sends null for it",
            ),
            Self::NotBooleanInKey => (
                "holds a number other than 0 and 1, and is part of the key",
                "narrow the selector of the converter that makes it a boolean",
            ),
            Self::ZeroDateInKey => (
                "holds a zero or impossible date, and is part of the key",
                "set zero.date.handling.mode=replace_all, if no two keys differ only by such dates or 1970",
            ),
        }
    }
}
