//! How many brokers a record must reach, so that the loss of one loses nothing.

use std::sync::atomic::Ordering::Relaxed;

use super::admin::{Link, Topics};
use crate::config::TopicSettings;
use crate::kafka::ffi::ConfigOwner;
use crate::model::{Fault, Finding, Subject};

const REPLICAS: i32 = 3;
const IN_SYNC: i32 = 2;
const MIN_IN_SYNC: &str = "min.insync.replicas";

impl Link {
    /// Raises what new topics leave to the brokers, whose own defaults are a single copy.
    pub fn made_durable<'a>(
        &self,
        topics: &[(&'a str, &TopicSettings)],
    ) -> Result<Vec<(&'a str, TopicSettings)>, Fault> {
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        let brokers = self.broker_count()?.try_into().unwrap_or(REPLICAS);
        // A broker that is down for the moment must not cost a topic a replica for good.
        let possible = REPLICAS.min(brokers.max(self.endpoint.state_replicas.load(Relaxed)));
        let defaults = match (possible > 1).then(|| self.settings(ConfigOwner::AnyBroker)) {
            None | Some(Err(Fault::Halt(_) | Fault::Retriable(_))) => Default::default(),
            Some(defaults) => defaults?,
        };
        let default = |name| defaults.get(name).and_then(|value| value.parse::<i32>().ok());
        let raise = |&(name, settings): &(&'a str, &TopicSettings)| {
            let mut settings = settings.clone();
            if settings.replication_factor == -1 && possible > 1 {
                // The account need not be allowed to see the default.
                let default = default("default.replication.factor");
                settings.replication_factor = default.unwrap_or(possible).max(possible);
            }
            if settings.replication_factor > IN_SYNC
                && default(MIN_IN_SYNC).is_some_and(|least| least < IN_SYNC)
            {
                settings.configs.entry(MIN_IN_SYNC.to_owned()).or_insert(IN_SYNC.to_string());
            }
            (name, settings)
        };
        Ok(topics.iter().map(raise).collect())
    }

    /// Whether fewer brokers are up than the state topic has replicas.
    pub fn lacks_brokers(&self) -> Result<bool, Fault> {
        let needed = self.endpoint.state_replicas.load(Relaxed);
        Ok(self.broker_count()? < needed.unsigned_abs().into())
    }

    /// Warns of those of `topics` whose committed records can go with one broker.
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
            let settings = match self.settings(ConfigOwner::Topic(name)) {
                // The account need not be allowed to see them.
                Err(Fault::Halt(_) | Fault::Retriable(_)) => continue,
                settings => settings?,
            };
            let is = |setting, value| settings.get(setting).is_some_and(|found| found == value);
            unconfirmed.extend(is(MIN_IN_SYNC, "1").then_some(name));
            unclean.extend(is("unclean.leader.election.enable", "true").then_some(name));
        }
        let risks = [
            (
                single,
                "a single replica",
                "add replicas, and set topic.creation.default.replication.factor=3",
            ),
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
