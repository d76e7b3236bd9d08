//! The state topic: its settings, its keys, and what it holds.

pub(crate) mod writer;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::client::admin::{Link, Topics};
use super::client::endpoint::{Endpoint, Reading};
use super::consume::last_values::{self, LastValues, Latest, Writer};
use super::ffi::{ConfigOwner, Edge};
use super::sink::data_topics::TopicMarker;
use crate::config::TopicSettings;
use crate::model::{
    AcceptedTable, Checkpoint, ColumnHistory, DeliveredKeys, Fault, Halt, HaltCode, LastError,
    State, Status, Stored, TableName,
};
use writer::Index;

/// Every commit adds a record and a marker, which these let the cleaner remove soon.
const TOPIC_CONFIGS: &[(&str, &str)] = &[
    ("cleanup.policy", "compact"),
    ("segment.bytes", "8388608"),
    ("max.message.bytes", "8388608"),
    ("min.cleanable.dirty.ratio", "0.1"),
    ("min.compaction.lag.ms", "0"),
    // Transaction markers are kept for this long too. A read must not outlast it.
    ("delete.retention.ms", "300000"),
];

const RESTORE: &str = "restore it, or start afresh with `rowferry reset FILE`";

/// The last committed value of each key.
#[derive(Clone, Debug, Default)]
pub(crate) struct StoredState {
    pub owner: Option<String>,
    pub status: Status,
    pub tables: Vec<AcceptedTable>,
    pub histories: Vec<ColumnHistory>,
    pub delivered: Vec<DeliveredKeys>,
    pub checkpoint: Option<Checkpoint>,
    pub state: Option<State>,
    pub last_error: Option<LastError>,
    /// The token of the last fence.
    pub(super) fence: Option<String>,
    pub(super) topics: BTreeMap<String, TopicMarker>,
}

impl StoredState {
    /// The topics that hold committed records of this connector.
    pub fn data_topics(&self) -> Vec<&str> {
        self.topics.keys().map(String::as_str).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Owner {
    pub token: String,
}

impl Stored for Owner {
    const NAME: &'static str = "owner";
}

pub(super) enum StateKey {
    Checkpoint,
    Backfill,
    Owner,
    Status,
    LastError,
    Fence,
    Index,
    Table(TableName),
    Columns(TableName),
    Delivered(TableName, usize),
    Topic(String),
}

impl fmt::Display for StateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checkpoint => f.write_str("checkpoint"),
            Self::Backfill => f.write_str("state"),
            Self::Owner => f.write_str("owner"),
            Self::Status => f.write_str("status"),
            Self::LastError => f.write_str("trouble"),
            Self::Fence => f.write_str("fence"),
            Self::Index => f.write_str("index"),
            // JSON, as either part of the name can hold any separator.
            Self::Table(name) => write!(f, "table:{}", serde_json::json!(name)),
            Self::Columns(name) => write!(f, "columns:{}", serde_json::json!(name)),
            Self::Delivered(name, page) => {
                write!(f, "delivered:{}", serde_json::json!([name, page]))
            }
            Self::Topic(name) => write!(f, "topic:{name}"),
        }
    }
}

impl StateKey {
    /// Whether its value means nothing once the pipeline has gone on.
    pub fn is_fleeting(&self) -> bool {
        matches!(self, Self::LastError | Self::Fence | Self::Index)
    }

    pub fn parse(key: &[u8]) -> Option<Self> {
        let key = str::from_utf8(key).ok()?;
        match key.split_once(':') {
            Some(("table", name)) => serde_json::from_str(name).ok().map(Self::Table),
            Some(("columns", name)) => serde_json::from_str(name).ok().map(Self::Columns),
            Some(("delivered", place)) => {
                serde_json::from_str(place).ok().map(|(name, page)| Self::Delivered(name, page))
            }
            Some(("topic", name)) => Some(Self::Topic(name.to_owned())),
            _ => [Self::Checkpoint, Self::Backfill, Self::Owner, Self::Status]
                .into_iter()
                .chain([Self::LastError, Self::Fence, Self::Index])
                .find(|known| known.to_string() == key),
        }
    }
}

pub(super) fn topic_settings(replication_factor: i32) -> TopicSettings {
    let configs = TOPIC_CONFIGS.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    TopicSettings { partitions: 1, replication_factor, configs }
}

pub(super) fn check_policy(link: &Link, topic: &str) -> Result<(), Fault> {
    Ok(check_settings(topic, &link.settings(ConfigOwner::Topic(topic))?)?)
}

/// Under any other policy, retention would one day remove a value that is seldom written.
pub(super) fn check_settings(topic: &str, settings: &BTreeMap<String, String>) -> Result<(), Halt> {
    let policy = settings.get("cleanup.policy").map_or("", |policy| policy.trim());
    if policy == "compact" {
        return Ok(());
    }
    let cause = format!("the state topic {topic} has cleanup.policy={policy}");
    Err(Halt::new(HaltCode::StateTopic, cause, "set its cleanup.policy to compact alone"))
}

/// Partitions cannot be taken away again, so those that were added and never used are let be.
pub(super) fn check_partitions(link: &Link, topic: &str, found: &Topics) -> Result<(), Fault> {
    let Some(count) = found.get(topic).map(|it| it.partitions).filter(|&count| count > 1) else {
        return Ok(());
    };
    let ends = link.offsets(found, Edge::End)?.remove(topic).unwrap_or_default();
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

/// What a read of the state topic found.
pub(super) struct Contents {
    pub topic_id: String,
    pub values: LastValues,
    pub stored: StoredState,
}

/// `None` only if the cluster says that the topic does not exist.
pub(super) fn read(
    endpoint: &Arc<Endpoint>,
    topic: &str,
    writer: Writer,
) -> Result<Option<Contents>, Fault> {
    let link = endpoint.consumer(Reading::ToEnd)?;
    let topics = link.describe(&[topic])?;
    let Some(description) = topics.get(topic) else { return Ok(None) };
    check_partitions(&link, topic, &topics)?;
    let Latest { values, first_offset } =
        last_values::read(&link, topic, &topics, writer, |values| is_whole(values) == Some(true))?;
    let stored = decode(&values)?;
    let has_lost_records = match is_whole(&values) {
        Some(is_whole) => !is_whole && first_offset > 0,
        // The first release wrote no index, but began every run with its owner.
        None => stored.owner.is_none() && (first_offset > 0 || stored.state.is_some()),
    };
    if has_lost_records {
        let cause = format!("the state topic {topic} has lost some of its records");
        return Err(Halt::new(HaltCode::StateFormat, cause, RESTORE).into());
    }
    Ok(Some(Contents { topic_id: description.id.clone(), values, stored }))
}

/// Tells a state topic that cannot be read from someone else's topic.
pub(super) fn check_is_ours(endpoint: &Arc<Endpoint>, topic: &str) -> Result<(), Fault> {
    let link = endpoint.consumer(Reading::ToEnd)?;
    let topics = link.describe(&[topic])?;
    let has_our_key = |values: &LastValues| values.keys().any(|key| StateKey::parse(key).is_some());
    let values = last_values::read(&link, topic, &topics, Writer::Unfenced, has_our_key)?.values;
    let is_emptied = values.is_empty() && topics.get(topic).is_some_and(|it| it.partitions == 1);
    if has_our_key(&values) || is_emptied && check_policy(&link, topic).is_ok() {
        return Ok(());
    }
    let cause = format!("the state topic {topic} holds none of rowferry's records");
    let remedy =
        "check that state.topic names this connector's own topic; if so, delete it yourself";
    Err(Halt::new(HaltCode::StateTopic, cause, remedy).into())
}

/// Whether `values` has every key of its index; `None` if it has no index that can be read.
fn is_whole(values: &LastValues) -> Option<bool> {
    let index = values.get(StateKey::Index.to_string().as_bytes())?.as_deref()?;
    Some(Index::decode(index).ok()?.keys.iter().all(|key| values.contains_key(key.as_bytes())))
}

fn decode(values: &LastValues) -> Result<StoredState, Halt> {
    let mut stored = StoredState::default();
    for (key, value) in values {
        let Some(value) = value else { continue };
        match StateKey::parse(key) {
            Some(StateKey::Checkpoint) => stored.checkpoint = Some(Stored::decode(value)?),
            Some(StateKey::Backfill) => stored.state = Some(Stored::decode(value)?),
            Some(StateKey::Owner) => stored.owner = Some(Owner::decode(value)?.token),
            Some(StateKey::Fence) => stored.fence = Some(Owner::decode(value)?.token),
            Some(StateKey::Index) => drop(Index::decode(value)?),
            Some(StateKey::Status) => stored.status = Stored::decode(value)?,
            // Nothing rests on it, so it cannot be a reason to halt.
            Some(StateKey::LastError) => stored.last_error = Stored::decode(value).ok(),
            Some(StateKey::Table(_)) => stored.tables.push(Stored::decode(value)?),
            Some(StateKey::Columns(_)) => stored.histories.push(Stored::decode(value)?),
            Some(StateKey::Delivered(..)) => stored.delivered.push(Stored::decode(value)?),
            Some(StateKey::Topic(name)) => drop(stored.topics.insert(name, Stored::decode(value)?)),
            // A later release may add keys that an earlier one can do without.
            None => {}
        }
    }
    Ok(stored)
}
