//! Which tables are captured, by the include and exclude lists.

use std::collections::HashSet;

use super::database::ConnectorClass;
use super::declared::{IGNORE_BUILTIN, TABLE_EXCLUDE, TABLE_INCLUDE};
use crate::config::schema::Reader;
use crate::config::syntax::pattern::Pattern;
use crate::config::syntax::pattern_list::NameFilter;
use crate::model::{Blocker, TableName};

#[derive(Clone, Debug)]
pub(crate) struct TableFilter {
    pub class: ConnectorClass,
    /// Filters the first part of a name, which for MySQL is the database.
    schemas: NameFilter,
    pub tables: NameFilter,
    ignores_builtin: bool,
}

impl TableFilter {
    pub fn read(reader: &mut Reader, class: ConnectorClass) -> Self {
        let [include, exclude] = class.profile().schema_lists;
        let schemas = reader.filter(include, exclude);
        let tables = reader.filter(TABLE_INCLUDE, TABLE_EXCLUDE);
        Self { class, schemas, tables, ignores_builtin: reader.boolean(IGNORE_BUILTIN) }
    }

    /// The patterns that match none of `tables`, each with the setting that it is in.
    pub fn unmatched(&self, tables: &[&TableName]) -> Vec<(&'static str, &str)> {
        let schemas: Vec<_> = tables.iter().map(|table| table.schema.clone()).collect();
        let tables: Vec<_> = tables.iter().map(ToString::to_string).collect();
        let mut unmatched = Vec::new();
        let [include, exclude] = self.class.profile().schema_lists;
        for (setting, patterns, names) in [
            (include, &self.schemas.include, &schemas),
            (exclude, &self.schemas.exclude, &schemas),
            (TABLE_INCLUDE, &self.tables.include, &tables),
            (TABLE_EXCLUDE, &self.tables.exclude, &tables),
        ] {
            let patterns = patterns.unmatched(names);
            unmatched.extend(patterns.map(|pattern| (setting.name, pattern.source())));
        }
        unmatched
    }

    pub fn matches(&self, name: &TableName) -> bool {
        self.admits(name) && !self.is_unnamed_working_copy(name)
    }

    /// Whether the lists select it, and do not only select some tables, wherever those are.
    pub fn selects_schema(&self, schema: &str) -> bool {
        (self.tables.include.is_empty() || !self.schemas.include.is_empty())
            && !self.is_system(&TableName::new(schema, ""))
            && self.schemas.admits(schema)
    }

    /// Set if the table is left out only because a pattern is too costly to match with its name.
    pub fn undecided(&self, name: &TableName) -> Option<Blocker> {
        self.schemas.undecided(&name.schema).or_else(|| {
            self.schemas.admits(&name.schema).then(|| self.tables.undecided(&name.to_string()))?
        })
    }

    /// Whether a table that is not among `tables` could be selected.
    pub fn is_open_ended(&self, tables: &[&TableName]) -> bool {
        let names: HashSet<_> = tables.iter().map(|name| name.to_string().to_lowercase()).collect();
        let is_name =
            |pattern: &Pattern| names.contains(&pattern.source().replace('\\', "").to_lowercase());
        self.tables.include.is_empty() || !self.tables.include.iter().all(is_name)
    }

    /// Whether the table would be captured, were it not named like a migration tool's.
    pub fn skips_as_working_copy(&self, name: &TableName) -> bool {
        self.is_unnamed_working_copy(name) && self.admits(name)
    }

    fn is_unnamed_working_copy(&self, name: &TableName) -> bool {
        let is_name = |pattern: &Pattern| {
            pattern.source().replace('\\', "").eq_ignore_ascii_case(&name.to_string())
        };
        (self.class.profile().is_working_copy)(name) && !self.tables.include.iter().any(is_name)
    }

    fn is_system(&self, name: &TableName) -> bool {
        let profile = self.class.profile();
        name.schema == "information_schema"
            || (profile.is_system_table)(name)
            || (self.ignores_builtin && (profile.is_builtin_table)(name))
    }

    fn admits(&self, name: &TableName) -> bool {
        !self.is_system(name)
            && !self.is_unnamed_timescale_schema(&name.schema)
            && self.schemas.admits(&name.schema)
            && self.tables.admits(&name.to_string())
    }

    /// TimescaleDB's own tables are captured only if an include list spells their schema out.
    fn is_unnamed_timescale_schema(&self, schema: &str) -> bool {
        let mut patterns = self.schemas.include.iter().chain(self.tables.include.iter());
        schema.starts_with("_timescaledb_") && !patterns.any(|it| it.source().contains(schema))
    }
}
