//! Writes a Connect schema as Avro, member for member as Confluent's converter does: a registry
//! tells schemas apart by their text.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::config::NameAdjustment;
use crate::transform::{
    Constant, DATE, DECIMAL, DECIMAL_PRECISION, DECIMAL_SCALE, Kind, Schema, TIME, TIMESTAMP,
    field_name, schema_name,
};

const PRECISION_UNSTATED: u16 = 64;
const UNNAMED: &str = "io.confluent.connect.avro.ConnectDefault";
const MAP_ENTRY: &str = "io.confluent.connect.avro.MapEntry";
const LOGICAL_TYPES: [(&str, &str); 4] =
    [(DECIMAL, "decimal"), (DATE, "date"), (TIME, "time-millis"), (TIMESTAMP, "timestamp-millis")];

/// Without `has_metadata`, it has none of the `connect.*` members.
pub(crate) fn schema_text(schema: &Schema, has_metadata: bool) -> String {
    Translation { has_metadata, defined: HashSet::new() }.nullable(schema, "").to_string()
}

/// A struct's name, made legal where the configured adjustment has not done so.
pub(crate) fn full_name(schema: &Schema) -> String {
    let parts = schema.name.as_deref().unwrap_or(UNNAMED).split('.');
    let legal =
        |part: &str| schema_name(if part.is_empty() { "_" } else { part }, NameAdjustment::Avro);
    parts.map(legal).collect::<Vec<_>>().join(".")
}

struct Translation {
    has_metadata: bool,
    /// Avro defines a record once, and then refers to it by name.
    defined: HashSet<String>,
}

impl Translation {
    fn nullable(&mut self, schema: &Schema, namespace: &str) -> Value {
        let plain = self.plain(schema, namespace);
        match (schema.optional, &schema.default) {
            (false, _) => plain,
            (true, None) => json!(["null", plain]),
            (true, Some(_)) => json!([plain, "null"]),
        }
    }

    fn plain(&mut self, schema: &Schema, namespace: &str) -> Value {
        let mut avro = match &schema.kind {
            Kind::Boolean => json!({"type": "boolean"}),
            Kind::Int8 | Kind::Int16 | Kind::Int32 => json!({"type": "int"}),
            Kind::Int64 => json!({"type": "long"}),
            Kind::Float32 => json!({"type": "float"}),
            Kind::Float64 => json!({"type": "double"}),
            Kind::String => json!({"type": "string"}),
            Kind::Bytes => json!({"type": "bytes"}),
            Kind::Array(item) => json!({"type": "array", "items": self.nullable(item, namespace)}),
            Kind::Map(key, value) if key.is_plain_key() => {
                json!({"type": "map", "values": self.nullable(value, namespace)})
            }
            Kind::Map(key, value) => {
                let fields = [("key".into(), *key.clone()), ("value".into(), *value.clone())];
                json!({"type": "array", "items": self.record(MAP_ENTRY, &fields, namespace)})
            }
            Kind::Struct(fields) => self.record(&full_name(schema), fields, namespace),
        };
        if let Value::Object(members) = &mut avro {
            annotate(members, schema);
            members.retain(|name, _| self.has_metadata || !name.starts_with("connect."));
            if members.len() == 1 {
                return avro["type"].take();
            }
        }
        avro
    }

    fn record(&mut self, full_name: &str, fields: &[(String, Schema)], outer: &str) -> Value {
        let (namespace, name) = full_name.rsplit_once('.').unwrap_or(("", full_name));
        if !self.defined.insert(full_name.to_owned()) {
            return json!(if namespace == outer { name } else { full_name });
        }
        let mut record = json!({"type": "record", "name": name});
        if namespace != outer {
            record["namespace"] = json!(namespace);
        }
        let field = |(name, schema): &(String, Schema)| {
            let name = field_name(name, NameAdjustment::Avro);
            let mut field = json!({"name": name, "type": self.nullable(schema, namespace)});
            if let Some(default) = own_default(schema).or(schema.optional.then_some(Value::Null)) {
                field["default"] = default;
            }
            field
        };
        record["fields"] = fields.iter().map(field).collect();
        record
    }
}

/// Adds what a Connect consumer needs to get the Connect schema back.
fn annotate(members: &mut Map<String, Value>, schema: &Schema) {
    let is_decimal = schema.is_named(DECIMAL);
    let precision = schema.number_parameter(DECIMAL_PRECISION).unwrap_or(PRECISION_UNSTATED);
    let parameters = schema.parameters.iter().map(|(name, value)| (*name, value.as_str()));
    let is_scalar = !matches!(schema.kind, Kind::Array(_) | Kind::Map(..) | Kind::Struct(_));
    let logical_type = LOGICAL_TYPES.iter().find(|(name, _)| schema.is_named(name));
    let annotations = [
        ("scale", schema.number_parameter(DECIMAL_SCALE).filter(|_| is_decimal).map(Value::from)),
        ("precision", is_decimal.then(|| precision.into())),
        ("connect.doc", schema.doc.as_deref().map(Value::from)),
        ("connect.version", schema.version.map(Value::from)),
        ("connect.parameters", (!schema.parameters.is_empty()).then(|| parameters.collect())),
        ("connect.default", own_default(schema).filter(|_| is_scalar)),
        ("connect.name", schema.name.as_deref().map(Value::from)),
        ("connect.type", matches!(schema.kind, Kind::Int8).then(|| "int8".into())),
        ("connect.type", matches!(schema.kind, Kind::Int16).then(|| "int16".into())),
        ("logicalType", logical_type.map(|&(_, logical)| logical.into())),
    ];
    members.extend(annotations.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
}

fn own_default(schema: &Schema) -> Option<Value> {
    default_value(schema, schema.default.as_ref()?)
}

/// `None` if Avro has no way to write this value as a default.
pub(crate) fn default_value(schema: &Schema, value: &Constant) -> Option<Value> {
    // Inside a default, a union can only take its first branch, which is null.
    let inner = |schema: &Schema, value: &Constant| match schema.optional {
        true => value.is_null().then_some(Value::Null),
        false => default_value(schema, value),
    };
    match &schema.kind {
        Kind::Float32 | Kind::Float64 => value.is_number().then(|| value.clone()),
        Kind::Bytes => {
            let bytes = BASE64_STANDARD.decode(value.as_str()?).ok()?;
            Some(bytes.into_iter().map(char::from).collect::<String>().into())
        }
        Kind::Array(item) => value.as_array()?.iter().map(|value| inner(item, value)).collect(),
        Kind::Map(_, item) => {
            let entries = value.as_object()?.iter();
            entries.map(|(key, value)| Some((key, inner(item, value)?))).collect()
        }
        Kind::Struct(fields) => {
            fields.iter().map(|(name, field)| Some((name, inner(field, &value[name])?))).collect()
        }
        _ => Some(value.clone()),
    }
}
