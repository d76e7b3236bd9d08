//! A description of a record that is tied to no encoding.

pub(crate) mod conversion;
pub(crate) mod function;
pub(crate) mod names;
pub(crate) mod node;
pub(crate) mod schema;
pub(crate) mod template;
