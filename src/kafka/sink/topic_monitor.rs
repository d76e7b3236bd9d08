//! Checks a running sink's topics for changes, at intervals. A producer finds a topic by name, so
//! it would silently write to one that has been deleted and created again.

use std::time::{Duration, Instant};

use super::data_topics::DataTopics;
use crate::kafka::client::Client;
use crate::kafka::ffi::{ConfigResource, REQUEST_TIMEOUT};
use crate::kafka::state::{self, StateWriter};
use crate::model::Halt;

const INTERVAL: Duration = Duration::from_secs(9);
/// A commit waits for the check, so a slow answer is skipped. The next check waits twice as long.
const FIRST_TIMEOUT: Duration = Duration::from_millis(250);

pub(crate) struct TopicMonitor {
    state_topic: String,
    state_topic_id: String,
    checked_at: Instant,
    timeout: Duration,
}

impl TopicMonitor {
    pub fn new(state_topic: &str, state_topic_id: String) -> Self {
        let state_topic = state_topic.to_owned();
        Self { state_topic, state_topic_id, checked_at: Instant::now(), timeout: FIRST_TIMEOUT }
    }

    /// A topic that is missing is left to the next write, as it may be a dropped table's.
    pub fn check_if_due(
        &mut self,
        client @ Client { native, .. }: &Client,
        data_topics: &mut DataTopics,
        state_writer: &mut StateWriter,
    ) -> Result<(), Halt> {
        if self.checked_at.elapsed() < INTERVAL {
            return Ok(());
        }
        self.checked_at = Instant::now();
        let own = self.state_topic.as_str();
        let names: Vec<_> = data_topics.names().filter(|&name| name != own).chain([own]).collect();
        let topics = native.describe_topics(&names);
        let settings = native.describe_config(ConfigResource::Topic(own));
        let topics = topics.ok().and_then(|request| request.poll(self.timeout)?.ok());
        let settings = settings.ok().and_then(|request| request.poll(self.timeout));
        if topics.is_none() || settings.is_none() {
            if self.timeout == REQUEST_TIMEOUT {
                tracing::warn!("Kafka does not describe the topics, so a change would go unseen");
            }
            self.timeout = REQUEST_TIMEOUT.min(2 * self.timeout);
        }
        let Some(mut topics) = topics else { return Ok(()) };

        if let Some(Ok(found)) = topics.remove(own)
            && found.id != self.state_topic_id
        {
            // Fencing is by name too, so if this commits, no one else has written state since.
            tracing::warn!("the state topic {own} has been replaced, so all state is stored again");
            self.state_topic_id = found.id;
            state_writer.force_index();
        }
        for (name, found) in &topics {
            found.iter().try_for_each(|found| data_topics.check_open(name, found))?;
        }
        match settings.and_then(Result::ok) {
            Some(settings) => state::check_settings(client, own, &settings),
            None => Ok(()),
        }
    }
}
