//! What `rowferry run` serves: the same page and metrics for its one connector, and no API.

use std::sync::Arc;

use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router, middleware};

use super::{ConnectorView, Observed, Overview, routes, send_browsers_to_page};
use crate::pipeline::{Condition, Health, Monitor, TableQuery};

pub(crate) fn routes_of_one(monitor: Monitor) -> Router {
    let observed = Arc::new(monitor.clone());
    let own = monitor.clone();
    let tables = async move |Query(query): Query<TableQuery>| Json(own.tables(&query));
    routes(observed)
        .route("/tables", get(tables))
        .route("/health", get(async move || health(&monitor)))
        .layer(middleware::from_fn(send_browsers_to_page))
}

/// The status code is for a readiness probe, so it ignores whether the connector needs attention.
fn health(monitor: &Monitor) -> (StatusCode, Json<Health>) {
    let health = monitor.health();
    let is_healthy = health.state == Condition::Streaming;
    (if is_healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

impl Observed for Monitor {
    fn overview(&self) -> Overview {
        let health = self.health();
        let connector = ConnectorView {
            name: self.name(),
            state: "RUNNING".to_owned(),
            trace: None,
            worker: None,
            attention: health.attention.clone(),
            health: Some(health),
            verification: None,
        };
        Overview { connectors: vec![connector], read_only: true, ..Overview::default() }
    }

    fn monitors(&self) -> Vec<Monitor> {
        vec![self.clone()]
    }
}
