//! The encodings of keys and values. Each is a folder, with its reader beside its writer.
//!
//! To add one, give it a `Converter` in `config/`, and then:
//! 1. add a folder with a [`writer::Writer`] and a reader;
//! 2. choose the writer in [`serializer`];
//! 3. recognise its bytes in [`decoder`], which `tail`, `replay` and `verify` read with.

pub(crate) mod avro;
pub(crate) mod constant;
pub(crate) mod decoder;
pub(crate) mod java_text;
pub(crate) mod json;
pub(crate) mod logical;
pub(crate) mod offline;
pub(crate) mod serializer;
pub(crate) mod string;
pub(crate) mod writer;
