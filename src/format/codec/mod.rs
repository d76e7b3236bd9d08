//! The encodings of keys and values, each with its reader beside its writer.

pub(crate) mod avro;
pub(crate) mod constant;
pub(crate) mod decoder;
pub(crate) mod json;
pub(crate) mod logical;
pub(crate) mod offline;
pub(crate) mod serializer;
pub(crate) mod string;
pub(crate) mod writer;
