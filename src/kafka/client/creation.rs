//! Creates topics with enough replicas to survive the loss of a broker, and warns of any without.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::admin::{PROPAGATION_PAUSE, Topics, topics_phrase};
use super::endpoint::Client;
use super::wait::{SLICE, Wait};
use crate::config::TopicSettings;
use crate::kafka::ffi::{ByTopic, Code, ConfigResource, Error};
use crate::model::{Fault, Finding, Halt, Subject};

const REPLICAS: i32 = 3;
const IN_SYNC: i32 = 2;
const MIN_IN_SYNC: &str = "min.insync.replicas";
/// Well within the records that a controller takes in one request.
const TOPICS_PER_CREATION: usize = 100;

impl Client {
    /// Creates topics, unless someone else just has, and waits until they can be written to.
    pub fn create(&self, mut topics: Vec<(&str, TopicSettings)>) -> Result<Topics, Fault> {
        let names: Vec<_> = topics.iter().map(|&(name, _)| name).collect();
        let goal = format!("create {}", topics_phrase(&names));
        self.raise_replication(&mut topics)?;
        let mut taken = self.create_each(&goal, &topics)?;
        let mut wait = Wait::new(self, &goal);
        loop {
            let found = self.describe(&names)?;
            if names.iter().all(|&name| found.get(name).is_some_and(|topic| topic.led)) {
                return Ok(found);
            }
            wait.check()?;
            thread::sleep((wait.stalled_for() / 2).clamp(PROPAGATION_PAUSE, SLICE));
            // With ZooKeeper, a deleted topic's name stays taken for a while after it has gone.
            topics.retain(|(name, _)| taken.contains(*name) && !found.contains_key(*name));
            taken = self.create_each(&goal, &topics)?;
        }
    }

    /// Gives the names that were taken.
    fn create_each(
        &self,
        goal: &str,
        topics: &[(&str, TopicSettings)],
    ) -> Result<BTreeSet<String>, Fault> {
        let mut taken = BTreeSet::new();
        for some in topics.chunks(TOPICS_PER_CREATION) {
            for (name, outcome) in self.request_creation(goal, some, false)? {
                match outcome {
                    Ok(()) => tracing::info!("created topic {name}"),
                    Err(error) if error.code == Code::TopicAlreadyExists => _ = taken.insert(name),
                    Err(error)
                        if error.code == Code::InvalidReplicationFactor
                            && self.lacks_brokers()? =>
                    {
                        let cause = format!("too few brokers are up to create topic {name}");
                        return Err(Fault::Unreachable(cause));
                    }
                    Err(error) => return Err(self.refusal(&name, some, &error)),
                }
            }
        }
        Ok(taken)
    }

    /// Has the cluster validate a creation, without carrying it out.
    pub fn validate_creation(&self, mut topics: Vec<(&str, TopicSettings)>) -> Result<(), Fault> {
        self.raise_replication(&mut topics)?;
        for some in topics.chunks(TOPICS_PER_CREATION) {
            for (name, outcome) in self.request_creation("try out creating topics", some, true)? {
                if let Some(error) = outcome.err().filter(|e| e.code != Code::TopicAlreadyExists) {
                    return Err(self.refusal(&name, some, &error));
                }
            }
        }
        Ok(())
    }

    /// Names compaction as the cause, if the cluster would create the topic without it.
    fn refusal(&self, name: &str, topics: &[(&str, TopicSettings)], error: &Error) -> Fault {
        let goal = format!("create topic {name}");
        let takes_it_bare = |(_, wanted): &(&str, TopicSettings)| {
            let mut bare = wanted.clone();
            let is_compacted =
                bare.configs.remove("cleanup.policy").is_some_and(|it| it == "compact");
            bare.configs.retain(|key, _| !wanted.dispensable.concat().contains(&key.as_str()));
            is_compacted
                && (self.answer(&goal, self.native.create_topics(&[(name, bare)], true)))
                    .is_ok_and(|outcomes| outcomes.values().all(Result::is_ok))
        };
        if !refuses_settings(error) || !topics.iter().filter(|it| it.0 == name).any(takes_it_bare) {
            return self.fault(&goal, error);
        }
        let address = self.endpoint.address();
        let cause = format!("Kafka at {address} refuses to make topic {name} compacted: {error}");
        let remedy = match self.endpoint.is_event_hubs {
            true => self.compaction_remedy(),
            false => "have it created with cleanup.policy=compact, or use a cluster that compacts",
        };
        Halt::bad_config(cause, remedy).into()
    }

    /// Managed clusters refuse some settings. A topic then does without those that it can.
    fn request_creation(
        &self,
        goal: &str,
        topics: &[(&str, TopicSettings)],
        is_trial: bool,
    ) -> Result<ByTopic<()>, Fault> {
        let request = |topics: &[(&str, TopicSettings)], is_trial| {
            self.answer(goal, self.native.create_topics(topics, is_trial))
        };
        let mut outcomes = request(topics, is_trial)?;
        for (name, wanted) in topics.iter().filter(|(_, it)| !it.dispensable.is_empty()) {
            if !outcomes.get(*name).is_some_and(|it| it.as_ref().is_err_and(refuses_settings)) {
                continue;
            }
            let mut left_out = wanted.dispensable.concat();
            let without = |left_out: &[&str]| {
                let mut settings = wanted.clone();
                settings.configs.retain(|key, _| !left_out.contains(&key.as_str()));
                [(*name, settings)]
            };
            for group in &wanted.dispensable {
                let others =
                    Vec::from_iter(left_out.iter().copied().filter(|it| !group.contains(it)));
                if request(&without(&others), true)?.values().all(Result::is_ok) {
                    left_out = others;
                }
            }
            let second = request(&without(&left_out), is_trial)?;
            if !is_trial && second.values().all(Result::is_ok) {
                tracing::warn!(
                    "topic {name} has the cluster's own {}, as it refuses ours",
                    left_out.join(", ")
                );
            }
            outcomes.extend(second);
        }
        Ok(outcomes)
    }

    /// Raises replication settings that are left to the brokers, whose default is one replica.
    fn raise_replication(&self, topics: &mut [(&str, TopicSettings)]) -> Result<(), Fault> {
        if topics.is_empty() {
            return Ok(());
        }
        let brokers = self.broker_count()?.try_into().unwrap_or(REPLICAS);
        // A broker that is down for the moment must not cost a topic a replica for good.
        let possible = REPLICAS.min(brokers.max(self.endpoint.state_replicas.load(Relaxed)));
        let defaults = match (possible > 1).then(|| self.settings(ConfigResource::AnyBroker)) {
            None | Some(Err(Fault::Halt(_) | Fault::Retriable(_))) => Default::default(),
            Some(defaults) => defaults?,
        };
        let default = |name| defaults.get(name).and_then(|value| value.parse::<i32>().ok());
        for (_, settings) in topics {
            if settings.replication_factor == -1 && possible > 1 {
                // The account need not be allowed to see the default.
                let default = default("default.replication.factor");
                settings.replication_factor = default.unwrap_or(possible).max(possible);
            }
            if settings.replication_factor > IN_SYNC
                && default(MIN_IN_SYNC).is_some_and(|least| least < IN_SYNC)
                && !settings.configs.contains_key(MIN_IN_SYNC)
            {
                settings.configs.insert(MIN_IN_SYNC.to_owned(), IN_SYNC.to_string());
                settings.dispensable.push(vec![MIN_IN_SYNC]);
            }
        }
        Ok(())
    }

    /// Whether fewer brokers are up than the state topic has replicas.
    fn lacks_brokers(&self) -> Result<bool, Fault> {
        let needed = self.endpoint.state_replicas.load(Relaxed);
        Ok(self.broker_count()? < needed.unsigned_abs().into())
    }

    /// Warns of those of `topics` that can lose committed records when one broker is lost.
    pub fn durability_findings(&self, topics: &Topics) -> Result<Vec<Finding>, Fault> {
        if topics.is_empty() || self.broker_count()? <= 1 {
            return Ok(Vec::new());
        }
        let (mut single, mut unconfirmed, mut unclean) = (Vec::new(), Vec::new(), Vec::new());
        for (name, topic) in topics {
            if topic.replicas <= 1 {
                single.push(name);
                continue;
            }
            let settings = match self.settings(ConfigResource::Topic(name)) {
                // The account need not be allowed to see them.
                Err(Fault::Halt(_) | Fault::Retriable(_)) => continue,
                settings => settings?,
            };
            let is = |setting, value| settings.get(setting).is_some_and(|found| found == value);
            unconfirmed.extend(is(MIN_IN_SYNC, "1").then_some(name));
            unclean.extend(is("unclean.leader.election.enable", "true").then_some(name));
        }
        let add_replicas = "add replicas, and set topic.creation.default.replication.factor=3";
        let risks = [
            (single, "a single replica", add_replicas),
            (unconfirmed, "min.insync.replicas=1", "set it to 2, with three replicas"),
            (unclean, "unclean.leader.election.enable=true", "set it to false"),
        ];
        let warn = |(names, risk, remedy): (Vec<&String>, &str, &str)| {
            let which = match names.as_slice() {
                [] => return None,
                [only] => format!("topic {only} has"),
                [first, others @ ..] => format!("topic {first} and {} more have", others.len()),
            };
            let detail =
                format!("{which} {risk}, so committed records can be lost with one broker");
            Some(Finding::warn(Subject::Topics, detail, remedy))
        };
        Ok(risks.into_iter().filter_map(warn).collect())
    }
}

fn refuses_settings(error: &Error) -> bool {
    matches!(error.code, Code::InvalidConfig | Code::PolicyViolation)
}
