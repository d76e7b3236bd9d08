//! Connections to the server: the protocol, TLS, and what its errors mean.
//!
//! There is one client, for queries and for the binlog. A library's would inflate a compressed
//! transaction in memory, check no checksum, and be unable to ask by tagged GTIDs.

pub(super) mod blocking_client;
pub(super) mod client;
pub(super) mod input;
mod login;
pub(super) mod pool;
mod primary;
pub(super) mod socket;
pub(super) mod sql;
pub(super) mod target;
mod tls;

pub(super) use blocking_client::BlockingClient;
pub(super) use client::{
    Client, DEADLOCK, END, ERROR, LOCK_WAIT_TIMEOUT, OK, QueryError, QueryResult, Target,
};
pub(super) use input::{Bitmap, Input};
pub(super) use pool::Pool;
pub(super) use socket::Socket;
pub(super) use target::Target;
