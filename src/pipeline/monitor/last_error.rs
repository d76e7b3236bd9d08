//! Stores the fault that is being retried, on a thread of its own: Kafka may be away too.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use crate::config::{ConnectorConfig, KafkaConfig};
use crate::kafka::Cluster;
use crate::model::{Fault, Halt, LastError, Position};
use crate::runtime::{StopHandle, now_millis, spawn};

/// How long an exit waits for its last report.
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// Dropping it reports that the instance has exited.
pub(crate) struct LastErrorWriter {
    config: Arc<ConnectorConfig>,
    kafka: KafkaConfig,
    /// Started by the first fault, as most connectors of a worker never have one.
    thread: Option<Thread>,
    last: Option<LastError>,
}

struct Thread {
    reports: Sender<LastError>,
    /// Hangs up when the thread ends.
    ended: Receiver<()>,
}

impl Thread {
    fn start(config: Arc<ConnectorConfig>, kafka: KafkaConfig) -> io::Result<Self> {
        let ((reports, inbox), (running, ended)) = (mpsc::channel::<LastError>(), mpsc::channel());
        let store = move || {
            let _running = running;
            while let Ok(last_error) = inbox.recv() {
                let last_error = inbox.try_iter().last().unwrap_or(last_error);
                let cluster = Cluster::connect(&kafka, &config, &StopHandle::default());
                if let Err(fault) = cluster.and_then(|cluster| cluster.put_last_error(&last_error))
                {
                    tracing::debug!("the fault could not be stored: {fault}");
                }
            }
        };
        spawn("last-error", store).map(|_| Self { reports, ended })
    }
}

impl LastErrorWriter {
    pub fn new(config: Arc<ConnectorConfig>, kafka: KafkaConfig) -> Self {
        Self { config, kafka, thread: None, last: None }
    }

    pub fn retrying(&mut self, fault: &Fault, position: Option<Position>) {
        let at_millis = now_millis();
        let same_run = self.last.as_ref().filter(|last| last.position == position);
        let since_millis = same_run.map_or(at_millis, |last| last.since_millis);
        let cause = fault.to_string();
        let last_error =
            LastError { cause, since_millis, at_millis, position, ended: false, halt: None };
        if self.thread.is_none() {
            // The fault is logged too, so the retry need not fail for lack of a thread.
            self.thread = Thread::start(self.config.clone(), self.kafka.clone()).ok();
        }
        self.thread.iter().for_each(|thread| drop(thread.reports.send(last_error.clone())));
        self.last = Some(last_error);
    }

    /// The retries have ended in a halt, which an instance that is cut off cannot commit.
    pub fn halted(&mut self, halt: &Halt) {
        if let Some(last) = &mut self.last {
            (last.halt, last.at_millis) = (Some(halt.into()), now_millis());
        }
    }

    /// The pipeline has streamed steadily since the last fault.
    pub fn recovered(&mut self) {
        self.last = None;
    }
}

impl Drop for LastErrorWriter {
    fn drop(&mut self) {
        if let (Some(Thread { reports, ended }), Some(last)) =
            (self.thread.take(), self.last.take())
        {
            let _ = reports.send(LastError { ended: true, ..last });
            drop(reports);
            let _ = ended.recv_timeout(EXIT_WAIT);
        }
    }
}
