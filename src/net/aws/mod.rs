//! AWS's side of things: credentials, the tokens of IAM logins to RDS and MSK, and Secrets Manager.
//!
//! A token is a signed URL, so making one needs no request. Only the credentials may. All calls
//! block, so an async task must not make them.

mod credentials;
mod msk;
mod rds;
pub(crate) mod region;
mod secrets_manager;
mod signing;
mod transport;

pub(crate) use credentials::{AccessKeys, AwsLogin, Role};
pub(crate) use msk::MskSigner;
pub(crate) use rds::RdsSigner;
pub(crate) use secrets_manager::SecretsManager;
