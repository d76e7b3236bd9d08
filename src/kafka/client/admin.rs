//! One client's connection to the cluster, and the questions about topics that it can ask.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::endpoint::Endpoint;
use super::faults::{is_not_ready, is_unknown_topic};
use super::wait::{SLICE, Wait};
use crate::config::TopicSettings;
use crate::kafka::ffi::{Client, Code, ConfigOwner, Edge, Error, Request, TopicDescription};
use crate::model::Fault;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const NEARBY: Duration = Duration::from_millis(2);
const NEARBY_TRIES: usize = 3;
const CREATE_TIMEOUT: Duration = Duration::from_secs(30);
/// A host name's first address may refuse where its second accepts, so one failure proves nothing.
const FAILURES_TO_GIVE_UP: u64 = 6;
const WAIT_TO_GIVE_UP: Duration = Duration::from_secs(1);
const PROPAGATION_PAUSE: Duration = Duration::from_millis(5);
/// Well within the records that a controller takes in one request.
const TOPICS_PER_CREATION: usize = 100;

/// Offsets by topic, and then by partition.
pub(crate) type Offsets = BTreeMap<String, BTreeMap<i32, i64>>;
pub(crate) type Topics = BTreeMap<String, TopicDescription>;

#[derive(Clone)]
pub(crate) struct Link {
    pub client: Arc<Client>,
    pub endpoint: Arc<Endpoint>,
}

impl Link {
    /// Those of `names` that exist. One is left out only if the cluster says that it does not.
    pub fn describe(&self, names: &[&str]) -> Result<Topics, Fault> {
        let names: Vec<_> = BTreeSet::from_iter(names.iter().copied()).into_iter().collect();
        let goal = format!("describe {}", topics_phrase(&names));
        let mut answers =
            self.answer(&goal, self.client.describe_topics(&names, REQUEST_TIMEOUT))?;
        let mut topics = Topics::new();
        for name in names {
            match answers.remove(name).unwrap_or(Err(Error::from_code(Code::BadMessage))) {
                Ok(description) => drop(topics.insert(name.to_owned(), description)),
                Err(error) if error.code == Code::UnknownTopicOrPartition => {}
                Err(error) => return Err(self.fault(&format!("describe topic {name}"), &error)),
            }
        }
        Ok(topics)
    }

    pub fn describe_one(&self, name: &str) -> Result<Option<TopicDescription>, Fault> {
        Ok(self.describe(&[name])?.remove(name))
    }

    /// Creates topics, unless someone else just has, and waits until they can be written to.
    pub fn create(&self, topics: &[(&str, &TopicSettings)]) -> Result<Topics, Fault> {
        let names: Vec<_> = topics.iter().map(|&(name, _)| name).collect();
        let goal = format!("create {}", topics_phrase(&names));
        for some in self.made_durable(topics)?.chunks(TOPICS_PER_CREATION) {
            for (name, outcome) in
                self.answer(&goal, self.client.create_topics(some, false, CREATE_TIMEOUT))?
            {
                match outcome {
                    Ok(()) => tracing::info!("created topic {name}"),
                    Err(error) if error.code == Code::TopicAlreadyExists => {}
                    Err(error)
                        if error.code == Code::InvalidReplicationFactor
                            && self.lacks_brokers()? =>
                    {
                        let cause = format!("too few brokers are up to create topic {name}");
                        return Err(Fault::Unreachable(cause));
                    }
                    Err(error) => return Err(self.fault(&format!("create topic {name}"), &error)),
                }
            }
        }
        let mut wait = Wait::new(self, &goal);
        loop {
            let found = self.describe(&names)?;
            if names.iter().all(|&name| found.get(name).is_some_and(|topic| topic.led)) {
                return Ok(found);
            }
            wait.go_on()?;
            thread::sleep(PROPAGATION_PAUSE);
        }
    }

    /// Has the cluster judge a creation, without carrying it out.
    pub fn rehearse_creation(&self, topics: &[(&str, &TopicSettings)]) -> Result<(), Fault> {
        for some in self.made_durable(topics)?.chunks(TOPICS_PER_CREATION) {
            let request = self.client.create_topics(some, true, CREATE_TIMEOUT);
            for (name, outcome) in self.answer("try out creating topics", request)? {
                if let Some(error) = outcome.err().filter(|e| e.code != Code::TopicAlreadyExists) {
                    return Err(self.fault(&format!("create topic {name}"), &error));
                }
            }
        }
        Ok(())
    }

    /// Deletes a topic if it exists, and waits until it is gone.
    pub fn delete(&self, name: &str) -> Result<(), Fault> {
        let goal = format!("delete topic {name}");
        for outcome in
            self.answer(&goal, self.client.delete_topic(name, CREATE_TIMEOUT))?.into_values()
        {
            if let Some(error) = outcome.err().filter(|error| !is_unknown_topic(error.code)) {
                return Err(self.fault(&goal, &error));
            }
        }
        let mut wait = Wait::new(self, &goal);
        while self.describe_one(name)?.is_some() {
            wait.go_on()?;
            thread::sleep(PROPAGATION_PAUSE);
        }
        Ok(())
    }

    pub fn broker_count(&self) -> Result<u64, Fault> {
        self.answer("list its brokers", Ok(self.client.count_brokers(REQUEST_TIMEOUT)))
    }

    pub fn settings(&self, owner: ConfigOwner<'_>) -> Result<BTreeMap<String, String>, Fault> {
        self.answer("show its settings", self.client.describe_config(owner, REQUEST_TIMEOUT))
    }

    pub fn setting(&self, owner: ConfigOwner<'_>, name: &str) -> Result<Option<String>, Fault> {
        let goal = match owner {
            ConfigOwner::Topic(topic) => format!("show the {name} of topic {topic}"),
            ConfigOwner::AnyBroker => format!("show its {name}"),
        };
        Ok(self.answer(&goal, self.client.describe_config(owner, REQUEST_TIMEOUT))?.remove(name))
    }

    /// Whether a round trip to the cluster is quick. `topic` is any that we may describe.
    pub fn is_nearby(&self, topic: &str) -> Result<bool, Fault> {
        for _ in 0..NEARBY_TRIES {
            let asked_at = Instant::now();
            self.describe_one(topic)?;
            if asked_at.elapsed() < NEARBY {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// One edge of every partition of `topics`.
    pub fn offsets(&self, topics: &Topics, edge: Edge) -> Result<Offsets, Fault> {
        let names: Vec<_> = topics.keys().map(String::as_str).collect();
        let goal = format!("list the offsets of {}", topics_phrase(&names));
        let mut left: Vec<(&str, i32)> = (topics.iter())
            .flat_map(|(name, topic)| (0..topic.partitions).map(move |index| (&**name, index)))
            .collect();
        let mut offsets = Offsets::new();
        let mut wait = Wait::new(self, &goal);
        while !left.is_empty() {
            let request = self.client.list_offsets(&left, edge, REQUEST_TIMEOUT);
            for ((topic, partition), outcome) in self.answer(&goal, request)? {
                match outcome {
                    Ok(offset) => drop(offsets.entry(topic).or_default().insert(partition, offset)),
                    // A new partition's leader is named a moment before it is ready.
                    Err(error) if is_not_ready(error.code) || is_unknown_topic(error.code) => {}
                    Err(error) => return Err(self.fault(&goal, &error)),
                }
            }
            left.retain(|(topic, index)| {
                !offsets.get(*topic).is_some_and(|o| o.contains_key(index))
            });
            if !left.is_empty() {
                wait.go_on()?;
                thread::sleep((wait.stalled_for() / 2).clamp(PROPAGATION_PAUSE, SLICE));
                // Brings the client's knowledge of the leaders up to date.
                self.describe(&names)?;
            }
        }
        Ok(offsets)
    }

    pub fn answer<T>(
        &self,
        goal: &str,
        request: Result<Request<'_, T>, Error>,
    ) -> Result<T, Fault> {
        let request = request.map_err(|error| self.fault(goal, &error))?;
        let failures_before = self.client.failures();
        let mut wait = Wait::new(self, goal);
        loop {
            if let Some(answer) = request.poll(SLICE) {
                let answer = answer.map_err(|error| self.fault(goal, &error))?;
                self.client.forget_connection_error();
                return Ok(answer);
            }
            if let Some(halt) = self.refusal() {
                return Err(halt.into());
            }
            if self.client.failures() - failures_before >= FAILURES_TO_GIVE_UP
                && wait.stalled_for() >= WAIT_TO_GIVE_UP
            {
                return Err(self.unreachable(goal));
            }
            wait.go_on()?;
        }
    }
}

fn topics_phrase(names: &[&str]) -> String {
    match names {
        [only] => format!("topic {only}"),
        _ => format!("{} topics", names.len()),
    }
}
