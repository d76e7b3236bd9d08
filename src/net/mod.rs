//! The client's side of the network: dialling, TLS, key and trust stores, and HTTP.

pub(crate) mod dial;
mod http;
pub(crate) mod keystore;
mod tls;

pub(crate) use http::HttpClient;
pub(crate) use keystore::{Identity, Keystores, Trust};
pub(crate) use tls::client::{TlsClient, Verifies, bad_keystore, is_loopback};
pub(crate) use tls::refusal::TlsRefusal;
pub(crate) use tls::settings::TlsSettings;
