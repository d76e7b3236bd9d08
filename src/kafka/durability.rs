//! How many brokers a record must reach, so that the loss of one loses nothing.

use super::link::{Link, Topics};
use super::native::ConfigOwner;
use crate::config::TopicSettings;
use crate::model::{Fault, Finding, Subject};

const REPLICAS: i32 = 3;
const IN_SYNC: i32 = 2;
const MIN_IN_SYNC: &str = "min.insync.replicas";

impl Link {
    /// Raises what `settings` leave to the brokers, whose own defaults are a single copy.
    /// Brokers that do not show their defaults are trusted with them.
    pub fn made_durable(&self, mut settings: TopicSettings) -> Result<TopicSettings, Fault> {
        let possible = REPLICAS.min(self.broker_count()?.try_into().unwrap_or(REPLICAS));
        if possible <= 1 {
            return Ok(settings);
        }
        let defaults = match self.settings(ConfigOwner::AnyBroker) {
            Err(Fault::Halt(_) | Fault::Passing(_)) => return Ok(settings),
            defaults => defaults?,
        };
        let default = |name| defaults.get(name).and_then(|value| value.parse::<i32>().ok());
        let replicas = match (settings.replication_factor, default("default.replication.factor")) {
            (-1, Some(default)) => default.max(possible),
            (chosen, _) => chosen,
        };
        settings.replication_factor = replicas;
        if replicas > IN_SYNC && default(MIN_IN_SYNC).is_some_and(|least| least < IN_SYNC) {
            settings.configs.insert(MIN_IN_SYNC.to_owned(), IN_SYNC.to_string());
        }
        Ok(settings)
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
                Err(Fault::Halt(_) | Fault::Passing(_)) => continue,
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
