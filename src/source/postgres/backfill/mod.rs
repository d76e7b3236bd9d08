//! Reads a table's existing rows, in chunks by key.

pub(super) mod filter;
pub(super) mod preview;
mod ranges;
pub(super) mod reader;
mod scan;
pub(super) mod select;
