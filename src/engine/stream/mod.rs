//! Applies the log's events, and what has to wait for a transaction's end.

pub(crate) mod assembler;
pub(crate) mod boundary;
pub(crate) mod transactions;
pub(crate) mod unlogged;
