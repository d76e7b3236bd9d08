//! How a connector is doing, in Kafka Connect's terms, from the config and status topics.

use super::node::Node;
use super::records::{Connector, Ending, Record, Status, Target};
use crate::model::StoredHalt;
use crate::pipeline::{Condition, Health};
use crate::runtime::now_millis;

/// Three times as long as an idle connector goes without a new status.
const STATUS_AGE_MAX_MILLIS: i64 = 90_000;

const UNASSIGNED: &str = "UNASSIGNED";
const RUNNING: &str = "RUNNING";
pub(crate) const RESTARTING: &str = "RESTARTING";
pub(crate) const FAILED: &str = "FAILED";

pub(crate) struct ConnectStatus {
    pub connector: &'static str,
    /// A connector is one task, unless it is stopped.
    pub task: Option<&'static str>,
    pub worker_id: Option<String>,
    pub trace: Option<String>,
    pub health: Option<Health>,
}

impl Node {
    /// `None` if there is no such connector.
    pub fn connect_status(&self, name: &str) -> Option<ConnectStatus> {
        let connector = match Connector::find(&self.configs.values(), name)? {
            Ok(connector) => connector,
            Err(halt) => {
                let trace = Some(halt.to_string());
                return Some(ConnectStatus { trace, ..ConnectStatus::of(FAILED, None) });
            }
        };
        let worker = connector.worker.clone().filter(|it| self.group_view().members.contains(it));
        let own =
            self.assignments().get(name).cloned().filter(|_| worker.as_ref() == Some(&self.me));
        let published = own.map(|assignment| assignment.into_status(&self.me));
        let published = published.or_else(|| Status::find(&self.statuses.values(), name)?.ok());
        let task = connector.has_task().then_some(UNASSIGNED);
        let status = match published.filter(|it| Some(&it.worker) == worker.as_ref()) {
            Some(published) => translate(&connector, published),
            None => ConnectStatus::of(UNASSIGNED, task),
        };
        let is_remote = worker.as_ref().is_some_and(|worker| *worker != self.me);
        let staleness =
            status.health.as_ref().filter(|_| is_remote).and_then(|it| self.staleness(it));
        let trace =
            [status.trace, staleness].into_iter().flatten().reduce(|a, b| format!("{a}\n{b}"));
        Some(ConnectStatus { worker_id: worker.map(|worker| worker.address), trace, ..status })
    }

    /// Why a status that another worker published may be out of date.
    fn staleness(&self, health: &Health) -> Option<String> {
        let is_old = now_millis() - health.at_millis > STATUS_AGE_MAX_MILLIS;
        let silence = is_old.then(|| "its worker has been silent".to_owned());
        let cause = self.group_view().last_error.or(silence)?;
        Some(format!("no word since {}: {cause}", time_text(health.at_millis)))
    }
}

impl ConnectStatus {
    fn of(connector: &'static str, task: Option<&'static str>) -> Self {
        Self { connector, task, worker_id: None, trace: None, health: None }
    }

    /// The task's state, or the connector's if it has no task.
    pub fn state(&self) -> &'static str {
        self.task.unwrap_or(self.connector)
    }
}

/// A task is not RUNNING until it has streamed, so whoever waits for that misses no change.
fn translate(connector: &Connector, published: Status) -> ConnectStatus {
    let running = |task, trace| ConnectStatus { trace, ..ConnectStatus::of(RUNNING, Some(task)) };
    let is_restarting =
        published.revision != connector.revision && connector.target == Target::Running;
    let status = match (published.target, &published.ending, &published.health) {
        (Target::Paused, ..) => ConnectStatus::of("PAUSED", Some("PAUSED")),
        (Target::Stopped, ..) => ConnectStatus::of("STOPPED", None),
        _ if is_restarting => ConnectStatus::of(RESTARTING, Some(RESTARTING)),
        (_, Some(Ending::Halted(halt)), _) => running(FAILED, Some(trace_of(halt))),
        (_, Some(Ending::Finished), _) => running(RUNNING, None),
        (_, None, Some(Health { state: Condition::Streaming, .. })) => running(RUNNING, None),
        (_, None, Some(Health { state, since_millis, cause: Some(cause), position, .. })) => {
            let trace = format!("{} since {}: {cause}", state.as_str(), time_text(*since_millis));
            running(if position.is_some() { RUNNING } else { UNASSIGNED }, Some(trace))
        }
        _ => running(UNASSIGNED, None),
    };
    ConnectStatus { health: published.health, ..status }
}

fn time_text(millis: i64) -> String {
    jiff::Timestamp::from_second(millis / 1000).unwrap_or_default().to_string()
}

fn trace_of(StoredHalt { code, cause, remedy }: &StoredHalt) -> String {
    format!("[{code}] {cause}. Remedy: {remedy}.")
}
