//! A statement that defines a captured table or its database, for the schema-change topic.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::{Declaration, TableName};

#[derive(Clone, Default)]
pub(crate) struct SchemaChange {
    /// Under the name that it has afterwards. A database has no table's name.
    pub table: TableName,
    /// The table that was renamed to it, or that it was modelled on.
    pub origin: Option<TableName>,
    /// `None` for a statement about an index or a database.
    pub verb: Option<Verb>,
    pub statement: String,
    /// The statement with no comment, and `?` for each literal.
    pub bare_statement: String,
    /// Every word of the statement that could be a column's name.
    pub words: BTreeSet<String>,
    /// `None` if the table is gone, or its definition is not known.
    pub definition: Option<TableDefinition>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Create,
    Alter,
    Drop,
}

#[derive(Clone)]
pub(crate) struct TableDefinition {
    pub charset: Option<String>,
    pub key: Vec<String>,
    pub columns: Vec<DefinedColumn>,
    pub comment: Option<String>,
}

#[derive(Clone)]
pub(crate) struct DefinedColumn {
    pub name: String,
    pub declaration: Declaration,
    /// One of `java.sql.Types`.
    pub jdbc_type: i32,
    pub nullable: bool,
    /// Whether the server counts it up, or sets it at each update.
    pub is_automatic: bool,
    pub default: Option<String>,
    pub labels: Vec<String>,
}

impl SchemaChange {
    /// The names of the table's columns, and of any that the statement may have taken from it.
    pub fn column_names(&self) -> impl Iterator<Item = &String> {
        let columns = self.definition.iter().flat_map(|table| &table.columns);
        columns.map(|column| &column.name).chain(&self.words)
    }

    /// Leaves out all that could be a row's value, such as defaults, labels and partitions' bounds.
    pub fn conceal_values(&mut self) {
        self.statement.clone_from(&self.bare_statement);
        let Some(table) = &mut self.definition else { return };
        table.comment = None;
        for column in &mut table.columns {
            (column.default, column.labels, column.declaration.comment) = Default::default();
        }
    }

    /// Roughly.
    pub fn size_bytes(&self) -> usize {
        const NAME_BYTES: usize = 256;
        2 * self.statement.len() + NAME_BYTES * self.column_names().count()
    }
}

impl fmt::Debug for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SchemaChange({})", self.table)
    }
}
