//! The settings of the HTTP server: where it listens, and whom it lets in.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::time::Duration;

use crate::config::ConfigError;
use crate::config::schema::{Reader, Secret, Setting, choices, settings};
use crate::config::syntax::read_properties;
use crate::net::{Identity, Keystores, Trust};

const TLS_PREFIX: &str = "listeners.https.";

choices! {
    enum ClientAuth {
        None = "none",
        Requested = "requested",
        Required = "required",
    }
    enum Protocol {
        Tls12 = "TLSv1.2",
        Tls13 = "TLSv1.3",
    }
}

settings! {
    #[cfg(test)]
    HTTP_SETTINGS:
    "HTTP" {
        LISTENERS = "listeners": List, Value("http://127.0.0.1:8083"),
            "Where to listen, as `http://HOST:PORT` or `https://HOST:PORT`. No host means every interface, and port 0 any free port";
        MONITORING_LISTENERS = "monitoring.listeners": List, Unset,
            "Where to serve only `/health`, `/live` and `/metrics`, with no password and under any host name, as `http://HOST:PORT`";
        USERS_FILE = "rest.basic.auth.file": Text, Unset,
            "A file of `user=password` lines. Every request must then carry one of them";
        UNAUTHENTICATED = "rest.allow.unauthenticated": Boolean, Value("false"),
            "Whether to listen beyond loopback with neither passwords nor client certificates";
        ALLOWED_HOSTS = "rest.allowed.hosts": List, Unset,
            "Further DNS names that a listener without TLS or passwords answers to; `*` for any";
        TIMEOUT = "rest.request.timeout.ms": Integer(100, 600_000), Value("30000"),
            "How long a client may take over a handshake, its headers, its body or our answer";
        CLIENT_AUTH = "listeners.https.ssl.client.auth": OneOf(ClientAuth::SPELLINGS), Value("none"),
            "Whether clients must show a certificate that the truststore vouches for";
        PROTOCOLS = "listeners.https.ssl.enabled.protocols": AnyOf(Protocol::SPELLINGS), Value("TLSv1.2,TLSv1.3"),
            "The versions of TLS to accept";
        EXTENSIONS = "rest.extension.classes": List, Unset,
            "Connect's `BasicAuthSecurityRestExtension` alone is accepted, and needs `rest.basic.auth.file`";
    }
}

#[derive(Clone, Debug)]
pub(crate) struct HttpConfig {
    pub listeners: Vec<Listener>,
    /// For probes and scrapes, which bring no password.
    pub monitoring_listeners: Vec<Listener>,
    /// Set if any listener is secure.
    pub tls: Option<ListenerTls>,
    /// Each as `user:password`. With none, no password is asked for.
    pub users: Vec<Secret>,
    pub allows_unauthenticated: bool,
    pub allowed_hosts: Vec<String>,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    pub is_secure: bool,
    /// Empty for every interface. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug)]
pub(crate) struct ListenerTls {
    pub identity: Identity,
    /// Set if clients are asked for a certificate.
    pub clients: Option<Trust>,
    pub requires_certificate: bool,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
}

impl HttpConfig {
    /// From a file of these settings alone. `listeners` overrides the file's.
    pub fn load(file: Option<&Path>, listeners: Option<&str>) -> Result<Self, ConfigError> {
        let mut entries = file.map(read_properties).transpose()?.unwrap_or_default();
        entries.extend(listeners.map(|urls| (LISTENERS.name.to_owned(), urls.to_owned())));
        let mut reader = Reader::new(entries, Vec::new());
        let config = Self::read(&mut reader);
        for name in reader.family("").into_keys() {
            reader.errors.push(format!("{name} is not a setting of the HTTP server; remove it"));
        }
        reader.finish().map(|_| config)
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        let listeners = read_listeners(reader, LISTENERS);
        let monitoring_listeners = read_listeners(reader, MONITORING_LISTENERS);
        if monitoring_listeners.iter().any(|listener| listener.is_secure) {
            let fault = "takes only http://HOST:PORT; to scrape over TLS, use an https address of listeners";
            reader.reject(MONITORING_LISTENERS, fault);
        }
        Self {
            tls: read_tls(reader, listeners.iter().any(|listener| listener.is_secure)),
            listeners,
            monitoring_listeners,
            users: read_users(reader),
            allows_unauthenticated: reader.boolean(UNAUTHENTICATED),
            allowed_hosts: reader.list(ALLOWED_HOSTS),
            timeout: Duration::from_millis(reader.integer(TIMEOUT)),
        }
    }
}

impl Listener {
    pub fn scheme(&self) -> &'static str {
        if self.is_secure { "https" } else { "http" }
    }

    pub fn is_everywhere(&self) -> bool {
        self.host.is_empty() || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }

    fn parse(url: &str) -> Option<Self> {
        let url = url.to_ascii_lowercase();
        let (scheme, address) = url.split_once("://")?;
        let (host, port) = address.trim_end_matches('/').rsplit_once(':')?;
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let is_host = bracketed
            .map_or(host.chars().all(is_plain), |address| address.parse::<Ipv6Addr>().is_ok());
        (is_host && matches!(scheme, "http" | "https")).then_some(Self {
            is_secure: scheme == "https",
            host: bracketed.unwrap_or(host).to_owned(),
            port: port.parse().ok()?,
        })
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{}://{open}{}{close}:{}", self.scheme(), self.host, self.port)
    }
}

fn read_listeners(reader: &mut Reader, setting: &Setting) -> Vec<Listener> {
    let urls = reader.list(setting);
    let listeners: Option<_> = urls.iter().map(|url| Listener::parse(url)).collect();
    listeners.unwrap_or_else(|| {
        reader.reject(setting, "must list http://HOST:PORT or https://HOST:PORT");
        Vec::new()
    })
}

fn read_tls(reader: &mut Reader, is_needed: bool) -> Option<ListenerTls> {
    let client_auth: ClientAuth = reader.choice(CLIENT_AUTH);
    let protocols: Vec<Protocol> = reader.choices(PROTOCOLS);
    let given = reader.family(TLS_PREFIX);
    for name in given.keys().filter(|name| !Keystores::SETTINGS.contains(&name.as_str())) {
        reader.errors.push(format!("{TLS_PREFIX}{name} is not supported; remove it"));
    }
    if !is_needed {
        if !given.is_empty() || client_auth != ClientAuth::None {
            let fault = "has no https listener, so TLS would not be used; add one, or remove the settings for it";
            reader.reject(LISTENERS, fault);
        }
        return None;
    }
    let tls = stores(&given, client_auth).map(|(identity, clients)| ListenerTls {
        identity,
        clients,
        requires_certificate: client_auth == ClientAuth::Required,
        allows_1_2: protocols.contains(&Protocol::Tls12),
        allows_1_3: protocols.contains(&Protocol::Tls13),
    });
    tls.map_err(|error| reader.errors.push(error)).ok()
}

fn stores(
    given: &BTreeMap<String, String>,
    client_auth: ClientAuth,
) -> Result<(Identity, Option<Trust>), String> {
    let Keystores { trust, identity } = Keystores::from_java(TLS_PREFIX, given)?;
    let identity = identity.ok_or(format!(
        "{TLS_PREFIX}ssl.keystore.location is required for an https listener; Kafka's keystore is not used for it"
    ))?;
    match (client_auth, trust) {
        (ClientAuth::None, _) => Ok((identity, None)),
        (_, Some(trust)) => Ok((identity, Some(trust))),
        // The system's authorities would let in anyone who has a public certificate.
        (_, None) => Err(format!(
            "{TLS_PREFIX}ssl.truststore.location is required for checking clients' certificates"
        )),
    }
}

fn read_users(reader: &mut Reader) -> Vec<Secret> {
    let (file, extensions) = (reader.optional(USERS_FILE), reader.list(EXTENSIONS));
    // An extension is most often what guards the API, so none may be ignored.
    if extensions.iter().any(|class| !class.ends_with(".BasicAuthSecurityRestExtension")) {
        reader.reject(EXTENSIONS, "names Java code, which cannot run here; remove it");
    } else if !extensions.is_empty() && file.is_none() {
        let fault = "is required with Connect's basic auth extension: give the file that its JAAS configuration names";
        reader.reject(USERS_FILE, fault);
    }
    let Some(file) = file else { return Vec::new() };
    let fault = match read_properties(&file) {
        Err(error) => format!("cannot be used: {}", error.errors().join("; ")),
        Ok(users) if users.is_empty() => "has no user; add a line user=password".to_owned(),
        Ok(users) if users.values().any(String::is_empty) => {
            "has a user with no password; give each one".to_owned()
        }
        Ok(users) => {
            let pair = |(user, password)| Secret::new(format!("{user}:{password}"));
            return users.into_iter().map(pair).collect();
        }
    };
    reader.reject(USERS_FILE, fault);
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listeners_are_read_as_connect_writes_them() {
        for (url, shown) in [
            ("HTTP://:8083", Some("http://:8083")),
            ("https://Worker-1.example:443/", Some("https://worker-1.example:443")),
            ("http://[::1]:0", Some("http://[::1]:0")),
            ("http://::1:8083", None),
            ("http://localhost", None),
            ("http://me:secret@localhost:1", None),
            ("ftp://localhost:21", None),
            ("localhost:8083", None),
        ] {
            let listener = Listener::parse(url).map(|listener| listener.to_string());
            assert_eq!(listener.as_deref(), shown, "{url}");
        }
    }

    #[test]
    fn the_manual_has_each_setting() {
        let rows = HTTP_SETTINGS.iter().copied().map(crate::config::tests::reference::row);
        let rows = String::from_iter(rows);
        assert!(
            include_str!("../../../docs/reference/worker.md").contains(&rows),
            "it should have:\n{rows}"
        );
    }

    #[test]
    fn the_default_is_loopback() {
        let config = HttpConfig::load(None, None).unwrap();
        assert_eq!(config.listeners, [Listener::parse("http://127.0.0.1:8083").unwrap()]);
    }
}
