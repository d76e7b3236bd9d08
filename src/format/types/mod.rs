//! Reads a value's text, and writes the value with any [`Writer`].
//!
//! PostgreSQL's text is what the server gives under `DateStyle=ISO`, `IntervalStyle=iso_8601`,
//! `TimeZone=UTC`, `bytea_output=hex` and `lc_monetary=C`.

mod binary;
mod collection;
mod decimal;
mod interval;
mod loss;
pub(crate) mod mapping;
mod mysql;
mod shapes;
mod spatial;
mod time;

use std::str::FromStr;

pub(crate) use binary::append_base64;
pub(crate) use decimal::append_decimal;

use super::codec::writer::Writer;
use crate::model::{Alteration, Altered};
use crate::transform::{Conversion, Unit};

/// Room for values that have to be built before they are written.
#[derive(Default)]
pub(crate) struct Scratch {
    pub value: Vec<u8>,
    /// An array's or hstore's item, without its escapes.
    item: Vec<u8>,
    pub altered: Altered,
}

impl Scratch {
    fn cleared(&mut self) -> &mut Vec<u8> {
        self.value.clear();
        &mut self.value
    }

    #[inline]
    fn count_if_cut(&mut self, time: &[u8], unit: Unit) {
        if unit == Unit::Millis {
            self.altered.count_if(Alteration::TimeCut, loss::is_finer_than_millis(time));
        }
    }
}

/// Why a field cannot hold a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unfit {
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
    /// No fault, unless the field is required.
    BecomesNull,
}

impl Unfit {
    /// What the column does wrong, and the remedy.
    pub fn explain(self, is_mysql: bool) -> (&'static str, &'static str) {
        const AS_STRING: &str = "set decimal.handling.mode=string, which keeps every value";
        const EXCLUDE: &str = "exclude the table, or leave the column out of the publication and start afresh with `rowferry reset FILE`";
        match self {
            Self::Malformed if is_mysql => (
                "holds bytes that are no value of its type or its character set",
                "leave the column out with column.exclude.list, or mend the value and start afresh with `rowferry reset FILE`",
            ),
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
            Self::ZeroDateInKey => (
                "holds a zero or impossible date, and is part of the key",
                "set zero.date.handling.mode=replace_all, if no two keys differ only by such dates or 1970",
            ),
        }
    }
}

#[inline]
pub(crate) fn convert<W: Writer>(
    conversion: &Conversion,
    text: &[u8],
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Result<(), Unfit> {
    match conversion {
        Conversion::Text => W::string(out, checked_utf8(text)?),
        Conversion::Boolean => W::boolean(out, boolean(text)?),
        Conversion::Integer => W::integer(out, integer(text)?),
        Conversion::Float => W::float(out, parse(text)?),
        Conversion::Double => W::double(out, double(text)?),
        Conversion::DecimalDouble => {
            let value = double(text)?;
            scratch.altered.count_if(Alteration::DecimalRounded, loss::is_rounded(text, value));
            W::double(out, value);
        }
        Conversion::Decimal { scale } => {
            W::decimal(
                out,
                decimal::unscaled(text, usize::from(*scale), scratch.cleared())?,
                *scale,
            );
        }
        Conversion::VariableDecimal => decimal::write_variable::<W>(out, text, scratch.cleared())?,
        Conversion::DecimalText { .. } => W::string(out, decimal::as_text(checked_utf8(text)?)),
        Conversion::Money { digits, mode } => {
            let is_rounded =
                decimal::write_money::<W>(out, text, *digits, *mode, scratch.cleared())?;
            scratch.altered.count_if(Alteration::DecimalRounded, is_rounded);
        }
        Conversion::Binary(mode) => binary::write_bytea::<W>(out, text, *mode, scratch.cleared())?,
        Conversion::Bits => W::bytes(out, binary::bits(text, scratch.cleared())?),
        Conversion::BitsAsNumber => {
            scratch.altered.count_if(Alteration::BitsShortened, text.starts_with(b"0"));
            W::bytes(out, binary::bits(text, scratch.cleared())?);
        }
        Conversion::VaryingBits if text.starts_with(b"0") => return Err(Unfit::BitLength),
        Conversion::VaryingBits => W::bytes(out, binary::bits(text, scratch.cleared())?),
        Conversion::VaryingBit if text.is_empty() => return Err(Unfit::BitLength),
        Conversion::VaryingBit => W::boolean(out, boolean(text)?),
        Conversion::Date => W::integer(out, time::days(text)?),
        Conversion::Time(unit) => {
            scratch.count_if_cut(text, *unit);
            W::integer(out, time::time_of_day(text, *unit)?);
        }
        Conversion::Timestamp(unit) => {
            scratch.count_if_cut(text, *unit);
            W::integer(out, time::since_1970(text, *unit)?);
        }
        Conversion::IsoDate => W::string(out, time::iso_date(text, scratch.cleared())?),
        Conversion::IsoTime | Conversion::ZonedTime => {
            W::string(out, time::iso_time(text, scratch.cleared())?)
        }
        Conversion::IsoTimestamp => W::string(out, time::iso_timestamp(text, scratch.cleared())?),
        Conversion::ZonedTimestamp { fraction_digits } => {
            W::string(out, time::zoned_timestamp(text, *fraction_digits, scratch.cleared())?);
        }
        Conversion::IntervalMicros => {
            scratch.altered.count_if(Alteration::IntervalMonths, loss::has_months(text));
            W::integer(out, interval::micros(text)?);
        }
        Conversion::IntervalText => W::string(out, interval::as_text(text, scratch.cleared())?),
        Conversion::HstoreJson => collection::write_hstore_json::<W>(out, text, scratch)?,
        Conversion::HstoreMap => collection::write_hstore::<W>(out, text, &mut scratch.item)?,
        Conversion::Shape(shape) => shapes::write_shape::<W>(out, text, *shape, scratch.cleared())?,
        Conversion::Geometry { has_extensions_field } => {
            spatial::write_geometry::<W>(out, text, *has_extensions_field, scratch.cleared())?;
        }
        Conversion::Vector(item) => collection::write_vector::<W>(out, text, item, scratch)?,
        Conversion::SparseVector => collection::write_sparse_vector::<W>(out, text)?,
        Conversion::Array { element, delimiter } => {
            collection::write_array::<W>(out, text, element, *delimiter, scratch)?;
        }
        Conversion::Mysql(own) => mysql::convert_mysql::<W>(own, text, scratch, out)?,
    }
    Ok(())
}

/// A reader would replace bytes that are not UTF-8 without a word.
#[inline]
fn checked_utf8(text: &[u8]) -> Result<&[u8], Unfit> {
    if text.is_ascii() || str::from_utf8(text).is_ok() { Ok(text) } else { Err(Unfit::Malformed) }
}

fn boolean(text: &[u8]) -> Result<bool, Unfit> {
    match text {
        b"t" | b"1" | b"true" => Ok(true),
        b"f" | b"0" | b"false" => Ok(false),
        _ => Err(Unfit::Malformed),
    }
}

#[inline]
fn integer(text: &[u8]) -> Result<i64, Unfit> {
    let (negative, digits) = split_sign(text);
    let magnitude = unsigned(digits)?;
    let value =
        if negative { 0_i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() };
    value.ok_or(Unfit::Malformed)
}

/// Up to 19 digits, which cannot overflow.
#[inline]
fn unsigned(digits: &[u8]) -> Result<u64, Unfit> {
    if !(1..=19).contains(&digits.len()) {
        return Err(Unfit::Malformed);
    }
    digits.iter().try_fold(0, |value, &byte| Ok(value * 10 + u64::from(digit(byte)?)))
}

#[inline]
fn digit(byte: u8) -> Result<u8, Unfit> {
    if byte.is_ascii_digit() { Ok(byte - b'0') } else { Err(Unfit::Malformed) }
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest))
}

/// Splits around the first `separator`; without one, the second part is empty.
#[inline]
fn split_at_byte(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut parts = text.splitn(2, |&byte| byte == separator);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

fn between<'a>(open: &[u8], text: &'a [u8], close: &[u8]) -> Result<&'a [u8], Unfit> {
    text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).ok_or(Unfit::Malformed)
}

fn parse<T: FromStr>(text: &[u8]) -> Result<T, Unfit> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(Unfit::Malformed)
}

/// A `numeric` can be too large for a double.
fn double(text: &[u8]) -> Result<f64, Unfit> {
    let value: f64 = parse(text)?;
    if value.is_infinite() && !text.ends_with(b"Infinity") {
        Err(Unfit::NumberOutOfRange)
    } else {
        Ok(value)
    }
}
