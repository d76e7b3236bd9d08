//! Reads and checks the settings of connectors, Kafka clients and workers.
//!
//! A setting is declared once, with `settings!`. Parsing, validation, the reference pages and the
//! REST API's definitions all come from that declaration.
//!
//! From the top down: `worker`; `connector`; `source`, `transforms` and `kafka`; `schema`; `syntax`.

mod connector;
mod error;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod kafka;
mod schema;
mod source;
mod syntax;
#[cfg(test)]
pub(crate) mod tests;
mod transforms;
mod worker;

pub use connector::ConnectorConfig;
pub use error::ConfigError;
pub use kafka::KafkaConfig;

pub(crate) use crate::net::TlsSettings;
pub(crate) use {
    connector::*, kafka::*, schema::*, source::*, syntax::*, transforms::*, worker::*,
};
