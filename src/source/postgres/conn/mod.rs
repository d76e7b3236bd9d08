//! Connections to the server, for queries and for replication, and what its errors mean.

pub(super) mod client;
pub(super) mod copy;
pub(super) mod cursor;
mod login;
mod query_socket;
mod session;
pub(super) mod socket;
pub(super) mod sql;
pub(super) mod target;
pub(super) mod tls;
pub(super) mod watermarks;
pub(super) mod wire;
