//! The encodings of keys and values. Each is a folder, with its reader beside its writer.
//!
//! To add one, give it a `Converter` in `config/`, and then:
//! 1. add a folder with a [`writer::Writer`] and a reader;
//! 2. choose the writer in [`serializer`];
//! 3. recognise its bytes in [`decoder`], which `tail`, `replay` and `verify` read with.

pub(super) mod avro;
mod constant;
pub(super) mod decoder;
mod java_text;
pub(super) mod json;
pub(crate) mod logical;
mod raw;
mod serializer;
mod string;
mod writer;

pub(super) use constant::{write_constant, write_value};
pub(super) use java_text::{append_base64, append_plain};
pub(super) use json::writer::{HeaderJson, Json};
pub(super) use raw::Raw;
pub(crate) use serializer::key_digest;
pub(super) use serializer::{Compiled, Serializer, can_be_default, name_adjustment};
pub(super) use string::writer::JavaString;
pub(super) use writer::{Collection, Nullability, Writer, written};
