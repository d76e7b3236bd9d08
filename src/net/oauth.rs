//! Gets OAuth tokens by the client-credentials grant, and shares each among an endpoint's clients.
//!
//! An answer is never quoted: it may hold a token, or echo the secret.

use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::Request;

use super::{HttpClient, TlsSettings};
use crate::model::{Fault, Halt, HaltCode, Secret};
use crate::runtime::{lock, now_millis};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps an absurd lifetime from overflowing in librdkafka, which counts microseconds.
const LIFE_MILLIS_MAX: i64 = 24 * 60 * 60 * 1000;
/// The errors of RFC 6749, which are safe to show.
const ERRORS: &[&str] = &[
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
];

/// Where tokens come from, and the request that gets one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TokenEndpoint {
    pub url: String,
    /// The setting that gave the URL.
    pub url_setting: String,
    pub authorization: Secret,
    pub form: String,
    pub tls: TlsSettings,
    /// Sent to Kafka's brokers with each token.
    pub extensions: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Tokens {
    pub endpoint: TokenEndpoint,
    last: Mutex<Option<Token>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub value: Secret,
    pub expires_at_millis: i64,
    /// Halfway through its life, which is before any client asks for the next.
    shared_until_millis: i64,
}

impl TokenEndpoint {
    pub fn for_client(
        (url_setting, url): (&str, &str),
        (id, secret): (&str, &str),
        scope: Option<&str>,
        tls: TlsSettings,
    ) -> Self {
        let credentials = BASE64_STANDARD.encode(format!("{id}:{secret}"));
        let scope = scope.map(|scope| format!("&scope={}", form_encode(scope)));
        Self {
            url: url.to_owned(),
            url_setting: url_setting.to_owned(),
            authorization: Secret::new(format!("Basic {credentials}")),
            form: format!("grant_type=client_credentials{}", scope.unwrap_or_default()),
            tls,
            extensions: Vec::new(),
        }
    }
}

impl Tokens {
    pub fn new(endpoint: TokenEndpoint) -> Self {
        Self { endpoint, last: Mutex::default() }
    }

    pub fn get(&self) -> Result<Token, Fault> {
        let mut last = lock(&self.last);
        match &*last {
            Some(token) if now_millis() < token.shared_until_millis => Ok(token.clone()),
            _ => Ok(last.insert(self.fetch()?).clone()),
        }
    }

    fn fetch(&self) -> Result<Token, Fault> {
        let TokenEndpoint { url, url_setting, authorization, form, tls, .. } = &self.endpoint;
        let url_remedy = &*format!("set {url_setting} to the provider's token endpoint");
        let name = format!("the token endpoint {}", url.split('?').next().unwrap_or_default());
        let client = HttpClient::new(name, TIMEOUT, tls);
        let request = Request::post(url)
            .header("Accept", "application/json")
            .header("Authorization", authorization.expose())
            .header("Content-Type", "application/x-www-form-urlencoded");
        let (status, body) = client.send(request.body(form.as_str()))?;
        let (server, answer) = (client.server(), serde_json::from_slice(&body).unwrap_or_default());
        let halt = |code, what: &str, remedy| {
            Fault::Halt(Halt::new(code, format!("{server} {what}"), remedy))
        };
        match status {
            200..=299 => Token::of(&answer, now_millis()).ok_or_else(|| {
                halt(HaltCode::BadConfig, "gave no access token with a lifetime", url_remedy)
            }),
            400 | 401 | 403 => {
                let error = ERRORS.iter().find(|&&known| answer["error"] == known);
                let error = error.map(|error| format!(", {error}")).unwrap_or_default();
                let what = format!("refused to issue a token (HTTP {status}{error})");
                Err(halt(HaltCode::AuthFailed, &what, "check the client's id, secret and scope"))
            }
            408 | 429 | 500.. => {
                Err(Fault::Unreachable(format!("{server} is not ready (HTTP {status})")))
            }
            _ => Err(halt(HaltCode::BadConfig, &format!("answered HTTP {status}"), url_remedy)),
        }
    }
}

impl Token {
    pub fn new(value: &str, now_millis: i64, life_millis: i64) -> Self {
        let life = life_millis.min(LIFE_MILLIS_MAX);
        Self {
            value: Secret::new(value),
            expires_at_millis: now_millis + life,
            shared_until_millis: now_millis + life / 2,
        }
    }

    /// It lasts until the earlier of `expires_in` and, if it is a JWT, its `exp`.
    fn of(answer: &Value, now_millis: i64) -> Option<Self> {
        let value = answer["access_token"].as_str().or(answer["id_token"].as_str())?;
        if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return None;
        }
        let claims = value.split('.').nth(1).and_then(|claims| {
            serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
        });
        let ends = [
            millis(&answer["expires_in"]).map(|life| now_millis.saturating_add(life)),
            claims.and_then(|claims| millis(&claims["exp"])),
        ];
        // An end in the past says only that the provider's clock is not ours.
        let end = ends.into_iter().flatten().filter(|&end| end > now_millis).min()?;
        Some(Self::new(value, now_millis, end - now_millis))
    }
}

/// As Java's `URLEncoder` does.
pub(crate) fn form_encode(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string().replace("%20", "+")
}

/// Some providers send seconds as text.
fn millis(seconds: &Value) -> Option<i64> {
    let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok())?;
    Some((seconds * 1000.0) as i64)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_lasts_until_the_earlier_of_its_two_ends() {
        let jwt = |exp: i64| {
            format!("x.{}.y", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": exp}).to_string()))
        };
        for (answer, end) in [
            (json!({"access_token": jwt(1060), "expires_in": 300}), Some(1_060_000)),
            (json!({"access_token": jwt(5000), "expires_in": "300"}), Some(1_300_000)),
            (json!({"access_token": jwt(1060)}), Some(1_060_000)),
            (json!({"access_token": jwt(999), "expires_in": 300}), Some(1_300_000)),
            (json!({"access_token": "opaque", "expires_in": 1e300}), Some(87_400_000)),
            (json!({"access_token": "opaque"}), None),
            (json!({"access_token": "a\u{1}b", "expires_in": 300}), None),
            (json!({"expires_in": 300}), None),
        ] {
            let token = Token::of(&answer, 1_000_000);
            assert_eq!(token.map(|token| token.expires_at_millis), end, "{answer}");
        }
    }
}
