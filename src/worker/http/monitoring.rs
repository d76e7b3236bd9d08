//! What a monitoring listener serves: probes and metrics, and nothing that needs a password.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::json;

use super::ApiError;

/// Keeps all of `router` but its probes and metrics out of reach.
pub(super) fn restrict(router: Router) -> Router {
    Router::new().fallback_service(router).layer(from_fn(admit))
}

async fn admit(request: Request, next: Next) -> Response {
    match request.uri().path() {
        "/metrics" => next.run(request).await,
        // The body has causes, which name servers and accounts.
        "/health" => {
            let status = next.run(request).await.status();
            (status, Json(json!({"ready": status.is_success()}))).into_response()
        }
        // A restart mends no fault that `/health` reports, so liveness asks only for an answer.
        "/live" => StatusCode::OK.into_response(),
        _ => {
            let message = "This port serves only /health, /live and /metrics.";
            ApiError::new(StatusCode::NOT_FOUND, message).into_response()
        }
    }
}
