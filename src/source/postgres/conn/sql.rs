//! Quoting. Every name and value that goes into the text of a statement passes through here.

pub(crate) use postgres_protocol::escape::{
    escape_identifier as identifier, escape_literal as literal,
};

use crate::model::TableName;

pub(crate) fn table(name: &TableName) -> String {
    format!("{}.{}", identifier(&name.schema), identifier(&name.table))
}

/// A string in a replication command, whose grammar knows no backslash escapes.
pub(crate) fn command_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(crate) fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
