//! The fuzz targets of the sources.

pub(crate) use super::mysql::fuzz::definitions::TARGET as DEFINITIONS;
pub(crate) use super::mysql::fuzz::events::TARGET as BINLOG;
pub(crate) use super::mysql::fuzz::transactions::TARGET as TRANSACTIONS;
pub(crate) use super::mysql::fuzz::{recall, resume};
pub(crate) use super::postgres::fuzz::TARGET as PGOUTPUT;
pub(crate) use super::spill::fuzz::TARGET as SPILL;
