//! One client's connection, from the handshake to the last answer.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::header::{
    CACHE_CONTROL, CONNECTION, CONTENT_SECURITY_POLICY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslAcceptor};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_openssl::SslStream;

use super::access::Gate;
use super::error::{ApiError, in_connects_form};
use super::write_timeout::Impatient;

const BODY_BYTES_MAX: usize = 1 << 20;
const HEADER_BYTES_MAX: usize = 64 << 10;
const LINGER: Duration = Duration::from_secs(5);

/// What the connections of one listener share.
pub(super) struct Entrance {
    pub tls: Option<SslAcceptor>,
    pub gate: Gate,
    pub router: Router,
    pub timeout: Duration,
}

impl Entrance {
    pub async fn serve(&self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let mut stream = Impatient::new(stream, self.timeout);
        if let Some(tls) = &self.tls {
            let secured = Ssl::new(tls.context()).and_then(|ssl| SslStream::new(ssl, &mut stream));
            let Ok(mut secured) = secured else { return };
            match timeout(self.timeout, Pin::new(&mut secured).accept()).await {
                Ok(Ok(())) => self.converse(secured).await,
                Ok(Err(error)) => tracing::debug!("a client's TLS handshake failed: {error}"),
                Err(_) => {}
            }
        } else {
            self.converse(&mut stream).await;
        }
        // To close with a refused body unread would reset the connection, and lose our answer.
        let _ = stream.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| self.answer(request).map(Ok::<_, Infallible>));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.timeout)
            .max_buf_size(HEADER_BYTES_MAX)
            .serve_connection(TokioIo::new(stream), service);
        if let Err(error) = connection.await {
            tracing::debug!("an HTTP connection ended: {error}");
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Response {
        let mut response = self.route(request).await.into_response();
        let is_unauthorized = response.status() == StatusCode::UNAUTHORIZED;
        let challenge = (WWW_AUTHENTICATE, r#"Basic realm="rowferry", charset="UTF-8""#);
        let defaults = [
            (CACHE_CONTROL, "no-store"),
            (CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        // Or a client that is refused could keep its connection for as long as it went on asking.
        let close = (is_unauthorized || response.status() == StatusCode::FORBIDDEN)
            .then_some((CONNECTION, "close"));
        for (name, value) in
            defaults.into_iter().chain(close).chain(is_unauthorized.then_some(challenge))
        {
            response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
        }
        response
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response, ApiError> {
        let (parts, body) = request.into_parts();
        self.gate.admit(&parts.method, &parts.headers)?;
        let body = timeout(self.timeout, read_whole(Body::new(body))).await.map_err(|_| {
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "The request's body did not arrive in time.")
        })??;
        let request = Request::from_parts(parts, Body::from(body));
        let answer = TowerToHyperService::new(self.router.clone()).call(request);
        let Ok(response) = AssertUnwindSafe(answer).catch_unwind().await.map_err(|_| {
            let message = "The request met a fault in rowferry. Please report it as a bug.";
            ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, message)
        })?;
        Ok(in_connects_form(response).await)
    }
}

async fn read_whole(body: Body) -> Result<Vec<u8>, ApiError> {
    let too_large =
        || ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "The request's body is over 1 MiB.");
    if body.size_hint().lower() > BODY_BYTES_MAX as u64 {
        return Err(too_large());
    }
    let (mut whole, mut pieces) = (Vec::new(), body.into_data_stream());
    while let Some(piece) = pieces.next().await {
        let broken = |_| ApiError::new(StatusCode::BAD_REQUEST, "The request's body is broken.");
        whole.extend(piece.map_err(broken)?);
        if whole.len() > BODY_BYTES_MAX {
            return Err(too_large());
        }
    }
    Ok(whole)
}
