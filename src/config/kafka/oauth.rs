//! OAUTHBEARER with client credentials, under the settings of Java's login callback handler.

use std::collections::BTreeMap;

use super::iam;
use super::tls::read_tls_settings;
use crate::config::schema::Reader;
use crate::config::syntax::Settings;
use crate::net::{TokenEndpoint, form_encode, is_loopback};

pub(super) const HANDLER: &str = "sasl.login.callback.handler.class";
const RETRIEVER: &str = "sasl.oauthbearer.jwt.retriever.class";
const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.credentials.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.credentials.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const URLENCODE: &str = "sasl.oauthbearer.header.urlencode";

pub(super) const NAMES: &[&str] =
    &[HANDLER, RETRIEVER, URL, CLIENT_ID, CLIENT_SECRET, SCOPE, URLENCODE];

/// By the names in [`NAMES`].
pub(super) type OauthSettings = BTreeMap<&'static str, String>;

/// True of timings, and of checks on the token that the brokers make anyway.
pub(super) fn has_no_effect(name: &str) -> bool {
    const STARTS: &[&str] = &[
        "sasl.login.connect.timeout.",
        "sasl.login.read.timeout.",
        "sasl.login.refresh.",
        "sasl.login.retry.",
        "sasl.oauthbearer.scope.claim.",
        "sasl.oauthbearer.sub.claim.",
    ];
    STARTS.iter().any(|start| name.starts_with(start))
}

/// The error's text follows the setting's name.
pub(super) fn check(name: &str, value: &str) -> Result<(), String> {
    let is_class = |classes: &[&str]| {
        value.starts_with("org.apache.kafka.")
            && classes.iter().any(|class| value.rsplit('.').next() == Some(class))
    };
    let (holds, expected) = match name {
        HANDLER => (
            is_class(&["OAuthBearerLoginCallbackHandler"]) || iam::is_handler(value),
            "Kafka's OAuthBearerLoginCallbackHandler or AWS's IAMOAuthBearerLoginCallbackHandler, \
             as other Java classes cannot be loaded",
        ),
        RETRIEVER => (
            is_class(&["ClientCredentialsJwtRetriever", "DefaultJwtRetriever"]),
            "Kafka's ClientCredentialsJwtRetriever, as no other grant is supported",
        ),
        URL => (is_plain_url(value), "an HTTP or HTTPS URL, with no user or password in it"),
        URLENCODE => (value.to_ascii_lowercase().parse::<bool>().is_ok(), "true or false"),
        _ => return Ok(()),
    };
    if holds { Ok(()) } else { Err(format!("must be {expected}")) }
}

pub(super) fn warning(settings: &OauthSettings) -> Option<String> {
    clear_text_warning(URL, settings.get(URL)?)
}

/// For a token endpoint's `url`, which the setting `name` gave.
pub(crate) fn clear_text_warning(name: &str, url: &str) -> Option<String> {
    let url: ureq::http::Uri = url.parse().ok()?;
    (url.scheme_str() == Some("http") && !is_loopback(url.host()?))
        .then(|| format!("{name} is not HTTPS, so the client's secret travels in the clear"))
}

/// Drops the inherited settings that would win over an override's JAAS options, so that the
/// override logs in as itself.
pub(super) fn yield_to_options(settings: &mut OauthSettings, options: &Settings) {
    if options.contains_key("clientId") {
        settings.retain(|name, _| ![CLIENT_ID, CLIENT_SECRET].contains(name));
    }
    if options.contains_key("scope") {
        settings.remove(SCOPE);
    }
}

pub(crate) fn is_plain_url(text: &str) -> bool {
    text.parse::<ureq::http::Uri>().is_ok_and(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
    })
}

impl TokenEndpoint {
    /// A setting wins over the JAAS option that it replaced in Kafka 4.1.
    pub(super) fn new(settings: &OauthSettings, options: &Settings) -> Result<Self, String> {
        let given = |setting: &str, option: &str| {
            let value = settings.get(setting).or(options.get(option));
            value.map(|value| value.trim()).filter(|value| !value.is_empty())
        };
        let url = settings.get(URL).ok_or(format!("sasl.mechanism=OAUTHBEARER needs {URL}"))?;
        let encodes = settings.get(URLENCODE).is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let credential = |setting, option| match given(setting, option) {
            Some(value) if encodes => Ok(form_encode(value)),
            Some(value) => Ok(value.to_owned()),
            None => Err(format!(
                "sasl.mechanism=OAUTHBEARER needs {setting}, or {option} in sasl.jaas.config"
            )),
        };
        let (id, secret) =
            (credential(CLIENT_ID, "clientId")?, credential(CLIENT_SECRET, "clientSecret")?);
        // As in Java, the stores are JAAS options: those for the brokers do not apply.
        let mut reader = Reader::default();
        let tls = read_tls_settings(options, "sasl.jaas.config's ", &mut reader);
        if !reader.errors.is_empty() {
            return Err(reader.errors.join("; "));
        }
        let endpoint = Self::for_client((URL, url), (&id, &secret), given(SCOPE, "scope"), tls);
        Ok(Self { extensions: extensions(options)?, ..endpoint })
    }
}

/// What RFC 7628 allows.
fn extensions(options: &Settings) -> Result<Vec<(String, String)>, String> {
    let named = options.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix("extension_")?.to_owned(), value.clone()))
    });
    let extensions: Vec<_> = named.collect();
    let is_valid = |(name, value): &(String, String)| {
        !matches!(name.as_str(), "" | "auth")
            && name.bytes().all(|byte| byte.is_ascii_alphabetic())
            && value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
    };
    if extensions.iter().all(is_valid) {
        return Ok(extensions);
    }
    Err("an extension_ in sasl.jaas.config needs a name of letters other than auth, and a value \
         of printable ASCII"
        .to_owned())
}
