//! Checks a running sink's topics for changes, at intervals. A producer finds a topic by name, so
//! it would silently write to one that has been deleted and created again.

use std::time::{Duration, Instant};

use super::data_topics::{DataTopics, LostTopics};
use crate::kafka::client::Client;
use crate::kafka::ffi::{Code, ConfigResource, REQUEST_TIMEOUT};
use crate::kafka::state::{self, StateWriter};
use crate::model::Halt;

const INTERVAL: Duration = Duration::from_secs(9);
/// A commit waits for the check, so a slow answer is skipped. The next check waits twice as long.
const FIRST_TIMEOUT: Duration = Duration::from_millis(250);
/// The topics that have had no record since the start are checked in turns, so many at a time.
const IDLE_TOPICS_PER_CHECK: usize = 256;

pub(crate) struct TopicMonitor {
    state_topic: String,
    state_topic_id: String,
    checked_at: Instant,
    timeout: Duration,
    /// The last of the idle topics to have had its turn.
    last_idle: String,
    lost: LostTopics,
    has_news: bool,
}

impl TopicMonitor {
    pub fn new(state_topic: &str, state_topic_id: String) -> Self {
        Self {
            state_topic: state_topic.to_owned(),
            state_topic_id,
            checked_at: Instant::now(),
            timeout: FIRST_TIMEOUT,
            last_idle: String::new(),
            lost: LostTopics::new(),
            has_news: false,
        }
    }

    /// Gives them once after each check.
    pub fn take_lost(&mut self) -> Option<&LostTopics> {
        std::mem::take(&mut self.has_news).then_some(&self.lost)
    }

    /// A topic that is missing halts only the next write to it, as it may be a dropped table's.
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
        let idle = data_topics.idle_names_after(&self.last_idle).take(IDLE_TOPICS_PER_CHECK);
        let idle = Vec::from_iter(idle);
        self.last_idle =
            idle.get(IDLE_TOPICS_PER_CHECK - 1).copied().unwrap_or_default().to_owned();
        let names = data_topics.names().chain(idle).filter(|&name| name != own);
        let names = Vec::from_iter(names.chain([own]));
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
        for (name, found) in topics {
            let found = match found {
                Err(error) if error.code != Code::UnknownTopicOrPartition => continue,
                found => found.ok(),
            };
            if let Some(found) = found.as_ref().filter(|_| data_topics.get(&name).is_some()) {
                data_topics.check_open(&name, found)?;
            }
            match data_topics.loss(&name, found.as_ref()) {
                Some(halt) => self.lost.insert(name, halt),
                None => self.lost.remove(&name),
            };
        }
        self.has_news = true;
        match settings.and_then(Result::ok) {
            Some(settings) => state::check_settings(client, own, &settings),
            None => Ok(()),
        }
    }
}
