//! Connector and client settings.
//!
//! A connector setting is declared once, in `declared`. `reader` parses and checks it from there,
//! and `foreign` judges the keys that are left over.

mod backfill;
mod catalog;
mod client;
mod columns;
mod connector;
mod control_events;
mod declared;
mod error;
mod file;
mod foreign;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hosts;
mod http;
mod json;
#[cfg(test)]
mod limits_tests;
mod masking;
mod mysql;
mod mysql_modes;
mod oversize;
mod pattern;
mod postgres_tls;
mod properties;
mod providers;
mod reader;
mod records;
#[cfg(test)]
mod reference;
mod rewrite;
mod secret;
mod setting;
mod spill;
#[cfg(test)]
mod tests;
mod tls;
mod topic_creation;
mod transforms;
mod typos;
mod worker;

pub use client::KafkaConfig;
pub use connector::ConnectorConfig;
pub use error::ConfigError;

pub(crate) use crate::net::TlsSettings;
pub(crate) use backfill::{BackfillConfig, SnapshotMode};
pub(crate) use catalog::ConnectorPlugin;
pub(crate) use client::{ClientSettings, Security, TokenEndpoint};
pub(crate) use columns::*;
pub(crate) use connector::*;
pub(crate) use connector::{SchemaChangePolicy, UnchangedValues};
pub(crate) use file::read_properties;
pub(crate) use hosts::Host;
pub(crate) use http::{HttpConfig, Listener, ListenerTls};
pub(crate) use masking::{mask, mask_keys_in, unmask};
pub(crate) use mysql::*;
pub(crate) use mysql_modes::*;
pub(crate) use pattern::*;
pub(crate) use postgres_tls::{ChannelBindingMode, PostgresTls, SslMode};
pub(crate) use providers::{conceal, conceal_from_caller};
pub(crate) use reader::{TOPIC_BYTES_MAX, is_topic_character};
pub(crate) use records::*;
pub(crate) use rewrite::TooCostly;
pub(crate) use secret::Secret;
pub(crate) use spill::SpillConfig;
pub(crate) use tls::read_tls_settings;
pub(crate) use topic_creation::{TopicCreation, TopicSettings};
pub(crate) use transforms::*;
pub(crate) use typos::TypoFinder;
pub(crate) use worker::{Settings, StorageTopic, WorkerConfig, read_settings};
