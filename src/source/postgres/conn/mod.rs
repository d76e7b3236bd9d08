//! Connections to the server, for queries and for replication, and what its errors mean.

pub(crate) mod client;
pub(crate) mod copy;
pub(crate) mod cursor;
pub(crate) mod login;
pub(crate) mod query_socket;
pub(crate) mod session;
pub(crate) mod socket;
pub(crate) mod sql;
pub(crate) mod target;
pub(crate) mod tls;
pub(crate) mod watermarks;
pub(crate) mod wire;
