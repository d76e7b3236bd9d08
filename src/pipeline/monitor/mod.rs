//! A pipeline's health and counters, for the page, the metrics and the progress bars.
//!
//! The pipeline reports once for each commit, probe or fault, and never for a row.

mod alarm;
mod attention;
mod backfills;
mod healing;
mod health;
pub(crate) mod last_error;
mod listing;
mod liveness;
mod lost_topics;
mod problem;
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

pub(crate) use attention::Symptoms;
pub(crate) use healing::{Equality, TopicState, topic_states};
pub(crate) use health::{Concerns, Condition, Health, TableBackfill, TableList};
pub(crate) use listing::TableQuery;
pub(crate) use lost_topics::LostTopic;
pub(crate) use problem::{Problem, Severity};
pub(crate) use tables::{BackfillPhase, TableStatus, Uncaptured, table_statuses};

use crate::compare::Meter;
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::model::{Altered, Audit, Checkpoint, Halt, HaltCode, LogUse, State, Status, StoredHalt};
use crate::runtime::{Waits, lock, now_millis, spawn};
use crate::source::{SpillArea, database};
use alarm::Alarm;
use backfills::Backfills;
use healing::HealingHealth;
use health::{BackfillHealth, LISTED_TABLES_MAX, TABLES_MAX};
use listing::shown;
use liveness::{Blocked, Liveness, Phase, Verdict};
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
    halt: Option<StoredHalt>,
    /// What the poller has found: the halt that a start would meet, and why it could not look.
    next_halt: Option<StoredHalt>,
    unwatched: Option<String>,
    lost_topics: Vec<LostTopic>,
    /// Grows when what a poll that is under way will find no longer counts, as at a start.
    epoch: u64,
    /// Whether a pipeline or the poller has told of the stored state.
    knows_tables: bool,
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
            next_halt: None,
            unwatched: None,
            lost_topics: Vec::new(),
            epoch: 0,
            knows_tables: false,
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
        let mut record = self.lock();
        // Once another instance has taken over, our position says nothing of the log.
        if record.halt.as_ref().is_some_and(is_fenced) {
            (record.log, record.liveness.head) = Default::default();
        } else {
            record.poller.poll_if_due(self, now_millis());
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
            is_off: !record.config.healing.is_enabled,
            tables_left: record.healing.status.marks.len(),
            comparing: record.meter.tables().into_iter().take(TABLES_MAX).collect(),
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
        let shown = |text: &str| shown(&record.config, text);
        let moved_at_millis = should_move.then_some(record.backfill_moved_at);
        let first_tables = TableQuery { limit: LISTED_TABLES_MAX, ..TableQuery::default() };
        Health {
            at_millis: now,
            state: verdict.condition,
            since_millis: verdict.since,
            cause: verdict.cause.as_deref().map(shown),
            halt: record.halt.as_ref().map(|halt| StoredHalt {
                code: halt.code.clone(),
                cause: shown(&halt.cause),
                remedy: shown(&halt.remedy),
            }),
            attention: record.attention(&verdict, moved_at_millis, now),
            is_finished: record.is_finished && verdict.condition == Condition::Stopped,
            is_unexamined: verdict.condition == Condition::Stopped
                && !record.knows_tables
                && record.unwatched.is_none(),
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
            backfill: BackfillHealth { moved_at_millis, ..backfill },
            healing,
            listing: TableList::of(
                &record.config,
                &record.backfills,
                &record.healing,
                &first_tables,
            ),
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

    pub fn tables(&self, query: &TableQuery) -> TableList {
        let record = self.lock();
        TableList::of(&record.config, &record.backfills, &record.healing, query)
    }

    pub fn halted(&self, halt: &Halt) {
        let mut record = self.lock();
        record.rest(Phase::Halted);
        *record.totals.halts.entry(halt.code().as_str()).or_default() += 1;
        record.halt = Some(halt.into());
    }

    /// A halt outlasts a pause or a stop, as neither mends it. `earlier` is one from another process.
    pub fn stopped(&self, earlier: Option<StoredHalt>) {
        let mut record = self.lock();
        record.rest(Phase::Stopped);
        record.halt = record.halt.take().or(earlier).filter(|halt| !is_fenced(halt));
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

fn is_fenced(halt: &StoredHalt) -> bool {
    halt.code == HaltCode::Fenced.as_str()
}

impl Record {
    fn attention(
        &self,
        verdict: &Verdict,
        backfill_moved_at: Option<i64>,
        now: i64,
    ) -> Vec<Problem> {
        let symptoms = Symptoms {
            now,
            state: verdict.condition,
            since_millis: Some(verdict.since),
            cause: verdict.cause.as_deref(),
            halt: self.halt.as_ref(),
            next_halt: self.next_halt.as_ref(),
            unwatched: self.unwatched.as_deref().filter(|_| !self.is_finished),
            lost_topics: &self.lost_topics,
            log: self.log,
            backlog_seconds: self.backlog_seconds(now),
            concerns: Some(&self.concerns),
            held_up: self.backfills.held_up().map(ToString::to_string).collect(),
            backfill_moved_at,
            heals: self.config.healing.is_enabled,
        };
        let worded = |problem: Problem| problem.reworded(|text| shown(&self.config, text));
        symptoms.judge().into_iter().map(worded).collect()
    }

    fn take_up(&mut self, state: &State, status: &Status, audits: &[Audit]) {
        (self.backfills, self.concerns) = (Backfills::of(state), Concerns::of(status));
        (self.healing, self.knows_tables) = (healing::Committed::of(status, audits), true);
    }

    /// If no pipeline has told of the stored state, the poller does so at once.
    fn rest(&mut self, phase: Phase) {
        self.liveness.enter(phase, now_millis());
        if !self.knows_tables {
            (self.poller.polled_at, self.epoch) = (0, self.epoch + 1);
        }
    }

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
