//! Which field each of PostgreSQL's types becomes, as Debezium maps them.
//!
//! The conversions expect the text that the server gives under `DateStyle=ISO`,
//! `IntervalStyle=iso_8601`, `TimeZone=UTC`, `bytea_output=hex` and `lc_monetary=C`.

use crate::config::{ArrayMode, DecimalMode, HstoreMode, IntervalMode, TypeModes, VarbitMode};
use crate::format::mapping::{
    self, Mapping, binary, bits, date, decimal, enumeration, figure, geometry, numeric, point,
    time, timestamp, vector, zoned_timestamp,
};
use crate::model::{ColumnType, TypeClass};
use crate::transform::{Conversion, Kind, Schema, Shape};

/// The decimal places of `money` whose type has no modifier.
pub(crate) const USUAL_MONEY_DIGITS: u8 = 2;
/// Length and precision modifiers include a four-byte header.
pub(super) const HEADER_BYTES: i32 = 4;
const FRACTION_DIGITS_MAX: usize = 6;

/// A type that has no mapping of its own keeps its text.
pub(super) fn map_type(kind: &ColumnType, modes: TypeModes) -> Mapping {
    own_mapping(kind, modes).unwrap_or_else(mapping::text)
}

/// Whether a type that users or extensions defined has no mapping. For the server's own types
/// that have none, such as `inet`, text is what consumers expect.
pub(super) fn is_sent_as_text(kind: &ColumnType, modes: TypeModes) -> bool {
    match &kind.class {
        TypeClass::Array { element, .. } => is_sent_as_text(element, modes),
        TypeClass::Extension | TypeClass::Other => {
            kind.name != "citext" && own_mapping(kind, modes).is_none()
        }
        TypeClass::Builtin | TypeClass::Enum { .. } | TypeClass::Declared(_) => false,
    }
}

fn own_mapping(kind: &ColumnType, modes: TypeModes) -> Option<Mapping> {
    match &kind.class {
        TypeClass::Builtin => builtin(kind, modes),
        TypeClass::Extension => extension(&kind.name, modes),
        TypeClass::Enum { labels } => Some((enumeration(&labels.join(",")), Conversion::Text)),
        TypeClass::Array { element, delimiter } => array(element, *delimiter, modes),
        TypeClass::Other | TypeClass::Declared(_) => None,
    }
}

fn builtin(kind: &ColumnType, modes: TypeModes) -> Option<Mapping> {
    let text = |name| (Kind::String.named(name), Conversion::Text);
    let fraction_digits = usize::try_from(kind.modifier).unwrap_or(FRACTION_DIGITS_MAX);
    Some(match kind.name.as_str() {
        "bool" => (Kind::Boolean.required(), Conversion::Boolean),
        "int2" => (Kind::Int16.required(), Conversion::Integer { bits: 16 }),
        "int4" => (Kind::Int32.required(), Conversion::Integer { bits: 32 }),
        "int8" | "oid" => (Kind::Int64.required(), Conversion::Integer { bits: 64 }),
        "float4" => (Kind::Float32.required(), Conversion::Float),
        "float8" => (Kind::Float64.required(), Conversion::Double),
        "numeric" => numeric(field_precision_and_scale(kind.modifier), modes.decimal),
        "money" => {
            let own_digits = kind.modifier.try_into().unwrap_or(USUAL_MONEY_DIGITS);
            money(modes.money_digits.unwrap_or(own_digits), modes.decimal)
        }
        "bytea" => binary(modes.binary),
        "bit" => bits(kind.modifier),
        "varbit" => varying_bits(kind.modifier, modes.varbit)?,
        "uuid" => text("io.debezium.data.Uuid"),
        "json" | "jsonb" => text("io.debezium.data.Json"),
        "xml" => text("io.debezium.data.Xml"),
        "tsvector" => text("io.debezium.data.Tsvector"),
        "date" => date(modes.time),
        "time" => time(fraction_digits, modes.time),
        "timestamp" => timestamp(fraction_digits, modes.time),
        "timetz" => (Kind::String.named("io.debezium.time.ZonedTime"), Conversion::IsoTime),
        "timestamptz" => zoned_timestamp(fraction_digits),
        "interval" if modes.interval == IntervalMode::String => {
            (Kind::String.named("io.debezium.time.Interval"), Conversion::IntervalText)
        }
        "interval" => {
            (Kind::Int64.named("io.debezium.time.MicroDuration"), Conversion::IntervalMicros)
        }
        "point" => (point(), Conversion::Shape(Shape::Point)),
        "circle" => {
            let fields = Kind::fields([("center", point()), ("radius", Kind::Float64.required())]);
            (
                figure(fields, "Circle", "Geometry (CIRCLE)").optional(),
                Conversion::Shape(Shape::Circle),
            )
        }
        "line" => {
            let fields = Kind::fields(["a", "b", "c"].map(|name| (name, Kind::Float64.required())));
            (figure(fields, "Line", "Geometry (LINE)").optional(), Conversion::Shape(Shape::Line))
        }
        "box" => (geometry(), Conversion::Shape(Shape::Box)),
        "lseg" => (geometry(), Conversion::Shape(Shape::Segment)),
        "path" => (geometry(), Conversion::Shape(Shape::Path)),
        "polygon" => (geometry(), Conversion::Shape(Shape::Polygon)),
        _ => return None,
    })
}

fn extension(name: &str, modes: TypeModes) -> Option<Mapping> {
    Some(match name {
        "hstore" if modes.hstore == HstoreMode::Map => {
            let map = Kind::map(Kind::String.required(), Kind::String.optional());
            (map.required(), Conversion::HstoreMap)
        }
        "hstore" => (Kind::String.named("io.debezium.data.Json"), Conversion::HstoreJson),
        "ltree" => (Kind::String.named("io.debezium.data.Ltree"), Conversion::Text),
        "geometry" => (geometry(), Conversion::ExtendedWkb { has_extensions_field: true }),
        "geography" => (geography(), Conversion::ExtendedWkb { has_extensions_field: false }),
        "vector" => vector(Kind::Float64, "io.debezium.data.DoubleVector", Conversion::Double),
        "halfvec" => vector(Kind::Float32, "io.debezium.data.FloatVector", Conversion::Float),
        "sparsevec" => {
            let values = Kind::map(Kind::Int16.required(), Kind::Float64.required());
            let fields = [("dimensions", Kind::Int16.required()), ("vector", values.required())];
            let schema = Kind::fields(fields).named("io.debezium.data.SparseDoubleVector");
            (schema.with_doc("Sparse double vector"), Conversion::SparseVector)
        }
        _ => return None,
    })
}

fn array(element: &ColumnType, delimiter: char, modes: TypeModes) -> Option<Mapping> {
    let delimiter = u8::try_from(delimiter).ok().filter(|_| modes.array == ArrayMode::Array)?;
    let (item, element) = map_type(element, modes);
    let conversion = Conversion::Array { element: Box::new(element), delimiter };
    Some((Kind::array(item.optional()).required(), conversion))
}

fn geography() -> Schema {
    let fields = Kind::fields([("wkb", Kind::Bytes.required()), ("srid", Kind::Int32.optional())]);
    figure(fields, "Geography", "Geography")
}

/// A `numeric`'s, if it has them.
pub(super) fn precision_and_scale(modifier: i32) -> Option<(i32, i32)> {
    let packed = modifier.checked_sub(HEADER_BYTES).filter(|packed| *packed >= 0)?;
    // The scale is a signed number of 11 bits.
    Some((packed >> 16, ((packed & 0x7FF) ^ 0x400) - 0x400))
}

/// PostgreSQL allows a scale below zero or above the precision. Avro does not, so both are widened.
fn field_precision_and_scale(modifier: i32) -> Option<(u16, u16)> {
    let (precision, scale) = precision_and_scale(modifier)?;
    let precision = (precision - scale.min(0)).max(scale);
    Some((precision.try_into().ok()?, scale.max(0).try_into().ok()?))
}

fn money(digits: u8, mode: DecimalMode) -> Mapping {
    let schema = match mode {
        DecimalMode::Precise => decimal(digits.into()),
        DecimalMode::Double => Kind::Float64.required(),
        DecimalMode::String => Kind::String.required(),
    };
    (schema, Conversion::Money { digits, mode })
}

fn varying_bits(length_max: i32, mode: VarbitMode) -> Option<Mapping> {
    let (schema, _) = bits(length_max);
    match mode {
        VarbitMode::String => None,
        _ if length_max == 1 => Some((schema, Conversion::VaryingBit)),
        VarbitMode::Exact => Some((schema, Conversion::VaryingBits)),
        VarbitMode::Number => Some((schema, Conversion::BitsAsNumber)),
    }
}
