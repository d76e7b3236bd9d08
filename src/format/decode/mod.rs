//! Reads records back, whichever converter wrote them.

pub(crate) mod avro;
pub(crate) mod change;
pub(crate) mod decoder;
pub(crate) mod json;
pub(crate) mod logical;
pub(crate) mod offline;
pub(crate) mod struct_text;
