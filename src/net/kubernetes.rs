//! Reads Secrets and ConfigMaps from the API server, as the pod's service account.
//!
//! The variables that override a pod's defaults are those of Java's Fabric8 client.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use ureq::http::Request;

use super::{HttpClient, TlsSettings};
use crate::model::{Fault, Halt};

const TIMEOUT: Duration = Duration::from_secs(10);
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const IN_A_POD: &str = "run rowferry in a pod that has its service account's token mounted";

#[derive(Clone, Copy)]
pub(crate) enum KubernetesResource {
    Secret,
    ConfigMap,
}

impl KubernetesResource {
    /// The entries that are text. `path` is `NAMESPACE/NAME`, or a name in the pod's namespace.
    pub fn read(self, path: &str) -> Result<BTreeMap<String, String>, Fault> {
        let server = api_server()?;
        let (namespace, name) = match path.split_once('/') {
            Some((namespace, name)) => (namespace.to_owned(), name),
            None => (own_namespace()?, path),
        };
        if !is_name(&namespace) || !is_name(name) {
            let remedy = "write NAMESPACE/NAME, or NAME alone";
            return Err(Halt::bad_config("it is no name in Kubernetes", remedy).into());
        }
        let kinds = match self {
            Self::Secret => "secrets",
            Self::ConfigMap => "configmaps",
        };
        // It is read each time, as the kubelet replaces it.
        let token = read_file(&account_file("KUBERNETES_AUTH_SERVICEACCOUNT_TOKEN", "token"))?;
        let request =
            Request::get(format!("{server}/api/v1/namespaces/{namespace}/{kinds}/{name}"))
                .header("Accept", "application/json")
                .header("Authorization", format!("Bearer {token}"));
        let authority = account_file("KUBERNETES_CERTS_CA_FILE", "ca.crt");
        let tls = BTreeMap::from([("ssl.truststore.location".to_owned(), authority)]);
        let client = HttpClient::new("Kubernetes".into(), TIMEOUT, &TlsSettings::new("its ", tls));
        let (status, body) = client.send(request.body(())).map_err(|fault| match fault {
            Fault::Halt(halt) => {
                let remedy = "set KUBERNETES_CERTS_CA_FILE to the cluster's authority";
                Halt::bad_config(halt.cause(), remedy).into()
            }
            fault => fault,
        })?;
        let refusal = format!("Kubernetes answered HTTP {status}");
        let remedy = match status {
            200 => return Ok(self.entries(&serde_json::from_slice(&body).unwrap_or_default())),
            429 | 500.. => return Err(Fault::Unreachable(refusal)),
            404 => format!("check that namespace {namespace} has it among its {kinds}"),
            _ => format!("bind the pod's service account to a Role that may get these {kinds}"),
        };
        Err(Halt::bad_config(refusal, remedy).into())
    }

    fn entries(self, resource: &Value) -> BTreeMap<String, String> {
        let text = |value: &str| match self {
            Self::Secret => String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok(),
            Self::ConfigMap => Some(value.to_owned()),
        };
        let data = resource["data"].as_object().into_iter().flatten();
        data.filter_map(|(key, value)| Some((key.clone(), text(value.as_str()?)?))).collect()
    }
}

fn api_server() -> Result<String, Halt> {
    if let Ok(url) = env::var("KUBERNETES_MASTER") {
        return Ok(url.trim_end_matches('/').to_owned());
    }
    let host = env::var("KUBERNETES_SERVICE_HOST")
        .map_err(|_| Halt::bad_config("KUBERNETES_SERVICE_HOST is not set", IN_A_POD))?;
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    Ok(format!("https://{host}:{}", env::var("KUBERNETES_SERVICE_PORT").unwrap_or("443".into())))
}

fn own_namespace() -> Result<String, Halt> {
    env::var("KUBERNETES_NAMESPACE").or_else(|_| read_file(&format!("{ACCOUNT}/namespace")))
}

fn account_file(variable: &str, name: &str) -> String {
    env::var(variable).unwrap_or_else(|_| format!("{ACCOUNT}/{name}"))
}

fn read_file(path: &str) -> Result<String, Halt> {
    let unreadable = |error| Halt::bad_config(format!("{path} cannot be read: {error}"), IN_A_POD);
    Ok(fs::read_to_string(path).map_err(unreadable)?.trim().to_owned())
}

/// Anything else could lead the request to another path of the API.
fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}
