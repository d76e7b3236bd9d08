//! The settings that a state topic is created with, and the checks of one that exists.

use std::collections::BTreeMap;

use crate::config::TopicSettings;
use crate::kafka::client::{Client, Topics};
use crate::kafka::ffi::{ConfigResource, OffsetSpec};
use crate::model::{Fault, Halt, HaltCode};

/// Every commit adds a record and a marker, which these let the cleaner remove soon.
const TUNING: &[(&str, &str)] = &[
    ("segment.bytes", "8388608"),
    ("max.message.bytes", "8388608"),
    ("min.cleanable.dirty.ratio", "0.1"),
    ("min.compaction.lag.ms", "0"),
    // Transaction markers are kept for this long too. A read must not outlast it.
    ("delete.retention.ms", "300000"),
];

pub(crate) fn topic_settings(replication_factor: i32) -> TopicSettings {
    let configs = TUNING.iter().chain(&[("cleanup.policy", "compact")]);
    let configs = configs.map(|&(key, value)| (key.into(), value.into())).collect();
    let dispensable = TUNING.iter().map(|&(key, _)| vec![key]).collect();
    TopicSettings { partitions: 1, replication_factor, configs, dispensable }
}

pub(crate) fn check_policy(client: &Client, topic: &str) -> Result<(), Fault> {
    Ok(check_settings(client, topic, &client.settings(ConfigResource::Topic(topic))?)?)
}

/// Under any other policy, retention would one day remove a value that is seldom written.
pub(crate) fn check_settings(
    client: &Client,
    topic: &str,
    settings: &BTreeMap<String, String>,
) -> Result<(), Halt> {
    let policy = settings.get("cleanup.policy").map_or("", |policy| policy.trim());
    if policy == "compact" {
        return Ok(());
    }
    let cause = format!("the state topic {topic} has cleanup.policy={policy}");
    Err(Halt::new(HaltCode::StateTopic, cause, client.compaction_remedy()))
}

/// Partitions cannot be removed, so extra ones are tolerated as long as they are empty.
pub(crate) fn check_partitions(client: &Client, topic: &str, found: &Topics) -> Result<(), Fault> {
    let Some(count) = found.get(topic).map(|it| it.partitions).filter(|&count| count > 1) else {
        return Ok(());
    };
    let ends = client.offsets(found, OffsetSpec::End)?.remove(topic).unwrap_or_default();
    let (detail, remedy) = match ends.iter().rfind(|&(_, &end)| end > 0) {
        Some((0, _)) => return Ok(()),
        Some(_) => (
            ", and records beyond the first",
            "check that state.topic names this connector's own topic; if so, restore it, or start afresh with `rowferry reset FILE`",
        ),
        None => (
            "",
            "give state.topic a topic of one partition, or delete this one so that it is created with one",
        ),
    };
    let cause = format!("the state topic {topic} has {count} partitions{detail}");
    Err(Halt::new(HaltCode::StateTopic, cause, remedy).into())
}

pub(super) fn deleted(topic: &str) -> Halt {
    Halt::new(
        HaltCode::StateMissing,
        format!("the state topic {topic} has been deleted"),
        "restore it, or start the connector to be shown the ways on without it",
    )
}
