//! A table's name, columns and key.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{Declaration, Key, Row, SqlType, Value, is_real_date};

/// A table's name, exactly as the catalog spells it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub(crate) struct TableName {
    pub schema: String,
    pub table: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, table: impl Into<String>) -> Self {
        Self { schema: schema.into(), table: table.into() }
    }
}

impl From<(String, String)> for TableName {
    fn from((schema, table): (String, String)) -> Self {
        Self { schema, table }
    }
}

impl From<TableName> for (String, String) {
    fn from(name: TableName) -> Self {
        (name.schema, name.table)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.table)
    }
}

/// One version of a table: the columns that its rows carry, in row order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in the key's own order. Empty for a keyless table.
    pub key: Vec<usize>,
}

impl Table {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn key_names(&self) -> Vec<String> {
        let columns = self.key.iter().filter_map(|&index| self.columns.get(index));
        columns.map(|column| column.name.clone()).collect()
    }

    /// A row that has this key, and nulls for the rest.
    pub fn key_row(&self, key: &Key) -> Row {
        let value = |column| {
            let text = self.key.iter().zip(&key.0).find(|(index, _)| **index == column);
            text.map_or(Value::Null, |(_, text)| Value::Text(text.as_bytes()))
        };
        (0..self.columns.len()).map(value).collect()
    }

    /// This table with each column optional that `row` gives a null, if any is required.
    #[inline]
    pub fn admitting(&self, row: &Row, nulls_zero_dates: bool) -> Option<Self> {
        let is_refused = |column: &Column, value| match value {
            _ if column.nullable => false,
            Value::Null => true,
            Value::Text(text) => {
                nulls_zero_dates && column.kind.has_zero_dates() && !is_real_date(text)
            }
            Value::Unchanged => false,
        };
        self.columns.iter().zip(row.values()).find(|&(column, value)| is_refused(column, value))?;
        let mut widened = self.clone();
        for (column, value) in widened.columns.iter_mut().zip(row.values()) {
            if is_refused(column, value) {
                column.nullable = true;
                // Connect's converters would read the null of a zero date as the default.
                column.default.take_if(|_| column.kind.has_zero_dates());
            }
        }
        Some(widened)
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
    pub nullable: bool,
    /// The default that records' schemas state, in the same text form as the column's values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// Whether a row gets a value without being given one, be it stated in `default` or not.
    pub is_filled: bool,
    /// For a column of the records' key: its type before each time that the key was widened.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_kinds: Vec<ColumnType>,
    /// Read only if the settings need it, and while the catalog has the column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declaration: Option<Box<Declaration>>,
    /// The mask or exclusion that has followed it from another name.
    #[serde(skip)]
    pub inherited: Option<Inherited>,
}

/// Says that a column holds, or may hold, the values of a protected one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Inherited {
    /// As `schema.table.column`, which the settings are matched against.
    pub origin: String,
    /// If false, the column is left out, whatever is done with its origin.
    pub is_certain: bool,
}

/// Leaves out the default, which is a row value.
impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let required = if self.nullable { "" } else { " not null" };
        write!(f, "{} {:?}{required}", self.name, self.kind)
    }
}

/// A column's type, with domains resolved to what they are built on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ColumnType {
    /// The catalog's name for it: `int4`, `bpchar`, `timestamptz`, `_text`, `hstore`.
    pub name: String,
    /// The type modifier (length, precision, scale) as the catalog encodes it; -1 for none.
    pub modifier: i32,
    pub class: TypeClass,
}

impl ColumnType {
    pub fn builtin(name: impl Into<String>, modifier: i32) -> Self {
        Self { name: name.into(), modifier, class: TypeClass::Builtin }
    }

    /// Whether it can hold days that no calendar has.
    pub fn has_zero_dates(&self) -> bool {
        use SqlType::{Date, DateTime, Timestamp};
        matches!(self.declared(), Some(Date | DateTime { .. } | Timestamp { .. }))
    }

    pub fn declared(&self) -> Option<&SqlType> {
        if let TypeClass::Declared(kind) = &self.class { Some(kind) } else { None }
    }

    /// The labels of a declared type count. Those of an enum that the catalog defines do not, as
    /// the catalog has only today's, and they only grow.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let [labels, other_labels] = [self, other].map(|kind| kind.declared().map(SqlType::labels));
        self.name == other.name && self.modifier == other.modifier && labels == other_labels
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TypeClass {
    /// Shipped with the server, so its name says what it is.
    Builtin,
    /// A base type that an extension adds.
    Extension,
    Enum {
        labels: Vec<String>,
    },
    Array {
        element: Box<ColumnType>,
        delimiter: char,
    },
    /// A composite or range that a user defined, or a type that has since been dropped.
    Other,
    /// Described by its declaration, rather than by a name and a modifier.
    #[serde(rename = "mysql")]
    Declared(SqlType),
}

impl Column {
    pub fn required(name: &str, kind: ColumnType) -> Self {
        let (default, is_filled, former_kinds, declaration, inherited) = Default::default();
        let name = name.into();
        Self {
            name,
            kind,
            nullable: false,
            default,
            is_filled,
            former_kinds,
            declaration,
            inherited,
        }
    }
}
