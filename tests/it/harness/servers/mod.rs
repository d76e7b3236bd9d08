//! The databases that tests run on: the shared ones, and private ones that a test may change.

#[macro_use]
pub mod database;
pub mod launcher;
pub mod mysql;
pub mod postgres;
pub mod session;
mod slot;
