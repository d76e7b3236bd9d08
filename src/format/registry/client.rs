//! A client for Confluent's schema registry API.
//!
//! Answers are classified by HTTP status alone, as registries disagree on their error codes. Their
//! messages are never quoted: they can hold a schema, and with it a column's default.
//!
//! The crate `schema_registry_converter` cannot take its place: it gives a response's status only
//! inside a message, and drops a schema's `ruleSet`. See `docs/development.md`.

use std::thread;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::{Request, Response};

use crate::config::{Converter, RegistryAddress, TlsSettings};
use crate::model::{Fault, Halt, HaltCode};
use crate::net::HttpClient;
use crate::runtime::Waiting;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a request waits in all for a node that lags, or for a rate limit to pass.
const PATIENCE: Duration = Duration::from_secs(7);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const URL_REMEDY: &str = "give the base URL of the registry's Confluent API, with its path if it \
                          has one (Apicurio's is /apis/ccompat/v7 or /v6)";

pub(crate) struct Registry {
    /// Tried in turn until one answers.
    addresses: Vec<(RegistryAddress, HttpClient)>,
}

#[derive(Deserialize)]
pub(crate) struct Version {
    pub id: u32,
    #[serde(flatten)]
    pub schema: Registered,
}

#[derive(Deserialize)]
pub(crate) struct Registered {
    #[serde(rename = "schema")]
    pub text: String,
    #[serde(default, rename = "ruleSet")]
    rules: serde_json::Value,
}

impl Registered {
    /// Whether Confluent's serializers would run rules, such as encryption, on each record.
    pub fn has_rules(&self) -> bool {
        let lists = ["domainRules", "encodingRules"].map(|name| self.rules[name].as_array());
        lists.into_iter().flatten().flatten().any(|rule| rule["disabled"] != true)
    }
}

#[derive(Deserialize)]
struct Id {
    id: u32,
}

/// The body of a success, or the status of a refusal.
type Answer<T> = Result<T, u16>;

impl Registry {
    /// `url` may hold `user:password@`, and may be a list. If it is no URL, every request halts.
    pub fn new(url: impl AsRef<str>, tls: &TlsSettings) -> Self {
        let address =
            |url| Some(RegistryAddress { tls: tls.clone(), ..RegistryAddress::parse(url)? });
        let addresses: Option<_> = url.as_ref().split(',').map(address).collect();
        Self::at(addresses.unwrap_or_default())
    }

    /// The converter's registry, if it has one.
    pub fn of(converter: &Converter) -> Option<Self> {
        let Converter::Avro { registry, .. } = converter else { return None };
        Some(Self::at(registry.clone()))
    }

    pub(crate) fn at(addresses: Vec<RegistryAddress>) -> Self {
        let with_client = |address: RegistryAddress| {
            let name = format!("the schema registry at {}", address.url);
            let client = HttpClient::new(name, TIMEOUT, &address.tls).reusing_connections();
            (address, client)
        };
        Self { addresses: addresses.into_iter().map(with_client).collect() }
    }

    /// The text of the schema with this id.
    pub fn schema(&self, id: u32) -> Result<String, Fault> {
        self.find_schema(id)?.map(|found| found.text).ok_or_else(|| {
            let remedy =
                format!("use the registry that the records were written with: {URL_REMEDY}");
            refused(format!("{self} has no schema with id {id}"), &remedy)
        })
    }

    pub(crate) fn find_schema(&self, id: u32) -> Result<Option<Registered>, Fault> {
        self.find(&format!("/schemas/ids/{id}"), None)
    }

    /// For an id that the registry has given out. One of its nodes may not have it yet.
    pub(crate) fn await_schema(&self, id: u32) -> Result<Option<Registered>, Fault> {
        let mut pauses = Pauses::default();
        loop {
            let found = self.find_schema(id)?;
            if found.is_some() || !pauses.take(None) {
                return Ok(found);
            }
        }
    }

    /// Whether a registry is there and takes our credentials. Creates nothing.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        match self.request::<Vec<String>>("/schemas/types", None)? {
            // An account may be allowed its own subjects and nothing else.
            Ok(_) | Err(403) => Ok(()),
            Err(status) => Err(self.refusal(status)),
        }
    }

    pub(crate) fn latest(&self, subject: &str) -> Result<Option<Version>, Fault> {
        self.find(&format!("/subjects/{subject}/versions/latest"), None)
    }

    /// The id of a schema that the subject already has.
    pub(crate) fn look_up(&self, subject: &str, schema: &str) -> Result<Option<u32>, Fault> {
        let found = self.find::<Id>(&format!("/subjects/{subject}"), Some(schema))?;
        Ok(found.map(|found| found.id))
    }

    /// `None` if the schema is incompatible with the subject's earlier ones.
    pub(crate) fn register(&self, subject: &str, schema: &str) -> Result<Option<u32>, Fault> {
        match self.request(&format!("/subjects/{subject}/versions"), Some(schema))? {
            Ok(Id { id }) => Ok(Some(id)),
            Err(409) => Ok(None),
            Err(status @ (400 | 413 | 422)) => Err(refused(
                format!("{self} refused the schema for subject {subject} with HTTP {status}"),
                "see the registry's log for why; it may be read-only, or limit schemas' sizes",
            )),
            Err(status) => Err(self.refusal(status)),
        }
    }

    /// Whether [`register`](Self::register) would find the schema compatible.
    pub(crate) fn would_accept(&self, subject: &str, schema: &str) -> Result<bool, Fault> {
        #[derive(Deserialize)]
        struct Verdict {
            is_compatible: bool,
        }
        // Only the first heeds a transitive level, and older registries have only the second.
        for versions in ["versions", "versions/latest"] {
            let path = format!("/compatibility/subjects/{subject}/{versions}");
            match self.request(&path, Some(schema))? {
                Ok(Verdict { is_compatible }) => return Ok(is_compatible),
                Err(404 | 405) => {}
                Err(409 | 422) => return Ok(false),
                Err(status) => return Err(self.refusal(status)),
            }
        }
        Ok(true)
    }

    fn find<T: DeserializeOwned>(
        &self,
        path: &str,
        schema: Option<&str>,
    ) -> Result<Option<T>, Fault> {
        match self.request(path, schema)? {
            Ok(found) => Ok(Some(found)),
            Err(404) => Ok(None),
            Err(status) => Err(self.refusal(status)),
        }
    }

    /// A POST of `schema`, or a GET without one.
    fn request<T: DeserializeOwned>(
        &self,
        path: &str,
        schema: Option<&str>,
    ) -> Result<Answer<T>, Fault> {
        let mut fault = bad_url("the schema registry's address is not an HTTP or HTTPS URL".into());
        for (address, client) in &self.addresses {
            let name = client.server();
            let _waiting = Waiting::on(name);
            fault = match Self::send(address, client, path, schema) {
                Ok((200..=299, body)) => {
                    let answer = serde_json::from_slice(&body);
                    let foreign = |_| bad_url(format!("{name} does not answer as a registry does"));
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
                Err(fault) => fault,
            };
        }
        Err(fault)
    }

    fn send(
        address: &RegistryAddress,
        client: &HttpClient,
        path: &str,
        schema: Option<&str>,
    ) -> Result<(u16, Vec<u8>), Fault> {
        let mut pauses = Pauses::default();
        loop {
            let response = Self::send_once(address, client, path, schema)?;
            let asked = response.headers().get("retry-after");
            let asked =
                asked.and_then(|it| it.to_str().ok()?.parse().ok()).map(Duration::from_secs);
            if response.status() != 429 || !pauses.take(asked) {
                return Ok((response.status().as_u16(), response.into_body()));
            }
        }
    }

    fn send_once(
        address: &RegistryAddress,
        client: &HttpClient,
        path: &str,
        schema: Option<&str>,
    ) -> Result<Response<Vec<u8>>, Fault> {
        let mut request = Request::get(format!("{}{path}", address.url))
            .header("Accept", format!("{MEDIA_TYPE}, application/json"));
        if let Some(authorization) = &address.authorization {
            request = request.header("Authorization", authorization.expose());
        }
        let Some(schema) = schema else { return client.exchange(client.built(request.body(()))?) };
        // Apicurio 2 takes the quotes off a default of "{}", and then refuses the schema.
        let schema = schema.replace(r#":"{}""#, r#":"\u007b}""#);
        let body = serde_json::json!({ "schema": schema }).to_string();
        client.exchange(
            client.built(request.method("POST").header("Content-Type", MEDIA_TYPE).body(body))?,
        )
    }

    fn refusal(&self, status: u16) -> Fault {
        let (code, what, remedy) = match status {
            401 => (
                HaltCode::AuthFailed,
                "did not accept the credentials",
                "check basic.auth.user.info or bearer.auth.token, or the user and password in the URL",
            ),
            403 => (
                HaltCode::PermissionDenied,
                "denied the request",
                "let the account read and write this connector's subjects",
            ),
            _ => (HaltCode::BadConfig, "does not have the Confluent API there", URL_REMEDY),
        };
        Halt::new(code, format!("{self} {what} (HTTP {status})"), remedy).into()
    }
}

/// The time that one request has waited.
#[derive(Default)]
struct Pauses(Duration);

impl Pauses {
    /// Sleeps for about as long again as so far, or as asked. `false` if that would pass [`PATIENCE`].
    fn take(&mut self, asked: Option<Duration>) -> bool {
        let pause = asked.unwrap_or_default().max(self.0 + FIRST_PAUSE);
        self.0 = self.0.saturating_add(pause);
        (self.0 <= PATIENCE).then(|| thread::sleep(pause)).is_some()
    }
}

impl std::fmt::Display for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let urls: Vec<_> = self.addresses.iter().map(|(address, _)| address.url.as_str()).collect();
        write!(f, "the schema registry at {}", urls.join(", "))
    }
}

pub(super) fn refused(cause: String, remedy: &str) -> Fault {
    Halt::new(HaltCode::RegistryRefused, cause, remedy).into()
}

fn bad_url(cause: String) -> Fault {
    Halt::bad_config(cause, URL_REMEDY).into()
}
