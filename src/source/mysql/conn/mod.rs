//! Connections to the server: the protocol, TLS, and what its errors mean.
//!
//! There is one client, for queries and for the binlog. A library's would inflate a compressed
//! transaction in memory, check no checksum, and be unable to ask by tagged GTIDs.

mod blocking_client;
mod client;
pub(super) mod input;
mod login;
mod pool;
mod primary;
mod socket;
pub(super) mod sql;
mod target;
mod tls;

pub(super) use blocking_client::BlockingClient;
pub(super) use client::{
    Client, DEADLOCK, END, ERROR, LOCK_WAIT_TIMEOUT, NO_COLUMN, NO_DATABASE, NO_TABLE, OK,
    QueryError, QueryResult,
};
pub(super) use input::{Bitmap, Input};
pub(super) use pool::Pool;
pub(super) use socket::Socket;
pub(super) use target::Target;
