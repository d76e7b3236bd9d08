//! Carries the records of the signal topics to the applier.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::inbox::Message;
use crate::config::ConnectorConfig;
use crate::engine::Input;
use crate::format::{StoredRequest, parse_debezium_signal};
use crate::kafka::{Cluster, SignalReader, SignalRecord};
use crate::model::{Checkpoint, Fault, Halt, Signal, SignalAction, Stored};
use crate::runtime::{StopHandle, in_current_span, spawn};
use crate::source::Budget;

const QUEUE_BYTES: usize = 4 << 20;
/// About what a signal takes once its patterns are compiled.
const SIGNAL_OVERHEAD_BYTES: usize = 8 << 10;
const POLL: Duration = Duration::from_secs(2);
/// How many polls a start waits for the signals that came while the pipeline was down.
const CATCH_UP_IDLE_POLLS_MAX: usize = 10;

/// Its thread ends soon after it is dropped.
pub(super) struct SignalFeed(StopHandle);

struct Feed {
    reader: SignalReader,
    config: Arc<ConnectorConfig>,
    inbox: Sender<Message>,
    budget: Budget,
}

impl SignalFeed {
    /// Returns once the signals that are already stored are in the inbox, as far as they fit.
    pub fn start(
        cluster: &Cluster,
        config: &Arc<ConnectorConfig>,
        checkpoint: &Checkpoint,
        inbox: Sender<Message>,
    ) -> Result<Self, Fault> {
        let mut feed = Feed {
            reader: cluster.signal_reader(&checkpoint.signal_offsets)?,
            config: config.clone(),
            inbox,
            budget: Budget::new(QUEUE_BYTES),
        };
        let mut idle_polls = 0;
        while !feed.reader.is_caught_up()
            && idle_polls < CATCH_UP_IDLE_POLLS_MAX
            && feed.budget.wait_for_room(Duration::ZERO)
        {
            idle_polls += usize::from(!feed.forward()?);
        }
        let closing = StopHandle::default();
        let handle = Self(closing.clone());
        let follow = move || {
            while !closing.is_stopped() {
                if !feed.budget.wait_for_room(POLL) {
                    continue;
                }
                match feed.forward() {
                    Ok(_) => {}
                    // The sink says so, and the rows need not be held up for it.
                    Err(Fault::Unreachable(_)) => drop(closing.sleep(POLL)),
                    Err(fault) => return drop(feed.inbox.send(Message::Failed(fault))),
                }
            }
        };
        spawn("signals", in_current_span(follow)).map_err(Halt::no_thread)?;
        Ok(handle)
    }
}

impl Drop for SignalFeed {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Feed {
    /// Says whether there was a record.
    fn forward(&mut self) -> Result<bool, Fault> {
        let Some(SignalRecord { topic, partition, offset, key, value }) = self.reader.poll(POLL)?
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
