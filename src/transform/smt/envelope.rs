//! Debezium's transforms that make or change an envelope, without a look at its rows' values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::payload::schema_of_payload;
use crate::config::Expansion;
use crate::model::Halt;
use crate::transform::record::template::no_field;
use crate::transform::{Evaluator, Group, Kind, Node, Schema, Template};

/// `ReadToInsertEvent`.
pub(crate) fn read_to_insert(
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    if let Some(envelope) = template.envelope_mut()
        && envelope.operation(evaluator)? == "r"
    {
        set_insert(envelope);
    }
    Ok(())
}

fn set_insert(envelope: &mut Group) {
    envelope.fields.iter_mut().filter(|it| it.0 == "op").for_each(|it| it.1 = Node::text("c"));
}

/// `DecodeLogicalDecodingMessageContent`: a message that is a JSON object becomes an inserted row.
pub(crate) fn decode_message(
    expansion: Expansion,
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let Some(mut value) = template.value_named(".MessageValue").cloned() else { return Ok(()) };
    let content = value.require("message")?.field("content").ok_or_else(|| no_field("content"))?;
    if !matches!(content.schema().kind, Kind::Bytes) {
        let cause = "a message's content is not bytes";
        return Err(Halt::bad_config(cause, "set binary.handling.mode=bytes"));
    }
    let row = as_row(&evaluator.evaluate(&content)?, expansion).ok_or_else(|| {
        Halt::bad_config(
            "a message's content is not a JSON object that a struct can hold",
            "leave out such messages with message.prefix.exclude.list",
        )
    })?;
    value.fields.retain(|(name, _)| name != "message");
    value.add("after", row)?;
    set_insert(&mut value);
    (value.name, value.version) = (value.name.map(|name| name + ".Envelope"), None);
    (template.key, template.value) = (None, Some(Node::Struct(value)));
    Ok(())
}

fn as_row(base64: &Value, expansion: Expansion) -> Option<Node> {
    let text = String::from_utf8(BASE64_STANDARD.decode(base64.as_str()?).ok()?).ok()?;
    let schema = schema_of_payload(&text, expansion)?;
    Some(Node::constant(schema, serde_json::from_str::<Value>(&text).ok()?))
}

/// `SchemaChangeEventFilter`: whether it removes the record.
pub(crate) fn is_schema_change_of(
    kinds: &[String],
    template: &Template,
    evaluator: &mut dyn Evaluator,
) -> Result<bool, Halt> {
    let Some(value) = template.value_named(".SchemaChangeValue") else { return Ok(false) };
    let changes = evaluator.evaluate(value.require("tableChanges")?)?;
    let kind = changes[0]["type"].as_str().unwrap_or("DATABASE");
    Ok(kinds.iter().any(|other| other.eq_ignore_ascii_case(kind)))
}

/// `ExtractSchemaToNewRecord`: adds the columns' types, which their schemas must have, as a field.
pub(crate) fn describe_columns(
    template: &mut Template,
    evaluator: &mut dyn Evaluator,
) -> Result<(), Halt> {
    let Some(envelope) = template.envelope_mut() else { return Ok(()) };
    if envelope.operation(evaluator)? == "t" {
        return Ok(());
    }
    let Kind::Struct(fields) = envelope.require("after")?.schema().kind else { return Ok(()) };
    let columns: Option<Value> = fields.iter().map(|(_, field)| describe_column(field)).collect();
    let columns = columns.ok_or_else(|| {
        Halt::bad_config(
            "a column's schema does not name its type",
            "set column.propagate.source.type=.*",
        )
    })?;
    let column = Kind::fields([
        ("name", Kind::String.required()),
        ("typeName", Kind::String.required()),
        ("length", Kind::Int32.optional()),
        ("scale", Kind::Int32.optional()),
        ("comment", Kind::String.optional()),
    ]);
    let name = |last| format!("io.debezium.connector.source.{last}");
    let columns =
        Node::constant(Kind::array(column.named(&name("schema.Column"))).required(), columns);
    let table = envelope.require("source")?.field("table").ok_or_else(|| no_field("table"))?;
    let id = Node::constant(Kind::String.required(), evaluator.evaluate(&table)?);
    let table = Node::group(name("schema.Table"), Some(1), [("columns", columns)]);
    envelope
        .add("sourceSchema", Node::group(name("Schema"), Some(1), [("id", id), ("table", table)]))
}

fn describe_column(field: &Schema) -> Option<Value> {
    let parameter = |last| field.parameter(&format!("__debezium.source.column.{last}"));
    let number = |last| parameter(last).and_then(|text| text.parse::<i32>().ok());
    Some(json!({
        "name": parameter("name")?,
        "typeName": parameter("type")?,
        "length": number("length"),
        "scale": number("scale"),
        "comment": parameter("comment"),
    }))
}
