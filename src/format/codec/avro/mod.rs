//! Avro in Confluent's wire format, with schemas as Confluent's converter writes them.

pub(crate) mod reader;
pub(crate) mod schema;
pub(crate) mod writer;
