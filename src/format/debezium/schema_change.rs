//! Debezium's record of a DDL statement.

use serde_json::{Value, json};

use super::source_block::{namespace, source};
use crate::config::ConnectorConfig;
use crate::model::{DefinedColumn, SchemaChange, TableDefinition, TableName, Verb};
use crate::transform::{Kind, Metadata, Node, Schema, Template, Unit};

/// `is_read` for a table as a first start finds it.
pub(crate) fn template(config: &ConnectorConfig, change: &SchemaChange, is_read: bool) -> Template {
    let (name, database) = (|last| format!("{}.{last}", namespace(config)), &*change.table.schema);
    let table = change.verb.map_or_else(|| TableName::new(database, ""), |_| change.table.clone());
    let changes = Value::from_iter(change.verb.map(|verb| table_change(verb, change)));
    let fields = [
        ("source", source(&table, config, is_read)),
        ("ts_ms", Node::metadata(Kind::Int64.required(), Metadata::WrittenTime(Unit::Millis))),
        ("databaseName", Node::text(database).optional()),
        ("schemaName", Node::null(Kind::String.required())),
        ("ddl", Node::text(&change.statement).optional()),
        ("tableChanges", Node::constant(Kind::array(change_schema()).required(), changes)),
    ];
    let key =
        Node::group(name("SchemaChangeKey"), Some(1), [("databaseName", Node::text(database))]);
    let value = Node::group(name("SchemaChangeValue"), Some(1), fields);
    // One partition keeps the statements of all databases in order.
    let partition = Some(Node::constant(Kind::Int32.required(), 0));
    Template { partition, ..Template::new(config.topic_prefix.clone(), Some(key), Some(value)) }
}

fn change_schema() -> Schema {
    let (text, number, flag) =
        (|| Kind::String.optional(), || Kind::Int32.optional(), || Kind::Boolean.optional());
    let texts = || Kind::array(Kind::String.required()).optional();
    let column = Kind::fields([
        ("name", Kind::String.required()),
        ("jdbcType", Kind::Int32.required()),
        ("nativeType", number()),
        ("typeName", Kind::String.required()),
        ("typeExpression", text()),
        ("charsetName", text()),
        ("length", number()),
        ("scale", number()),
        ("position", Kind::Int32.required()),
        ("optional", flag()),
        ("autoIncremented", flag()),
        ("generated", flag()),
        ("comment", text()),
        ("defaultValueExpression", text()),
        ("enumValues", texts()),
    ]);
    let table = Kind::fields([
        ("defaultCharsetName", text()),
        ("primaryKeyColumnNames", texts()),
        ("columns", Kind::array(column.named("io.debezium.connector.schema.Column")).required()),
        ("comment", text()),
    ]);
    let change = Kind::fields([
        ("type", Kind::String.required()),
        ("id", Kind::String.required()),
        ("table", table.named("io.debezium.connector.schema.Table").optional()),
    ]);
    change.named("io.debezium.connector.schema.Change")
}

fn table_change(verb: Verb, SchemaChange { table, definition, .. }: &SchemaChange) -> Value {
    let verb = match verb {
        Verb::Create => "CREATE",
        Verb::Alter => "ALTER",
        Verb::Drop => "DROP",
    };
    let id = format!("\"{}\".\"{}\"", table.schema, table.table);
    let table = definition.as_ref().map(|TableDefinition { charset, key, columns, comment }| {
        json!({
            "defaultCharsetName": charset,
            "primaryKeyColumnNames": key,
            "columns": Value::from_iter(columns.iter().zip(1..).map(column)),
            "comment": comment,
        })
    });
    json!({"type": verb, "id": id, "table": table})
}

fn column((column, position): (&DefinedColumn, i32)) -> Value {
    let declaration = &column.declaration;
    let labels = column.labels.iter().map(|label| format!("'{}'", label.replace('\'', "''")));
    json!({
        "name": column.name,
        "jdbcType": column.jdbc_type,
        "typeName": declaration.type_name,
        "typeExpression": declaration.type_name,
        "charsetName": declaration.charset,
        "length": declaration.length,
        "scale": declaration.scale,
        "position": position,
        "optional": column.nullable,
        "autoIncremented": column.is_automatic,
        "generated": column.is_automatic,
        "comment": declaration.comment,
        "defaultValueExpression": column.default,
        "enumValues": (!column.labels.is_empty()).then(|| Value::from_iter(labels)),
    })
}
