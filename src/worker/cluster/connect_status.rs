//! How a connector is doing, in Kafka Connect's terms, from what the two topics say.

use super::node::Node;
use super::records::{Connector, Ending, Record, Status, Target};
use crate::model::StoredHalt;
use crate::pipeline::{Condition, Health};
use crate::runtime::now_millis;

/// Three times as long as an idle connector goes without a new status.
const WORD_AGE_MAX_MILLIS: i64 = 90_000;

const UNASSIGNED: &str = "UNASSIGNED";
const RUNNING: &str = "RUNNING";
pub(crate) const RESTARTING: &str = "RESTARTING";
pub(crate) const FAILED: &str = "FAILED";

pub(crate) struct Standing {
    pub connector: &'static str,
    /// A connector is one task, unless it is stopped.
    pub task: Option<&'static str>,
    pub worker_id: Option<String>,
    pub trace: Option<String>,
    pub health: Option<Health>,
}

impl Node {
    /// `None` if there is no such connector.
    pub fn standing(&self, name: &str) -> Option<Standing> {
        let connector = match Connector::find(&self.configs.values(), name)? {
            Ok(connector) => connector,
            Err(halt) => {
                let trace = Some(halt.to_string());
                return Some(Standing { trace, ..Standing::of(FAILED, None) });
            }
        };
        let worker = connector.worker.clone().filter(|it| self.roll().members.contains(it));
        let own = self.duties().get(name).cloned().filter(|_| worker.as_ref() == Some(&self.me));
        let status = own.map(|duty| duty.into_status(&self.me));
        let status = status.or_else(|| Status::find(&self.statuses.values(), name)?.ok());
        let standing = match status.filter(|status| Some(&status.worker) == worker.as_ref()) {
            Some(status) => judge(&connector, status),
            None => Standing::of(UNASSIGNED, Some(UNASSIGNED).filter(|_| connector.has_task())),
        };
        let is_hearsay = worker.as_ref().is_some_and(|worker| *worker != self.me);
        let doubt = standing.health.as_ref().filter(|_| is_hearsay).and_then(|it| self.doubt(it));
        let trace =
            [standing.trace, doubt].into_iter().flatten().reduce(|a, b| format!("{a}\n{b}"));
        Some(Standing { worker_id: worker.map(|worker| worker.address), trace, ..standing })
    }

    /// Why what another worker has said may no longer hold.
    fn doubt(&self, health: &Health) -> Option<String> {
        let is_old = now_millis() - health.at_millis > WORD_AGE_MAX_MILLIS;
        let cause =
            self.roll().last_error.or(is_old.then(|| "its worker has been silent".to_owned()))?;
        Some(format!("no word since {}: {cause}", time_text(health.at_millis)))
    }
}

impl Connector {
    pub fn has_task(&self) -> bool {
        self.target != Target::Stopped
    }
}

impl Standing {
    fn of(connector: &'static str, task: Option<&'static str>) -> Self {
        Self { connector, task, worker_id: None, trace: None, health: None }
    }

    /// The one state that says most.
    pub fn state(&self) -> &'static str {
        self.task.unwrap_or(self.connector)
    }
}

/// A task is not RUNNING until it has streamed, so whoever waits for that misses no change.
fn judge(connector: &Connector, status: Status) -> Standing {
    let running = |task, trace| Standing { trace, ..Standing::of(RUNNING, Some(task)) };
    let is_restarting =
        status.revision != connector.revision && connector.target == Target::Running;
    let standing = match (status.target, &status.ending, &status.health) {
        (Target::Paused, ..) => Standing::of("PAUSED", Some("PAUSED")),
        (Target::Stopped, ..) => Standing::of("STOPPED", None),
        _ if is_restarting => Standing::of(RESTARTING, Some(RESTARTING)),
        (_, Some(Ending::Halted(halt)), _) => running(FAILED, Some(trace_of(halt))),
        (_, Some(Ending::Finished), _) => running(RUNNING, None),
        (_, None, Some(Health { state: Condition::Streaming, .. })) => running(RUNNING, None),
        (_, None, Some(Health { state, since_millis, cause: Some(cause), position, .. })) => {
            let trace = format!("{} since {}: {cause}", state.as_str(), time_text(*since_millis));
            running(if position.is_some() { RUNNING } else { UNASSIGNED }, Some(trace))
        }
        _ => running(UNASSIGNED, None),
    };
    Standing { health: status.health, ..standing }
}

fn time_text(millis: i64) -> String {
    jiff::Timestamp::from_second(millis / 1000).unwrap_or_default().to_string()
}

fn trace_of(StoredHalt { code, cause, remedy }: &StoredHalt) -> String {
    format!("[{code}] {cause}. Remedy: {remedy}.")
}
