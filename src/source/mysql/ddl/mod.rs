//! Parses the statements that the binlog carries as text.
//!
//! No crate reads all of both servers' `ALTER TABLE`, and only names, types and keys are wanted.

pub(super) mod definition;
pub(super) mod foreign_keys;
pub(super) mod statement;
pub(super) mod text;
mod tokens;

pub(super) use tokens::{MARIADB, unescape};
