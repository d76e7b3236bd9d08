//! The values of fields that the log has no value for: defaults, zeros and placeholders.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::json;

use crate::format::codec::Json;
use crate::format::types::{Scratch, convert};
use crate::transform::{Constant, Conversion, Kind, Schema};

/// The value of a column's text; `None` if its field cannot hold it.
pub(crate) fn evaluate(conversion: &Conversion, text: &str) -> Option<Constant> {
    let mut json = Vec::new();
    convert::<Json>(conversion, text.as_bytes(), &mut Scratch::default(), &mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// A field's default, given its column's. Debezium gives a struct none.
pub(crate) fn default(schema: &Schema, conversion: &Conversion, text: &str) -> Option<Constant> {
    match *conversion {
        _ if matches!(schema.kind, Kind::Struct(_)) => None,
        // The expression has the digits that were typed, and a value has those of its column.
        Conversion::DecimalText { .. } if text.parse::<f64>().is_err() => None,
        Conversion::DecimalText { scale } if scale > 0 && text != "NaN" => {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            Some(json!(format!("{whole}.{fraction:0<width$}", width = usize::from(scale))))
        }
        Conversion::WidenedFloat => evaluate(&Conversion::Double, text),
        Conversion::VaryingBits => evaluate(&Conversion::Bits, text),
        _ => evaluate(conversion, text),
    }
}

/// What Debezium puts in a required field of an old row that has only its identity.
pub(crate) fn zero(conversion: &Conversion) -> Option<Constant> {
    use Conversion::*;
    let text = match conversion {
        ZonedTimestamp { .. } => return Some(json!("1970-01-01T00:00:00Z")),
        DecimalText { scale } => return Some(json!(format!("{:.*}", usize::from(*scale), 0.0))),
        Text | Bits | BitsAsNumber | VaryingBits | PaddedBits | HstoreJson | HstoreMap => "",
        Boolean | VaryingBit | Integer { .. } | UnsignedLong | Float | WidenedFloat | Double => "0",
        Flag { .. } | DecimalDouble | Decimal { .. } | VariableDecimal | Money { .. } => "0",
        Binary(_) => "\\x",
        Date | IsoDate => "1970-01-01",
        Time(_) | IsoTime | Span(_) | TimeOfDay(_) => "00:00:00",
        Timestamp(_) | IsoTimestamp => "1970-01-01 00:00:00",
        IntervalMicros | IntervalText => "PT0S",
        // Only a point's field can be required.
        Shape(_) => "(0,0)",
        // An empty collection.
        ExtendedWkb { .. } => "010700000000000000",
        Vector(_) => "[]",
        SparseVector => "{}/0",
        Array { .. } | CompactJson => "{}",
        Calendar(calendar) => return zero(&calendar.conversion),
        SridWkb { is_point: true } => "\\x00000000010100000000000000000000000000000000000000",
        SridWkb { is_point: false } => "\\x00000000010700000000000000",
    };
    evaluate(conversion, text)
}

/// The placeholder for a value that the log left out as unchanged. Where Debezium has one for the
/// type, it is the same.
pub(crate) fn unchanged(schema: &Schema, conversion: &Conversion, placeholder: &[u8]) -> Constant {
    if matches!(conversion, Conversion::HstoreJson) {
        let text = String::from_utf8_lossy(placeholder);
        return json!({ &*text: text }).to_string().into();
    }
    placeholder_of_kind(schema, placeholder)
}

fn placeholder_of_kind(schema: &Schema, placeholder: &[u8]) -> Constant {
    use Kind::{Float32, Float64, Int8, Int16, Int32, Int64};
    let text = String::from_utf8_lossy(placeholder);
    match &schema.kind {
        Kind::Boolean => json!(false),
        Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => json!(0),
        Kind::String if schema.is_named("io.debezium.data.Uuid") => {
            let uuid = uuid::Builder::from_md5_bytes(Md5::digest(placeholder).into());
            json!(uuid.into_uuid().to_string())
        }
        Kind::String => json!(text),
        Kind::Bytes => json!(BASE64_STANDARD.encode(placeholder)),
        Kind::Array(item)
            if matches!(item.kind, Int8 | Int16 | Int32 | Int64 | Float32 | Float64) =>
        {
            placeholder.iter().map(|byte| byte.cast_signed()).collect()
        }
        Kind::Array(item) => json!([placeholder_of_kind(item, placeholder)]),
        Kind::Map(key, value) if key.is_plain_key() => {
            json!({ text: placeholder_of_kind(value, placeholder) })
        }
        Kind::Map(..) => placeholder.iter().enumerate().map(|pair| json!(pair)).collect(),
        Kind::Struct(fields) => {
            let member =
                |field: &Schema| (!field.optional).then(|| placeholder_of_kind(field, placeholder));
            fields.iter().map(|(name, field)| (name, member(field))).collect()
        }
    }
}
