//! The status and message for each way in which a request can fail.

use axum::http::StatusCode;
use serde::de::DeserializeOwned;

use crate::config::conceal_from_caller;
use crate::kafka::Values;
use crate::model::{Fault, Halt, HaltCode};
use crate::worker::cluster::{Connector, Record};
use crate::worker::http::ApiError;

impl From<Halt> for ApiError {
    fn from(halt: Halt) -> Self {
        let status = match halt.code() {
            HaltCode::BadConfig => StatusCode::BAD_REQUEST,
            HaltCode::RetriesExhausted => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, conceal_from_caller(&halt.to_string()))
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Halt(halt) | Fault::Retriable(halt) => halt.into(),
            other => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, conceal_from_caller(&other.to_string()))
            }
        }
    }
}

pub(super) fn bad_request(message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, message)
}

pub(super) fn not_found(message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, message)
}

pub(super) fn conflict(message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::CONFLICT, message)
}

pub(super) fn no_connector(name: &str) -> ApiError {
    not_found(format!("Connector {name} not found"))
}

pub(super) fn find(values: &Values, name: &str) -> Result<Connector, ApiError> {
    Ok(Connector::find(values, name).ok_or_else(|| no_connector(name))??)
}

/// No body is an empty object. The parser's own message can quote a secret, so `form` is given.
pub(super) fn parse<T: DeserializeOwned>(body: &[u8], form: &str) -> Result<T, ApiError> {
    let body = if body.trim_ascii().is_empty() { b"{}" } else { body };
    serde_json::from_slice(body).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        bad_request(format!(
            "The body must be JSON of the form {form} (line {line}, column {column})"
        ))
    })
}
