//! Compares Avro schemas by what they make of a record's bytes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// The members of a type that decide how its bytes are read and what they mean.
const MEANING: [&str; 9] = [
    "items",
    "values",
    "symbols",
    "size",
    "logicalType",
    "scale",
    "precision",
    "connect.name",
    "connect.type",
];

/// A schema without its defaults, docs, versions and records' names, and with references expanded.
#[derive(PartialEq)]
pub(crate) struct Canonical(Value);

impl Canonical {
    /// Text that is not JSON gives a form that equals no schema's.
    pub fn of(text: &str) -> Self {
        Self(reduce(&serde_json::from_str(text).unwrap_or_default(), &mut BTreeMap::new()))
    }

    /// Clauses that name each field that is not as in `earlier`.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        compare(&earlier.0, &self.0, "", &mut changes);
        changes
    }
}

/// The namespace and the name of the schema's outermost record.
pub(super) fn record_name(text: &str) -> [Value; 2] {
    let schema: Value = serde_json::from_str(text).unwrap_or_default();
    ["namespace", "name"].map(|part| schema[part].clone())
}

fn reduce(schema: &Value, records: &mut BTreeMap<String, Value>) -> Value {
    match schema {
        Value::String(name) => records.get(short_name(name)).unwrap_or(schema).clone(),
        Value::Array(branches) => branches.iter().map(|branch| reduce(branch, records)).collect(),
        Value::Object(_) if schema["type"] == "record" => {
            let fields = schema["fields"].as_array().into_iter().flatten();
            let fields =
                fields.map(|field| json!([field["name"], reduce(&field["type"], records)]));
            let record = json!({"fields": fields.collect::<Value>()});
            let name = short_name(schema["name"].as_str().unwrap_or_default());
            records.insert(name.to_owned(), record.clone());
            record
        }
        Value::Object(members) => {
            let kind = reduce(&schema["type"], records);
            let meaning = MEANING.iter().filter_map(|&name| Some((name, members.get(name)?)));
            let meaning: Vec<_> =
                meaning.map(|(name, value)| (name, reduce(value, records))).collect();
            if meaning.is_empty() {
                kind
            } else {
                meaning.into_iter().chain([("type", kind)]).collect()
            }
        }
        _ => schema.clone(),
    }
}

fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// The fields of a record, or of the record in a union.
fn fields(canonical: &Value) -> Option<BTreeMap<&str, &Value>> {
    if let Value::Array(branches) = canonical {
        return branches.iter().find_map(fields);
    }
    let pairs = canonical["fields"].as_array()?.iter();
    pairs.map(|pair| Some((pair[0].as_str()?, &pair[1]))).collect()
}

fn compare(earlier: &Value, later: &Value, path: &str, changes: &mut Vec<String>) {
    let (Some(earlier), Some(later)) = (fields(earlier), fields(later)) else {
        if earlier != later {
            changes.push(format!("{} has another type", path.trim_end_matches('.')));
        }
        return;
    };
    // It is the same record as `after`.
    for (name, canonical) in later.iter().filter(|(name, _)| !path.is_empty() || **name != "before")
    {
        match earlier.get(name) {
            Some(earlier) => compare(earlier, canonical, &format!("{path}{name}."), changes),
            None => changes.push(format!("{path}{name} is new")),
        }
    }
    let removed = earlier.keys().filter(|name| !later.contains_key(*name));
    changes.extend(removed.map(|name| format!("{path}{name} is gone")));
}
