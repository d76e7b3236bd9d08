//! The settings of the source database. No other part of `config` names a database.
//!
//! To add one, write a file like `mysql.rs`, with its settings and its `Profile`, and add its line
//! to `DatabaseConfig`.

mod converters;
mod database;
pub(super) mod declared;
mod fields;
mod hosts;
mod mysql;
mod password;
mod postgres;
mod profile;
mod replica_identities;
mod statements;
mod tables;
mod topic_naming;
mod type_modes;

pub(crate) use {
    converters::{ColumnConverter, DateType},
    database::*,
    fields::FieldRules,
    hosts::Host,
    mysql::*,
    postgres::*,
    replica_identities::*,
    tables::TableFilter,
    topic_naming::TopicNaming,
    type_modes::*,
};
