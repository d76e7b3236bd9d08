//! Java's `ssl.*` settings of one client.
//!
//! The keystores are read when a connection needs them, so a retry picks up a renewed certificate.

use std::collections::BTreeMap;
use std::fmt;

use super::client::{TlsClient, Verifies, bad_keystore};
use super::refusal::TlsRefusal;
use crate::model::Halt;
use crate::net::Keystores;

/// Settings that `config::read_tls_settings` has checked.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct TlsSettings {
    /// What the user wrote before `ssl.`.
    prefix: String,
    /// By their names from `ssl.` on. The values can be passwords and keys.
    entries: BTreeMap<String, String>,
}

impl TlsSettings {
    pub const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";

    pub fn new(prefix: &str, entries: BTreeMap<String, String>) -> Self {
        Self { prefix: prefix.to_owned(), entries }
    }

    pub fn extend(&mut self, overrides: &Self) {
        self.entries.extend(overrides.entries.clone());
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn checks_host(&self) -> bool {
        self.entries.get(Self::HOST_CHECK).is_none_or(|check| !check.trim().is_empty())
    }

    /// Reads the keystores.
    pub fn load(&self) -> Result<TlsClient, Halt> {
        let keystores = Keystores::from_java(&self.prefix, &self.entries).map_err(bad_keystore)?;
        let verifies = if self.checks_host() { Verifies::Host } else { Verifies::Authority };
        Ok(TlsClient { keystores, verifies })
    }

    /// The halt, if `error` says that TLS with `server` can never succeed under these settings.
    pub fn halt_for(&self, server: &str, error: &str) -> Option<Halt> {
        let store = |kind| format!("{}ssl.{kind}.location", self.prefix);
        Some(TlsRefusal::of(error)?.halt(server, &store("truststore"), &store("keystore")))
    }
}

impl fmt::Debug for TlsSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TlsSettings").field(&self.entries.keys()).finish()
    }
}
