//! Kafka Connect's REST API, and our own routes beside it.
//!
//! Every request is answered by the worker that receives it, from the config and status topics.

mod commands;
mod connectors;
mod control;
mod failure;
mod loggers;
mod offsets;
mod overview;
mod plugins;
mod requests;
mod settings;
mod supervised;
mod verify;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

pub(crate) use commands::protocol::{Call, Frame};

use super::cluster::{Node, catch_panic};
use super::http::ApiError;
use super::observe;
use crate::config::conceal;
use crate::model::{Fault, map_texts};
use crate::runtime::{StopHandle, lock};

/// The release of Connect whose API this is, as clients choose their requests by it.
const VERSION: &str = concat!("4.4.0-rowferry.", env!("CARGO_PKG_VERSION"));
/// How long a request waits for a worker that is starting.
const START_WAIT: Duration = Duration::from_secs(15);
/// How long a read waits for other workers' edits, before it answers from what it has.
const FRESHNESS_WAIT: Duration = Duration::from_secs(2);
/// Each request may open connections to Kafka and to a database.
const CALLS_MAX: usize = 16;
/// A request that has waited this long for its turn is refused, and so cannot take effect much later.
const PERMIT_WAIT: Duration = Duration::from_secs(20);

type Answer = Result<Response, ApiError>;
type Shared = State<Arc<Api>>;

pub(super) struct Api {
    node: OnceLock<Arc<Node>>,
    /// Why the worker has not finished starting.
    start_error: Mutex<Option<String>>,
    calls: Arc<Semaphore>,
    catch_ups: Arc<Semaphore>,
    commands: Arc<Semaphore>,
    edits: Arc<Semaphore>,
    is_verifying: AtomicBool,
}

pub(super) fn router(api: &Arc<Api>) -> Router {
    let routes = [
        ("/health", get(health)),
        ("/workers", get(overview::workers)),
        ("/attention", get(overview::attention)),
        ("/connectors", get(connectors::list).post(connectors::create)),
        ("/connectors/{name}", get(connectors::info).delete(connectors::delete)),
        (
            "/connectors/{name}/config",
            get(connectors::config).put(connectors::put).patch(connectors::patch),
        ),
        ("/connectors/{name}/tasks", get(connectors::tasks)),
        ("/connectors/{name}/status", get(control::status)),
        ("/connectors/{name}/tasks/{task}/status", get(control::task_status)),
        ("/connectors/{name}/tasks/{task}/restart", post(control::restart_task)),
        ("/connectors/{name}/restart", post(control::restart)),
        ("/connectors/{name}/pause", put(control::pause)),
        ("/connectors/{name}/resume", put(control::resume)),
        ("/connectors/{name}/stop", put(control::stop)),
        ("/connectors/{name}/topics", get(offsets::topics)),
        ("/connectors/{name}/topics/reset", put(offsets::reset_topics)),
        (
            "/connectors/{name}/offsets",
            get(offsets::get).patch(offsets::alter).delete(offsets::reset),
        ),
        ("/connectors/{name}/report", get(requests::report)),
        ("/connectors/{name}/tables", get(requests::tables)),
        ("/connectors/{name}/backfill", post(requests::backfill)),
        ("/connectors/{name}/backfill/{action}", post(requests::control_backfill)),
        ("/connectors/{name}/heal", post(requests::heal)),
        ("/connectors/{name}/accept", post(requests::accept)),
        ("/connectors/{name}/verify", get(verify::get).post(verify::start)),
        ("/connectors/{name}/commands", post(commands::run)),
        ("/connector-plugins", get(plugins::list)),
        ("/connector-plugins/{class}/config", get(plugins::definitions)),
        ("/connector-plugins/{class}/config/validate", put(plugins::validate)),
        ("/admin/loggers", get(loggers::list)),
        ("/admin/loggers/{name}", get(loggers::get).put(loggers::set)),
    ];
    let mut router = Router::new().route("/", get(root));
    for (path, methods) in routes {
        // Connect takes a final slash, and its tutorials write one.
        router = router.route(path, methods.clone()).route(&format!("{path}/"), methods);
    }
    let router = router.with_state(api.clone()).merge(observe::routes(api.clone()));
    router.layer(middleware::from_fn(observe::send_browsers_to_page))
}

impl Api {
    pub fn new() -> Self {
        Self {
            node: OnceLock::new(),
            start_error: Mutex::default(),
            calls: Arc::new(Semaphore::new(CALLS_MAX)),
            catch_ups: Arc::new(Semaphore::new(CALLS_MAX)),
            commands: Arc::new(Semaphore::new(commands::COMMANDS_MAX)),
            edits: Arc::new(Semaphore::new(1)),
            is_verifying: AtomicBool::new(false),
        }
    }

    pub fn set_start_error(&self, fault: &Fault) {
        *lock(&self.start_error) = Some(conceal(&fault.to_string()).into_owned());
    }

    pub fn open(&self, node: Arc<Node>) {
        let _ = self.node.set(node);
    }

    fn starting(&self) -> String {
        let error = lock(&self.start_error);
        let cause = error.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        format!("Worker is still starting up{cause}.")
    }

    async fn node(&self) -> Result<Arc<Node>, ApiError> {
        let started = async {
            loop {
                match self.node.get() {
                    Some(node) => return node.clone(),
                    None => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        };
        let node = tokio::time::timeout(START_WAIT, started).await;
        node.map_err(|_| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, self.starting()))
    }

    /// The node, once it has read other workers' latest edits. If Kafka is down, it does not wait.
    async fn fresh_node(&self) -> Result<Arc<Node>, ApiError> {
        let node = self.node().await?;
        if node.group_view().last_error.is_none() {
            let own = node.clone();
            let catch_up = off_thread(&self.catch_ups, move || Ok(own.configs.catch_up()?));
            let _ = tokio::time::timeout(FRESHNESS_WAIT, catch_up).await;
        }
        Ok(node)
    }

    /// Runs a request that blocks on Kafka or a database.
    async fn call(&self, work: impl FnOnce(&Arc<Node>) -> Answer + Send + 'static) -> Answer {
        let node = self.fresh_node().await?;
        off_thread(&self.calls, move || work(&node)).await
    }

    /// A [`call`](Self::call) that a client withdraws by hanging up. `work` is to look at the
    /// handle before it stores anything.
    async fn request(
        &self,
        work: impl FnOnce(&Arc<Node>, &StopHandle) -> Answer + Send + 'static,
    ) -> Answer {
        struct StopOnDrop(StopHandle);
        impl Drop for StopOnDrop {
            fn drop(&mut self) {
                self.0.stop();
            }
        }
        let withdrawal = StopHandle::default();
        let _dropped_at_hang_up = StopOnDrop(withdrawal.clone());
        self.call(move |node| work(node, &withdrawal)).await
    }

    /// Runs a request that needs only the config topic. These run one at a time, on a permit of
    /// their own, so that no connector's servers can hold them up.
    async fn edit(&self, work: impl FnOnce(&Arc<Node>) -> Answer + Send + 'static) -> Answer {
        let node = self.node().await?;
        off_thread(&self.edits, move || {
            node.configs.catch_up()?;
            work(&node)
        })
        .await
    }
}

async fn off_thread<T: Send + 'static>(
    permits: &Arc<Semaphore>,
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let busy = |_| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "Worker is busy; try again.");
    let permit =
        tokio::time::timeout(PERMIT_WAIT, permits.clone().acquire_owned()).await.map_err(busy)?;
    let work = move || {
        let _permit = permit;
        catch_panic(|| Ok(work()))?
    };
    let stopping = |_| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "Worker is stopping.");
    spawn_blocking(work).await.map_err(stopping)?
}

fn answer(status: StatusCode, body: Value) -> Answer {
    Ok((status, Json(body)).into_response())
}

/// Hides values that came from config providers, as they may be secrets.
fn conceal_json(json: Value) -> Value {
    map_texts(json, &|text| conceal(text).into_owned())
}

async fn root(State(api): Shared) -> Answer {
    let cluster_id = &api.node().await?.cluster_id;
    let info = json!({"version": VERSION, "commit": "unknown", "kafka_cluster_id": cluster_id});
    answer(StatusCode::OK, info)
}

async fn health(State(api): Shared) -> Answer {
    let (code, status, message) = match api.node.get().map(|node| node.last_error()) {
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting", api.starting()),
        Some(Some(last_error)) => (StatusCode::INTERNAL_SERVER_ERROR, "unhealthy", last_error),
        Some(None) => (StatusCode::OK, "healthy", "Worker is ready to handle requests.".to_owned()),
    };
    answer(code, json!({"status": status, "message": message}))
}
