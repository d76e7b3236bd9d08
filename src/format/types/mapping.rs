//! Debezium's fields for the types that databases have in common. A dialect picks from them.

use crate::config::{BinaryMode, DecimalMode, TimeMode};
use crate::transform::{
    Conversion, DATE, DECIMAL, DECIMAL_PRECISION, DECIMAL_SCALE, Kind, Schema, TIME, TIMESTAMP,
    Unit, VARIABLE_SCALE_DECIMAL,
};

/// A field's schema, which is required unless Debezium never makes it so, and how a column's text
/// becomes the field's value.
pub(crate) type Mapping = (Schema, Conversion);

pub(crate) fn text() -> Mapping {
    (Kind::String.required(), Conversion::Text)
}

pub(crate) fn enumeration(allowed: &str) -> Schema {
    Kind::String.named("io.debezium.data.Enum").with_parameter("allowed", allowed)
}

pub(crate) fn vector(item: Kind, name: &str, conversion: Conversion) -> Mapping {
    (Kind::array(item.required()).named(name), Conversion::Vector(Box::new(conversion)))
}

pub(crate) fn binary(mode: BinaryMode) -> Mapping {
    let kind = if mode == BinaryMode::Bytes { Kind::Bytes } else { Kind::String };
    (kind.required(), Conversion::Binary(mode))
}

pub(crate) fn figure(fields: Kind, name: &str, doc: &'static str) -> Schema {
    fields.named(&format!("io.debezium.data.geometry.{name}")).with_doc(doc)
}

pub(crate) fn point() -> Schema {
    let fields = Kind::fields([
        ("x", Kind::Float64.required()),
        ("y", Kind::Float64.required()),
        ("wkb", Kind::Bytes.optional()),
        ("srid", Kind::Int32.optional()),
    ]);
    figure(fields, "Point", "Geometry (POINT)")
}

pub(crate) fn geometry() -> Schema {
    let fields = Kind::fields([
        ("wkb", Kind::Bytes.required()),
        ("srid", Kind::Int32.optional()),
        ("extensions", Kind::map(Kind::String.required(), Kind::String.required()).optional()),
    ]);
    Schema { version: Some(2), ..figure(fields, "Geometry", "Geometry").optional() }
}

pub(crate) fn numeric(precision_and_scale: Option<(u16, u16)>, mode: DecimalMode) -> Mapping {
    match (mode, precision_and_scale) {
        (DecimalMode::Double, _) => (Kind::Float64.required(), Conversion::DecimalDouble),
        (DecimalMode::String, declared) => {
            let scale = declared.map_or(0, |(_, scale)| scale);
            (Kind::String.required(), Conversion::DecimalText { scale })
        }
        (DecimalMode::Precise, Some((precision, scale))) => {
            let schema = decimal(scale).with_parameter(DECIMAL_PRECISION, precision);
            (schema, Conversion::Decimal { scale })
        }
        (DecimalMode::Precise, None) => {
            let fields = [("scale", Kind::Int32.required()), ("value", Kind::Bytes.required())];
            let schema = Kind::fields(fields).named(VARIABLE_SCALE_DECIMAL);
            (schema.with_doc("Variable scaled decimal"), Conversion::VariableDecimal)
        }
    }
}

pub(crate) fn decimal(scale: u16) -> Schema {
    Kind::Bytes.named(DECIMAL).with_parameter(DECIMAL_SCALE, scale)
}

pub(crate) fn bits(length: i32) -> Mapping {
    if length == 1 {
        return (Kind::Boolean.required(), Conversion::Boolean);
    }
    let length = if length < 0 { i32::MAX } else { length };
    (Kind::Bytes.named("io.debezium.data.Bits").with_parameter("length", length), Conversion::Bits)
}

pub(crate) fn date(mode: TimeMode) -> Mapping {
    match mode {
        TimeMode::IsoString => {
            (Kind::String.named("io.debezium.time.IsoDate"), Conversion::IsoDate)
        }
        TimeMode::Connect => (Kind::Int32.named(DATE), Conversion::Date),
        _ => (Kind::Int32.named("io.debezium.time.Date"), Conversion::Date),
    }
}

pub(crate) fn time(fraction_digits: usize, mode: TimeMode) -> Mapping {
    let (kind, name, unit) = match mode {
        TimeMode::IsoString => {
            return (Kind::String.named("io.debezium.time.IsoTime"), Conversion::IsoTime);
        }
        TimeMode::Connect => (Kind::Int32, TIME, Unit::Millis),
        TimeMode::Adaptive if fraction_digits <= 3 => {
            (Kind::Int32, "io.debezium.time.Time", Unit::Millis)
        }
        TimeMode::Nanoseconds => (Kind::Int64, "io.debezium.time.NanoTime", Unit::Nanos),
        _ => (Kind::Int64, "io.debezium.time.MicroTime", Unit::Micros),
    };
    (kind.named(name), Conversion::Time(unit))
}

pub(crate) fn timestamp(fraction_digits: usize, mode: TimeMode) -> Mapping {
    let (name, unit) = match mode {
        TimeMode::IsoString => {
            return (Kind::String.named("io.debezium.time.IsoTimestamp"), Conversion::IsoTimestamp);
        }
        TimeMode::Connect => (TIMESTAMP, Unit::Millis),
        TimeMode::Adaptive | TimeMode::AdaptiveTimeMicroseconds if fraction_digits <= 3 => {
            ("io.debezium.time.Timestamp", Unit::Millis)
        }
        TimeMode::Nanoseconds => ("io.debezium.time.NanoTimestamp", Unit::Nanos),
        _ => ("io.debezium.time.MicroTimestamp", Unit::Micros),
    };
    (Kind::Int64.named(name), Conversion::Timestamp(unit))
}

pub(crate) fn zoned_timestamp(fraction_digits: usize) -> Mapping {
    let schema = Kind::String.named("io.debezium.time.ZonedTimestamp");
    (schema, Conversion::ZonedTimestamp { fraction_digits })
}
