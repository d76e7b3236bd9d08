//! Debezium's transforms that convert every field of some type: times, vectors and geometries.

use crate::config::{GeometryEdit, ZoneChange, ZoneScope};
use crate::model::Halt;
use crate::transform::{
    Evaluator, Function, Group, Kind, Node, Schema, TIMESTAMP, Template, Unit, ZonedForm,
};

/// `TimezoneConverter`.
pub(crate) fn convert_zone(
    change: &ZoneChange,
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let topic = template.topic.clone();
    let Some(envelope) = template.change_mut() else { return Ok(()) };
    let table = envelope.field("source").and_then(|source| source.field("table"));
    let table = table.map(|table| evaluator.evaluate(&table)).transpose()?.unwrap_or_default();
    let listed = listed_fields(change, &topic, table.as_str().unwrap_or_default());
    for (part, node) in &mut envelope.fields {
        let Node::Struct(group) = node else { continue };
        let is_source = part == "source";
        let prefix = format!("{part}.");
        let is_listed = |name: &str| {
            let is_it = |field: &&str| {
                field.strip_prefix(&prefix) == Some(name) || (*field == name && !is_source)
            };
            listed.iter().flatten().any(is_it)
        };
        let is_named = listed.iter().flatten().any(|field| field.starts_with(&prefix));
        if !(part == "before" || part == "after" || (is_source && is_named)) {
            continue;
        }
        for (name, field) in &mut group.fields {
            let is_covered = listed.as_ref().is_some_and(|it| it.is_empty() || is_listed(name));
            let schema = field.schema();
            if let Some(form) = zoned_form(&schema, is_source.then_some(name))
                && is_covered == change.rules_include
            {
                let function = Function::Zone(change.zone.clone(), form);
                *field = field.clone().derive(name, schema, function);
            }
        }
    }
    Ok(())
}

/// The fields in the rules for this record; none stands for all. `None` if there is no rule for it.
fn listed_fields<'a>(change: &'a ZoneChange, topic: &str, table: &str) -> Option<Vec<&'a str>> {
    use ZoneScope::{Either, Table, Topic};
    [(Topic, topic), (Table, table), (Either, topic), (Either, table)].into_iter().find_map(
        |wanted| {
            let mut rules =
                change.rules.iter().filter(|it| (it.scope, &*it.name) == wanted).peekable();
            rules.peek()?;
            Some(rules.filter_map(|rule| rule.field.as_deref()).collect())
        },
    )
}

fn zoned_form(schema: &Schema, name_in_source: Option<&String>) -> Option<ZonedForm> {
    Some(match schema.name.as_deref().or(name_in_source.map(String::as_str))? {
        "io.debezium.time.ZonedTimestamp" => ZonedForm::Timestamp,
        "io.debezium.time.ZonedTime" => ZonedForm::Time,
        "io.debezium.time.Timestamp" | TIMESTAMP => ZonedForm::Local(Unit::Millis),
        "io.debezium.time.MicroTimestamp" => ZonedForm::Local(Unit::Micros),
        "io.debezium.time.NanoTimestamp" => ZonedForm::Local(Unit::Nanos),
        "ts_ms" => ZonedForm::Instant(Unit::Millis),
        "ts_us" => ZonedForm::Instant(Unit::Micros),
        "ts_ns" => ZonedForm::Instant(Unit::Nanos),
        _ => return None,
    })
}

/// `VectorToJsonConverter`.
pub(crate) fn vectors_to_json(template: &mut Template) {
    convert_all(template, &|schema| {
        let kind = schema.name.as_deref()?.strip_prefix("io.debezium.data.")?;
        let json =
            Schema { optional: schema.optional, ..Kind::String.named("io.debezium.data.Json") };
        matches!(kind, "DoubleVector" | "FloatVector" | "SparseDoubleVector")
            .then_some((json, Function::VectorText))
    });
}

pub(crate) fn edit_geometries(edit: &GeometryEdit, template: &mut Template) {
    convert_all(template, &|schema| {
        let is_geometry = schema.is_named("io.debezium.data.geometry.Geometry");
        is_geometry.then(|| (schema.clone(), Function::Geometry(edit.clone())))
    });
}

/// For the schema of a field to convert: its new one, and the function of its value as JSON.
type Converter<'a> = &'a dyn Fn(&Schema) -> Option<(Schema, Function)>;

fn convert_all(template: &mut Template, converter: Converter<'_>) {
    template.value.iter_mut().for_each(|value| convert("value", value, converter));
}

fn convert(name: &str, node: &mut Node, converter: Converter<'_>) {
    match node {
        Node::Struct(Group { fields, .. }) => {
            fields.iter_mut().for_each(|(name, field)| convert(name, field, converter));
        }
        Node::Leaf(schema, _) => match converter(schema) {
            Some((schema, function)) => {
                *node = node.clone().into_json().derive(name, schema, function)
            }
            // A null row has the schema of the other.
            None => convert_schema(node, converter),
        },
    }
}

fn convert_schema(node: &mut Node, converter: Converter<'_>) {
    if node.is_null()
        && let Node::Leaf(Schema { kind: Kind::Struct(fields), .. }, _) = node
    {
        for (_, field) in fields {
            *field = converter(field).map_or_else(|| field.clone(), |(schema, _)| schema);
        }
    }
}
