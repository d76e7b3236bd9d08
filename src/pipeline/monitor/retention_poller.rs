//! Looks at the server's log, and at the stored state, while the pipeline is paused, halted,
//! retrying or stuck. That is when the log piles up, and when the pipeline tells nothing itself.

use super::{LostTopic, Monitor, Record};
use crate::kafka::{Cluster, StoredState};
use crate::model::{Fault, HaltCode, StoredHalt};
use crate::runtime::{StopHandle, now_millis, query_runtime, spawn};
use crate::source::{self, LogReport, Source, database};

/// Longer than a pipeline that streams takes between its probes.
pub(super) const INTERVAL_MILLIS: i64 = 20_000;

/// The stored state, and its lost topics unless Kafka would not describe them.
type Look = (StoredState, Option<Vec<LostTopic>>);

/// It looks only when the health is asked for, and the pipeline has not looked lately.
#[derive(Default)]
pub(super) struct RetentionPoller {
    pub polled_at: i64,
    /// The database refused our password. To go on trying could lock the account.
    pub is_refused: bool,
    /// Ends the last look, should it hang.
    stop: StopHandle,
}

impl RetentionPoller {
    /// Returns at once.
    pub fn poll_if_due(&mut self, monitor: &Monitor, now: i64) {
        if self.is_refused || (0..INTERVAL_MILLIS).contains(&(now - self.polled_at)) {
            return;
        }
        *self = Self { polled_at: now, is_refused: false, stop: StopHandle::default() };
        let (monitor, stop) = (monitor.clone(), self.stop.clone());
        // With no thread to be had, the figures stay as they are until the next time.
        let _ = spawn("retention", move || monitor.poll(&stop));
    }
}

impl Drop for RetentionPoller {
    fn drop(&mut self) {
        self.stop.stop();
    }
}

impl Monitor {
    fn poll(&self, stop: &StopHandle) {
        let record = self.lock();
        let (config, epoch) = (record.config.clone(), record.epoch);
        drop(record);
        let runtime = match query_runtime() {
            Ok(runtime) => runtime,
            Err(halt) => return self.polled(Err(halt.into())),
        };
        // The log before the state, as `check_covers` requires.
        let looked = source::connect(&config, runtime.handle(), stop)
            .and_then(|mut source| Ok((source.log_report()?, source)));
        let stored = self.read_state(stop).transpose();
        let (log, source) = match looked {
            Ok((log, source)) => (Ok(log), Some(source)),
            Err(fault) => (Err(fault), None),
        };
        let fault = log.as_ref().err().or(stored.as_ref().and_then(|it| it.as_ref().err()));
        let unwatched = fault.map(|fault| match fault {
            Fault::Stopped => "the database or Kafka does not answer".to_owned(),
            fault => fault.to_string(),
        });
        unwatched.iter().for_each(|cause| tracing::debug!("no look at the log: {cause}"));
        let mut record = self.lock();
        // A run that has begun meanwhile knows better.
        if record.epoch == epoch {
            if let Some(Ok((stored, lost_topics))) = stored {
                record.recall(stored);
                lost_topics.into_iter().for_each(|lost| record.lost_topics = lost);
            }
            record.unwatched = unwatched;
        }
        drop(record);
        source.into_iter().for_each(|mut source| self.check_next_start(&mut *source, epoch));
        self.polled(log);
    }

    /// `None` if the monitor knows enough. At rest the state is read each time, as commands change it.
    fn read_state(&self, stop: &StopHandle) -> Result<Option<Look>, Fault> {
        let record = self.lock();
        let is_needed = match record.liveness.is_at_rest() {
            true => !(record.is_finished && record.knows_tables),
            false => {
                record.liveness.position.is_none() && !database(&record.config).tracks_readers()
            }
        };
        let Some(kafka) = record.kafka.clone().filter(|_| is_needed) else { return Ok(None) };
        let config = record.config.clone();
        drop(record);
        let cluster = Cluster::connect(&kafka, &config, stop)?;
        let stored = cluster.read_state()?;
        let lost_topics = LostTopic::find(&config, &cluster, &stored).ok();
        Ok(Some((stored, lost_topics)))
    }

    fn check_next_start(&self, source: &mut dyn Source, epoch: u64) {
        let record = self.lock();
        let (checkpoint, is_at_rest) = (record.checkpoint.clone(), record.liveness.is_at_rest());
        let is_finished = record.is_finished;
        drop(record);
        let next_halt = match if is_finished { Ok(None) } else { source.next_halt(&checkpoint) } {
            // A pipeline that runs may have committed since the monitor last heard of it.
            Ok(halt) => halt.filter(|it| is_at_rest || it.code() != HaltCode::SlotAhead),
            Err(_) => return,
        };
        let mut record = self.lock();
        if record.epoch == epoch {
            record.next_halt = next_halt.as_ref().map(Into::into);
        }
    }

    pub(super) fn polled(&self, log: Result<LogReport, Fault>) {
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
}

impl Record {
    fn recall(&mut self, stored: StoredState) {
        let checkpoint = stored.checkpoint.unwrap_or_default();
        if self.liveness.is_at_rest() {
            self.liveness.position = None;
            self.take_up(&stored.state.unwrap_or_default(), &stored.status, &stored.audits);
            // One from another worker has commands that name that worker.
            let is_same =
                |it: &StoredHalt| self.halt.as_ref().is_none_or(|own| own.cause == it.cause);
            if let Some(halt) = stored.status.halt.filter(is_same) {
                let remedy = self.config.invocation.with_restart(&halt.remedy);
                self.halt = Some(StoredHalt { remedy, ..halt });
            }
        }
        self.liveness.recalled(checkpoint.position, checkpoint.caught_up_at_millis);
        self.is_finished = checkpoint.retired;
        self.checkpoint = checkpoint;
    }
}
