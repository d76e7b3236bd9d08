//! Connections to the server: the protocol, TLS, and what its errors mean.

pub(crate) mod blocking_client;
pub(crate) mod client;
pub(crate) mod fields;
pub(crate) mod packets;
pub(crate) mod pool;
pub(crate) mod socket;
pub(crate) mod sql;
pub(crate) mod target;
pub(crate) mod tls;
pub(crate) mod wire;
