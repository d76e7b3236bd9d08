//! The `reset` command: after a [`Reset`], has the connector run until its topics equal its tables.

use std::thread;
use std::time::Duration;

use super::reset::Reset;
use crate::commands::session::{Confirmation, Outcome, Session, Supervisor};
use crate::commands::status::status;
use crate::commands::summary::Summary;
use crate::commands::verify::repair_all;
use crate::compare::Meter;
use crate::config::{ConnectorConfig, KafkaConfig, SnapshotMode};
use crate::model::{Fault, Halt, HaltCode};
use crate::pipeline::Pipeline;
use crate::runtime::StopHandle;

const POLL_INTERVAL: Duration = Duration::from_millis(300);

struct Resync<'a> {
    config: ConnectorConfig,
    kafka: &'a KafkaConfig,
    stop: &'a StopHandle,
    meter: &'a Meter,
}

pub(in crate::commands) fn reset(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    confirmation: Confirmation,
    session: &Session<'_>,
) -> Result<Outcome, Halt> {
    let Session { supervisor, stop, meter, .. } = session;
    // The stream must outlast the backfill, whatever the connector does otherwise.
    let ends_early = config.backfill.mode == SnapshotMode::InitialOnly;
    let mut resync = Resync { config: config.clone(), kafka, stop, meter };
    resync.config.backfill.mode = SnapshotMode::Initial;
    let reset = Reset::plan(&resync.config, kafka).map_err(Fault::into_halt)?;
    let first_step = match supervisor {
        Some(_) => Some("have the worker stop the connector, and start it afresh"),
        None => {
            reset.is_running.then_some("shut out the instance that is running, which then halts")
        }
    };
    let steps = first_step.map(str::to_owned).into_iter().chain(reset.steps.clone());
    confirmation.check(&Vec::from_iter(steps), session)?;
    stop.sleep(Duration::ZERO).map_err(|_| {
        Halt::bad_config("it was stopped before it changed anything", "run the command again")
    })?;

    let standing = supervisor.and_then(|it| it.standing());
    let was_held = standing.is_some_and(|it| matches!(it.state, "PAUSED" | "STOPPED"));
    supervisor.iter().try_for_each(|it| it.stop())?;
    let summary = match (reset.begin(), supervisor) {
        (Ok(()), Some(supervisor)) if !ends_early => resync.run(|| resync.watch(*supervisor))?,
        (begun, _) => {
            // A reset that has failed is no reason to end a pause.
            let starter = supervisor.filter(|_| begun.is_ok() || !was_held);
            let summary = begun.map_err(Fault::into_halt).and_then(|()| resync.run_here(session));
            let started = starter.map_or(Ok(()), Supervisor::start);
            summary.and_then(|summary| started.map(|()| summary))?
        }
    };
    let Some(summary) = summary else { return Ok(Outcome::Done) };
    summary.to_string().lines().for_each(|line| tracing::info!("{}", config.invocation.word(line)));
    supervisor.iter().try_for_each(|it| it.verified(&summary, true))?;
    if !summary.is_clean() {
        tracing::warn!("not every topic equals its table, as the lines above say");
    }
    match supervisor {
        Some(_) => tracing::info!("the reset is done"),
        None => tracing::info!(
            "the reset is done: start the connector, unless it has started meanwhile"
        ),
    }
    Ok(Outcome::of(summary.is_clean()))
}

impl Resync<'_> {
    fn run_here(&self, session: &Session<'_>) -> Result<Option<Summary>, Halt> {
        let pipeline = Pipeline::new(self.config.clone(), self.kafka.clone());
        let (monitor, mut outcome) = (pipeline.monitor(), Ok(None));
        let mut pipeline = Some(pipeline.stopped_by(self.stop.clone()));
        session.terminal.follow(monitor, &mut || {
            outcome = self.run(|| pipeline.take().map_or(Ok(()), Pipeline::run));
        });
        outcome
    }

    /// Has the worker run the connector, and returns at the stop or at its halt.
    fn watch(&self, supervisor: &dyn Supervisor) -> Result<(), Halt> {
        supervisor.start()?;
        while self.stop.sleep(POLL_INTERVAL).is_ok() {
            supervisor.halt().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Repairs beside `connector`. Gives `None` if it was stopped before the repair had ended.
    fn run(
        &self,
        connector: impl FnOnce() -> Result<(), Halt> + Send,
    ) -> Result<Option<Summary>, Halt> {
        let stop = self.stop;
        let run = || match connector() {
            // A supervised instance that starts meanwhile takes over, and serves the repair as well.
            Err(halt) if halt.code() == HaltCode::Fenced => Ok(()),
            outcome => outcome.inspect_err(|_| stop.stop()),
        };
        let (ran, repaired, was_stopped) = thread::scope(|scope| {
            let running = scope.spawn(run);
            let repaired = self.repair();
            let was_stopped = stop.is_stopped();
            stop.stop();
            let ran = running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (ran, repaired, was_stopped)
        });
        if was_stopped || repaired.is_err() {
            let warning = "the reset is unfinished: once the connector has run to the end of its \
                           backfill, run `rowferry verify FILE --repair`";
            tracing::warn!("{}", self.config.invocation.word(warning));
        }
        ran?;
        if was_stopped { Ok(None) } else { repaired.map(Some) }
    }

    fn repair(&self) -> Result<Summary, Halt> {
        self.meter.begin("backfilling", 0);
        while status(&self.config, self.kafka, None)?.position.is_none() {
            self.stop.sleep(POLL_INTERVAL).map_err(Fault::into_halt)?;
        }
        repair_all(&self.config, self.kafka, self.stop, self.meter)
    }
}
