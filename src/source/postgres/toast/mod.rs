//! Supplies the large (TOASTed) values that an update left unchanged, and that the log therefore lacks.

pub(crate) mod cache;
pub(crate) mod reread;
pub(crate) mod resolver;
