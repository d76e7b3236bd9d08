//! Admin requests, as blocking calls: describing and deleting topics, settings and offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use super::endpoint::Client;
use super::endpoint::NEARBY;
use super::faults::{is_not_ready, is_unknown_topic};
use super::wait::{SLICE, Wait};
use crate::kafka::ffi::{Code, ConfigResource, Error, OffsetSpec, Submitted, TopicDescription};
use crate::model::{Fault, Halt, HaltCode};

const ROUND_TRIP_TRIES: usize = 4;
/// A host name's first address may refuse where its second accepts, so one failure proves nothing.
const FAILURES_TO_GIVE_UP: u64 = 6;
const WAIT_TO_GIVE_UP: Duration = Duration::from_secs(1);
/// A broker that is behind the controller knows nothing of the newest topics for a while.
const ABSENCE_MIN: Duration = Duration::from_secs(3);
const ABSENCE_PAUSE: Duration = Duration::from_millis(100);
pub(super) const PROPAGATION_PAUSE: Duration = Duration::from_millis(5);

/// Offsets by topic, and then by partition.
pub(crate) type Offsets = BTreeMap<String, BTreeMap<i32, i64>>;
/// A range of offsets in each partition.
pub(crate) type Spans = BTreeMap<i32, Range<i64>>;
pub(crate) type Topics = BTreeMap<String, TopicDescription>;

impl Client {
    /// Those of `names` that exist. One is left out only if the cluster says that it does not.
    pub fn describe(&self, names: &[impl AsRef<str>]) -> Result<Topics, Fault> {
        let names = Vec::from_iter(BTreeSet::from_iter(names.iter().map(AsRef::as_ref)));
        let goal = format!("describe {}", topics_phrase(&names));
        let mut answers = self.answer(&goal, self.native.describe_topics(&names))?;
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

    /// For topics that are known to have existed. One is left out only if it stays away.
    pub fn describe_known(&self, names: &[impl AsRef<str>]) -> Result<Topics, Fault> {
        let (mut missing, mut found) =
            (Vec::from_iter(names.iter().map(AsRef::as_ref)), Topics::new());
        let began = Instant::now();
        while !missing.is_empty() {
            found.extend(self.describe(&missing)?);
            missing.retain(|&name| !found.contains_key(name));
            if missing.is_empty() || began.elapsed() >= ABSENCE_MIN {
                break;
            }
            self.endpoint.stop.sleep(ABSENCE_PAUSE)?;
        }
        Ok(found)
    }

    pub fn describe_one(&self, name: &str) -> Result<Option<TopicDescription>, Fault> {
        Ok(self.describe(&[name])?.remove(name))
    }

    /// Deletes a topic if it exists, and waits until it is gone.
    pub fn delete(&self, name: &str) -> Result<(), Fault> {
        let goal = format!("delete topic {name}");
        for outcome in self.answer(&goal, self.native.delete_topic(name))?.into_values() {
            if let Some(error) = outcome.err().filter(|error| !is_unknown_topic(error.code)) {
                return Err(self.fault(&goal, &error));
            }
        }
        let mut wait = Wait::new(self, &goal);
        while self.describe_one(name)?.is_some() {
            wait.check()?;
            thread::sleep(PROPAGATION_PAUSE);
        }
        Ok(())
    }

    /// Halts if the brokers have no transactions, for which librdkafka would wait without a word.
    /// For an admin client that has had an answer.
    pub fn check_transactions(&self) -> Result<(), Fault> {
        let asked_at = Instant::now();
        while self.native.has_transactions().is_none() && asked_at.elapsed() < SLICE {
            thread::sleep(Duration::from_millis(1));
        }
        if self.native.has_transactions() != Some(false) {
            return Ok(());
        }
        let address = self.endpoint.address();
        let cause =
            format!("Kafka at {address} has no transactions, which rowferry cannot do without");
        Err(Halt::new(HaltCode::KafkaFailed, cause, self.transactions_remedy()).into())
    }

    pub fn broker_count(&self) -> Result<u64, Fault> {
        self.answer("list its brokers", Ok(self.native.count_brokers()))
    }

    pub fn settings(&self, owner: ConfigResource<'_>) -> Result<BTreeMap<String, String>, Fault> {
        self.describe_settings(owner, "settings")
    }

    pub fn setting(&self, owner: ConfigResource<'_>, name: &str) -> Result<Option<String>, Fault> {
        Ok(self.describe_settings(owner, name)?.remove(name))
    }

    fn describe_settings(
        &self,
        owner: ConfigResource<'_>,
        wanted: &str,
    ) -> Result<BTreeMap<String, String>, Fault> {
        let goal = match owner {
            ConfigResource::Topic(topic) => format!("show the {wanted} of topic {topic}"),
            ConfigResource::AnyBroker => format!("show its {wanted}"),
        };
        self.answer(&goal, self.native.describe_config(owner))
    }

    /// The shortest of a few round trips to the cluster. `topic` is any that we may describe.
    pub fn round_trip(&self, topic: &str) -> Result<Duration, Fault> {
        let mut shortest = Duration::MAX;
        for _ in 0..ROUND_TRIP_TRIES {
            let asked_at = Instant::now();
            self.describe_one(topic)?;
            shortest = shortest.min(asked_at.elapsed());
            if shortest < NEARBY {
                break;
            }
        }
        Ok(shortest)
    }

    /// The offset that `spec` names, for every partition of `topics`.
    pub fn offsets(&self, topics: &Topics, spec: OffsetSpec) -> Result<Offsets, Fault> {
        let names: Vec<_> = topics.keys().map(String::as_str).collect();
        let goal = format!("list the offsets of {}", topics_phrase(&names));
        let mut left: Vec<(&str, i32)> = (topics.iter())
            .flat_map(|(name, topic)| (0..topic.partitions).map(move |index| (&**name, index)))
            .collect();
        let mut offsets = Offsets::new();
        let mut wait = Wait::new(self, &goal);
        while !left.is_empty() {
            let request = self.native.list_offsets(&left, spec);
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
                wait.check()?;
                thread::sleep((wait.stalled_for() / 2).clamp(PROPAGATION_PAUSE, SLICE));
                // Brings the client's knowledge of the leaders up to date.
                self.describe(&names)?;
            }
        }
        Ok(offsets)
    }

    /// The offsets that each of those of `names` that exist holds, open transactions included.
    pub fn extents(&self, names: &[impl AsRef<str>]) -> Result<BTreeMap<String, Spans>, Fault> {
        let found = self.describe(names)?;
        let mut starts = self.offsets(&found, OffsetSpec::Start)?;
        let extent = |(topic, ends): (String, BTreeMap<i32, i64>)| {
            let starts = starts.remove(&topic).unwrap_or_default().into_values();
            (topic, starts.zip(ends).map(|(start, (index, end))| (index, start..end)).collect())
        };
        Ok(self.offsets(&found, OffsetSpec::End)?.into_iter().map(extent).collect())
    }

    /// Waits for the response. `goal` says what was asked, as a clause that follows "to".
    pub fn answer<T>(&self, goal: &str, request: Submitted<'_, T>) -> Result<T, Fault> {
        let request = request.map_err(|error| self.fault(goal, &error))?;
        let failures_before = self.native.failures();
        let mut wait = Wait::new(self, goal);
        loop {
            if let Some(answer) = request.poll(SLICE) {
                let answer = answer.map_err(|error| self.fault(goal, &error))?;
                self.native.forget_connection_error();
                return Ok(answer);
            }
            if let Some(halt) = self.auth_failure() {
                return Err(halt.into());
            }
            if self.native.failures() - failures_before >= FAILURES_TO_GIVE_UP
                && wait.stalled_for() >= WAIT_TO_GIVE_UP
            {
                return Err(self.unreachable(goal));
            }
            wait.check()?;
        }
    }
}

pub(super) fn topics_phrase(names: &[&str]) -> String {
    match names {
        [only] => format!("topic {only}"),
        _ => format!("{} topics", names.len()),
    }
}
