//! The fuzz targets of the sources.

pub(crate) use super::mysql::fuzz::TARGET as BINLOG;
pub(crate) use super::postgres::fuzz::TARGET as PGOUTPUT;
pub(crate) use super::spill::fuzz::TARGET as SPILL;
