//! The settings that put what a column was declared as into its field's schema.

use super::converters::{CONVERTER_SETTINGS, ColumnConverter};
use crate::config::schema::{Reader, Setting, settings};
use crate::config::syntax::pattern::Pattern;
use crate::model::TableName;

settings! {
    DECLARATION_SETTINGS:
    "Records" {
        PROPAGATED_COLUMNS = "column.propagate.source.type": Patterns, Unset,
            "Columns, as `schema.table.column`, whose fields [state their declared type](records.md#declared-types-and-comments)";
        PROPAGATED_TYPES = "datatype.propagate.source.type": Patterns, Unset,
            "The same by type, as `schema.table.type`";
        COMMENTS = "include.schema.comments": Boolean, Value("false"),
            "Put the comments of MySQL's columns and tables into schemas and schema changes; under `MariaDbConnector` the default is `include.schema.changes`";
    }
}

pub(super) fn field_settings() -> Vec<&'static Setting> {
    [DECLARATION_SETTINGS, CONVERTER_SETTINGS].concat()
}

#[derive(Clone, Debug)]
pub(crate) struct FieldRules {
    propagated_columns: Vec<Pattern>,
    propagated_types: Vec<Pattern>,
    pub has_comments: bool,
    /// The first that takes a column counts.
    pub converters: Vec<ColumnConverter>,
}

impl FieldRules {
    pub fn read(reader: &mut Reader) -> Self {
        Self {
            propagated_columns: reader.patterns(PROPAGATED_COLUMNS),
            propagated_types: reader.patterns(PROPAGATED_TYPES),
            has_comments: reader.boolean(COMMENTS),
            converters: ColumnConverter::read_all(reader),
        }
    }

    pub fn needs_declarations(&self) -> bool {
        self.has_comments
            || !(self.propagated_columns.is_empty()
                && self.propagated_types.is_empty()
                && self.converters.is_empty())
    }

    pub fn propagates(&self, table: &TableName, column: &str, type_name: &str) -> bool {
        [(&self.propagated_columns, column), (&self.propagated_types, type_name)].iter().any(
            |(patterns, last)| {
                patterns.iter().any(|it| it.matches_text(&format!("{table}.{last}")))
            },
        )
    }
}
