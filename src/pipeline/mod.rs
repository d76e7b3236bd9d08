//! One connector at work: start-up order, retries and halts.
//!
//! ```text
//! source threads ──▶ inbox ──▶ applier (engine, encoder) ──▶ committer (Kafka) ─┐
//!        ▲             ▲                                                        │
//!        └─────────────┴──────────── acknowledge what is committed ◀────────────┘
//! ```
//!
//! There is one way to recover, whatever the fault: drop everything, wait, and start again from
//! what is stored. So the path that follows a crash is the path that runs every day.

pub(crate) mod advice;
mod heal;
mod lease;
mod monitor;
mod oversize;
mod run;
mod schema_topic;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use advice::protect;
pub(crate) use lease::Lease;
pub(crate) use monitor::{
    BackfillPhase, Concerns, Condition, Equality, Health, LostTopic, Monitor, Problem, Severity,
    Symptoms, TableBackfill, TableList, TableQuery, TableStatus, TopicState, Totals, Uncaptured,
    table_statuses, topic_states,
};
pub(crate) use run::batch_writer::BatchWriter;
pub(crate) use run::start::check_first_start;

use crate::config::{ConnectorConfig, KafkaConfig, SnapshotMode, add_client_flags};
use crate::model::{CheckpointStore, Fault, Halt, HaltCode, Runner, SnapshotStore};
use crate::runtime::{MemoryBudget, StopHandle, query_runtime};
use monitor::last_error::LastErrorWriter;
use oversize::refusals::Refusals;
use run::batch_writer::Stores;

/// A fault that returns within this time of a start has not passed.
const STEADY_AFTER: Duration = Duration::from_secs(30);

/// Copies one database into Kafka.
///
/// ```no_run
/// use rowferry::{ConnectorConfig, KafkaConfig, Pipeline};
///
/// let config = ConnectorConfig::from_file("connectors/postgres-avro.json")?;
/// Pipeline::new(config, KafkaConfig::new("localhost:9092")).run()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Pipeline {
    config: Arc<ConnectorConfig>,
    kafka: KafkaConfig,
    outside_stores: Option<Stores>,
    stop: StopHandle,
    monitor: Monitor,
    /// Names this instance in the state topic.
    token: String,
    lease: Option<Lease>,
    memory: MemoryBudget,
    is_owner: bool,
    has_streamed: bool,
    /// Under `snapshot.mode=always`, until the request to read every table has committed.
    owes_backfill: bool,
    refusals: Refusals,
    /// The Kafka transactions that have run out of time lately.
    expiries: u32,
}

/// What one try leaves behind for the decision on the next.
#[derive(Default)]
struct Attempt {
    writer: Option<BatchWriter>,
    streaming_since: Option<Instant>,
}

impl Pipeline {
    /// A pipeline that keeps its progress in its state topic, and so delivers exactly once.
    pub fn new(mut config: ConnectorConfig, kafka: KafkaConfig) -> Self {
        if config.invocation.runner != Runner::Worker && config.invocation.options.is_empty() {
            add_client_flags(&mut config.invocation, kafka.entries());
        }
        Self {
            monitor: Monitor::new(&config),
            owes_backfill: config.backfill.mode == SnapshotMode::Always,
            config: Arc::new(config),
            kafka,
            outside_stores: None,
            stop: StopHandle::default(),
            token: uuid::Uuid::new_v4().to_string(),
            lease: None,
            memory: MemoryBudget::default(),
            is_owner: false,
            has_streamed: false,
            refusals: Refusals::default(),
            expiries: 0,
        }
    }

    /// Keeps progress in these stores instead, and gives up exactly-once: they are written after
    /// Kafka has committed, so a crash in between repeats records.
    #[must_use]
    pub fn at_least_once(
        mut self,
        snapshots: impl SnapshotStore + 'static,
        checkpoints: impl CheckpointStore + 'static,
    ) -> Self {
        self.outside_stores = Some(Stores::new(snapshots, checkpoints));
        Arc::make_mut(&mut self.config).invocation.runner = Runner::ProcessWithStores;
        self.monitor.reconfigure(&self.config);
        self
    }

    /// Has a pipeline that is [`at_least_once`](Self::at_least_once) start afresh when it is next
    /// run: it replaces its slot, and sends every row again. Call it once, and not at each start.
    ///
    /// # Errors
    ///
    /// A [`Halt`], if the checkpoint cannot be written, or the pipeline has no stores of its own.
    pub fn reset_stores(&self) -> Result<(), Halt> {
        let Some(stores) = &self.outside_stores else {
            let remedy = self.config.invocation.word("start afresh with `rowferry reset FILE`");
            return Err(Halt::bad_config("the pipeline keeps its progress in Kafka", remedy));
        };
        stores.reset().map_err(Fault::into_halt)
    }

    /// A handle that makes [`run`](Self::run) return.
    pub fn stop_handle(&self) -> StopHandle {
        self.stop.clone()
    }

    pub(crate) fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    pub(crate) fn stopped_by(self, stop: StopHandle) -> Self {
        Self { stop, ..self }
    }

    /// Reports to a monitor that outlasts this run.
    pub(crate) fn watched_by(self, monitor: Monitor) -> Self {
        monitor.reconfigure(&self.config);
        Self { monitor, ..self }
    }

    /// Keeps its buffers within a share of `memory`.
    pub(crate) fn within(self, memory: MemoryBudget) -> Self {
        Self { memory, ..self }
    }

    /// Runs until it is stopped, or with `snapshot.mode=initial_only` until the backfill is done.
    /// Retriable faults are retried, and logged through `tracing`.
    ///
    /// It blocks, so from async code call it on a thread of its own.
    ///
    /// # Errors
    ///
    /// A [`Halt`], when going on could lose or corrupt data.
    pub fn run(mut self) -> Result<(), Halt> {
        self.monitor.adopt_thread();
        self.monitor.locate_state(&self.kafka);
        self.monitor.starting();
        let outcome = self.run_with_retries();
        let outcome = outcome.map_err(|halt| self.config.invocation.word_halt(&halt));
        match &outcome {
            Ok(()) => self.monitor.stopped(None),
            Err(halt) => self.monitor.halted(halt),
        }
        outcome
    }

    fn run_with_retries(&mut self) -> Result<(), Halt> {
        let runtime = query_runtime()?;
        // A worker asks for each connector's health by itself.
        let _health_poller =
            self.lease.is_none().then(|| self.monitor.poll_health()).transpose()?;
        let mut retry = self.config.retry.clone();
        let mut last_error_writer = LastErrorWriter::new(self.config.clone(), self.kafka.clone());
        loop {
            let mut attempt = Attempt::default();
            let Err(fault) = self.start_and_stream(runtime.handle(), &mut attempt) else {
                return Ok(());
            };
            let fault = fault.retried_if_out_of_files();
            self.has_streamed |= attempt.streaming_since.is_some();
            match attempt.streaming_since {
                Some(since) if since.elapsed() >= STEADY_AFTER => {
                    retry.reset();
                    last_error_writer.recovered();
                }
                Some(_) => retry.reconnected(),
                None => {}
            }
            if self.refusals.take_new() {
                tracing::info!("Kafka refused a batch as too large; starting again");
                if let Some(bytes) = self.refusals.batch_bytes() {
                    let producer = &mut Arc::make_mut(&mut self.config).producer_overrides.producer;
                    producer.insert("batch.size", bytes.to_string());
                }
                if self.stop.is_stopped() {
                    return Ok(());
                }
                continue;
            }
            let mut delay = match retry.after(&fault) {
                Ok(delay) => delay,
                Err(Fault::Halt(halt)) => {
                    if let Some(writer) = attempt.writer.filter(|_| halt.code() != HaltCode::Fenced)
                    {
                        self.monitor.saw_status(&writer.status);
                        writer.record_halt(&halt);
                    } else if halt.code() != HaltCode::Fenced {
                        last_error_writer.halted(&halt);
                    }
                    return Err(halt);
                }
                Err(_) => return Ok(()),
            };
            if let Fault::Reconnect { cause, without } = &fault {
                tracing::info!("{cause}");
                if let Some(feature) = *without {
                    Arc::make_mut(&mut self.config).database.disable(feature);
                }
                self.monitor.starting();
                continue;
            }
            self.monitor.retrying(&fault);
            drop(attempt);
            if self.is_owner && matches!(fault, Fault::ProducerLost(_)) {
                delay = delay.max(run::start::SUCCESSOR_GRACE);
            }
            // A producer that was fenced must not overwrite its successor's status.
            if !matches!(fault, Fault::ProducerLost(_)) {
                last_error_writer.retrying(&fault, self.monitor.position());
            }
            tracing::warn!("{fault}; retrying in {delay:.1?}");
            if self.stop.sleep(delay).is_err() {
                return Ok(());
            }
        }
    }
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pipeline").field("name", &self.config.name).finish_non_exhaustive()
    }
}
