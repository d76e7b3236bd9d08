//! Reads a value's text, and writes the value with any [`Writer`].

use super::error::{ConvertError, Result};
use super::text::{Scratch, boolean, checked_utf8, compact_json, double, integer, parse};
use super::{binary, collection, decimal, geometry, interval, loss, time};
use crate::format::codec::{Collection, Json, Writer};
use crate::model::{Alteration, date_parts, is_real_day};
use crate::transform::{Calendar, Conversion, Unit, ZeroDate};

/// Of `YYYY-MM-DD HH:MM:SS.ffffff`.
const DATETIME_BYTES_MAX: usize = 26;

#[inline]
pub(crate) fn convert<W: Writer>(
    conversion: &Conversion,
    text: &[u8],
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Result<()> {
    match conversion {
        Conversion::Text => W::string(out, checked_utf8(text)?),
        Conversion::VaryingBit if text.is_empty() => return Err(ConvertError::BitLength),
        Conversion::Boolean | Conversion::VaryingBit => W::boolean(out, boolean(text)?),
        Conversion::Flag { is_number, is_in_key } => {
            let value = integer(text)?;
            let is_altered = !matches!(value, 0 | 1);
            if is_altered && *is_in_key {
                return Err(ConvertError::NotBooleanInKey);
            }
            scratch.altered.count_if(Alteration::MadeBoolean, is_altered);
            if *is_number {
                W::integer(out, (value > 0).into())
            } else {
                W::boolean(out, value != 0)
            }
        }
        Conversion::Integer { bits } => match integer(text)? {
            value if matches!(value >> (bits - 1), 0 | -1) => W::integer(out, value),
            _ => return Err(ConvertError::Malformed),
        },
        Conversion::Float => W::float(out, parse(text)?),
        Conversion::Double => W::double(out, double(text)?),
        Conversion::DecimalDouble => {
            let value = double(text)?;
            scratch.altered.count_if(Alteration::DecimalRounded, loss::is_rounded(text, value));
            W::double(out, value);
        }
        Conversion::Decimal { scale } => {
            let unscaled = decimal::unscaled(text, usize::from(*scale), scratch.cleared())?;
            W::decimal(out, unscaled, *scale);
        }
        Conversion::VariableDecimal => decimal::write_variable::<W>(out, text, scratch.cleared())?,
        Conversion::DecimalText { .. } => W::string(out, decimal::as_text(checked_utf8(text)?)),
        Conversion::Money { digits, mode } => {
            let is_rounded =
                decimal::write_money::<W>(out, text, *digits, *mode, scratch.cleared())?;
            scratch.altered.count_if(Alteration::DecimalRounded, is_rounded);
        }
        Conversion::Binary(mode) => binary::write_bytea::<W>(out, text, *mode, scratch.cleared())?,
        Conversion::BitsAsNumber => {
            scratch.altered.count_if(Alteration::BitsShortened, text.starts_with(b"0"));
            W::bytes(out, binary::bits(text, scratch.cleared())?);
        }
        Conversion::VaryingBits if text.starts_with(b"0") => return Err(ConvertError::BitLength),
        Conversion::Bits | Conversion::VaryingBits => {
            W::bytes(out, binary::bits(text, scratch.cleared())?)
        }
        Conversion::Date => W::integer(out, time::days(text)?),
        Conversion::Time(unit) => {
            count_if_cut(scratch, text, *unit);
            W::integer(out, time::time_of_day(text, *unit)?);
        }
        Conversion::Timestamp(unit) => {
            count_if_cut(scratch, text, *unit);
            W::integer(out, time::since_1970(text, *unit)?);
        }
        Conversion::IsoDate => W::string(out, time::iso_date(text, scratch.cleared())?),
        Conversion::IsoTime => W::string(out, time::iso_time(text, scratch.cleared())?),
        Conversion::IsoTimestamp => W::string(out, time::iso_timestamp(text, scratch.cleared())?),
        Conversion::ZonedTimestamp { fraction_digits } => {
            W::string(out, time::zoned_timestamp(text, *fraction_digits, scratch.cleared())?);
        }
        Conversion::IntervalMicros => {
            scratch.altered.count_if(Alteration::IntervalMonths, loss::has_months(text));
            W::integer(out, interval::micros(text)?);
        }
        Conversion::IntervalText => W::string(out, interval::as_text(text, scratch.cleared())?),
        Conversion::HstoreJson => {
            scratch.value.clear();
            collection::write_hstore::<Json>(&mut scratch.value, text, &mut scratch.item)?;
            W::string(out, &scratch.value);
        }
        Conversion::HstoreMap => collection::write_hstore::<W>(out, text, &mut scratch.item)?,
        Conversion::Shape(shape) => {
            geometry::write_shape::<W>(out, text, *shape, scratch.cleared())?
        }
        Conversion::ExtendedWkb { has_extensions_field } => {
            geometry::write_extended::<W>(out, text, *has_extensions_field, scratch.cleared())?;
        }
        Conversion::Vector(item) => {
            let write_item = |out: &mut _, text| convert::<W>(item, text, scratch, out);
            W::collection(out, Collection::Array, collection::vector_items(text)?, write_item)?;
        }
        Conversion::SparseVector => collection::write_sparse_vector::<W>(out, text)?,
        Conversion::Array { element, delimiter } => {
            let item =
                |text: &_, scratch: &mut _, out: &mut _| convert::<W>(element, text, scratch, out);
            collection::write_array::<W>(out, text, *delimiter, scratch, item)?;
        }
        Conversion::UnsignedLong => {
            W::integer(out, integer(text).map_err(|_| ConvertError::UnsignedOutOfRange)?)
        }
        Conversion::WidenedFloat => W::double(out, parse::<f32>(text)?.into()),
        Conversion::PaddedBits => {
            binary::bits(text, scratch.cleared())?;
            scratch.value.resize(text.len().div_ceil(8), 0);
            W::bytes(out, &scratch.value);
        }
        Conversion::CompactJson => {
            W::string(out, compact_json(checked_utf8(text)?, scratch.cleared()))
        }
        Conversion::Span(unit) => {
            let (is_negative, seconds, nanos) = time::span(text)?;
            let count = unit.count(seconds, nanos).ok_or(ConvertError::Malformed)?;
            W::integer(out, if is_negative { -count } else { count });
        }
        Conversion::TimeOfDay(conversion) => match time::span(text)? {
            (false, ..time::SECONDS_PER_DAY, _) => {
                convert_time::<W>(conversion, text, scratch, out)?
            }
            _ => return Err(ConvertError::NotTimeOfDay),
        },
        Conversion::Calendar(calendar) => convert_date::<W>(calendar, text, scratch, out)?,
        Conversion::SridWkb { is_point } => {
            geometry::write_after_srid::<W>(out, text, *is_point, scratch.cleared())?
        }
    }
    Ok(())
}

#[inline]
fn count_if_cut(scratch: &mut Scratch, time: &[u8], unit: Unit) {
    if unit == Unit::Millis {
        scratch.altered.count_if(Alteration::TimeCut, loss::is_finer_than_millis(time));
    }
}

#[inline]
fn convert_date<W: Writer>(
    calendar: &Calendar,
    text: &[u8],
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut buffer = [0; DATETIME_BYTES_MAX];
    let date = date_parts(text).ok_or(ConvertError::Malformed)?;
    let year = is_real_day(date).then_some(date[0]);
    scratch.altered.count_if(Alteration::ZeroDate, year.is_none());
    let text = match (year, &calendar.zero_date) {
        (Some(year @ ..100), _) if calendar.adjusts_years => {
            scratch.altered.count_if(Alteration::YearAdjusted, true);
            let adjusted = buffer.get_mut(..text.len()).ok_or(ConvertError::Malformed)?;
            adjusted.copy_from_slice(text);
            adjusted[..2].copy_from_slice(if year < 70 { b"20" } else { b"19" });
            adjusted
        }
        (Some(_), _) => text,
        (None, ZeroDate::Halts) => return Err(ConvertError::ZeroDate),
        (None, ZeroDate::HaltsInKey) => return Err(ConvertError::ZeroDateInKey),
        (None, ZeroDate::Null) => return Err(ConvertError::BecomesNull),
        (None, ZeroDate::Becomes(replacement)) => replacement.as_bytes(),
    };
    convert_time::<W>(&calendar.conversion, text, scratch, out)
}

/// For a time whose fraction is padded with zeros, which an ISO string must not end in.
#[inline]
fn convert_time<W: Writer>(
    conversion: &Conversion,
    mut text: &[u8],
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Result<()> {
    if matches!(conversion, Conversion::IsoTime | Conversion::IsoTimestamp) && text.contains(&b'.')
    {
        text = decimal::without_final_zeros(text);
    }
    convert::<W>(conversion, text, scratch, out)
}
