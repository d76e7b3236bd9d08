//! Parses the statements that the binlog carries as text.

pub(super) mod statement;
mod tokens;
