//! The settings of Kafka's clients, and of the topics that they create.

pub(super) mod client;
mod iam;
mod jaas;
mod oauth;
mod security;
#[cfg(test)]
mod tests;
mod tls;
mod topic_creation;

pub use client::KafkaConfig;

pub(crate) use client::ClientSettings;
pub(crate) use oauth::{clear_text_warning, is_plain_url};
pub(crate) use security::{Security, TokenSource};
pub(crate) use tls::read_tls_settings;
pub(crate) use topic_creation::{TopicCreation, TopicSettings};
