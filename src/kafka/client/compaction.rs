//! Has a new topic of keyed rows keep the latest record of each key for ever.

use std::collections::BTreeMap;

use super::endpoint::Client;
use crate::config::TopicSettings;
use crate::kafka::ffi::ConfigResource;
use crate::model::Fault;

const POLICY: &str = "cleanup.policy";
const LAG: &str = "min.compaction.lag.ms";
const TOMBSTONE_RETENTION: &str = "delete.retention.ms";
/// The brokers' settings of retention, of which the first that is set counts.
const RETENTION_UNITS: [(&str, i64); 3] = [
    ("log.retention.ms", 1),
    ("log.retention.minutes", 60_000),
    ("log.retention.hours", 3_600_000),
];

type Settings = BTreeMap<String, String>;

impl Client {
    /// Leaves the topics as they are if the account may not see what retention they would have had.
    pub fn add_compaction(&self, mut topics: Vec<&mut TopicSettings>) -> Result<(), Fault> {
        topics.retain(|topic| !topic.configs.contains_key(POLICY));
        if topics.is_empty() {
            return Ok(());
        }
        let brokers = match self.settings(ConfigResource::AnyBroker) {
            Err(Fault::Halt(_) | Fault::Retriable(_)) => Settings::new(),
            settings => settings?,
        };
        for topic in topics {
            // Compaction without the other two would remove changes that consumers have yet to read.
            let mut added = vec![POLICY, LAG, TOMBSTONE_RETENTION];
            added.retain(|&name| !topic.configs.contains_key(name));
            compact(&mut topic.configs, &brokers);
            topic.dispensable.extend(topic.configs.contains_key(POLICY).then_some(added));
        }
        Ok(())
    }
}

/// Every record then stays for at least as long as retention would have kept it.
fn compact(topic: &mut Settings, brokers: &Settings) {
    let number = |settings: &Settings, name: &str| settings.get(name)?.parse::<i64>().ok();
    let in_effect = |own, default| number(topic, own).or(number(brokers, default));
    let default = RETENTION_UNITS
        .iter()
        .find_map(|&(name, unit)| Some(number(brokers, name)?.saturating_mul(unit)));
    // A topic with no limit in time holds its table already.
    let Some(retention) = number(topic, "retention.ms").or(default).filter(|&millis| millis >= 0)
    else {
        return;
    };
    let lag_max = in_effect("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms");
    // Tiered storage takes no compacted topic.
    let is_tiered = topic.get("remote.storage.enable").is_some_and(|value| value == "true");
    if is_tiered
        || lag_max.is_some_and(|max| max < retention)
        || brokers.get("log.cleanup.policy").is_some_and(|it| it != "delete")
    {
        return;
    }
    topic.insert(POLICY.to_owned(), "compact".to_owned());
    for (own, default) in [
        (LAG, "log.cleaner.min.compaction.lag.ms"),
        (TOMBSTONE_RETENTION, "log.cleaner.delete.retention.ms"),
    ] {
        topic
            .entry(own.to_owned())
            .or_insert(retention.max(number(brokers, default).unwrap_or(0)).to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_record_goes_sooner_than_it_would_have() {
        let settings = |text: &str| -> Settings {
            text.split_whitespace()
                .filter_map(|it| it.split_once('='))
                .map(|(k, v)| (k.into(), v.into()))
                .collect()
        };
        for (own, brokers, lag_and_tombstones) in [
            ("", "log.retention.hours=168", Some(["604800000"; 2])),
            (
                "",
                "log.retention.hours=168 log.retention.minutes=2 log.cleaner.delete.retention.ms=999999",
                Some(["120000", "999999"]),
            ),
            ("retention.ms=5 min.compaction.lag.ms=9", "", Some(["9", "5"])),
            ("", "", None),
            ("", "log.retention.hours=-1", None),
            ("retention.ms=-1", "log.retention.hours=168", None),
            ("", "log.retention.ms=5 log.cleanup.policy=compact,delete", None),
            ("", "log.retention.ms=5 log.cleaner.max.compaction.lag.ms=4", None),
            ("remote.storage.enable=true", "log.retention.ms=5", None),
        ] {
            let mut topic = settings(own);
            compact(&mut topic, &settings(brokers));
            let found = topic.get(POLICY).map(|_| {
                ["min.compaction.lag.ms", "delete.retention.ms"].map(|name| &*topic[name])
            });
            assert_eq!(found, lag_and_tombstones, "{own}; {brokers}");
        }
    }
}
