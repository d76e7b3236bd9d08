//! Access control from a request's headers: the host name, cross-site requests and Basic auth.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONNECTION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::{memcmp, sha::sha256};

use super::ApiError;
use crate::config::HttpConfig;

pub(super) struct Access {
    /// Digests of `user:password`, which can be compared in constant time.
    users: Vec<[u8; 32]>,
    /// The DNS names that we answer to; `None` for any.
    hosts: Option<Vec<String>>,
}

pub(super) async fn guard(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let Err(refusal) = access.admit(request.method(), request.headers()) else {
        return next.run(request).await;
    };
    let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="rowferry", charset="UTF-8""#)];
    let challenge = (refusal.status == StatusCode::UNAUTHORIZED).then_some(challenge);
    // Or a client that is refused could keep its connection for as long as it went on asking.
    ([(CONNECTION, "close")], challenge, refusal).into_response()
}

impl Access {
    pub fn new(config: &HttpConfig, is_secure: bool) -> Self {
        let users: Vec<_> =
            config.users.iter().map(|user| sha256(user.expose().as_bytes())).collect();
        // A site that points its own name at us gets neither our certificate nor our passwords.
        let takes_any_host =
            is_secure || !users.is_empty() || config.allowed_hosts.iter().any(|host| host == "*");
        let listeners = config.listeners.iter().map(|listener| listener.host.clone());
        let hosts = listeners.chain(config.allowed_hosts.clone()).chain(["localhost".to_owned()]);
        Self { users, hosts: (!takes_any_host).then(|| hosts.collect()) }
    }

    /// For a monitoring listener.
    pub fn open() -> Self {
        Self { users: Vec::new(), hosts: None }
    }

    fn admit(&self, method: &Method, headers: &HeaderMap) -> Result<(), ApiError> {
        let (status, message) = if !self.knows_host(headers) {
            let message = "This server does not answer to that host name. \
                           Use its IP address, or add the name to rest.allowed.hosts.";
            (StatusCode::FORBIDDEN, message)
        } else if !method.is_safe() && is_cross_site(headers) {
            (StatusCode::FORBIDDEN, "A page of another site may not change anything here.")
        } else if !self.knows_user(headers) {
            (StatusCode::UNAUTHORIZED, "User cannot access the resource.")
        } else {
            return Ok(());
        };
        Err(ApiError::new(status, message))
    }

    /// Guards against DNS rebinding, in which a page's own name comes to mean our address.
    fn knows_host(&self, headers: &HeaderMap) -> bool {
        // Browsers always name the host.
        let Some((known, host)) = self.hosts.as_ref().zip(headers.get(HOST)) else { return true };
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let host = authority.host().trim_end_matches('.');
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || known.iter().any(|name| name.eq_ignore_ascii_case(host))
        })
    }

    fn knows_user(&self, headers: &HeaderMap) -> bool {
        let given = || {
            let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
            let pair = BASE64_STANDARD.decode(encoded.trim()).ok()?;
            scheme.eq_ignore_ascii_case("basic").then(|| sha256(&pair))
        };
        self.users.is_empty()
            || given().is_some_and(|given| self.users.iter().any(|user| memcmp::eq(user, &given)))
    }
}

/// Browsers tell where a request comes from, and no page can stop them. Other clients say nothing.
fn is_cross_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    // They leave that header out over plain HTTP, except to loopback.
    headers.get(ORIGIN).is_some_and(|origin| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        !origin.zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
    })
}
