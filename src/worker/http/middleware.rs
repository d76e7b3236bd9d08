//! What every request passes on its way to the router, and every response on its way back.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{from_fn_with_state, map_request_with_state, map_response};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::set_header::SetResponseHeaderLayer;

use super::access::{self, Access};
use super::error::{ApiError, in_connects_form};

const BODY_BYTES_MAX: usize = 1 << 20;

pub(super) fn wrap(router: Router, access: Access, timeout: Duration) -> Router {
    let header =
        |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    let after_panic = |_| {
        let message = "The request met a fault in rowferry. Please report it as a bug.";
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, message).into_response()
    };
    // Around the whole router, so that a refused client learns nothing of its routes.
    Router::new().fallback_service(router).layer((
        header(CACHE_CONTROL, "no-store"),
        header(CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        header(X_CONTENT_TYPE_OPTIONS, "nosniff"),
        from_fn_with_state(Arc::new(access), access::guard),
        map_request_with_state(timeout, buffer_body),
        CatchPanicLayer::custom(after_panic),
        map_response(in_connects_form),
    ))
}

/// By hand, as tower-http's limit and timeout have other messages, and can miss an unread body.
async fn buffer_body(
    State(timeout): State<Duration>,
    request: Request,
) -> Result<Request, ApiError> {
    let (parts, body) = request.into_parts();
    let body = tokio::time::timeout(timeout, read_whole(body)).await.map_err(|_| {
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "The request's body did not arrive in time.")
    })??;
    Ok(Request::from_parts(parts, Body::from(body)))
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
