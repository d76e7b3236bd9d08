//! Connections to the server, for queries and for replication, and what its errors mean.

mod client;
pub(crate) mod copy;
mod cursor;
mod login;
mod query_socket;
mod service;
mod session;
mod socket;
pub(crate) mod sql;
mod target;
mod tcp;
pub(crate) mod tls;
mod watermarks;
pub(crate) mod wire;

pub(super) use client::{Client, QueryError, QueryResult};
pub(super) use copy::Copy;
pub(super) use cursor::{Cursor, EPOCH_MICROS, Malformed};
pub(super) use service::Service;
pub(super) use socket::READ_BYTES;
pub(super) use target::{CONNECT_TIMEOUT, START_AFRESH, Target};
pub(super) use watermarks::{WATERMARK_PREFIX, Watermarks, parse_position};
pub(super) use wire::{SILENCE_MAX, Wire};
