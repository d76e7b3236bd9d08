//! `reset`: replaces the slot, and runs the connector until its topics equal its tables again.

use std::thread;
use std::time::Duration;

use super::console::Console;
use super::lifecycle::ConfirmedOptions;
use super::{Failure, progress, read_connector, shutdown};
use crate::commands;
use crate::commands::Reset;
use crate::config::{ConnectorConfig, KafkaConfig, SnapshotMode};
use crate::model::{Fault, Halt, HaltCode};
use crate::pipeline::Pipeline;
use crate::runtime::StopHandle;

pub(super) fn reset(confirmed: &ConfirmedOptions, console: &Console) -> Result<(), Failure> {
    let (mut connector, kafka) =
        (read_connector(&confirmed.options.file)?, confirmed.options.kafka.to_config()?);
    // The stream must outlast the backfill, whatever the connector does otherwise.
    connector.backfill.mode = SnapshotMode::Initial;
    let reset = Reset::plan(&connector, &kafka).map_err(Fault::into_halt)?;
    confirmed.confirm(&reset.steps)?;
    reset.begin().map_err(Fault::into_halt)?;

    let pipeline = Pipeline::new(connector.clone(), kafka.clone());
    let (stop, monitor) = (pipeline.stop_handle(), pipeline.monitor());
    shutdown::stop_on_signal(stop.clone())?;
    let run = || {
        // A supervised instance that starts meanwhile takes over, and serves the repair as well.
        let outcome = pipeline
            .run()
            .or_else(|halt| if halt.code() == HaltCode::Fenced { Ok(()) } else { Err(halt) });
        outcome.inspect_err(|_| stop.stop())
    };
    let (ran, repaired, was_stopped) = progress::show_during(
        console,
        move || monitor.progress(),
        || {
            thread::scope(|scope| {
                let running = scope.spawn(run);
                let repaired = repair(&connector, &kafka, &stop);
                let was_stopped = stop.is_stopped();
                stop.stop();
                (
                    running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                    repaired,
                    was_stopped,
                )
            })
        },
    );
    if was_stopped || repaired.is_err() {
        tracing::warn!(
            "the reset is unfinished: start the connector, which goes on with the backfill, and run `rowferry verify --repair`"
        );
        ran?;
        return if was_stopped { Ok(()) } else { Ok(repaired.map(drop)?) };
    }
    ran?;
    let summary = repaired?;
    summary.to_string().lines().for_each(|line| tracing::info!("{line}"));
    tracing::info!("the reset is done: start the connector, unless it has started meanwhile");
    if summary.is_clean() { Ok(()) } else { Err(Failure::Found) }
}

fn repair(
    connector: &ConnectorConfig,
    kafka: &KafkaConfig,
    stop: &StopHandle,
) -> Result<commands::Summary, Halt> {
    while commands::status(connector, kafka)?.position.is_none() {
        stop.sleep(Duration::from_millis(300)).map_err(Fault::into_halt)?;
    }
    commands::repair_all(connector, kafka, stop)
}
