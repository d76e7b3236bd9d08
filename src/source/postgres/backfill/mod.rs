//! Reads a table's existing rows, in chunks by key.

pub(crate) mod filter;
pub(crate) mod preview;
pub(crate) mod ranges;
pub(crate) mod reader;
pub(crate) mod scan;
pub(crate) mod select;
