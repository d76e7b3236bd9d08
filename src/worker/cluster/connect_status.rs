//! How a connector is doing, in Kafka Connect's terms, from the config and status topics.

use super::node::Node;
use super::records::{Connector, Ending, Record, Status, Target, Verification};
use crate::model::StoredHalt;
use crate::pipeline::{Condition, Equality, Health, Problem};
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
    /// What its health says, and what only the cluster can tell.
    pub attention: Vec<Problem>,
}

impl Node {
    /// `None` if there is no such connector.
    pub fn connect_status(&self, name: &str) -> Option<ConnectStatus> {
        let connector = match Connector::find(&self.configs.values(), name)? {
            Ok(connector) => connector,
            Err(halt) => {
                let (trace, attention) =
                    (Some(halt.to_string()), vec![Problem::halted(&(&halt).into())]);
                return Some(ConnectStatus { trace, attention, ..ConnectStatus::of(FAILED, None) });
            }
        };
        let worker = connector.worker.clone().filter(|it| self.group_view().members.contains(it));
        let own =
            self.assignments().get(name).cloned().filter(|_| worker.as_ref() == Some(&self.me));
        let published = own.map(|assignment| assignment.into_status(&self.me));
        let published = published.or_else(|| Status::find(&self.statuses.values(), name)?.ok());
        let task = connector.has_task().then_some(UNASSIGNED);
        let mut status = match published.filter(|it| Some(&it.worker) == worker.as_ref()) {
            Some(published) => translate(&connector, published),
            None => ConnectStatus {
                attention: vec![Problem::unassigned()],
                ..ConnectStatus::of(UNASSIGNED, task)
            },
        };
        let is_remote = worker.as_ref().is_some_and(|worker| *worker != self.me);
        if let Some(health) = status.health.as_ref().filter(|_| is_remote)
            && let Some(cause) = self.staleness(health)
        {
            let staleness = format!("no word since {}: {cause}", time_text(health.at_millis));
            let earlier = status.trace.map(|trace| trace + "\n").unwrap_or_default();
            status.trace = Some(earlier + &staleness);
            status.attention.insert(0, Problem::silent(&cause, health.at_millis));
        }
        status.attention.extend(self.differences(name, status.health.as_ref()));
        status.health.iter_mut().for_each(|health| health.attention.clone_from(&status.attention));
        Some(ConnectStatus { worker_id: worker.map(|worker| worker.address), ..status })
    }

    /// Why a status that another worker published may be out of date.
    fn staleness(&self, health: &Health) -> Option<String> {
        let is_old = now_millis() - health.at_millis > STATUS_AGE_MAX_MILLIS;
        let silence = is_old.then(|| "its worker has been silent".to_owned());
        self.group_view().last_error.or(silence)
    }

    /// What verifications have found, unless the connector has since dealt with it or calls it drift.
    fn differences(&self, name: &str, health: Option<&Health>) -> Vec<Problem> {
        let last = Verification::find(&self.statuses.values(), name).and_then(Result::ok);
        let (mut differing, remedies) =
            last.map(|last| (last.differing, last.remedies)).unwrap_or_default();
        for topic in health.iter().flat_map(|health| &health.healing.tables) {
            let is_over = |&found_at| topic.equal_at_millis > Some(found_at);
            if topic.state == Equality::Drifted || differing.get(&topic.table).is_some_and(is_over)
            {
                differing.remove(&topic.table);
            }
        }
        let tables = differing.keys().map(|it| (it.as_str(), remedies.get(it).map(String::as_str)));
        let problems = Problem::differing(tables).into_iter();
        problems.map(|it| it.reworded(|text| self.config.invocation(name).word(text))).collect()
    }
}

impl ConnectStatus {
    fn of(connector: &'static str, task: Option<&'static str>) -> Self {
        Self { connector, task, worker_id: None, trace: None, health: None, attention: Vec::new() }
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
    let mut attention =
        published.health.as_ref().map(|it| it.attention.clone()).unwrap_or_default();
    // One whose settings cannot be read has no health to tell of that.
    if let Some(Ending::Halted(halt)) = published.ending.as_ref().filter(|_| !is_restarting)
        && !attention.iter().any(|problem| problem.code.as_ref() == Some(&halt.code))
    {
        attention.insert(0, Problem::halted(halt));
    }
    ConnectStatus { health: published.health, attention, ..status }
}

fn time_text(millis: i64) -> String {
    jiff::Timestamp::from_second(millis / 1000).unwrap_or_default().to_string()
}

fn trace_of(StoredHalt { code, cause, remedy }: &StoredHalt) -> String {
    format!("[{code}] {cause}. Remedy: {remedy}.")
}
