//! What has to be known of a table to read its rows from a log that does not describe them.

mod edits;

use std::mem::discriminant;

use serde::{Deserialize, Serialize};

pub(crate) use edits::{Edit, Placement};

use crate::model::{Declaration, SqlType, is_default};

pub(crate) const PRIMARY: &str = "PRIMARY";
pub(crate) const BINARY: &str = "binary";

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(Debug))]
pub(crate) struct Definition {
    pub columns: Vec<ColumnDefinition>,
    /// In the server's order, which starts with the one that serves as the key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub indexes: Vec<Index>,
    /// That of a new column which names none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub charset: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub form: Form,
    /// Whether the catalog has shown it so since the last statement about it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_confirmed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub comment: Option<String>,
}

/// MariaDB logs rows of the last two as it does a table's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    #[default]
    Table,
    Sequence,
    SystemVersioned,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(Debug))]
pub(crate) struct ColumnDefinition {
    pub name: String,
    /// As [`essence`] gives it.
    #[serde(rename = "type")]
    pub kind: SqlType,
    #[serde(default, skip_serializing_if = "is_default")]
    pub charset: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_required: bool,
    /// The indexes of the labels that the catalog may have garbled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub doubtful_labels: Vec<usize>,
    /// `None` in a history that was stored without them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Option<Box<Details>>,
}

/// What only the schema-change topic shows of a column.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(Debug))]
pub(crate) struct Details {
    #[serde(flatten)]
    pub declaration: Declaration,
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_automatic: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Index {
    /// Empty until the server's rule has given it one.
    pub name: String,
    pub columns: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unique: bool,
    /// Whether it has a prefix, an expression or a hash, and so cannot stand in for a primary key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_indirect: bool,
}

/// A type without what the server may change unasked, and the table map or the catalog supplies.
pub(crate) fn essence(kind: SqlType) -> SqlType {
    match kind {
        SqlType::Text { .. } => SqlType::Text { length_bytes: 4 },
        SqlType::Blob { .. } => SqlType::Blob { length_bytes: 4 },
        SqlType::Float { .. } => SqlType::Float { has_scale: false },
        other => other,
    }
}

/// The catalog is in `utf8mb3`. A table's shape lists labels as it does, so that it is the same
/// from the log; values keep their characters.
pub(crate) fn as_in_catalog(label: &str) -> String {
    label.replace(|character: char| character.len_utf8() == 4, "?")
}

pub(crate) fn charset_name(name: &str) -> String {
    match name.to_ascii_lowercase() {
        alias if alias == "utf8" => "utf8mb3".to_owned(),
        name => name,
    }
}

/// The server ignores case in the names of columns and indexes.
fn is_same_name(one: &str, other: &str) -> bool {
    one == other
        || one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

impl Definition {
    /// The places of the key's columns: the primary key's, or those of the index that stands in.
    pub fn key(&self) -> Vec<usize> {
        let index = self.indexes.iter().find(|index| self.rank(index) < 2);
        index.iter().flat_map(|index| &index.columns).filter_map(|name| self.place(name)).collect()
    }

    /// Whether any row reads the same under both, key and all.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.form, self.key()) == (other.form, other.key())
            && (self.form != Form::Table
                || (self.is_widened_to(other) && other.is_widened_to(self)))
    }

    pub fn has_charsets_of(&self, other: &Self) -> bool {
        let charsets = |it: &Self| Vec::from_iter(it.columns.iter().map(|it| it.charset.clone()));
        self.charset == other.charset && charsets(self) == charsets(other)
    }

    pub fn has_names_of(&self, other: &Self) -> bool {
        self.columns.len() == other.columns.len()
            && self.columns.iter().zip(&other.columns).all(|(a, b)| is_same_name(&a.name, &b.name))
    }

    /// Whether `later` reads each of our rows as we do. It may have more labels.
    pub fn is_widened_to(&self, later: &Self) -> bool {
        let is_widened = |(own, later): (&ColumnDefinition, &ColumnDefinition)| {
            let [labels, later_labels] = [own, later]
                .map(|it| Vec::from_iter(it.kind.labels().iter().map(|it| as_in_catalog(it))));
            let is_same_kind = match labels.is_empty() {
                true => own.kind == later.kind,
                false => {
                    discriminant(&own.kind) == discriminant(&later.kind)
                        && later_labels.starts_with(&labels)
                }
            };
            own.name == later.name
                && is_same_kind
                && own
                    .charset
                    .as_ref()
                    .zip(later.charset.as_ref())
                    .is_none_or(|(own, later)| own == later)
        };
        self.columns.len() == later.columns.len()
            && self.columns.iter().zip(&later.columns).all(is_widened)
    }

    /// Takes the true text of doubtful labels from an earlier definition that has it.
    pub fn learn_labels(&mut self, earlier: &Self) {
        for column in &mut self.columns {
            let Some(known) = earlier.columns.iter().find(|it| it.name == column.name) else {
                continue;
            };
            for index in column.doubtful_labels.clone() {
                if let Some(label) = known
                    .kind
                    .labels()
                    .get(index)
                    .filter(|_| !known.doubtful_labels.contains(&index))
                {
                    column.learn_label(index, label);
                }
            }
        }
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| is_same_name(&column.name, name))
    }

    /// Where the server sorts an index. The first two ranks can be the key.
    fn rank(&self, index: &Index) -> u8 {
        let is_required =
            |name: &String| self.place(name).is_some_and(|it| self.columns[it].is_required);
        match (index.is_unique, index.columns.iter().all(is_required)) {
            _ if index.name == PRIMARY => 0,
            (true, true) => 1 + u8::from(index.is_indirect),
            (true, false) => 3 + u8::from(index.is_indirect),
            (false, _) => 5,
        }
    }
}

impl ColumnDefinition {
    /// Ignores a text that the catalog would not have shown as it did.
    pub fn learn_label(&mut self, index: usize, text: &str) {
        let is_binary = self.charset.as_deref() == Some(BINARY);
        if let SqlType::Enum { labels } | SqlType::Set { labels } = &mut self.kind
            && let Some(label) =
                labels.get_mut(index).filter(|it| is_binary || **it == as_in_catalog(text))
        {
            text.clone_into(label);
            self.doubtful_labels.retain(|&doubtful| doubtful != index);
        }
    }

    /// Text in the character set `binary` is bytes. Other types have no character set.
    fn set_charset(&mut self, charset: Option<String>) {
        use SqlType::*;
        match (&self.kind, charset.as_deref() == Some(BINARY)) {
            (&Char { characters }, true) => {
                (self.kind, self.charset) = (Binary { bytes: characters }, None)
            }
            (&VarChar { characters }, true) => {
                (self.kind, self.charset) = (VarBinary { bytes: characters }, None)
            }
            (&Text { length_bytes }, true) => {
                (self.kind, self.charset) = (Blob { length_bytes }, None)
            }
            (Char { .. } | VarChar { .. } | Text { .. } | Enum { .. } | Set { .. }, _) => {
                self.charset = charset
            }
            _ => self.charset = None,
        }
    }
}
