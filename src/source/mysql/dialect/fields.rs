//! Which field each of MySQL's types becomes, as Debezium maps them.

use crate::config::{DecimalMode, JsonMode, TimeMode, TypeModes, UnsignedMode, ZeroDateMode};
use crate::format::mapping::{self, Mapping};
use crate::model::{Column, SqlType, is_real_date};
use crate::transform::{Calendar, Conversion, Kind, Unit, ZeroDate};

const UNSIGNED_LONG_DIGITS: u16 = 20;

pub(super) fn map_column(column: &Column, kind: &SqlType, modes: TypeModes) -> Mapping {
    use SqlType::*;
    let calendar = |(schema, conversion), epoch: &str| {
        (schema, Conversion::Calendar(Box::new(calendar(column, conversion, epoch, modes))))
    };
    match *kind {
        Integer { bytes: 8, unsigned: true } => match modes.mysql.unsigned {
            UnsignedMode::Long => (Kind::Int64.required(), Conversion::UnsignedLong),
            UnsignedMode::Precise => {
                mapping::numeric(Some((UNSIGNED_LONG_DIGITS, 0)), DecimalMode::Precise)
            }
        },
        Integer { bytes, unsigned } => {
            let (kind, bits) = match bytes.saturating_add(unsigned.into()) {
                1 => (Kind::Int8, 8),
                2 => (Kind::Int16, 16),
                3..=4 => (Kind::Int32, 32),
                _ => (Kind::Int64, 64),
            };
            (kind.required(), Conversion::Integer { bits })
        }
        Decimal { precision, scale } => {
            mapping::numeric(Some((precision.into(), scale.into())), modes.decimal)
        }
        Float { has_scale: false } => (Kind::Float32.required(), Conversion::Float),
        Float { has_scale: true } => (Kind::Float64.required(), Conversion::WidenedFloat),
        Double => (Kind::Float64.required(), Conversion::Double),
        Bit { bits: 1 } => mapping::bits(1),
        Bit { bits } => (mapping::bits(bits.into()).0, Conversion::PaddedBits),
        Year => (Kind::Int32.named("io.debezium.time.Year"), Conversion::Integer { bits: 32 }),
        Date => calendar(mapping::date(modes.time), "1970-01-01"),
        Time { .. } => time(modes.time),
        DateTime { digits } => {
            calendar(mapping::timestamp(digits.into(), modes.time), "1970-01-01 00:00:00")
        }
        // Its text has the column's digits already.
        Timestamp { .. } => calendar(mapping::zoned_timestamp(0), "1970-01-01 00:00:00"),
        Char { .. } | VarChar { .. } | Text { .. } | Inet4 | Inet6 => mapping::text(),
        Uuid => (Kind::String.named("io.debezium.data.Uuid"), Conversion::Text),
        Binary { .. } | VarBinary { .. } | Blob { .. } => mapping::binary(modes.binary),
        Enum { ref labels } => (mapping::enumeration(&allowed(labels)), Conversion::Text),
        Set { ref labels } => {
            let schema = Kind::String.named("io.debezium.data.EnumSet");
            (schema.with_parameter("allowed", allowed(labels)), Conversion::Text)
        }
        Json => (
            Kind::String.named("io.debezium.data.Json"),
            match modes.mysql.json {
                JsonMode::Legacy => Conversion::CompactJson,
                JsonMode::Database => Conversion::Text,
            },
        ),
        Point => (mapping::point(), Conversion::SridWkb { is_point: true }),
        Geometry => (mapping::geometry(), Conversion::SridWkb { is_point: false }),
        Vector => mapping::vector(Kind::Float32, "io.debezium.data.FloatVector", Conversion::Float),
    }
}

fn allowed(labels: &[String]) -> String {
    labels.iter().map(|label| label.replace(',', "\\,")).collect::<Vec<_>>().join(",")
}

/// A `TIME` is a span of up to 35 days, so it is never given in 32 bits unless that is asked for.
fn time(mode: TimeMode) -> Mapping {
    let (schema, conversion) = mapping::time(usize::MAX, mode);
    let conversion = match conversion {
        Conversion::Time(unit @ (Unit::Micros | Unit::Nanos)) => Conversion::Span(unit),
        of_day => Conversion::TimeOfDay(Box::new(of_day)),
    };
    (schema, conversion)
}

fn calendar(column: &Column, conversion: Conversion, epoch: &str, modes: TypeModes) -> Calendar {
    let zero_date = match modes.mysql.zero_dates {
        ZeroDateMode::Halt => ZeroDate::Halts,
        _ if column.nullable => ZeroDate::Null,
        _ => {
            let default =
                column.default.as_deref().filter(|default| is_real_date(default.as_bytes()));
            ZeroDate::Becomes(default.unwrap_or(epoch).to_owned())
        }
    };
    Calendar {
        conversion,
        zero_date,
        may_replace_in_key: modes.mysql.zero_dates == ZeroDateMode::ReplaceAll,
        adjusts_years: modes.mysql.adjusts_years,
    }
}
