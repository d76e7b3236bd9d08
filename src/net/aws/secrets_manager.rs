//! Reads secrets from AWS Secrets Manager.

use std::env;
use std::time::Duration;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use serde_json::{Value, json};
use ureq::http::Request;

use super::credentials::{AwsLogin, CredentialCache};
use super::region;
use super::signing::Signature;
use crate::model::{Fault, Halt};
use crate::net::{HttpClient, TlsSettings};
use crate::runtime::since_epoch;

const TIMEOUT: Duration = Duration::from_secs(10);
const HEADERS: [(&str, &str); 2] = [
    ("content-type", "application/x-amz-json-1.1"),
    ("x-amz-target", "secretsmanager.GetSecretValue"),
];

#[derive(Clone, Default)]
pub(crate) struct SecretsManager {
    pub login: AwsLogin,
    pub region: Option<String>,
    pub endpoint: Option<String>,
}

impl SecretsManager {
    /// The current text of the secret with this name or ARN.
    pub fn read(&self, id: &str) -> Result<String, Fault> {
        let region = self.region_of(id)?;
        let (url, body) = (self.url(&region), json!({"SecretId": id}).to_string());
        let now = since_epoch();
        let credentials = CredentialCache::new(self.login.clone()).get(&region, now)?;
        let signature = Signature { credentials, service: "secretsmanager", region: &region, now };
        let content = SignableBody::Bytes(body.as_bytes());
        let signed = SignableRequest::new("POST", &url, HEADERS.into_iter(), content).ok();
        let signed = signed.and_then(|it| signature.of(it, SigningSettings::default()).ok());
        let signed = signed.ok_or_else(|| {
            Halt::bad_config("Secrets Manager's endpoint is no URL", "correct it, or remove it")
        })?;
        let headers = HEADERS.into_iter().chain(signed.headers());
        let request = headers.fold(Request::post(&url), |it, (name, value)| it.header(name, value));
        let server = format!("Secrets Manager in {region}");
        let client = HttpClient::new(server, TIMEOUT, &TlsSettings::default());
        let (status, answer) = client.send(request.body(body))?;
        text_of(client.server(), status, &serde_json::from_slice(&answer).unwrap_or_default())
    }

    /// Only the region that an ARN names has its secret.
    fn region_of(&self, id: &str) -> Result<String, Halt> {
        let of_arn = id.strip_prefix("arn:").and_then(|rest| rest.split(':').nth(2));
        let of_arn = of_arn.filter(|it| region::is_valid(it)).map(str::to_owned);
        of_arn.or(self.region.clone()).or_else(region::of_environment).ok_or_else(|| {
            let remedy = "set AWS_REGION, or the provider's param.region";
            Halt::bad_config("its AWS region is not known", remedy)
        })
    }

    fn url(&self, region: &str) -> String {
        let variables = ["AWS_ENDPOINT_URL_SECRETS_MANAGER", "AWS_ENDPOINT_URL"];
        let given = || variables.into_iter().find_map(|name| env::var(name).ok());
        self.endpoint.clone().or_else(given).unwrap_or_else(|| {
            let country = if region.starts_with("cn-") { ".cn" } else { "" };
            format!("https://secretsmanager.{region}.amazonaws.com{country}/")
        })
    }
}

/// A refusal's own message is left out, as it can quote the request with its session token.
fn text_of(server: &str, status: u16, answer: &Value) -> Result<String, Fault> {
    let error = answer["__type"].as_str().and_then(|it| it.rsplit('#').next());
    let error = error.filter(|it| it.bytes().all(|byte| byte.is_ascii_alphabetic()));
    let refusal = format!("{server} answered {} (HTTP {status})", error.unwrap_or("with an error"));
    let halt = match (status, error) {
        (200, _) => match answer["SecretString"].as_str() {
            Some(text) => return Ok(text.to_owned()),
            None => Halt::bad_config("it holds no text", "store it as a string, not as binary"),
        },
        (429 | 500.., _) | (_, Some("ThrottlingException")) => {
            return Err(Fault::Unreachable(refusal));
        }
        (_, Some("ResourceNotFoundException")) => {
            Halt::bad_config(refusal, "check its name and its region")
        }
        _ => Halt::bad_config(
            refusal,
            "allow rowferry's identity secretsmanager:GetSecretValue on it, and kms:Decrypt on its key",
        ),
    };
    Err(halt.into())
}
