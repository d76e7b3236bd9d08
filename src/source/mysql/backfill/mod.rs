//! Reads a table's existing rows, in chunks by key.

mod descriptions;
pub(super) mod filter;
mod ranges;
pub(super) mod reader;
pub(super) mod select;
