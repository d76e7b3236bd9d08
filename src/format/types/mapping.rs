//! Which field each of PostgreSQL's types becomes, as Debezium maps them.

use crate::config::{
    ArrayMode, BinaryMode, DecimalMode, HstoreMode, IntervalMode, TimeMode, TypeModes, VarbitMode,
};
use crate::format::mysql_types;
use crate::model::{Column, ColumnType, TypeClass};
use crate::transform::{
    Conversion, DECIMAL, DECIMAL_PRECISION, DECIMAL_SCALE, Kind, Schema, Shape, Unit,
};

/// A schema, required unless Debezium never makes it so, and how a value gets there.
pub(crate) type Mapping = (Schema, Conversion);

const FRACTION_DIGITS_MAX: usize = 6;

pub(crate) fn map_column(column: &Column, modes: TypeModes) -> Mapping {
    match column.kind.mysql() {
        Some(kind) => mysql_types::map_column(column, kind, modes),
        None => map_type(&column.kind, modes),
    }
}

/// A type that has no mapping of its own keeps its text.
pub(crate) fn map_type(kind: &ColumnType, modes: TypeModes) -> Mapping {
    own_mapping(kind, modes).unwrap_or((Kind::String.required(), Conversion::Text))
}

/// Whether a type that users or extensions defined has no mapping. For the server's own types
/// that have none, such as `inet`, text is what consumers expect.
pub(crate) fn is_sent_as_text(kind: &ColumnType, modes: TypeModes) -> bool {
    match &kind.class {
        TypeClass::Array { element, .. } => is_sent_as_text(element, modes),
        TypeClass::Extension | TypeClass::Other => {
            kind.name != "citext" && own_mapping(kind, modes).is_none()
        }
        TypeClass::Builtin | TypeClass::Enum { .. } | TypeClass::Mysql(_) => false,
    }
}

fn own_mapping(kind: &ColumnType, modes: TypeModes) -> Option<Mapping> {
    match &kind.class {
        TypeClass::Builtin => builtin(kind, modes),
        TypeClass::Extension => extension(&kind.name, modes),
        TypeClass::Enum { labels } => Some((enumeration(&labels.join(",")), Conversion::Text)),
        TypeClass::Array { element, delimiter } => array(element, *delimiter, modes),
        TypeClass::Other | TypeClass::Mysql(_) => None,
    }
}

pub(crate) fn enumeration(allowed: &str) -> Schema {
    Kind::String.named("io.debezium.data.Enum").with_parameter("allowed", allowed)
}

fn builtin(kind: &ColumnType, modes: TypeModes) -> Option<Mapping> {
    let text = |name| (Kind::String.named(name), Conversion::Text);
    let fraction_digits = usize::try_from(kind.modifier).unwrap_or(FRACTION_DIGITS_MAX);
    Some(match kind.name.as_str() {
        "bool" => (Kind::Boolean.required(), Conversion::Boolean),
        "int2" => (Kind::Int16.required(), Conversion::Integer),
        "int4" => (Kind::Int32.required(), Conversion::Integer),
        "int8" | "oid" => (Kind::Int64.required(), Conversion::Integer),
        "float4" => (Kind::Float32.required(), Conversion::Float),
        "float8" => (Kind::Float64.required(), Conversion::Double),
        "numeric" => numeric(precision_and_scale(kind.modifier), modes.decimal),
        "money" => money(modes.money_digits.unwrap_or(kind.money_digits()), modes.decimal),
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
        "timetz" => (Kind::String.named("io.debezium.time.ZonedTime"), Conversion::ZonedTime),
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
        "geometry" => (geometry(), Conversion::Geometry { has_extensions_field: true }),
        "geography" => (geography(), Conversion::Geometry { has_extensions_field: false }),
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

pub(crate) fn vector(item: Kind, name: &str, conversion: Conversion) -> Mapping {
    (Kind::array(item.required()).named(name), Conversion::Vector(Box::new(conversion)))
}

pub(crate) fn binary(mode: BinaryMode) -> Mapping {
    let kind = if mode == BinaryMode::Bytes { Kind::Bytes } else { Kind::String };
    (kind.required(), Conversion::Binary(mode))
}

fn array(element: &ColumnType, delimiter: char, modes: TypeModes) -> Option<Mapping> {
    let delimiter = u8::try_from(delimiter).ok().filter(|_| modes.array == ArrayMode::Array)?;
    let (item, element) = map_type(element, modes);
    let conversion = Conversion::Array { element: Box::new(element), delimiter };
    Some((Kind::array(item.optional()).required(), conversion))
}

fn figure(fields: Kind, name: &str, doc: &'static str) -> Schema {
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

fn geography() -> Schema {
    let fields = Kind::fields([("wkb", Kind::Bytes.required()), ("srid", Kind::Int32.optional())]);
    figure(fields, "Geography", "Geography")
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
            let schema = Kind::fields(fields).named("io.debezium.data.VariableScaleDecimal");
            (schema.with_doc("Variable scaled decimal"), Conversion::VariableDecimal)
        }
    }
}

/// PostgreSQL allows a scale below zero or above the precision. Avro does not, so both are widened.
fn precision_and_scale(modifier: i32) -> Option<(u16, u16)> {
    let packed = modifier.checked_sub(4).filter(|packed| *packed >= 0)?;
    // The scale is a signed number of 11 bits.
    let (precision, scale) = (packed >> 16, ((packed & 0x7FF) ^ 0x400) - 0x400);
    let precision = (precision - scale.min(0)).max(scale);
    Some((precision.try_into().ok()?, scale.max(0).try_into().ok()?))
}

fn decimal(scale: u16) -> Schema {
    Kind::Bytes.named(DECIMAL).with_parameter(DECIMAL_SCALE, scale)
}

fn money(digits: u8, mode: DecimalMode) -> Mapping {
    let schema = match mode {
        DecimalMode::Precise => decimal(digits.into()),
        DecimalMode::Double => Kind::Float64.required(),
        DecimalMode::String => Kind::String.required(),
    };
    (schema, Conversion::Money { digits, mode })
}

pub(crate) fn bits(length: i32) -> Mapping {
    if length == 1 {
        return (Kind::Boolean.required(), Conversion::Boolean);
    }
    let length = if length < 0 { i32::MAX } else { length };
    (Kind::Bytes.named("io.debezium.data.Bits").with_parameter("length", length), Conversion::Bits)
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

pub(crate) fn date(mode: TimeMode) -> Mapping {
    match mode {
        TimeMode::IsoString => {
            (Kind::String.named("io.debezium.time.IsoDate"), Conversion::IsoDate)
        }
        TimeMode::Connect => {
            (Kind::Int32.named("org.apache.kafka.connect.data.Date"), Conversion::Date)
        }
        _ => (Kind::Int32.named("io.debezium.time.Date"), Conversion::Date),
    }
}

pub(crate) fn time(fraction_digits: usize, mode: TimeMode) -> Mapping {
    let (kind, name, unit) = match mode {
        TimeMode::IsoString => {
            return (Kind::String.named("io.debezium.time.IsoTime"), Conversion::IsoTime);
        }
        TimeMode::Connect => (Kind::Int32, "org.apache.kafka.connect.data.Time", Unit::Millis),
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
        TimeMode::Connect => ("org.apache.kafka.connect.data.Timestamp", Unit::Millis),
        TimeMode::Adaptive | TimeMode::AdaptiveTimeMicroseconds if fraction_digits <= 3 => {
            ("io.debezium.time.Timestamp", Unit::Millis)
        }
        TimeMode::Nanoseconds => ("io.debezium.time.NanoTimestamp", Unit::Nanos),
        _ => ("io.debezium.time.MicroTimestamp", Unit::Micros),
    };
    (Kind::Int64.named(name), Conversion::Timestamp(unit))
}

pub(crate) fn zoned_timestamp(fraction_digits: usize) -> Mapping {
    (
        Kind::String.named("io.debezium.time.ZonedTimestamp"),
        Conversion::ZonedTimestamp { fraction_digits },
    )
}
