//! One revision of one connector, on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::node::{Assignment, Node};
use super::records::{Connector, Ending, Record, Status, Target};
use crate::config::{conceal, mask_keys_in};
use crate::model::{Fault, Halt, StoredHalt};
use crate::pipeline::{Condition, Lease, Monitor, Pipeline};
use crate::runtime::{StopHandle, spawn};

/// A run that takes longer to stop is left behind. The next one fences it.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// A start that takes longer no longer keeps another from beginning.
const START_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Run {
    task: Arc<Task>,
    started_at: Instant,
    stopping_since: Option<Instant>,
}

/// What a run shares with its thread.
struct Task {
    node: Arc<Node>,
    name: String,
    connector: Connector,
    /// The halt that was last published, by whichever worker.
    last_halt: Option<StoredHalt>,
    stop: StopHandle,
    has_ended: AtomicBool,
}

impl Run {
    pub fn start(node: &Arc<Node>, name: &str, connector: &Connector) -> Self {
        let (revision, target) = (connector.revision.clone(), connector.target);
        // Before the assignment is there to be published in its place.
        let published = Status::find(&node.statuses.values(), name).and_then(Result::ok);
        let last_halt = published.and_then(|status| status.health?.halt);
        let mut assignments = node.assignments();
        let monitor = assignments.remove(name).and_then(|assignment| assignment.monitor);
        assignments.insert(name.into(), Assignment { revision, target, ending: None, monitor });
        drop(assignments);

        let (node, name, connector) = (node.clone(), name.to_owned(), connector.clone());
        let (stop, has_ended) = Default::default();
        let task = Arc::new(Task { node, name, connector, last_halt, stop, has_ended });
        let own = task.clone();
        let work = move || {
            // At error level, so that no log filter drops the name.
            let _span = tracing::error_span!("connector", name = own.name).entered();
            own.record_outcome(catch_panic(|| own.run()));
            own.has_ended.store(true, Ordering::SeqCst);
            own.node.wakeups.supervisor.notify();
        };
        if let Err(error) = spawn("connector", work) {
            task.record_outcome(Err(Halt::no_thread(error)));
            task.has_ended.store(true, Ordering::SeqCst);
        }
        Self { task, started_at: Instant::now(), stopping_since: None }
    }

    /// Whether it is of `connector`'s current revision, be it running, halted or finished.
    pub fn is_current(&self, connector: &Connector) -> bool {
        self.task.connector.revision == connector.revision && !self.task.stop.is_stopped()
    }

    pub fn is_starting(&self) -> bool {
        let has_begun = |assignment: &mut Assignment| {
            let state = assignment.monitor.as_ref().map(|monitor| monitor.progress().state);
            !matches!(state, None | Some(Condition::Stopped | Condition::Starting))
        };
        self.started_at.elapsed() < START_PATIENCE
            && !self.has_ended()
            && self.task.with_assignment(has_begun) == Some(false)
    }

    /// Asks it to stop. True once it has, or is no longer waited for.
    pub fn try_stop(&mut self) -> bool {
        self.task.stop.stop();
        let waited = self.stopping_since.get_or_insert_with(Instant::now).elapsed();
        self.has_ended() || waited >= STOP_TIMEOUT
    }

    pub fn has_ended(&self) -> bool {
        self.task.has_ended.load(Ordering::SeqCst)
    }
}

impl Task {
    fn run(self: &Arc<Self>) -> Result<(), Halt> {
        let settings = &self.connector.settings;
        let (config, kafka) = self.node.config.connector(settings).map_err(|error| {
            let cause = mask_keys_in(&error.errors().join("; "), settings);
            Halt::bad_config(cause, "correct the connector's config")
        })?;
        let mut earlier_halt = None;
        let adopt = |assignment: &mut Assignment| {
            earlier_halt = self.last_halt.clone().filter(|_| assignment.monitor.is_none());
            assignment.monitor.get_or_insert_with(|| Monitor::new(&config)).clone()
        };
        let Some(monitor) = self.with_assignment(adopt) else { return Ok(()) };
        monitor.reconfigure(&config);
        if self.connector.target != Target::Running {
            monitor.locate_state(&kafka);
            monitor.stopped(earlier_halt);
            return Ok(());
        }
        for warning in config.warnings() {
            tracing::warn!("{}", mask_keys_in(warning, settings));
        }
        let task = self.clone();
        let lease = Lease {
            peers: serde_json::json!([self.node.me.group, self.name]).to_string(),
            is_held: Box::new(move || task.is_wanted()),
        };
        let pipeline =
            Pipeline::new(config, kafka).watched_by(monitor).within(self.node.memory.clone());
        pipeline.leased(lease, self.stop.clone()).run()
    }

    fn is_wanted(&self) -> Result<bool, Fault> {
        self.node.configs.catch_up()?;
        let now = Connector::find(&self.node.configs.values(), &self.name).and_then(Result::ok);
        Ok(now.is_some_and(|now| {
            now.revision == self.connector.revision && now.worker.as_ref() == Some(&self.node.me)
        }))
    }

    fn record_outcome(&self, outcome: Result<(), Halt>) {
        let outcome = outcome.map_err(|it| self.node.config.invocation(&self.name).word_halt(&it));
        let ending = match &outcome {
            Err(halt) if self.stop.is_stopped() => return tracing::info!("while stopping: {halt}"),
            Ok(()) if self.stop.is_stopped() || self.connector.target != Target::Running => None,
            Ok(()) => Some(Ending::Finished),
            Err(halt) => {
                tracing::error!(code = halt.code().as_str(), "{halt}");
                Some(Ending::Halted(conceal_halt(halt)))
            }
        };
        let monitor = self.with_assignment(|assignment| {
            assignment.ending = ending;
            assignment.monitor.clone()
        });
        // A pipeline has reported its own halt, but neither a panic nor bad settings.
        if let (Err(halt), Some(monitor)) = (&outcome, monitor.flatten())
            && monitor.progress().halt != Some(conceal_halt(halt))
        {
            monitor.halted(halt);
        }
        self.node.wakeups.publisher.notify();
    }

    /// Does nothing once the assignment has ended, or passed to a later run.
    fn with_assignment<T>(&self, change: impl FnOnce(&mut Assignment) -> T) -> Option<T> {
        let mut assignments = self.node.assignments();
        assignments.get_mut(&self.name).filter(|_| !self.stop.is_stopped()).map(change)
    }
}

/// Turns a panic into a halt, without the panic's message, which could quote a row.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T, Halt>) -> Result<T, Halt> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Halt::internal("rowferry panicked")))
}

/// Hides values that came from config providers, as they may be secrets.
pub(crate) fn conceal_halt(halt: &Halt) -> StoredHalt {
    let (cause, remedy) = (conceal(halt.cause()).into(), conceal(halt.remedy()).into());
    StoredHalt { cause, remedy, ..halt.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_a_halt_that_quotes_nothing() {
        let halt = catch_panic::<()>(|| panic!("a row")).unwrap_err();
        assert_eq!(
            (halt.code(), halt.cause()),
            (crate::model::HaltCode::Internal, "rowferry panicked")
        );
    }
}
