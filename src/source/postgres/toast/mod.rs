//! Supplies the large (TOASTed) values that an update left unchanged, and that the log therefore lacks.

mod cache;
pub(super) mod reread;
pub(super) mod resolver;
