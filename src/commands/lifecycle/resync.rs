//! The `reset` command: after a [`Reset`], runs the connector until its topics equal its tables.

use std::thread;
use std::time::Duration;

use super::reset::Reset;
use crate::commands::status::status;
use crate::commands::verify::{Summary, repair_all};
use crate::config::{ConnectorConfig, KafkaConfig, SnapshotMode};
use crate::model::{Fault, Halt, HaltCode};
use crate::pipeline::Pipeline;
use crate::runtime::StopHandle;

const POLL_INTERVAL: Duration = Duration::from_millis(300);

pub(crate) struct Resync {
    config: ConnectorConfig,
    kafka: KafkaConfig,
    pub pipeline: Pipeline,
}

impl Resync {
    /// Changes nothing. The reset must be begun before the resync is run.
    pub fn plan(mut config: ConnectorConfig, kafka: KafkaConfig) -> Result<(Reset, Self), Fault> {
        // The stream must outlast the backfill, whatever the connector does otherwise.
        config.backfill.mode = SnapshotMode::Initial;
        let reset = Reset::plan(&config, &kafka)?;
        let pipeline = Pipeline::new(config.clone(), kafka.clone());
        Ok((reset, Self { config, kafka, pipeline }))
    }

    /// Gives `None` if the pipeline was stopped before the repair had ended.
    pub fn run(self) -> Result<Option<Summary>, Halt> {
        let Self { config, kafka, pipeline } = self;
        let stop = pipeline.stop_handle();
        let run = || match pipeline.run() {
            // A supervised instance that starts meanwhile takes over, and serves the repair as well.
            Err(halt) if halt.code() == HaltCode::Fenced => Ok(()),
            outcome => outcome.inspect_err(|_| stop.stop()),
        };
        let (ran, repaired, was_stopped) = thread::scope(|scope| {
            let running = scope.spawn(run);
            let repaired = repair(&config, &kafka, &stop);
            let was_stopped = stop.is_stopped();
            stop.stop();
            let ran = running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (ran, repaired, was_stopped)
        });
        if was_stopped || repaired.is_err() {
            tracing::warn!(
                "the reset is unfinished: start the connector, which goes on with the backfill, and run `rowferry verify --repair`"
            );
        }
        ran?;
        if was_stopped {
            return Ok(None);
        }
        let summary = repaired?;
        summary.to_string().lines().for_each(|line| tracing::info!("{line}"));
        tracing::info!("the reset is done: start the connector, unless it has started meanwhile");
        Ok(Some(summary))
    }
}

fn repair(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    stop: &StopHandle,
) -> Result<Summary, Halt> {
    while status(config, kafka)?.position.is_none() {
        stop.sleep(POLL_INTERVAL).map_err(Fault::into_halt)?;
    }
    repair_all(config, kafka, stop)
}
