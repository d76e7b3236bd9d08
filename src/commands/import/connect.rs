//! One connector on Kafka Connect, through its REST API.
//!
//! Connect's messages are never quoted: they can hold a setting's value, or a row's.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request};

use crate::config::{RegistryAddress, TlsSettings};
use crate::model::{Fault, Halt, HaltCode};
use crate::net::HttpClient;

const TIMEOUT: Duration = Duration::from_secs(10);
/// A worker may answer a stop only once the task has ended.
const STOP_TIMEOUT: Duration = Duration::from_secs(100);
const URL_REMEDY: &str = "give --from the URL of Connect's REST API, such as http://localhost:8083";

pub(super) struct Connector {
    address: RegistryAddress,
    name: String,
}

impl Connector {
    /// `url` may hold `user:password@`.
    pub fn new(url: &str, tls: &TlsSettings, name: &str) -> Result<Self, Halt> {
        let address = RegistryAddress::parse(url).ok_or_else(|| {
            Halt::bad_config("Connect's address is not an HTTP or HTTPS URL", URL_REMEDY)
        })?;
        Ok(Self { address: RegistryAddress { tls: tls.clone(), ..address }, name: name.to_owned() })
    }

    pub fn settings(&self) -> Result<BTreeMap<String, String>, Fault> {
        let settings: BTreeMap<String, Option<String>> = self.get("config")?;
        Ok(settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }

    /// The offset that Connect has stored for this source partition, if any.
    pub fn offset(&self, topic_prefix: &str) -> Result<Option<Value>, Fault> {
        let answer: Value = self.get("offsets")?;
        let mut entries = answer["offsets"].as_array().into_iter().flatten();
        let ours = entries.find(|entry| entry["partition"]["server"] == topic_prefix);
        Ok(ours.map(|entry| entry["offset"].clone()).filter(|offset| !offset.is_null()))
    }

    pub fn stop(&self) -> Result<(), Fault> {
        self.request(Method::PUT, "stop", STOP_TIMEOUT).map(drop)
    }

    pub fn has_stopped(&self) -> Result<bool, Fault> {
        let status: Value = self.get("status")?;
        let has_tasks = status["tasks"].as_array().is_some_and(|tasks| !tasks.is_empty());
        Ok(status["connector"]["state"] == "STOPPED" && !has_tasks)
    }

    pub fn url(&self, resource: &str) -> String {
        const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let name = utf8_percent_encode(&self.name, ESCAPED);
        format!("{}/connectors/{name}/{resource}", self.address.url)
    }

    fn get<T: DeserializeOwned>(&self, resource: &str) -> Result<T, Fault> {
        serde_json::from_slice(&self.request(Method::GET, resource, TIMEOUT)?).map_err(|_| {
            let cause = format!("{} does not answer as Kafka Connect does", self.address.url);
            Halt::bad_config(cause, URL_REMEDY).into()
        })
    }

    fn request(&self, method: Method, resource: &str, timeout: Duration) -> Result<Vec<u8>, Fault> {
        let request = Request::builder().method(method).uri(self.url(resource));
        let request = self.address.json_request(request);
        let server = format!("Kafka Connect at {}", self.address.url);
        let client = HttpClient::new(server.clone(), timeout, &self.address.tls);
        let (status, body) = client.send(request.body(""))?;
        let (code, what, remedy) = match (status, resource) {
            (200..=299, _) => return Ok(body),
            (401 | 403, _) => (
                HaltCode::AuthFailed,
                "refused the request".to_owned(),
                "put user:password@ in the URL",
            ),
            (404 | 405, "offsets" | "stop") => (
                HaltCode::BadConfig,
                "cannot stop a connector and show its offsets".to_owned(),
                "upgrade it to 3.5 or later",
            ),
            (300..=404, _) => (
                HaltCode::BadConfig,
                format!("has no connector {}", self.name),
                "check the name and --from",
            ),
            _ => return Err(Fault::Unreachable(format!("{server} is not ready (HTTP {status})"))),
        };
        Err(Halt::new(code, format!("{server} {what} (HTTP {status})"), remedy).into())
    }
}
