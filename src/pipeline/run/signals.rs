//! Carries the records of the signal topics to the applier.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tracing::Instrument;

use super::inbox::Message;
use crate::config::ConnectorConfig;
use crate::engine::Input;
use crate::format::{StoredRequest, parse_debezium_signal};
use crate::kafka::{Cluster, SignalReader, SignalRecord};
use crate::model::{Checkpoint, Fault, Halt, Signal, SignalAction, Stored};
use crate::runtime::{Scale, StopHandle, in_current_span, spawn};
use crate::source::Budget;

const QUEUE_BYTES: usize = 4 << 20;
/// About what a signal takes once its patterns are compiled.
const SIGNAL_OVERHEAD_BYTES: usize = 8 << 10;
const POLL: Duration = Duration::from_secs(2);
/// How many polls a start waits for the signals that came while the pipeline was down.
const CATCH_UP_IDLE_POLLS_MAX: usize = 10;

/// The reading ends soon after it is dropped.
pub(super) struct SignalFeed {
    closing: StopHandle,
    woken: Arc<Notify>,
}

struct Feed {
    reader: SignalReader,
    config: Arc<ConnectorConfig>,
    inbox: Sender<Message>,
    budget: Budget,
    closing: StopHandle,
    woken: Arc<Notify>,
}

impl SignalFeed {
    /// Returns once the signals that are already stored are in the inbox, as far as they fit.
    pub fn start(
        cluster: &Cluster,
        config: &Arc<ConnectorConfig>,
        checkpoint: &Checkpoint,
        inbox: Sender<Message>,
        runtime: &Handle,
    ) -> Result<Self, Fault> {
        let mut feed = Feed {
            reader: cluster.signal_reader(&checkpoint.signal_offsets)?,
            config: config.clone(),
            inbox,
            budget: Budget::new(QUEUE_BYTES, Scale::default()),
            closing: StopHandle::default(),
            woken: Arc::default(),
        };
        let mut idle_polls = 0;
        while !feed.reader.is_caught_up()
            && idle_polls < CATCH_UP_IDLE_POLLS_MAX
            && feed.budget.wait_for_room(Duration::ZERO)
        {
            idle_polls += usize::from(!feed.forward(POLL)?);
        }
        let handle = Self { closing: feed.closing.clone(), woken: feed.woken.clone() };
        let woken = feed.woken.clone();
        feed.reader.on_record(move || woken.notify_one());
        feed.rest(runtime.clone());
        Ok(handle)
    }
}

impl Drop for SignalFeed {
    fn drop(&mut self) {
        self.closing.stop();
        self.woken.notify_one();
    }
}

impl Feed {
    /// Signals are rare, so it waits for them as a task, and has a thread only to read them.
    fn rest(self, runtime: Handle) {
        let handle = runtime.clone();
        let wait = async move {
            while !self.reader.is_ready() && !self.closing.is_stopped() {
                let _ = tokio::time::timeout(POLL, self.woken.notified()).await;
            }
            let inbox = self.inbox.clone();
            if let Err(error) = spawn("signals", in_current_span(move || self.work(runtime))) {
                drop(inbox.send(Message::Failed(Halt::no_thread(error).into())));
            }
        };
        handle.spawn(wait.in_current_span());
    }

    fn work(mut self, runtime: Handle) {
        while !self.closing.is_stopped() {
            if !self.reader.is_ready() {
                return self.rest(runtime);
            }
            if !self.budget.wait_for_room(POLL) {
                continue;
            }
            match self.forward(Duration::ZERO) {
                Ok(_) => {}
                // The sink says so, and the rows need not be held up for it.
                Err(Fault::Unreachable(_)) => drop(self.closing.sleep(POLL)),
                Err(fault) => return drop(self.inbox.send(Message::Failed(fault))),
            }
        }
    }

    /// Says whether there was a record.
    fn forward(&mut self, timeout: Duration) -> Result<bool, Fault> {
        let Some(SignalRecord { topic, partition, offset, key, value }) =
            self.reader.poll(timeout)?
        else {
            return Ok(false);
        };
        let place = format!("{topic}-{partition}@{offset}");
        let signal = if topic == self.config.signals.topic {
            Some(match StoredRequest::decode(&value) {
                Ok(request) => request.into(),
                // To refuse it would lose a request that the release which sent it can carry out.
                Err(halt) if StoredRequest::is_newer(&value) => return Err(halt.into()),
                Err(halt) => {
                    Signal { id: place, action: SignalAction::Invalid(halt.cause().to_owned()) }
                }
            })
        } else if key.as_deref() == Some(self.config.topic_prefix.as_bytes()) {
            parse_debezium_signal(&value, place)
        } else {
            tracing::info!(
                "signal {place} is left to another connector, as its key is not our topic.prefix"
            );
            None
        };
        let input = Input::Signal { signal, topic, partition, offset };
        let permit = self.budget.permit(value.len() + SIGNAL_OVERHEAD_BYTES);
        // If the applier has ended, the next one reads this record again.
        let _ = self.inbox.send(Message::Signal(input, permit));
        Ok(true)
    }
}
