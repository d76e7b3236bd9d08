//! Parses the statements that the binlog carries as text.

pub(crate) mod statement;
pub(crate) mod tokens;
