//! How a Kafka client logs in. A setting that cannot be honoured is an error, never a weaker
//! connection.

use std::collections::BTreeMap;

use super::iam::{self, MskIam};
use super::jaas::{Jaas, Module};
use super::oauth::{self, OauthSettings};
use super::tls::read_tls_settings;
use crate::config::schema::Reader;
use crate::config::syntax::Settings;
use crate::config::syntax::spelling::suggestion;
use crate::model::Halt;
use crate::net::TokenEndpoint;
use crate::net::{TlsSettings, Verifies};

type Native = BTreeMap<&'static str, String>;

const PROTOCOLS: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
const MECHANISMS: &[&str] =
    &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", iam::MECHANISM];
const NAMES: &[&str] = &["security.protocol", "sasl.mechanism", "sasl.jaas.config"];

pub(super) fn covers(name: &str) -> bool {
    ["security.", "sasl.", "ssl."].iter().any(|family| name.starts_with(family))
}

/// Where the tokens of OAUTHBEARER come from.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum TokenSource {
    Endpoint(TokenEndpoint),
    Iam(MskIam),
}

/// Settings that have been checked one by one. An override may yet complete them.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Security {
    pub tls: TlsSettings,
    protocol: Option<&'static str>,
    mechanism: Option<&'static str>,
    jaas: Option<Jaas>,
    oauth: OauthSettings,
}

impl Security {
    pub(super) fn from_java(entries: &Settings, prefix: &str, reader: &mut Reader) -> Self {
        let tls = read_tls_settings(entries, prefix, reader);
        let Reader { errors, warnings, .. } = reader;
        let mut security = Self { tls, ..Self::default() };
        let own = entries.iter().filter(|(name, _)| covers(name) && !name.starts_with("ssl."));
        for (name, value) in own {
            if oauth::has_no_effect(name) {
                warnings.push(format!("{prefix}{name} has no effect"));
            } else if let Err(problem) = security.take(name, value.trim(), prefix) {
                errors.push(format!("{prefix}{name} {problem}"));
            }
        }
        warnings.extend(oauth::warning(&security.oauth).map(|text| format!("{prefix}{text}")));
        security
    }

    fn take(&mut self, name: &str, value: &str, prefix: &str) -> Result<(), String> {
        let choice = |choices: &[&'static str]| {
            let found = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(value));
            found.ok_or_else(|| format!("must be one of {}", choices.join(", ")))
        };
        match name {
            "security.protocol" => self.protocol = Some(choice(PROTOCOLS)?),
            "sasl.mechanism" => self.mechanism = Some(choice(MECHANISMS)?),
            "sasl.jaas.config" => self.jaas = Some(Jaas::parse(value)?),
            iam::CLIENT_HANDLER if iam::is_handler(value) => {}
            iam::CLIENT_HANDLER => {
                return Err(
                    "must be AWS's IAMClientCallbackHandler, as other Java classes cannot \
                            be loaded"
                        .into(),
                );
            }
            _ => {
                let name = oauth::NAMES.iter().find(|known| **known == name).ok_or_else(|| {
                    let hint = suggestion(name, prefix, NAMES.iter().chain(oauth::NAMES).copied());
                    format!("is a security setting that rowferry cannot honour{hint}")
                })?;
                oauth::check(name, value)?;
                self.oauth.insert(name, value.to_owned());
            }
        }
        Ok(())
    }

    pub(super) fn extend(&mut self, overrides: &Self) {
        self.tls.extend(&overrides.tls);
        self.protocol = overrides.protocol.or(self.protocol);
        self.mechanism = overrides.mechanism.or(self.mechanism);
        if let Some(jaas) = &overrides.jaas {
            oauth::yield_to_options(&mut self.oauth, &jaas.options);
            self.jaas = Some(jaas.clone());
        }
        self.oauth.extend(overrides.oauth.clone());
    }

    pub fn protocol(&self) -> &'static str {
        self.protocol.unwrap_or("PLAINTEXT")
    }

    /// Reads the stores, and adds librdkafka's settings to `native`. Under OAUTHBEARER, gives the
    /// place that tokens come from.
    pub(super) fn resolve(&self, native: &mut Native) -> Result<Option<TokenSource>, Halt> {
        native.extend(self.protocol.map(|protocol| ("security.protocol", protocol.to_owned())));
        if self.protocol().ends_with("SSL") {
            let client = self.tls.load()?;
            if let Some(trust) = &client.keystores.trust {
                native.insert("ssl.ca.pem", trust.pem().to_owned());
            }
            if let Some(identity) = &client.keystores.identity {
                native.insert("ssl.certificate.pem", identity.chain_pem().to_owned());
                native.insert("ssl.key.pem", identity.key_pem().to_owned());
            }
            let check = if client.verifies == Verifies::Host { "https" } else { "none" };
            native.insert("ssl.endpoint.identification.algorithm", check.to_owned());
        }
        if !self.protocol().starts_with("SASL") {
            return Ok(None);
        }
        self.resolve_sasl(native)
            .map_err(|cause| Halt::bad_config(cause, "correct the Kafka client settings"))
    }

    fn resolve_sasl(&self, native: &mut Native) -> Result<Option<TokenSource>, String> {
        let mechanism = self.mechanism.ok_or_else(|| {
            let (protocol, choices) = (self.protocol(), MECHANISMS.join(", "));
            format!("security.protocol={protocol} needs sasl.mechanism, one of {choices}")
        })?;
        let (on_the_wire, module, modules) = match mechanism {
            "OAUTHBEARER" => (mechanism, Module::OAuthBearer, "OAuthBearerLoginModule"),
            iam::MECHANISM => ("OAUTHBEARER", Module::Iam, "IAMLoginModule"),
            _ => (mechanism, Module::Password, "PlainLoginModule or ScramLoginModule"),
        };
        native.insert("sasl.mechanism", on_the_wire.to_owned());
        let jaas = self.jaas.as_ref().filter(|jaas| jaas.module == module).ok_or_else(|| {
            format!("sasl.mechanism={mechanism} needs sasl.jaas.config, with {modules}")
        })?;
        let has_iam_handler = self.oauth.get(oauth::HANDLER).is_some_and(|it| iam::is_handler(it));
        if module == Module::Iam || module == Module::OAuthBearer && has_iam_handler {
            let servers = native.get("bootstrap.servers").map_or("", String::as_str);
            return Ok(Some(TokenSource::Iam(MskIam::new(&jaas.options, servers)?)));
        }
        if module == Module::OAuthBearer {
            return Ok(Some(TokenSource::Endpoint(TokenEndpoint::new(
                &self.oauth,
                &jaas.options,
            )?)));
        }
        native.insert("sasl.username", jaas.options["username"].clone());
        native.insert("sasl.password", jaas.options["password"].clone());
        Ok(None)
    }
}
