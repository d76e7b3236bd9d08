//! `TimezoneConverter`. An infinite time, or one outside the years 0 to 9999, stays as it is.

use std::io::Write;

use jiff::civil::{Date, DateTime, date};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::{FunctionError, Operand};
use crate::format::codec::Writer;
use crate::transform::ZonedForm;

/// A time of day gets the offset of this day. Debezium takes today's, so that the same row would
/// differ between summer and winter.
const REFERENCE_DAY: Date = date(2026, 1, 1);

pub(super) fn write<W: Writer>(
    zone: &TimeZone,
    form: ZonedForm,
    input: Operand<'_>,
    text: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<(), FunctionError> {
    match (form, input) {
        (ZonedForm::Timestamp | ZonedForm::Time, Operand::Text(given)) => {
            let is_converted = convert_text(zone, form, given, text).is_some();
            W::string(out, if is_converted { text } else { given.as_bytes() });
        }
        (ZonedForm::Local(unit) | ZonedForm::Instant(unit), Operand::Integer(count)) => {
            let per_second = unit.count(1, 0).unwrap_or(1);
            let shift =
                Timestamp::from_second(count.div_euclid(per_second)).map_or(0, |time| match form {
                    ZonedForm::Local(_) => -local_offset(zone, time).seconds(),
                    _ => zone.to_offset(time).seconds(),
                });
            let shifted = count.checked_add(i64::from(shift) * per_second);
            W::integer(out, shifted.unwrap_or(count));
        }
        _ => return Err(FunctionError::WrongType),
    }
    Ok(())
}

/// The zone's offset when its clocks show what UTC's do at `time`; around a change, the earlier.
fn local_offset(zone: &TimeZone, time: Timestamp) -> Offset {
    match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(time)).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    }
}

fn convert_text(zone: &TimeZone, form: ZonedForm, given: &str, text: &mut Vec<u8>) -> Option<()> {
    let is_time = matches!(form, ZonedForm::Time);
    let time: Timestamp =
        if is_time { format!("{REFERENCE_DAY}T{given}").parse() } else { given.parse() }.ok()?;
    // Near a change of offset, this is not the one that the zone had. The instant is the same.
    let offset = local_offset(zone, time);
    let local: DateTime = Some(offset.to_datetime(time)).filter(|it| it.year() >= 0)?;
    if is_time { write!(text, "{}", local.time()) } else { write!(text, "{local}") }.ok()?;
    let east = SignedDuration::from_secs(offset.seconds().into());
    let (sign, east) = (if east.is_negative() { '-' } else { '+' }, east.abs());
    let (hours, minutes) = (east.as_hours(), east.as_mins() % 60);
    match east.as_secs() % 60 {
        _ if east.is_zero() => write!(text, "Z"),
        0 => write!(text, "{sign}{hours:02}:{minutes:02}"),
        seconds => write!(text, "{sign}{hours:02}:{minutes:02}:{seconds:02}"),
    }
    .ok()
}
