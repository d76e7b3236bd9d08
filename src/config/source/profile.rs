//! What the rest of `config` needs to know about one database's connector.

use crate::config::schema::Setting;
use crate::model::TableName;

pub(crate) struct Profile {
    /// As users know the database. It is also the group of `settings`.
    pub name: &'static str,
    /// The spellings of `connector.class`, with the full name first.
    pub classes: &'static [&'static str],
    pub settings: &'static [&'static Setting],
    /// The include list and the exclude list for the first part of a table's name.
    pub schema_lists: [&'static Setting; 2],
    /// Whether that part is a schema rather than a database.
    pub has_schemas: bool,
    /// Such a table is never captured.
    pub is_system_table: fn(&TableName) -> bool,
    /// Such a table is captured only with `table.ignore.builtin=false`.
    pub is_builtin_table: fn(&TableName) -> bool,
    /// Whether a migration tool would give its own table this name. Such a table is captured only
    /// if `table.include.list` spells it out.
    pub is_working_copy: fn(&TableName) -> bool,
    pub tls_mode: &'static Setting,
    /// The values of its JDBC driver's TLS options that do not demand TLS.
    pub lax_tls_values: &'static [&'static str],
    /// How the keys end that name a certificate, key or store. A worker restricts those files.
    pub file_key_endings: &'static [&'static str],
    /// Keys of Debezium's connector, as in `connector::unsupported`.
    pub no_effect: &'static [&'static str],
    pub refused: &'static [(&'static str, &'static [&'static str])],
    /// What rowferry does instead, for those refused keys of which more can be said.
    pub reasons: &'static [(&'static str, &'static str)],
}
