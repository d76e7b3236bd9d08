//! Connect's transforms that change a field's value: `MaskField`, `Cast` and `TimestampConverter`.

use base64::prelude::{BASE64_STANDARD, Engine};
use num_bigint::BigInt;
use serde_json::json;

use crate::config::{CastType, TimeEdit, TimeTarget};
use crate::model::Halt;
use crate::transform::record::template::{bad_field, inapplicable};
use crate::transform::{
    Constant, DATE, DECIMAL, DECIMAL_SCALE, Evaluator, Function, Kind, Node, Schema, TIME,
    TIMESTAMP, TimeForm,
};

pub(crate) fn mask(replacement: Option<&str>, field: &str, node: Node) -> Result<Node, Halt> {
    let mut schema = node.schema();
    let mask = match replacement {
        None => blank(&schema),
        Some(text) => replacement_value(&schema, text).ok_or_else(|| {
            inapplicable(format!("the type of its field {field} cannot hold the replacement"))
        })?,
    };
    schema.default = schema.default.map(|_| mask.clone());
    Ok(if schema.optional {
        node.unconverted().derive(field, schema, Function::Mask(mask))
    } else {
        Node::constant(schema, mask)
    })
}

/// Zero, false or empty.
pub(crate) fn blank(schema: &Schema) -> Constant {
    match &schema.kind {
        Kind::Boolean => json!(false),
        Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 => json!(0),
        Kind::Float32 | Kind::Float64 => json!(0.0),
        Kind::Bytes if schema.is_named(DECIMAL) => json!(BASE64_STANDARD.encode([0])),
        Kind::String | Kind::Bytes => json!(""),
        Kind::Map(key, _) if key.is_plain_key() => json!({}),
        Kind::Array(_) | Kind::Map(..) => json!([]),
        Kind::Struct(fields) => {
            let required = |field: &Schema| (!field.optional).then(|| blank(field));
            fields.iter().map(|(name, field)| (name, required(field))).collect()
        }
    }
}

fn replacement_value(schema: &Schema, text: &str) -> Option<Constant> {
    match schema.kind {
        _ if TimeForm::of(schema).is_some() => None,
        Kind::String => Some(json!(text)),
        Kind::Int8 => text.parse::<i8>().ok().map(Constant::from),
        Kind::Int16 => text.parse::<i16>().ok().map(Constant::from),
        Kind::Int32 => text.parse::<i32>().ok().map(Constant::from),
        Kind::Int64 => text.parse::<i64>().ok().map(Constant::from),
        Kind::Float32 | Kind::Float64 => {
            text.parse().ok().filter(|number: &f64| number.is_finite()).map(Constant::from)
        }
        Kind::Bytes if schema.is_named(DECIMAL) => {
            let scale = usize::from(schema.number_parameter(DECIMAL_SCALE)?);
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let zeros = "0".repeat(scale.checked_sub(fraction.len())?);
            let unscaled: BigInt = format!("{whole}{fraction}{zeros}").parse().ok()?;
            Some(json!(BASE64_STANDARD.encode(unscaled.to_signed_bytes_be())))
        }
        _ => None,
    }
}

pub(super) fn cast(
    target: CastType,
    field: &str,
    node: Node,
    evaluator: &mut dyn Evaluator,
) -> Result<Node, Halt> {
    let source = node.schema();
    let is_binary = matches!(source.kind, Kind::Bytes) && !source.is_named(DECIMAL);
    if matches!(source.kind, Kind::Array(_) | Kind::Map(..) | Kind::Struct(_))
        || (is_binary && target != CastType::String)
    {
        return Err(inapplicable(format!(
            "the type of its field {field} cannot be cast like that"
        )));
    }
    let function = match TimeForm::of(&source) {
        Some(from) if target == CastType::String => Function::Time { from, to: TimeForm::Shown },
        _ => Function::Cast(target),
    };
    let kind = match target {
        CastType::Int8 => Kind::Int8,
        CastType::Int16 => Kind::Int16,
        CastType::Int32 => Kind::Int32,
        CastType::Int64 => Kind::Int64,
        CastType::Float32 => Kind::Float32,
        CastType::Float64 => Kind::Float64,
        CastType::Boolean => Kind::Boolean,
        CastType::String => Kind::String,
    };
    let mut schema = Schema { optional: source.optional, ..kind.required() };
    schema.default = derive_default(&source, &schema, &function, evaluator);
    Ok(node.derive(field, schema, function))
}

/// `None` if there is no default, or if the function fails on it.
pub(crate) fn derive_default(
    source: &Schema,
    target: &Schema,
    function: &Function,
    evaluator: &mut dyn Evaluator,
) -> Option<Constant> {
    let default = Node::constant(source.clone(), source.default.clone()?);
    let default = evaluator.evaluate(&default.derive("", target.clone(), function.clone())).ok()?;
    // Avro cannot state a default of NaN or an infinity.
    let is_float = matches!(target.kind, Kind::Float32 | Kind::Float64);
    (!is_float || default.is_number()).then_some(default)
}

pub(super) fn convert_time(edit: &TimeEdit, field: &str, node: Node) -> Result<Node, Halt> {
    let source = node.schema();
    let text = || {
        let format = edit.format.clone().map(TimeForm::Text);
        format.ok_or_else(|| bad_field(field, "is a string, which needs a format"))
    };
    let from = match (TimeForm::of(&source), &source.kind) {
        (Some(logical), _) => logical,
        (None, Kind::String) => text()?,
        (None, Kind::Int64) => TimeForm::Unix(edit.precision),
        _ => {
            let problem =
                "is not a string, an int64, or a time as under time.precision.mode=connect";
            return Err(bad_field(field, problem));
        }
    };
    let (schema, to) = match edit.target {
        TimeTarget::String => (Kind::String.required(), text()?),
        TimeTarget::Unix => (Kind::Int64.required(), TimeForm::Unix(edit.precision)),
        TimeTarget::Date => (Kind::Int32.named(DATE), TimeForm::Date),
        TimeTarget::Time => (Kind::Int32.named(TIME), TimeForm::Time),
        TimeTarget::Timestamp => (Kind::Int64.named(TIMESTAMP), TimeForm::Timestamp),
    };
    let schema = Schema { optional: source.optional, ..schema };
    Ok(node.derive(field, schema, Function::Time { from, to }))
}
