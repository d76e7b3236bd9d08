//! Connections to the server: the protocol, TLS, and what its errors mean.
//!
//! There is one client, for queries and for the binlog. A library's would inflate a compressed
//! transaction in memory, check no checksum, and be unable to ask by tagged GTIDs.

pub(crate) mod blocking_client;
pub(crate) mod client;
pub(crate) mod fields;
mod login;
pub(crate) mod pool;
mod primary;
pub(crate) mod socket;
pub(crate) mod sql;
pub(crate) mod target;
mod tls;
