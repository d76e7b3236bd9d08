//! The settings of the source database. No other part of `config` names a database.
//!
//! To add one, write a file like `mysql.rs`, with its settings and its `Profile`, and add its line
//! to `DatabaseConfig`.

mod database;
pub(super) mod declared;
mod hosts;
mod mysql;
mod password;
mod postgres;
mod profile;
mod tables;
mod type_modes;

pub(crate) use {
    database::*, hosts::Host, mysql::*, postgres::*, tables::TableFilter, type_modes::*,
};
