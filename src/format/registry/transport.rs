//! Sends a registry's requests: to each of its addresses in turn, and again after a rate limit.
//!
//! Answers are classified by HTTP status alone, as registries disagree on their error codes. Their
//! messages are never quoted: they can hold a schema, and with it a column's default.

use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::http::{Method, Request, Response};

use crate::config::{RegistryAddress, RegistryApi, RegistryConfig};
use crate::model::{Fault, Halt, HaltCode};
use crate::net::HttpClient;
use crate::runtime::{Patience, StopHandle, Waiting};

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a request waits in all for a node that lags, or for a rate limit to pass.
pub(super) const PATIENCE: Duration = Duration::from_secs(8);

/// The body of a success, or the status of a refusal.
pub(super) type Answer<T> = Result<T, u16>;

pub(super) struct Transport {
    pub config: RegistryConfig,
    /// Ends a wait between tries.
    pub stop: StopHandle,
    /// One for each address.
    clients: Vec<HttpClient>,
}

pub(super) struct Call {
    pub method: Method,
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<String>,
}

impl Call {
    pub fn get(path: impl Into<String>) -> Self {
        Self { method: Method::GET, path: path.into(), headers: Vec::new(), body: None }
    }

    pub fn with_body(method: Method, path: String, media_type: &str, body: String) -> Self {
        Self { method, path, headers: vec![("Content-Type", media_type.into())], body: Some(body) }
    }
}

impl Transport {
    pub fn new(config: &RegistryConfig, stop: &StopHandle) -> Self {
        let client = |address: &RegistryAddress| {
            let mut name = format!("the schema registry at {}", address.url);
            if let Some(proxy) = &config.proxy {
                name += &format!(" (through the proxy {}:{})", proxy.host(), proxy.port());
            }
            let client = HttpClient::new(name, TIMEOUT, &address.tls);
            client.reusing_connections().through(config.proxy.clone())
        };
        let clients = config.addresses.iter().map(client).collect();
        Self { config: config.clone(), stop: stop.clone(), clients }
    }

    /// `None` for a 404. Any other refusal is a halt.
    pub fn find<T: DeserializeOwned>(&self, call: &Call) -> Result<Option<T>, Fault> {
        match self.ask(call)? {
            Ok(found) => Ok(Some(found)),
            Err(404) => Ok(None),
            Err(status) => Err(self.refusal(status)),
        }
    }

    /// Whether `call` gets a `T`, or is denied: an account may be allowed only its own subjects.
    pub fn check<T: DeserializeOwned>(&self, call: &Call) -> Result<(), Fault> {
        match self.ask::<T>(call)? {
            Ok(_) | Err(403) => Ok(()),
            Err(status) => Err(self.refusal(status)),
        }
    }

    /// An empty body reads as JSON's null.
    pub fn ask<T: DeserializeOwned>(&self, call: &Call) -> Result<Answer<T>, Fault> {
        let mut fault = self.bad_url("the schema registry's address is not an HTTP or HTTPS URL");
        for (address, client) in self.config.addresses.iter().zip(&self.clients) {
            let name = client.server();
            let _waiting = Waiting::on(name);
            fault = match self.send(address, client, call) {
                Ok((200..=299, body)) => {
                    let answer =
                        serde_json::from_slice(if body.is_empty() { b"null" } else { &body });
                    let foreign =
                        |_| self.bad_url(&format!("{name} does not answer as a registry does"));
                    return answer.map(Ok).map_err(foreign);
                }
                Ok((status @ (408 | 429 | 502..=504), _)) => {
                    Fault::Unreachable(format!("{name} is not ready (HTTP {status})"))
                }
                Ok((status @ 500.., _)) => Fault::Retriable(Halt::new(
                    HaltCode::RegistryRefused,
                    format!("{name} failed with HTTP {status}"),
                    "see the registry's log for why, mend it, then start again",
                )),
                Ok((status, _)) => return Ok(Err(status)),
                Err(Fault::Stopped) => return Err(Fault::Stopped),
                Err(fault) => fault,
            };
        }
        Err(fault)
    }

    fn send(
        &self,
        address: &RegistryAddress,
        client: &HttpClient,
        call: &Call,
    ) -> Result<(u16, Vec<u8>), Fault> {
        let mut patience = Patience::new(PATIENCE);
        loop {
            let response = self.send_once(address, client, call)?;
            let asked = response.headers().get("retry-after");
            let asked =
                asked.and_then(|it| it.to_str().ok()?.parse().ok()).map(Duration::from_secs);
            if response.status() != 429 || !patience.wait(asked, &self.stop)? {
                return Ok((response.status().as_u16(), response.into_body()));
            }
        }
    }

    fn send_once(
        &self,
        address: &RegistryAddress,
        client: &HttpClient,
        call: &Call,
    ) -> Result<Response<Vec<u8>>, Fault> {
        let mut request =
            Request::builder().method(&call.method).uri(format!("{}{}", address.url, call.path));
        if self.config.api == RegistryApi::Confluent {
            request = request
                .header("Accept", "application/vnd.schemaregistry.v1+json, application/json");
        }
        if let Some(tokens) = &self.config.tokens {
            request =
                request.header("Authorization", format!("Bearer {}", tokens.get()?.value.expose()));
        } else if let Some(authorization) = &address.authorization {
            request = request.header("Authorization", authorization.expose());
        }
        for (name, value) in &self.config.headers {
            request = request.header(name, value.expose());
        }
        for (name, value) in &call.headers {
            request = request.header(*name, value);
        }
        match &call.body {
            Some(body) => client.exchange(client.built(request.body(body.as_str()))?),
            None => client.exchange(client.built(request.body(()))?),
        }
    }

    pub fn refusal(&self, status: u16) -> Fault {
        let (code, what, remedy) = match (status, self.config.api) {
            (401, RegistryApi::Confluent) => (
                HaltCode::AuthFailed,
                "did not accept the credentials",
                "check basic.auth.user.info or the bearer.auth settings, or the user and password in the URL",
            ),
            (401, RegistryApi::Apicurio(_)) => (
                HaltCode::AuthFailed,
                "did not accept the credentials",
                "check the apicurio.auth settings, or the user and password in the URL",
            ),
            (403, _) => (
                HaltCode::PermissionDenied,
                "denied the request",
                "let the account read and write this connector's subjects",
            ),
            _ => (HaltCode::BadConfig, "does not have its API there", self.url_remedy()),
        };
        Halt::new(code, format!("{self} {what} (HTTP {status})"), remedy).into()
    }

    pub fn url_remedy(&self) -> &'static str {
        match self.config.api {
            RegistryApi::Confluent => {
                "give the base URL of the registry's Confluent API, with its path if it has one \
                 (Apicurio's is /apis/ccompat/v7 or /v6)"
            }
            RegistryApi::Apicurio(_) => {
                "give the URL of Apicurio's core API, which ends in /apis/registry/v2 for global \
                 ids and in /apis/registry/v3 for content ids, unless use-id says which they are"
            }
        }
    }

    fn bad_url(&self, cause: &str) -> Fault {
        Halt::bad_config(cause, self.url_remedy()).into()
    }
}

impl std::fmt::Display for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let urls: Vec<_> = self.config.addresses.iter().map(|it| it.url.as_str()).collect();
        write!(f, "the schema registry at {}", urls.join(", "))
    }
}
