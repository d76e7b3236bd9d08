//! TLS for outgoing connections, on OpenSSL.

pub(super) mod client;
pub(super) mod refusal;
pub(super) mod settings;
