//! The fuzzers' way to the sources.

pub(crate) use super::mysql::fuzz::TARGET as BINLOG;
