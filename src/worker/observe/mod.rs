//! What operators watch: `/metrics`, and the status page under `/ui/`.

mod metrics;
mod page;
mod single;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use serde::Serialize;

pub(crate) use page::send_browsers_to_page;
pub(crate) use single::routes_of_one;

use crate::pipeline::{Health, Monitor, Problem};

/// A process that runs connectors. Both methods answer from memory.
pub(crate) trait Observed: Send + Sync + 'static {
    /// The whole cluster.
    fn overview(&self) -> Overview;

    /// The connectors of this process, which alone are in its metrics.
    fn monitors(&self) -> Vec<Monitor>;
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Overview {
    pub group: Option<String>,
    pub workers: Vec<WorkerView>,
    pub connectors: Vec<ConnectorView>,
    /// Why this may be out of date.
    pub notice: Option<String>,
    /// The worker has yet to learn which connectors there are.
    pub is_starting: bool,
    /// Whether there is no API for the page's buttons.
    pub read_only: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct WorkerView {
    pub id: String,
    pub is_self: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct ConnectorView {
    pub name: String,
    /// As Connect names it: `RUNNING`, `PAUSED`, `FAILED` and so on.
    pub state: String,
    /// A connector whose settings cannot be read has this, and no health.
    pub trace: Option<String>,
    pub worker: Option<String>,
    pub health: Option<Health>,
    pub attention: Vec<Problem>,
    /// Changes when its last verification does.
    pub verification: Option<String>,
}

pub(crate) fn routes(observed: Arc<dyn Observed>) -> Router {
    page::routes().route("/metrics", get(metrics::scrape)).with_state(observed)
}
