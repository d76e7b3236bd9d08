//! `status`: how a connector is doing, from its state topic and the database alone.

use serde::Serialize;
use serde_json::{Map, Value};

use super::connections::{Connections, cluster};
use super::session::{Standing, Supervisor};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::engine::CHECKPOINT_INTERVAL;
use crate::kafka::StoredState;
use crate::model::{Checkpoint, Fault, Halt, Position, StoredHalt, unword};
use crate::pipeline::{
    Concerns, Condition, LostTopic, Problem, Symptoms, TableList, TableQuery, TableStatus,
    TopicState, Uncaptured, table_statuses, topic_states,
};
use crate::runtime::now_millis;
use crate::source::{LogReport, database};

/// A connected pipeline that has stored nothing for this long has stalled.
const SILENCE_MAX_MILLIS: i64 = 4 * CHECKPOINT_INTERVAL.as_millis() as i64;
/// Longer than the slowest try and the longest delay between two.
const RETRY_INTERVAL_MAX_MILLIS: i64 = 90_000;

#[derive(Serialize)]
pub(crate) struct StatusReport {
    pub connector: String,
    pub state: Phase,
    /// Set if it was asked of a worker.
    pub worker: Option<Standing>,
    /// Why it needs attention, the worst first.
    pub attention: Vec<Problem>,
    /// Why it is retrying or stalled.
    pub cause: Option<String>,
    /// For how long it has been so.
    pub cause_seconds: Option<u64>,
    pub position: Option<String>,
    /// The transactions after it of which a first part has been delivered.
    pub split: Vec<SplitStatus>,
    pub lag_bytes: Option<u64>,
    pub lag_transactions: Option<u64>,
    pub lag_seconds: Option<u64>,
    /// The source's own account of its log, unless there is a `database_error`.
    #[serde(flatten)]
    log: Map<String, Value>,
    /// The same for a person, with its label.
    #[serde(skip)]
    pub log_line: Option<(&'static str, String)>,
    pub database_error: Option<String>,
    /// For how much longer the server is sure to keep our log, if it has a limit in time.
    pub room_seconds: Option<u64>,
    /// Set once over half of a limit on that log is used.
    pub log_warning: Option<String>,
    pub backfill_paused: bool,
    pub tables: Vec<TableStatus>,
    /// Whether each table is known to equal its topic.
    pub healing: Vec<TopicState>,
    pub uncaptured: Vec<Uncaptured>,
    pub drift: Vec<DriftStatus>,
    pub halt: Option<StoredHalt>,
    pub refused_signal: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Phase {
    NeverRun,
    Streaming,
    Stalled,
    Retrying,
    Halted,
    Stopped,
    Finished,
}

impl Phase {
    fn condition(self) -> Condition {
        match self {
            Self::Streaming => Condition::Streaming,
            Self::Stalled => Condition::Stalled,
            Self::Retrying => Condition::Retrying,
            Self::Halted => Condition::Halted,
            Self::NeverRun | Self::Stopped | Self::Finished => Condition::Stopped,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct SplitStatus {
    pub transaction: String,
    pub changes: u64,
}

#[derive(Serialize)]
pub(crate) struct DriftStatus {
    pub table: String,
    pub cause: String,
    pub position: String,
}

/// Needs Kafka. Without the database, it tells what it can.
pub(crate) fn status(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    supervisor: Option<&dyn Supervisor>,
) -> Result<StatusReport, Halt> {
    let connections = Connections::new(config)?;
    let cluster = cluster(config, kafka).map_err(Fault::into_halt)?;
    // The log before the state, as `check_covers` requires.
    let source = connections.source().and_then(|mut source| Ok((source.log_report()?, source)));
    let stored = cluster.read_state().map_err(Fault::into_halt)?;
    let log = source.and_then(|(log, mut source)| {
        let checkpoint = stored.checkpoint.as_ref().filter(|checkpoint| !checkpoint.retired);
        let next_halt = checkpoint.map_or(Ok(None), |checkpoint| source.next_halt(checkpoint))?;
        Ok((log, next_halt.as_ref().map(StoredHalt::from)))
    });
    // An account that only watches need not be allowed to describe the data topics.
    let lost_topics = LostTopic::find(config, &cluster, &stored).unwrap_or_default();
    let mut report = report(config, log, &stored, &lost_topics, now_millis());
    supervisor.into_iter().for_each(|supervisor| report.add_cluster(config, supervisor));
    Ok(report)
}

impl StatusReport {
    /// The report has the fresher look at the servers, and the cluster knows what is not stored.
    fn add_cluster(&mut self, config: &ConnectorConfig, supervisor: &dyn Supervisor) {
        self.worker = supervisor.standing();
        // MySQL goes on listing a reader for a while after it has gone.
        let is_idle = self.worker.as_ref().is_some_and(Standing::is_idle);
        if supervisor.halt().is_some() {
            self.state = Phase::Halted;
        } else if is_idle && self.state == Phase::Streaming {
            self.state = Phase::Stopped;
        }
        for problem in self.worker.iter_mut().flat_map(|it| it.attention.drain(..)) {
            if !self.attention.iter().any(|known| known.is_like(&problem)) {
                self.attention.push(problem.reworded(|text| unword(&config.name, text)));
            }
        }
        self.attention.sort_by_key(|problem| problem.severity);
        let halts = self.attention.iter_mut().filter(|problem| problem.code.is_some());
        let last = self.halt.iter_mut().map(|halt| &mut halt.remedy);
        for remedy in halts.map(|problem| &mut problem.remedy).chain(last) {
            *remedy = config.invocation.with_restart(remedy);
        }
    }
}

/// Needs only Kafka.
pub(crate) fn list_tables(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    query: &TableQuery,
) -> Result<TableList, Fault> {
    Ok(TableList::of_stored(config, cluster(config, kafka)?.read_state()?, query))
}

/// No change that is still to be delivered is older than this.
pub(crate) fn lag_seconds(
    checkpoint: &Checkpoint,
    head: Option<Position>,
    now: i64,
) -> Option<u64> {
    let position = checkpoint.position.filter(|_| !checkpoint.retired)?;
    if head.is_some_and(|head| head <= position) {
        return Some(0);
    }
    checkpoint.caught_up_at_millis.map(|at| u64::try_from((now - at) / 1000).unwrap_or(0))
}

/// `log` comes with the halt that the next start will meet.
fn report(
    config: &ConnectorConfig,
    log: Result<(LogReport, Option<StoredHalt>), Fault>,
    stored: &StoredState,
    lost_topics: &[LostTopic],
    now: i64,
) -> StatusReport {
    let checkpoint = stored.checkpoint.clone().unwrap_or_default();
    let seconds_since = |millis: i64| u64::try_from((now - millis) / 1000).unwrap_or(0);
    let database_error = log.as_ref().err().map(Fault::to_string);
    let (log, problem) = log.ok().unzip();
    let (log, problem) = (log.as_ref(), problem.flatten());
    let Activity { phase, cause, halt } = activity(stored, log.map(|log| log.is_read_by_us), now);
    let position = checkpoint.position.filter(|_| !checkpoint.retired);
    let head = log.map(|log| database(config).head(log, &checkpoint));
    let lag = head.zip(position).map(|(head, position)| head.lag_of(position)).unwrap_or_default();
    let lag_seconds = lag_seconds(&checkpoint, head, now);
    let log_use = log.map(|log| log.log_use).unwrap_or_default();
    let drift = stored.status.drift.iter().map(|(table, drift)| DriftStatus {
        table: table.to_string(),
        cause: drift.cause.clone(),
        position: drift.position.to_string(),
    });
    let split = checkpoint.split.iter().map(|split| SplitStatus {
        transaction: split.global_id.as_deref().map_or(split.commit.to_string(), str::to_owned),
        changes: split.changes(),
    });
    let tables = stored.state.as_ref().map(table_statuses).unwrap_or_default();
    let backfill_paused = stored.state.as_ref().is_some_and(|state| state.paused);
    let held_up = tables.iter().filter(|table| table.is_held_up && !backfill_paused);
    let symptoms = Symptoms {
        now,
        state: phase.condition(),
        since_millis: cause.as_ref().map(|(_, since)| *since),
        cause: cause.as_ref().map(|(cause, _)| cause.as_str()),
        halt: halt.as_ref().filter(|_| phase == Phase::Halted),
        next_halt: problem.as_ref(),
        unwatched: database_error.as_deref().filter(|_| phase != Phase::Finished),
        lost_topics,
        log: log_use,
        backlog_seconds: lag_seconds,
        concerns: Some(&Concerns::of(&stored.status)),
        held_up: held_up.map(|table| table.table.clone()).collect(),
        backfill_moved_at: None,
        heals: config.healing.is_enabled,
    };
    StatusReport {
        connector: config.name.clone(),
        state: phase,
        worker: None,
        attention: symptoms.judge(),
        cause_seconds: cause.as_ref().map(|(_, since)| seconds_since(*since)),
        cause: cause.map(|(cause, _)| cause),
        position: database(config).position_text(&checkpoint),
        split: split.collect(),
        lag_bytes: lag.bytes,
        lag_transactions: lag.transactions,
        lag_seconds,
        room_seconds: log_use.room_seconds(lag_seconds),
        log_warning: log_use.warning(lag_seconds).map(|warning| warning.to_string()),
        log: LogReport::to_json(log, problem.as_ref()),
        log_line: log.map(|log| log.status_line.clone()),
        database_error,
        backfill_paused,
        tables,
        healing: topic_states(
            stored.state.iter().flat_map(|it| it.tables.keys()),
            &stored.status,
            stored.audits.iter(),
        ),
        uncaptured: Uncaptured::all(&stored.status),
        drift: drift.collect(),
        halt,
        refused_signal: stored.status.refused_signal.clone(),
    }
}

pub(crate) struct Activity {
    pub phase: Phase,
    /// With the time at which it began.
    cause: Option<(String, i64)>,
    halt: Option<StoredHalt>,
}

/// `is_connected` says whether an instance is streaming the log; `None` if the database is away.
pub(crate) fn activity(stored: &StoredState, is_connected: Option<bool>, now: i64) -> Activity {
    let checkpoint = stored.checkpoint.clone().unwrap_or_default();
    let last_error =
        stored.last_error.as_ref().filter(|last_error| !last_error.is_over(&checkpoint));
    let halt =
        last_error.and_then(|last_error| last_error.halt.clone()).or(stored.status.halt.clone());
    let is_alive = |at_millis| now - at_millis < RETRY_INTERVAL_MAX_MILLIS;
    let retrying =
        last_error.filter(|last_error| !last_error.ended && is_alive(last_error.at_millis));
    let silent_since = checkpoint.stored_at_millis.filter(|at| now - at > SILENCE_MAX_MILLIS);
    let (phase, cause) = match (retrying, is_connected, silent_since) {
        _ if checkpoint.retired => (Phase::Finished, None),
        (Some(last_error), ..) => {
            (Phase::Retrying, Some((last_error.cause.clone(), last_error.since_millis)))
        }
        _ if halt.is_some() && is_connected != Some(true) => (Phase::Halted, None),
        _ if stored.checkpoint.is_none() => (Phase::NeverRun, None),
        (None, Some(true), Some(since)) => {
            let cause = "it is connected to the log, but commits nothing: it is waiting for Kafka, is \
                         suspended, or is inside one very large transaction";
            (Phase::Stalled, Some((cause.to_owned(), since)))
        }
        (None, Some(true) | None, None) => (Phase::Streaming, None),
        _ => (Phase::Stopped, None),
    };
    Activity { phase, cause, halt }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LastError;

    const NOW: i64 = 1_000_000;

    fn stored(lsn: u64, stored_at: i64, failed_at: Option<i64>) -> StoredState {
        let mut stored = StoredState::default();
        stored.checkpoint = Some(Checkpoint {
            position: Some(Position::new(lsn)),
            stored_at_millis: Some(stored_at),
            ..Checkpoint::default()
        });
        stored.last_error = failed_at.map(|at_millis| LastError {
            cause: "cause".into(),
            since_millis: 0,
            at_millis,
            position: Some(Position::new(100)),
            ended: false,
            halt: None,
        });
        stored
    }

    #[test]
    fn silence_is_a_stall_while_the_slot_is_held_and_otherwise_a_stop() {
        for (stored_at, is_connected, phase) in [
            (NOW, Some(true), Phase::Streaming),
            (NOW, None, Phase::Streaming),
            (NOW, Some(false), Phase::Stopped),
            (0, Some(true), Phase::Stalled),
            (0, None, Phase::Stopped),
        ] {
            assert_eq!(activity(&stored(100, stored_at, None), is_connected, NOW).phase, phase);
        }
    }

    #[test]
    fn a_fault_shows_until_the_position_passes_it_or_its_instance_falls_silent() {
        let phase = |stored, is_connected| activity(&stored, Some(is_connected), NOW).phase;
        assert_eq!(phase(stored(100, NOW, Some(NOW - 1)), true), Phase::Retrying);
        assert_eq!(phase(stored(101, NOW, Some(NOW - 1)), true), Phase::Streaming);
        assert_eq!(phase(stored(100, 0, Some(1)), false), Phase::Stopped);
    }
}
