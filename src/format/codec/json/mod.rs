//! JSON as Connect's converter writes it, with or without its schema.

pub(crate) mod reader;
pub(crate) mod writer;
