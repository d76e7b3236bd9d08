//! A pipeline's health and counters, for the page, the metrics and the progress bars.
//!
//! The pipeline reports once for each commit, probe or fault, and never for a row.

mod alarm;
mod backfills;
mod healing;
mod health;
pub(crate) mod last_error;
mod liveness;
mod reports;
mod retention_poller;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use prometheus_client::metrics::histogram::Histogram;

pub(crate) use healing::{Equality, TopicState, topic_states};
pub(crate) use health::{Condition, Health, TableBackfill};
pub(crate) use tables::{BackfillPhase, TableStatus, Uncaptured, table_statuses};

use crate::compare::Meter;
use crate::config::{ConnectorConfig, KafkaConfig, conceal};
use crate::kafka::Cluster;
use crate::model::{Altered, Checkpoint, Fault, Halt, HaltCode, LogUse, StoredHalt};
use crate::runtime::{StopHandle, Waits, lock, now_millis, spawn};
use crate::source::{LogReport, SpillArea, database};
use alarm::Alarm;
use backfills::Backfills;
use healing::HealingHealth;
use health::{BackfillHealth, Concerns, TABLES_MAX};
use liveness::{Blocked, Liveness, Phase};
use retention_poller::RetentionPoller;

const COMMIT_BUCKETS_SECONDS: [f64; 12] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0];

/// Clones share one record, which may outlast many runs of a connector.
#[derive(Clone)]
pub(crate) struct Monitor {
    record: Arc<Mutex<Record>>,
    waits: Waits,
}

struct Record {
    config: Arc<ConnectorConfig>,
    kafka: Option<KafkaConfig>,
    liveness: Liveness,
    totals: Totals,
    halt: Option<Halt>,
    /// As the database writes it.
    checkpoint: Checkpoint,
    log: LogUse,
    spill: Option<SpillArea>,
    poller: RetentionPoller,
    alarm: Alarm,
    /// It was only to backfill, so it needs no more log.
    is_finished: bool,
    last_commit: Option<Duration>,
    backfills: Backfills,
    backfill_moved_at: i64,
    concerns: Concerns,
    healing: healing::Committed,
    meter: Meter,
}

/// What a batch holds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub streamed_rows: u64,
    pub backfilled_rows: u64,
    /// Sent again or deleted, to mend a topic.
    pub healed_rows: u64,
    pub records: u64,
    /// Of keys and values, before compression.
    pub bytes: u64,
    pub altered: Altered,
    pub split_transactions: u64,
    pub dead_letters: u64,
}

/// What has happened since the monitor was made.
#[derive(Clone, Debug)]
pub(crate) struct Totals {
    pub committed: Counts,
    pub commit_seconds: Histogram,
    pub retries: u64,
    /// By code.
    pub halts: BTreeMap<&'static str, u64>,
}

impl Monitor {
    pub fn new(config: &ConnectorConfig) -> Self {
        let mut record = Record {
            config: Arc::new(config.clone()),
            kafka: None,
            liveness: Liveness::default(),
            totals: Totals {
                committed: Counts::default(),
                commit_seconds: Histogram::new(COMMIT_BUCKETS_SECONDS),
                retries: 0,
                halts: BTreeMap::new(),
            },
            halt: None,
            checkpoint: Checkpoint::default(),
            log: LogUse::default(),
            spill: None,
            poller: RetentionPoller::default(),
            alarm: Alarm::default(),
            is_finished: false,
            last_commit: None,
            backfills: Backfills::default(),
            backfill_moved_at: 0,
            concerns: Concerns::default(),
            healing: healing::Committed::default(),
            meter: Meter::default(),
        };
        record.liveness.enter(Phase::Stopped, now_millis());
        Self { record: Arc::new(Mutex::new(record)), waits: Waits::default() }
    }

    pub fn reconfigure(&self, config: &ConnectorConfig) {
        let mut record = self.lock();
        (record.config, record.poller.is_refused) = (Arc::new(config.clone()), false);
    }

    /// Says where the connector's state is, for when no run has told its position.
    pub fn locate_state(&self, kafka: &KafkaConfig) {
        self.lock().kafka = Some(kafka.clone());
    }

    pub fn name(&self) -> String {
        self.lock().config.name.clone()
    }

    /// `text`, with its commands worded for the way that the connector is run.
    pub fn word(&self, text: &str) -> String {
        self.lock().config.invocation.word(text)
    }

    pub fn totals(&self) -> Totals {
        self.lock().totals.clone()
    }

    /// Never waits for a server. If the pipeline has not looked at the log lately, that is done in
    /// the background, for a later call to tell.
    pub fn health(&self) -> Health {
        let monitor = self.clone();
        let mut record = self.lock();
        // Once another instance has taken over, our position says nothing of the log.
        if record.halt.as_ref().is_some_and(|halt| halt.code() == HaltCode::Fenced) {
            (record.log, record.liveness.head) = Default::default();
        } else {
            let Record { poller, config, .. } = &mut *record;
            poller.poll_if_due(config, now_millis(), move |log, stop| {
                monitor.recall_position(stop);
                monitor.polled(log);
            });
        }
        drop(record);
        self.progress()
    }

    /// The health as far as it is known, with no look at the log.
    pub fn progress(&self) -> Health {
        let (now, record) = (now_millis(), &mut *self.lock());
        let verdict = record.liveness.judge(now, self.blocked(now));
        let stage = record.meter.stage();
        let healing = HealingHealth {
            tables_left: record.healing.status.marks.len(),
            stage: Some(stage.name).filter(|name| !name.is_empty()),
            done: stage.done,
            total: stage.total,
            tables: record.healing.shown(record.backfills.tables(), TABLES_MAX).to_vec(),
        };
        let (Record { liveness, totals, .. }, backfill) = (&*record, record.backfills.health());
        let lag = liveness
            .head
            .zip(liveness.position)
            .map(|(head, at)| head.lag_of(at))
            .unwrap_or_default();
        let should_move = backfill.tables_left > 0
            && !backfill.paused
            && verdict.condition == Condition::Streaming;
        let concealed = |text: &str| conceal(text).into_owned();
        Health {
            at_millis: now,
            state: verdict.condition,
            since_millis: verdict.since,
            cause: verdict.cause.as_deref().map(concealed),
            halt: record.halt.as_ref().map(|halt| StoredHalt {
                code: halt.code().to_string(),
                cause: concealed(halt.cause()),
                remedy: concealed(halt.remedy()),
            }),
            position: database(&record.config).position_text(&record.checkpoint),
            rows: totals.committed.streamed_rows + totals.committed.backfilled_rows,
            bytes: totals.committed.bytes,
            retries: totals.retries,
            lag_bytes: lag.bytes,
            lag_transactions: lag.transactions,
            lag_millis: liveness.lag_millis(verdict.condition, now),
            retained_bytes: record.log.retained_bytes,
            room_bytes: record.log.room_bytes,
            room_seconds: record.log.room_seconds(record.backlog_seconds(now)),
            log_warning: record.log_warning(now),
            spilled_bytes: record.spill.as_ref().map_or(0, SpillArea::used_bytes),
            commit_millis: record.last_commit.and_then(|took| took.as_millis().try_into().ok()),
            backfill: BackfillHealth {
                moved_at_millis: should_move.then_some(record.backfill_moved_at),
                ..backfill
            },
            healing,
            concerns: record.concerns.clone(),
        }
    }

    /// Asks for the health now and then, until the result is dropped. So the log is looked at, and
    /// warned of, even if the pipeline is stuck and nobody watches.
    pub(super) fn poll_health(&self) -> Result<Sender<()>, Halt> {
        let (monitor, (guard, dropped)) = (self.clone(), mpsc::channel());
        let interval = Duration::from_millis(retention_poller::INTERVAL_MILLIS.unsigned_abs() / 2);
        let poll_health = move || {
            while dropped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                monitor.health();
            }
        };
        spawn("health", poll_health).map_err(Halt::no_thread)?;
        Ok(guard)
    }

    pub fn halted(&self, halt: &Halt) {
        let mut record = self.lock();
        record.liveness.enter(Phase::Halted, now_millis());
        *record.totals.halts.entry(halt.code().as_str()).or_default() += 1;
        record.halt = Some(halt.clone());
    }

    /// A halt does not outlast a pause or a stop.
    pub fn stopped(&self) {
        let mut record = self.lock();
        record.liveness.enter(Phase::Stopped, now_millis());
        record.halt = None;
    }

    /// For a server that does not know how far we have read.
    fn recall_position(&self, stop: &StopHandle) {
        let record = self.lock();
        let is_needed =
            record.liveness.position.is_none() && !database(&record.config).tracks_readers();
        let Some(kafka) = record.kafka.clone().filter(|_| is_needed) else { return };
        let config = record.config.clone();
        drop(record);
        match Cluster::connect(&kafka, &config, stop).and_then(|cluster| cluster.read_state()) {
            Ok(stored) => {
                let checkpoint = stored.checkpoint.unwrap_or_default();
                let mut record = self.lock();
                record.liveness.recalled(checkpoint.position, checkpoint.caught_up_at_millis);
                record.is_finished = checkpoint.retired;
                record.checkpoint = checkpoint;
            }
            Err(fault) => tracing::debug!("no look at the stored position: {fault}"),
        }
    }

    fn polled(&self, log: Result<LogReport, Fault>) {
        let (mut record, acknowledged) =
            (self.lock(), log.as_ref().ok().and_then(|it| it.acknowledged));
        record.poller.is_refused =
            matches!(&log, Err(Fault::Halt(halt)) if halt.code() == HaltCode::AuthFailed);
        record.log = log.as_ref().map(|log| log.log_use).unwrap_or_default();
        record.liveness.position = record.liveness.position.or(acknowledged);
        match &log {
            Ok(log) => {
                let head = database(&record.config).head(log, &record.checkpoint);
                record.liveness.saw_head(head, now_millis());
            }
            Err(_) => record.liveness.head = None,
        }
        drop(record);
        self.raise_alarm();
    }

    fn raise_alarm(&self) {
        let (now, mut record) = (now_millis(), self.lock());
        let warning = record.log_warning(now).filter(|warning| record.alarm.is_due(warning, now));
        let name = record.config.name.clone();
        drop(record);
        if let Some(warning) = warning {
            tracing::warn!("connector {name} is at risk of losing log: {warning}");
        }
    }

    fn blocked(&self, now: i64) -> Blocked {
        let (what, waited) = self.waits.longest()?;
        Some((what, now - i64::try_from(waited.as_millis()).unwrap_or(0)))
    }

    fn lock(&self) -> MutexGuard<'_, Record> {
        lock(&self.record)
    }
}

impl Record {
    fn backlog_seconds(&self, now: i64) -> Option<u64> {
        self.liveness.backlog_seconds(now).filter(|_| !self.is_finished)
    }

    fn log_warning(&self, now: i64) -> Option<String> {
        self.log.warning(self.backlog_seconds(now)).map(|warning| warning.to_string())
    }
}

impl Counts {
    pub(super) fn add(&mut self, other: Self) {
        self.streamed_rows += other.streamed_rows;
        self.backfilled_rows += other.backfilled_rows;
        self.healed_rows += other.healed_rows;
        self.records += other.records;
        self.bytes += other.bytes;
        self.split_transactions += other.split_transactions;
        self.dead_letters += other.dead_letters;
        self.altered.add(other.altered);
    }
}
