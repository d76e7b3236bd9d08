//! How to reach a schema registry, and log in to it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::request::Builder;
use ureq::http::{HeaderName, HeaderValue};
use ureq::{Proxy, ProxyProtocol};

use super::choices::{BearerSource, CredentialsSource};
use super::declared;
use crate::config::kafka::{clear_text_warning, is_plain_url, read_tls_settings};
use crate::config::schema::{Reader, Secret, Setting};
use crate::model::IdKind;
use crate::net::{TlsSettings, TokenEndpoint, Tokens};

const APICURIO_PATH: &str = "/apis/registry/v2";
const APICURIO_3_PATH: &str = "/apis/registry/v3";

#[derive(Clone, Debug, Default)]
pub(crate) struct RegistryConfig {
    /// Tried in turn until one answers.
    pub addresses: Vec<RegistryAddress>,
    pub api: RegistryApi,
    /// They take the place of the addresses' credentials. All of a converter's clients share them.
    pub tokens: Option<Arc<Tokens>>,
    /// Sent with each request.
    pub headers: Vec<(HeaderName, Secret)>,
    pub proxy: Option<Proxy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RegistryApi {
    #[default]
    Confluent,
    /// Version 2 of its core API, which Apicurio 3 serves too.
    Apicurio(IdKind),
}

impl RegistryApi {
    /// Whether its converter writes the length of a datum that is just bytes.
    pub fn counts_lone_bytes(self) -> bool {
        self != Self::Confluent
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RegistryAddress {
    /// Free of credentials, so that it can be shown, and of a final slash.
    pub url: String,
    /// The value of the `Authorization` header.
    pub authorization: Option<Secret>,
    pub tls: TlsSettings,
}

impl RegistryAddress {
    /// Moves any `user:password@` into the header. `None` unless `url` is an HTTP(S) URL.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once("://")?;
        let scheme = scheme.to_ascii_lowercase();
        let (user_info, place) = rest.rsplit_once('@').unzip();
        let url = format!("{scheme}://{}", place.unwrap_or(rest).trim_end_matches('/'));
        let uri: ureq::http::Uri = url.parse().ok()?;
        let authority = uri.authority()?;
        let port_is_number = authority.as_str() == authority.host() || uri.port_u16().is_some();
        let usable =
            matches!(&*scheme, "http" | "https") && port_is_number && uri.query().is_none();
        let authorization = user_info.map(|it| basic(&Vec::from_iter(percent_decode_str(it))));
        usable.then_some(Self { url, authorization, tls: TlsSettings::default() })
    }

    /// `user_info` is `user:password`.
    pub fn log_in(&mut self, user_info: &str) {
        self.authorization = Some(basic(user_info.as_bytes()));
    }

    /// Adds the headers of a request to a Kafka Connect API here.
    pub fn json_request(&self, request: Builder) -> Builder {
        let json = "application/json";
        let request = request.header("Accept", json).header("Content-Type", json);
        self.authorization.iter().fold(request, |it, own| it.header("Authorization", own.expose()))
    }
}

fn basic(user_info: &[u8]) -> Secret {
    Secret::new(format!("Basic {}", BASE64_STANDARD.encode(user_info)))
}

impl RegistryConfig {
    /// For a command that is given only a URL, or a list of them. The path says which API it is.
    /// There is no address unless all are URLs.
    pub fn at(urls: &str, tls: &TlsSettings) -> Self {
        let address =
            |url| Some(RegistryAddress { tls: tls.clone(), ..RegistryAddress::parse(url)? });
        let addresses: Option<_> = urls.split(',').map(address).collect();
        let mut config = Self { addresses: addresses.unwrap_or_default(), ..Self::default() };
        for RegistryAddress { url, .. } in &mut config.addresses {
            // The kinds of id that each version's converter writes by default.
            if let Some(base) = url.strip_suffix(APICURIO_3_PATH) {
                *url = format!("{base}{APICURIO_PATH}");
                config.api = RegistryApi::Apicurio(IdKind::Content);
            } else if url.ends_with(APICURIO_PATH) {
                config.api = RegistryApi::Apicurio(IdKind::Global);
            }
        }
        config
    }

    /// Only one that `is_used` has to be complete.
    pub(super) fn read_confluent(reader: &mut Reader, is_used: bool) -> Self {
        let tls = read_tls(reader, declared::REGISTRY_TLS);
        let mut config = Self::at(&reader.list(declared::REGISTRY_URL).join(","), &tls);
        if is_used && config.api != RegistryApi::Confluent {
            let fault = "is Apicurio's own API; for this converter, end it in /apis/ccompat/v7";
            reader.reject(declared::REGISTRY_URL, fault);
        } else if is_used && config.addresses.is_empty() {
            let fault = "must be the registry's URL, such as http://localhost:8081";
            reader.reject(declared::REGISTRY_URL, fault);
        }
        config.authorize(read_authorization(reader));
        let client = [declared::CLIENT_ID, declared::CLIENT_SECRET, declared::CLIENT_SCOPE];
        let endpoint = (declared::ISSUER_URL, reader.text(declared::ISSUER_URL));
        let is_oauth =
            reader.choice::<BearerSource>(declared::BEARER_SOURCE) == BearerSource::Oauth;
        config.tokens = read_tokens(reader, (is_oauth && is_used).then_some(endpoint), client, tls);
        for (setting, name) in [
            (declared::LOGICAL_CLUSTER, "target-sr-cluster"),
            (declared::IDENTITY_POOL, "Confluent-Identity-Pool-Id"),
        ] {
            if let Some(value) = reader.optional(setting) {
                config.add_header(reader, setting, name, value);
            }
        }
        config.read_headers(reader, declared::REGISTRY_HEADERS);
        Self { proxy: read_proxy(reader), ..config }
    }

    /// Its API has the kind of id that the converter of the URL's version writes by default.
    pub(super) fn read_apicurio(reader: &mut Reader, is_used: bool) -> Self {
        let tls = read_tls(reader, declared::APICURIO_TLS);
        let url = reader.text(declared::APICURIO_URL);
        let (url, mut config) = (url.trim_end_matches('/'), Self::at(&url, &tls));
        // Apicurio's client adds the path to a URL that has none. The converter of 1.x had `/api`.
        if config.api == RegistryApi::Confluent && !url.contains("/apis/") && !url.ends_with("/api")
        {
            config = Self::at(&format!("{url}{APICURIO_PATH}"), &tls);
        }
        if is_used && config.api == RegistryApi::Confluent {
            let fault = format!(
                "must be the URL of Apicurio's core API, such as http://localhost:8080{APICURIO_PATH}"
            );
            reader.reject(declared::APICURIO_URL, fault);
        }
        let password = reader.secret(declared::APICURIO_PASSWORD).unwrap_or_default();
        let user_info = |user| basic(format!("{user}:{}", password.expose()).as_bytes());
        config.authorize(reader.optional(declared::APICURIO_USER).map(user_info));

        let realm = reader.text(declared::APICURIO_REALM);
        let of_keycloak = reader.optional(declared::APICURIO_AUTH_URL).map(|url| {
            if is_used && realm.is_empty() {
                reader.reject(
                    declared::APICURIO_REALM,
                    "is required beside apicurio.auth.service.url",
                );
            }
            let url = url.trim_end_matches('/');
            (
                declared::APICURIO_AUTH_URL,
                format!("{url}/realms/{realm}/protocol/openid-connect/token"),
            )
        });
        let whole = reader.optional(declared::APICURIO_TOKEN_URL);
        let endpoint = of_keycloak.or(whole.map(|url| (declared::APICURIO_TOKEN_URL, url)));
        let client =
            [declared::APICURIO_CLIENT_ID, declared::APICURIO_SECRET, declared::APICURIO_SCOPE];
        // As in Apicurio's client, the registry's stores do not apply.
        config.tokens =
            read_tokens(reader, endpoint.filter(|_| is_used), client, TlsSettings::default());
        config.read_headers(reader, declared::APICURIO_HEADERS);
        config
    }

    /// These credentials win over those in the URLs.
    fn authorize(&mut self, authorization: Option<Secret>) {
        for address in self.addresses.iter_mut().filter(|_| authorization.is_some()) {
            address.authorization.clone_from(&authorization);
        }
    }

    fn read_headers(&mut self, reader: &mut Reader, family: &Setting) {
        for (name, value) in reader.family(reader.name(family).trim_end_matches('*')) {
            self.add_header(reader, family, &name, value);
        }
    }

    fn add_header(&mut self, reader: &mut Reader, setting: &Setting, name: &str, value: String) {
        match (HeaderName::try_from(name), HeaderValue::try_from(&value)) {
            (Ok(name), Ok(_)) => self.headers.push((name, Secret::new(value))),
            _ => reader.reject(setting, "has a character that an HTTP header cannot hold"),
        }
    }
}

/// `family` ends in `ssl.*`.
fn read_tls(reader: &mut Reader, family: &Setting) -> TlsSettings {
    let pattern = reader.name(family);
    let family = reader.family(pattern.trim_end_matches('*'));
    let entries = family.into_iter().map(|(name, value)| (format!("ssl.{name}"), value)).collect();
    let prefix = pattern.trim_end_matches("ssl.*");
    read_tls_settings(&entries, prefix, reader)
}

/// The credentials that are given apart from the URL.
fn read_authorization(reader: &mut Reader) -> Option<Secret> {
    let source = reader.choices(declared::CREDENTIALS_SOURCE).pop();
    let user_info = reader.secret(declared::USER_INFO);
    if source == Some(CredentialsSource::UserInfo) && user_info.is_none() {
        reader.reject(declared::USER_INFO, "is required when the credentials' source is USER_INFO");
    }
    let token = reader.secret(declared::BEARER_TOKEN);
    let token = token.as_ref().map(|token| token.expose().trim());
    if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
        reader.reject(declared::BEARER_TOKEN, "must be printable ASCII with no spaces");
    }
    let user_info = user_info.filter(|_| source != Some(CredentialsSource::Url));
    let bearer = token.map(|token| Secret::new(format!("Bearer {token}")));
    bearer.or(user_info.map(|user_info| basic(user_info.expose().trim().as_bytes())))
}

/// `endpoint` is the provider's URL and its setting, if OAuth is in use.
fn read_tokens(
    reader: &mut Reader,
    endpoint: Option<(&Setting, String)>,
    client: [&Setting; 3],
    tls: TlsSettings,
) -> Option<Arc<Tokens>> {
    let [id, secret, scope] = client.map(|setting| reader.optional(setting));
    let (url_setting, url) = endpoint?;
    let name = reader.name(url_setting);
    if !is_plain_url(&url) {
        let fault =
            "must be the OAuth provider's HTTP or HTTPS URL, with no user or password in it";
        reader.reject(url_setting, fault);
    }
    reader.warnings.extend(clear_text_warning(&name, &url));
    let [id, secret] = [(client[0], id), (client[1], secret)].map(|(setting, value)| {
        reader.accept(setting, value.ok_or("is required for OAuth".into()))
    });
    let endpoint =
        TokenEndpoint::for_client((&name, &url), (&id?, secret?.trim()), scope.as_deref(), tls);
    Some(Arc::new(Tokens::new(endpoint)))
}

/// As in Confluent's client, it takes both settings.
fn read_proxy(reader: &mut Reader) -> Option<Proxy> {
    let host = reader.optional(declared::PROXY_HOST);
    let port = u16::try_from(reader.integer::<i32>(declared::PROXY_PORT)).ok().filter(|&it| it > 0);
    let (host, Some(port)) = (host?, port) else {
        let (host, port) = (reader.name(declared::PROXY_HOST), reader.name(declared::PROXY_PORT));
        reader.warnings.push(format!("{host} has no effect without {port}"));
        return None;
    };
    let proxy = Proxy::builder(ProxyProtocol::Http).host(&host).port(port).build().ok();
    let proxy = proxy.filter(|proxy| proxy.host().eq_ignore_ascii_case(&host));
    reader
        .accept(declared::PROXY_HOST, proxy.ok_or("must be a host's name or address alone".into()))
}
