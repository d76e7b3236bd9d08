//! Reads a table's existing rows, in chunks by key.

pub(crate) mod filter;
pub(crate) mod ranges;
pub(crate) mod reader;
pub(crate) mod select;
