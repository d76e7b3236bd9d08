//! The applier thread: feeds the engine its inputs and the time.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::batch_writer::BatchWriter;
use super::committer::{Committer, OpenTransaction};
use super::inbox::Message;
use super::intake::Intake;
use super::output::{Pending, PipelineOutput};
use super::overlap::Overlap;
use super::signals::SignalFeed;
use crate::config::{ConnectorConfig, SnapshotMode, UnchangedValues};
use crate::engine::{
    self, BackfillSettings, DeadlineSettings, Engine, HealSettings, Input, Pace, Recovered,
    Selection,
};
use crate::format::Encoder;
use crate::kafka::Cluster;
use crate::model::{Checkpoint, Discovery, Fault, Halt, Signal, TableName};
use crate::pipeline::Pipeline;
use crate::pipeline::heal::Healers;
use crate::pipeline::oversize::filter::OversizeFilter;
use crate::pipeline::schema_topic::SchemaTopic;
use crate::runtime::{Scale, Share, allocator, in_current_span};
use crate::source::{Running, Source, SourceEvent, database};

/// The longest wait between looks at the stop request and updates of the monitor.
const TICK: Duration = Duration::from_millis(200);
/// The same with nothing to do, as a worker has many such pipelines.
const IDLE_TICK: Duration = Duration::from_secs(1);
const BATCH_BYTES: usize = 6 << 20;
/// The room that is kept for a batch while there is nothing to do.
const IDLE_BATCH_BYTES: usize = 256 << 10;

pub(super) enum Ending {
    Stopped,
    /// The backfill was all that was asked for, and it is committed.
    Backfilled(Box<Checkpoint>),
}

/// The servers, connected and checked. Nothing has been created on any of them.
pub(super) struct Servers {
    pub source: Box<dyn Source>,
    pub encoder: Encoder,
    pub cluster: Cluster,
    pub schema_topic: SchemaTopic,
}

pub(super) struct Applier<'a> {
    pipeline: &'a Pipeline,
    engine: Engine,
    encoder: Encoder,
    overlap: Overlap,
    schema_topic: SchemaTopic,
    oversize: OversizeFilter,
    transaction_timeout: Duration,
    source: Running,
    share: Share,
    _signals: SignalFeed,
    sender: Sender<Message>,
    inbox: Receiver<Message>,
}

impl<'a> Applier<'a> {
    pub fn start(
        pipeline: &'a Pipeline,
        runtime: &Handle,
        servers: Servers,
        recovered: Recovered,
        discovery: Discovery,
        first_signal: Option<Signal>,
        transaction_timeout: Duration,
    ) -> Result<Self, Fault> {
        let (config, Servers { source, encoder, cluster, schema_topic }) =
            (&pipeline.config, servers);
        let (sender, inbox) = mpsc::channel();
        // Before the stream, as a signal may accept the change that it is about to bring.
        let signals =
            SignalFeed::start(&cluster, config, &recovered.checkpoint, sender.clone(), runtime)?;
        let accepted = recovered.tables.iter().map(|accepted| accepted.table.clone()).collect();
        let (to_inbox, monitor) = (sender.clone(), pipeline.monitor());
        let deliver = Arc::new(move |event| {
            // The monitor hears at once, however long the inbox is.
            match &event {
                SourceEvent::Probe(probe) => monitor.probed(probe.head),
                SourceEvent::Log(log) => return monitor.saw_log(*log),
                _ => {}
            }
            drop(to_inbox.send(Message::Source(event)));
        });
        let share = pipeline.memory.share();
        let mut source =
            source.start(&recovered.checkpoint, accepted, deliver, share.scale().clone())?;
        let events = &config.control_events;
        if let Some((action, pause)) =
            events.heartbeat_action.clone().zip(events.heartbeat_interval)
        {
            source.repeat(action, pause);
        }
        let position = database(config).position_text(&recovered.checkpoint).unwrap_or_default();
        pipeline.monitor.streaming(&recovered);
        pipeline.monitor.watch_spill(source.spill_area());
        let (place, tables) = (database(config).stream_place(config), recovered.state.tables.len());
        tracing::info!("streaming from {position}{place}, {tables} tables captured");
        let overlap = Overlap(recovered.checkpoint.partly_delivered);
        let oversize = OversizeFilter::new(config.clone(), cluster, pipeline.refusals.clone());
        for split in &recovered.checkpoint.split {
            tracing::info!("{} changes of {split} are in Kafka already", split.changes());
        }
        let settings = engine_settings(config, transaction_timeout, pipeline.expiries);
        let mut engine = Engine::new(settings, recovered, selection(config));
        // The discovery first, as signals name tables.
        engine.defer(Input::Discovery(discovery));
        first_signal.into_iter().for_each(|signal| engine.defer(Input::Request(signal)));
        Ok(Self {
            pipeline,
            engine,
            encoder,
            overlap,
            schema_topic,
            oversize,
            transaction_timeout,
            source,
            share,
            _signals: signals,
            sender,
            inbox,
        })
    }

    /// Sets `expiries` to what the next engine is to start with.
    pub fn run(mut self, writer: &mut BatchWriter, expiries: &mut u32) -> Result<Ending, Fault> {
        let ((to_committer, batches), (spares, from_committer)) =
            (mpsc::sync_channel(0), mpsc::channel());
        let (Pipeline { config, kafka, monitor, .. }, to_inbox) =
            (self.pipeline, self.sender.clone());
        let send_step =
            Arc::new(move |healer, step| drop(to_inbox.send(Message::Heal(healer, step))));
        let healers =
            Healers::new(config.clone(), kafka.clone(), monitor.healing_meter(), send_step);
        writer.sink.scale_queue(self.share.scale().clone());
        let committer = Committer {
            writer,
            intake: Intake::new(batches, spares),
            acknowledger: self.source.acknowledger(),
            inbox: self.sender,
            monitor: &self.pipeline.monitor,
            refusals: &self.pipeline.refusals,
            pace: Pace::new(self.transaction_timeout),
            open: OpenTransaction::default(),
        };
        let outcome = thread::scope(|scope| {
            let committer = thread::Builder::new()
                .name("committer".to_owned())
                .spawn_scoped(scope, in_current_span(|| committer.run()));
            let committer = committer.map_err(Halt::no_thread)?;
            let mut output = PipelineOutput {
                source: &mut self.source,
                database: database(&self.pipeline.config),
                encoder: self.encoder,
                oversize: self.oversize,
                overlap: self.overlap,
                schema_topic: self.schema_topic,
                healers,
                batches: to_committer,
                spares: from_committer,
                monitor: &self.pipeline.monitor,
                started: Instant::now(),
                is_backfilling: !self.engine.state().is_done(),
                pending: Pending::default(),
            };
            let outcome =
                feed(self.pipeline, &mut self.engine, &self.inbox, &mut output, &mut self.share);
            // Whatever ended the run, the whole transactions before it are delivered.
            let flushed = self.engine.flush(&mut output);
            drop(output);
            let (delivered, open_for) =
                committer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let has_expired = delivered.is_err() && open_for >= self.transaction_timeout;
            *expiries = self.engine.expiries().saturating_add(has_expired.into());
            delivered?;
            outcome.and_then(|ending| flushed.map(|()| ending))
        });
        if let Some(status) = self.engine.into_unstored_status(&writer.status) {
            writer.status = status;
        }
        outcome
    }
}

fn feed(
    pipeline: &Pipeline,
    engine: &mut Engine,
    inbox: &Receiver<Message>,
    output: &mut PipelineOutput<'_>,
    share: &mut Share,
) -> Result<Ending, Fault> {
    let Pipeline { config, stop, monitor, .. } = pipeline;
    let started = Instant::now();
    let (mut wake_at, mut tick_at) = (Duration::ZERO, Duration::ZERO);
    let mut heartbeat_at = config.control_events.heartbeat_interval.map(|_| Duration::ZERO);
    let mut signal_permits = Vec::new();
    fit(share.scale(), config, engine, output);
    engine.poll(Duration::ZERO, output)?;
    loop {
        match inbox.recv_timeout(wake_at.saturating_sub(started.elapsed())) {
            Ok(Message::Source(event)) => match event {
                SourceEvent::Stream(events, _permit) => events
                    .into_iter()
                    .try_for_each(|it| engine.handle(Input::Stream(it), output))
                    .map_err(|fault| match engine.open_commit() {
                        Some(commit) => output.source.locate(fault, commit),
                        None => fault,
                    })?,
                SourceEvent::Reply(reply) => engine.handle(Input::Reply(reply), output)?,
                SourceEvent::Probe(probe) => engine.handle(Input::Probe(probe), output)?,
                SourceEvent::Discovery(found) => engine.handle(Input::Discovery(found), output)?,
                SourceEvent::Log(_) => {}
                SourceEvent::Failed(fault) => return Err(fault),
            },
            Ok(Message::Signal(input, permit)) => {
                signal_permits.push(permit);
                engine.handle(input, output)?
            }
            Ok(Message::Heal(healer, step)) => engine.handle(Input::Heal(healer, step), output)?,
            Ok(Message::Flush) => engine.flush_records(output)?,
            Ok(Message::Committed) => engine.handle(Input::Committed, output)?,
            Ok(Message::Failed(fault)) => return Err(fault),
            Err(_) => {}
        }
        if !engine.has_deferred() {
            signal_permits.clear();
        }
        if engine.is_backfilled() {
            if std::mem::take(&mut output.is_backfilling) {
                tracing::info!("backfill complete");
            }
            if config.backfill.mode == SnapshotMode::InitialOnly
                && engine.checkpoint().split.is_empty()
            {
                // A flush may move the checkpoint, and the slot is dropped only if it is not past that.
                engine.flush(output)?;
                return Ok(Ending::Backfilled(engine.checkpoint().clone().into()));
            }
        }
        let now = started.elapsed();
        if share.review(now, engine.take_has_filled_batch()) {
            fit(share.scale(), config, engine, output);
        }
        if let Some(due) = heartbeat_at.as_mut().filter(|due| **due <= now) {
            *due = now + config.control_events.heartbeat_interval.unwrap_or_default();
            engine.handle(Input::Heartbeat, output)?;
        }
        if stop.is_stopped() {
            return Ok(Ending::Stopped);
        }
        if now >= tick_at {
            let idle_frontier = engine.idle_frontier();
            monitor.tick(idle_frontier);
            if idle_frontier.is_some() {
                output.shrink_to(IDLE_BATCH_BYTES);
            }
            allocator::collect_if_due();
            tick_at = now + if idle_frontier.is_some() { IDLE_TICK } else { TICK };
        }
        wake_at =
            engine.poll(now, output)?.into_iter().chain(heartbeat_at).fold(tick_at, Duration::min);
    }
}

/// Sizes batches and chunks to the pipeline's share of memory.
fn fit(
    scale: &Scale,
    config: &ConnectorConfig,
    engine: &mut Engine,
    output: &mut PipelineOutput<'_>,
) {
    let backfill = &config.backfill;
    let chunks_bytes = backfill.readers * backfill.pending_per_reader * backfill.chunk_bytes;
    engine.resize(scale.of(BATCH_BYTES), scale.of(chunks_bytes));
    if !scale.is_full() {
        output.shrink_to(scale.of(BATCH_BYTES));
        allocator::collect_if_due();
    }
}

fn selection(config: &Arc<ConnectorConfig>) -> Selection {
    fn of<T: 'static>(
        config: &Arc<ConnectorConfig>,
        ask: fn(&ConnectorConfig, &TableName) -> T,
    ) -> Box<dyn Fn(&TableName) -> T + Send> {
        let config = config.clone();
        Box::new(move |table| ask(&config, table))
    }
    Selection {
        captures: of(config, |config, table| config.tables.matches(table)),
        holds_events: of(config, ConnectorConfig::is_outbox),
        evolves: of(config, |config, table| config.healing.evolves(table)),
        deletes_dropped: of(config, |config, table| config.healing.deletes_dropped(table)),
        topic_of: of(config, ConnectorConfig::topic_of),
        columns: config.records.columns.clone(),
    }
}

fn engine_settings(config: &ConnectorConfig, timeout: Duration, expiries: u32) -> engine::Settings {
    let backfill = &config.backfill;
    engine::Settings {
        backfill: BackfillSettings {
            existing_rows: backfill.mode != SnapshotMode::NoData,
            whole_rows: config.unchanged_values == UnchangedValues::Reread,
            filters_by_values: config.filters_updates_by_values(),
            reads_by_page: config.may_read_by_page(),
            chunk_rows: backfill.chunk_rows,
            chunk_bytes: backfill.chunk_bytes,
            readers: backfill.readers,
            pending_per_reader: backfill.pending_per_reader,
            lag_bytes_max: backfill.lag_bytes_max,
            rows_per_second_max: backfill.rows_per_second_max,
            tracked_bytes_max: 16 << 20,
            reread_keys_max: 4096,
        },
        batch_bytes: BATCH_BYTES,
        deadline: DeadlineSettings {
            timeout,
            expiries,
            splits_transactions: config.oversize.splits_transactions,
            splits_keyless: backfill.keyless_at_least_once,
        },
        discovery_interval: config.discovery_interval,
        healing: config.healing.is_enabled.then_some(HealSettings {
            sweep_interval: config.healing.sweep_interval,
            fingerprint: config.healing.fingerprint,
            keeps_truncated: config.healing.keeps_truncated,
            watch_bytes: 8 << 20,
        }),
        type_rules: database(config),
        nulls_zero_dates: config.records.nulls_zero_dates(),
    }
}
