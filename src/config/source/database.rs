//! The list of databases, and the choice among them by `connector.class`.

use super::declared::{LOGIN, TABLE_LISTS};
use super::fields::{COMMENTS, FieldRules};
use super::hosts::Host;
use super::mysql::{MysqlConfig, SCHEMA_CHANGE_RECORDS};
use super::postgres::PostgresConfig;
use super::profile::Profile;
use crate::config::schema::{Choice, Reader, Setting, Spellings};
use crate::model::StreamFeature;

/// Declares `DatabaseConfig` and `ConnectorClass`. Each type has a `read` and a `log_reader`.
macro_rules! databases {
    ($($variant:ident($config:ty) = $profile:ident,)+) => {
        #[derive(Clone, Debug)]
        pub(crate) enum DatabaseConfig {
            $($variant($config),)+
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum ConnectorClass {
            $($variant,)+
        }

        impl Choice for ConnectorClass {
            const SPELLINGS: Spellings = &[$(<$config>::$profile.classes),+];
            const VALUES: &'static [Self] = &[$(Self::$variant),+];
        }

        pub(crate) const PROFILES: &[&Profile] = &[$(<$config>::$profile),+];

        impl DatabaseConfig {
            pub fn read(reader: &mut Reader, class: ConnectorClass, fields: &FieldRules) -> Self {
                match class {
                    $(ConnectorClass::$variant => Self::$variant(<$config>::read(reader, fields)),)+
                }
            }

            /// The setting that names this connector as a reader of the log, its value, and the
            /// servers on which no other connector may use that value.
            pub fn log_reader(&self) -> (&'static str, String, &[Host]) {
                match self {
                    $(Self::$variant(settings) => settings.log_reader(),)+
                }
            }
        }
    };
}

// The first is the default class.
databases! {
    Postgres(PostgresConfig) = PROFILE,
    Mysql(MysqlConfig) = PROFILE,
    Mariadb(MysqlConfig) = MARIADB_PROFILE,
}

/// What a deleted connector leaves behind, whichever its database, as its settings may be unreadable.
pub(crate) const LEFT_AFTER_DELETION: &str = "Its state and any slot stay, and a slot holds log";

impl ConnectorClass {
    /// Debezium's MariaDB connector has comments whenever it has schema changes. They are part of
    /// a JSON key's bytes, so a connector that is taken over must have them too.
    pub fn imply_comments(self, reader: &mut Reader) {
        let changes = reader.entries.get(SCHEMA_CHANGE_RECORDS.name);
        let has_changes = changes.is_none_or(|it| !it.trim().eq_ignore_ascii_case("false"));
        if matches!(self, Self::Mariadb) && has_changes {
            reader.entries.entry(COMMENTS.name.to_owned()).or_insert_with(|| "true".to_owned());
        }
    }

    pub fn profile(self) -> &'static Profile {
        PROFILES[self as usize]
    }
}

/// One for each group of settings, which several classes may share.
pub(crate) fn distinct_profiles() -> impl Iterator<Item = &'static Profile> {
    PROFILES.chunk_by(|one, next| one.name == next.name).map(|sharing| sharing[0])
}

/// The settings for connecting to each database and choosing tables, in the reference's order.
pub(crate) fn source_settings() -> Vec<&'static Setting> {
    let own = distinct_profiles().flat_map(|profile| profile.settings);
    LOGIN.iter().chain(own).chain(TABLE_LISTS).copied().collect()
}

impl DatabaseConfig {
    pub fn postgres(&self) -> Option<&PostgresConfig> {
        if let Self::Postgres(settings) = self { Some(settings) } else { None }
    }

    /// Whether an orderly stop gives up the log that the server holds.
    pub fn discards_log_on_stop(&self) -> bool {
        self.postgres().is_some_and(|it| it.drops_slot_on_stop)
    }

    fn mysql(&self) -> Option<&MysqlConfig> {
        if let Self::Mysql(it) | Self::Mariadb(it) = self { Some(it) } else { None }
    }

    /// Whether DDL is written to a topic.
    pub fn has_schema_changes(&self) -> bool {
        self.mysql().is_some_and(|it| it.has_schema_changes)
    }

    /// Whether a change's record has the statement that made it.
    pub fn has_queries(&self) -> bool {
        self.mysql().is_some_and(|it| it.has_queries)
    }

    /// Turns a feature off until the process ends.
    pub fn disable(&mut self, feature: StreamFeature) {
        match (self, feature) {
            (Self::Postgres(it), StreamFeature::OpenTransactions) => it.streaming = false,
            (Self::Postgres(it), StreamFeature::NewTableInserts) => it.catch_all = false,
            (Self::Postgres(it), StreamFeature::InsertPosition) => {
                it.trusts_insert_position = false
            }
            _ => {}
        }
    }
}
