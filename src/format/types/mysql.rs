//! The values whose text, or whose field, is MySQL's own.

use super::binary::{bits, from_hex};
use super::decimal::without_final_zeros;
use super::time::fraction_micros;
use super::{
    Scratch, Unfit, checked_utf8, convert, integer, parse, split_at_byte, split_sign, unsigned,
};
use crate::format::codec::writer::Nullability::{Optional, Required};
use crate::format::codec::writer::Writer;
use crate::model::{Alteration, date_parts, is_real_day};
use crate::transform::{Calendar, Conversion, MysqlConversion, ZeroDate};

const SECONDS_PER_DAY: i64 = 86_400;
/// Of `YYYY-MM-DD HH:MM:SS.ffffff`.
const DATETIME_BYTES_MAX: usize = 26;

#[inline]
pub(super) fn convert_mysql<W: Writer>(
    conversion: &MysqlConversion,
    text: &[u8],
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Result<(), Unfit> {
    match conversion {
        MysqlConversion::UnsignedLong => {
            W::integer(out, integer(text).map_err(|_| Unfit::UnsignedOutOfRange)?)
        }
        MysqlConversion::WidenedFloat => W::double(out, parse::<f32>(text)?.into()),
        MysqlConversion::Bits => {
            bits(text, scratch.cleared())?;
            scratch.value.resize(text.len().div_ceil(8), 0);
            W::bytes(out, &scratch.value);
        }
        MysqlConversion::CompactJson => {
            W::string(out, compact(checked_utf8(text)?, scratch.cleared()))
        }
        MysqlConversion::Span(unit) => {
            let (is_negative, seconds, nanos) = span(text)?;
            let count = unit.count(seconds, nanos).ok_or(Unfit::Malformed)?;
            W::integer(out, if is_negative { -count } else { count });
        }
        MysqlConversion::TimeOfDay(conversion) => match span(text)? {
            (false, ..SECONDS_PER_DAY, _) => convert_time::<W>(conversion, text, scratch, out)?,
            _ => return Err(Unfit::NotTimeOfDay),
        },
        MysqlConversion::Calendar(calendar) => write_date::<W>(calendar, text, scratch, out)?,
        MysqlConversion::Point | MysqlConversion::Geometry => {
            let is_point = matches!(conversion, MysqlConversion::Point);
            write_geometry::<W>(out, text, is_point, scratch.cleared())?
        }
    }
    Ok(())
}

/// The sign, the seconds and the nanoseconds of `-838:59:59.000000`.
#[inline]
fn span(text: &[u8]) -> Result<(bool, i64, u32), Unfit> {
    let (is_negative, rest) = split_sign(text);
    let (clock, fraction) = split_at_byte(rest, b'.');
    let (hours, rest) = split_at_byte(clock, b':');
    let (minutes, seconds) = split_at_byte(rest, b':');
    let part =
        |digits| u16::try_from(unsigned(digits)?).map(i64::from).map_err(|_| Unfit::Malformed);
    let seconds = (part(hours)? * 60 + part(minutes)?) * 60 + part(seconds)?;
    Ok((is_negative, seconds, fraction_micros(fraction)? * 1_000))
}

#[inline]
fn write_date<W: Writer>(
    calendar: &Calendar,
    text: &[u8],
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Result<(), Unfit> {
    let mut room = [0; DATETIME_BYTES_MAX];
    let date = date_parts(text).ok_or(Unfit::Malformed)?;
    let year = is_real_day(date).then_some(date[0]);
    scratch.altered.count_if(Alteration::ZeroDate, year.is_none());
    let text = match (year, &calendar.zero_date) {
        (Some(year @ ..100), _) if calendar.adjusts_years => {
            scratch.altered.count_if(Alteration::YearAdjusted, true);
            let adjusted = room.get_mut(..text.len()).ok_or(Unfit::Malformed)?;
            adjusted.copy_from_slice(text);
            adjusted[..2].copy_from_slice(if year < 70 { b"20" } else { b"19" });
            adjusted
        }
        (Some(_), _) => text,
        (None, ZeroDate::Halts) => return Err(Unfit::ZeroDate),
        (None, ZeroDate::HaltsInKey) => return Err(Unfit::ZeroDateInKey),
        (None, ZeroDate::Null) => {
            return Err(Unfit::BecomesNull);
        }
        (None, ZeroDate::Becomes(stand_in)) => stand_in.as_bytes(),
    };
    convert_time::<W>(&calendar.conversion, text, scratch, out)
}

/// MySQL gives a fraction all its column's digits, and an ISO string has no zeros at its end.
#[inline]
fn convert_time<W: Writer>(
    conversion: &Conversion,
    mut text: &[u8],
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Result<(), Unfit> {
    if matches!(conversion, Conversion::IsoTime | Conversion::IsoTimestamp) && text.contains(&b'.')
    {
        text = without_final_zeros(text);
    }
    convert::<W>(conversion, text, scratch, out)
}

/// Without the space that the server puts after each comma and colon.
fn compact<'a>(mut json: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    let mut in_string = false;
    loop {
        let stop = if in_string { b'\\' } else { b' ' };
        let Some(index) = memchr::memchr2(b'"', stop, json) else { break };
        let (kept, passed) = match json[index] {
            b' ' => (index, index + 1),
            b'\\' => ((index + 2).min(json.len()), (index + 2).min(json.len())),
            _ => {
                in_string = !in_string;
                (index + 1, index + 1)
            }
        };
        out.extend_from_slice(&json[..kept]);
        json = &json[passed..];
    }
    out.extend_from_slice(json);
    out
}

/// The server stores the SRID, and then little-endian WKB.
fn write_geometry<W: Writer>(
    out: &mut Vec<u8>,
    text: &[u8],
    is_point: bool,
    bytes: &mut Vec<u8>,
) -> Result<(), Unfit> {
    let stored = from_hex(text.strip_prefix(b"\\x").ok_or(Unfit::Malformed)?, bytes)?;
    let (&srid, wkb) = stored.split_first_chunk().ok_or(Unfit::Malformed)?;
    W::open_struct(out);
    if is_point {
        let coordinates = wkb.strip_prefix(&[1, 1, 0, 0, 0]).ok_or(Unfit::Malformed)?;
        let (&[x, y], []) = coordinates.as_chunks() else { return Err(Unfit::Malformed) };
        W::field(out, "x", Required, |out| W::double(out, f64::from_le_bytes(x)));
        W::field(out, "y", Required, |out| W::double(out, f64::from_le_bytes(y)));
    }
    W::field(out, "wkb", if is_point { Optional } else { Required }, |out| W::bytes(out, wkb));
    match i32::from_le_bytes(srid) {
        0 => W::null_field(out, "srid", Optional),
        srid => W::field(out, "srid", Optional, |out| W::integer(out, srid.into())),
    }
    if !is_point {
        W::null_field(out, "extensions", Optional);
    }
    W::close_struct(out);
    Ok(())
}
