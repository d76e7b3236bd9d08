//! What a field holds when the log does not say.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::json;

use crate::format::codec::avro::can_be_default;
use crate::format::codec::json::writer::Json;
use crate::format::types::{Scratch, convert};
use crate::transform::{Constant, Conversion, Kind, MysqlConversion, Schema};

/// The value of a column's text; `None` if its field cannot hold it.
pub(crate) fn evaluate(conversion: &Conversion, text: &str) -> Option<Constant> {
    let mut json = Vec::new();
    convert::<Json>(conversion, text.as_bytes(), &mut Scratch::default(), &mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// A field's default, given its column's. Debezium gives a struct none.
pub(crate) fn default(
    schema: &Schema,
    conversion: &Conversion,
    text: &str,
    is_avro: bool,
) -> Option<Constant> {
    let value = match *conversion {
        _ if matches!(schema.kind, Kind::Struct(_)) => None,
        // The expression has the digits that were typed, and a value has those of its column.
        Conversion::DecimalText { .. } if text.parse::<f64>().is_err() => None,
        Conversion::DecimalText { scale } if scale > 0 && text != "NaN" => {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            Some(json!(format!("{whole}.{fraction:0<width$}", width = usize::from(scale))))
        }
        Conversion::Mysql(MysqlConversion::WidenedFloat) => evaluate(&Conversion::Double, text),
        Conversion::VaryingBits => evaluate(&Conversion::Bits, text),
        _ => evaluate(conversion, text),
    };
    value.filter(|value| !is_avro || can_be_default(schema, value))
}

/// What Debezium puts in a required field of an old row that has only its identity.
pub(crate) fn zero(conversion: &Conversion) -> Option<Constant> {
    use Conversion::*;
    let text = match conversion {
        ZonedTimestamp { .. } => return Some(json!("1970-01-01T00:00:00Z")),
        DecimalText { scale } => return Some(json!(format!("{:.*}", usize::from(*scale), 0.0))),
        Text | Bits | BitsAsNumber | VaryingBits | HstoreJson | HstoreMap => "",
        Boolean
        | VaryingBit
        | Integer
        | Float
        | Double
        | DecimalDouble
        | Decimal { .. }
        | VariableDecimal
        | Money { .. } => "0",
        Binary(_) => "\\x",
        Date | IsoDate => "1970-01-01",
        Time(_) | IsoTime | ZonedTime => "00:00:00",
        Timestamp(_) | IsoTimestamp => "1970-01-01 00:00:00",
        IntervalMicros | IntervalText => "PT0S",
        // Only a point's field can be required.
        Shape(_) => "(0,0)",
        // An empty collection.
        Geometry { .. } => "010700000000000000",
        Vector(_) => "[]",
        SparseVector => "{}/0",
        Array { .. } => "{}",
        Mysql(own) => match own {
            MysqlConversion::UnsignedLong | MysqlConversion::WidenedFloat => "0",
            MysqlConversion::Bits => "",
            MysqlConversion::CompactJson => "{}",
            MysqlConversion::Span(_) | MysqlConversion::TimeOfDay(_) => "00:00:00",
            MysqlConversion::Calendar(calendar) => return zero(&calendar.conversion),
            MysqlConversion::Point => "\\x00000000010100000000000000000000000000000000000000",
            MysqlConversion::Geometry => "\\x00000000010700000000000000",
        },
    };
    evaluate(conversion, text)
}

/// The mark for an unchanged value. Where Debezium has one for the type, it is the same.
pub(crate) fn mark(schema: &Schema, conversion: &Conversion, placeholder: &[u8]) -> Constant {
    if matches!(conversion, Conversion::HstoreJson) {
        let text = String::from_utf8_lossy(placeholder);
        return json!({ &*text: text }).to_string().into();
    }
    mark_of_kind(schema, placeholder)
}

fn mark_of_kind(schema: &Schema, placeholder: &[u8]) -> Constant {
    let text = String::from_utf8_lossy(placeholder);
    let is_number = |kind: &Kind| {
        matches!(
            kind,
            Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Float32 | Kind::Float64
        )
    };
    match &schema.kind {
        Kind::Boolean => json!(false),
        Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Float32 | Kind::Float64 => {
            json!(0)
        }
        Kind::String if schema.is_named("io.debezium.data.Uuid") => {
            let uuid = uuid::Builder::from_md5_bytes(Md5::digest(placeholder).into());
            json!(uuid.into_uuid().to_string())
        }
        Kind::String => json!(text),
        Kind::Bytes => json!(BASE64_STANDARD.encode(placeholder)),
        Kind::Array(item) if is_number(&item.kind) => {
            placeholder.iter().map(|byte| byte.cast_signed()).collect()
        }
        Kind::Array(item) => json!([mark_of_kind(item, placeholder)]),
        Kind::Map(key, value) if key.is_plain_key() => {
            json!({ text: mark_of_kind(value, placeholder) })
        }
        Kind::Map(..) => placeholder.iter().enumerate().map(|pair| json!(pair)).collect(),
        Kind::Struct(fields) => {
            let marked =
                |field: &Schema| (!field.optional).then(|| mark_of_kind(field, placeholder));
            fields.iter().map(|(name, field)| (name, marked(field))).collect()
        }
    }
}
