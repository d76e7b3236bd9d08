//! Quoting. Every name and value that goes into the text of a statement passes through here.

use crate::model::TableName;

pub(crate) fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(crate) fn table(name: &TableName) -> String {
    format!("{}.{}", identifier(&name.schema), identifier(&name.table))
}

/// Right under the SQL mode and character set that every connection pins.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// The condition that picks a table in a view of `information_schema`.
pub(crate) fn is_table(name: &TableName) -> String {
    let (schema, table) = (literal(&name.schema), literal(&name.table));
    format!("TABLE_SCHEMA = {schema} AND TABLE_NAME = {table}")
}
