//! `TimestampConverter`. As in Connect, every conversion passes through milliseconds, in UTC.

use std::sync::LazyLock;

use super::{FunctionError, Operand, date_text};
use crate::config::{DateFormat, UnixPrecision};
use crate::format::codec::Writer;
use crate::transform::TimeForm;

const MILLIS_PER_DAY: i64 = 86_400_000;

/// For a time of day, a date and a timestamp.
static SHOWN: LazyLock<[DateFormat; 3]> = LazyLock::new(|| {
    ["HH:mm:ss.SSS'Z'", "yyyy-MM-dd", "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'"]
        .map(|pattern| DateFormat::parse(pattern).expect("a valid pattern"))
});

pub(super) fn write<W: Writer>(
    from: &TimeForm,
    to: &TimeForm,
    input: Operand<'_>,
    text: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<(), FunctionError> {
    let millis = read_millis(from, input)?;
    let count = match to {
        TimeForm::Date => i32::try_from(millis.div_euclid(MILLIS_PER_DAY)).ok().map(i64::from),
        TimeForm::Time => Some(millis.rem_euclid(MILLIS_PER_DAY)),
        TimeForm::Timestamp | TimeForm::Unix(UnixPrecision::Milliseconds) => Some(millis),
        TimeForm::Unix(UnixPrecision::Seconds) => Some(millis / 1_000),
        TimeForm::Unix(UnixPrecision::Microseconds) => millis.checked_mul(1_000),
        TimeForm::Unix(UnixPrecision::Nanoseconds) => millis.checked_mul(1_000_000),
        TimeForm::Text(_) | TimeForm::Shown => {
            let [time, date, timestamp] = &*SHOWN;
            let format = match (from, to) {
                (_, TimeForm::Text(format)) => format,
                (TimeForm::Time, _) => time,
                _ if millis % MILLIS_PER_DAY == 0 => date,
                _ => timestamp,
            };
            date_text::write(format, millis, text).ok_or(FunctionError::TimeOutOfRange)?;
            W::string(out, text);
            return Ok(());
        }
    };
    W::integer(out, count.ok_or(FunctionError::TimeOutOfRange)?);
    Ok(())
}

fn read_millis(form: &TimeForm, input: Operand<'_>) -> Result<i64, FunctionError> {
    let millis = match (form, input) {
        (TimeForm::Text(format), Operand::Text(text)) => {
            return date_text::read(format, text).ok_or(FunctionError::NotInFormat);
        }
        (TimeForm::Date, Operand::Integer(days)) => days.checked_mul(MILLIS_PER_DAY),
        (TimeForm::Time | TimeForm::Timestamp, Operand::Integer(millis)) => Some(millis),
        (TimeForm::Unix(precision), Operand::Integer(count)) => match precision {
            UnixPrecision::Seconds => count.checked_mul(1_000),
            UnixPrecision::Milliseconds => Some(count),
            UnixPrecision::Microseconds => Some(count / 1_000),
            UnixPrecision::Nanoseconds => Some(count / 1_000_000),
        },
        _ => return Err(FunctionError::WrongType),
    };
    millis.ok_or(FunctionError::TimeOutOfRange)
}
