//! Notices what is done to the topics under a running sink. A producer goes by name, and would
//! write to a topic that has been deleted and created again without a word.

use std::time::{Duration, Instant};

use super::data_topics::DataTopics;
use crate::kafka::client::admin::{Link, REQUEST_TIMEOUT};
use crate::kafka::ffi::ConfigOwner;
use crate::kafka::state;
use crate::kafka::state::writer::Journal;
use crate::model::Halt;

const INTERVAL: Duration = Duration::from_secs(9);
/// A commit waits for the look, so a broker that is slow to answer is left for the next one,
/// which waits twice as long.
const PATIENCE: Duration = Duration::from_millis(250);

pub(crate) struct Lookout {
    state_topic: String,
    state_topic_id: String,
    looked_at: Instant,
    patience: Duration,
}

impl Lookout {
    pub fn new(state_topic: &str, state_topic_id: String) -> Self {
        let state_topic = state_topic.to_owned();
        Self { state_topic, state_topic_id, looked_at: Instant::now(), patience: PATIENCE }
    }

    /// A topic that is missing is left to the next write, as it may be a dropped table's.
    pub fn look_if_due(
        &mut self,
        Link { client, .. }: &Link,
        data_topics: &mut DataTopics,
        journal: &mut Journal,
    ) -> Result<(), Halt> {
        if self.looked_at.elapsed() < INTERVAL {
            return Ok(());
        }
        self.looked_at = Instant::now();
        let own = self.state_topic.as_str();
        let names: Vec<_> = data_topics.names().filter(|&name| name != own).chain([own]).collect();
        let topics = client.describe_topics(&names, REQUEST_TIMEOUT);
        let settings = client.describe_config(ConfigOwner::Topic(own), REQUEST_TIMEOUT);
        let topics = topics.ok().and_then(|request| request.poll(self.patience)?.ok());
        let settings = settings.ok().and_then(|request| request.poll(self.patience));
        if topics.is_none() || settings.is_none() {
            if self.patience == REQUEST_TIMEOUT {
                tracing::warn!("Kafka does not describe the topics, so a change would go unseen");
            }
            self.patience = REQUEST_TIMEOUT.min(2 * self.patience);
        }
        let Some(mut topics) = topics else { return Ok(()) };

        if let Some(Ok(found)) = topics.remove(own)
            && found.id != self.state_topic_id
        {
            // The fence goes by name too, so if this commits, no one else has written state since.
            tracing::warn!("the state topic {own} has been replaced, so all state is stored again");
            self.state_topic_id = found.id;
            journal.restate_soon();
        }
        for (name, found) in &topics {
            found.iter().try_for_each(|found| data_topics.check_open(name, found))?;
        }
        match settings.and_then(Result::ok) {
            Some(settings) => state::check_settings(own, &settings),
            None => Ok(()),
        }
    }
}
