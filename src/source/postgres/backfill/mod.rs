//! Reads a table's existing rows, in chunks by key or by page.

pub(super) mod filter;
mod pages;
pub(super) mod preview;
mod ranges;
pub(super) mod reader;
mod scan;
pub(super) mod select;
