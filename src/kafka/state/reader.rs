//! Reads the state topic back to its last index, and decodes what it holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::journal;
use super::keys::{Index, Owner, StateKey};
use super::parts::{self, PartCounts};
use super::topic::{check_partitions, check_policy};
use super::topic_marker::TopicMarker;
use crate::kafka::client::{Endpoint, Reading};
use crate::kafka::consume::last_values::{self, LastValues, Latest, Writer};
use crate::model::{
    AcceptedTable, Audit, Checkpoint, ColumnHistory, DeliveredKeys, Fault, Halt, HaltCode,
    LastError, SchemaPage, State, Status, Stored,
};

const RESTORE: &str = "restore it, or start afresh with `rowferry reset FILE`";

/// The last committed value of each key.
#[derive(Clone, Debug, Default)]
pub(crate) struct StoredState {
    pub owner: Option<String>,
    pub status: Status,
    pub tables: Vec<AcceptedTable>,
    pub histories: Vec<ColumnHistory>,
    pub audits: Vec<Audit>,
    pub delivered: Vec<DeliveredKeys>,
    pub schema_pages: Vec<SchemaPage>,
    pub checkpoint: Option<Checkpoint>,
    pub state: Option<State>,
    pub last_error: Option<LastError>,
    /// The token of the last fence.
    pub(in crate::kafka) fence: Option<String>,
    pub(in crate::kafka) topics: BTreeMap<String, TopicMarker>,
}

impl StoredState {
    /// The topics that hold committed records of this connector.
    pub fn data_topics(&self) -> Vec<&str> {
        self.topics.keys().map(String::as_str).collect()
    }
}

/// What a read of the state topic found.
pub(crate) struct Contents {
    pub topic_id: String,
    pub values: (LastValues, PartCounts),
    pub stored: StoredState,
}

/// `None` only if the cluster says that the topic does not exist.
pub(crate) fn read(
    endpoint: &Arc<Endpoint>,
    topic: &str,
    writer: Writer,
) -> Result<Option<Contents>, Fault> {
    let client = endpoint.consumer(Reading::ToEnd)?;
    let topics = client.describe(&[topic])?;
    let Some(description) = topics.get(topic) else { return Ok(None) };
    check_partitions(&client, topic, &topics)?;
    let is_enough = |values: &LastValues| is_whole(values) == Some(true);
    let Latest { mut values, first_offset } =
        last_values::read(&client, topic, &topics, writer, is_enough)?;
    let is_whole = is_whole(&values);
    let part_counts = parts::join(&mut values);
    let stored = decode(&values)?;
    let has_lost_records = match is_whole {
        Some(is_whole) => !is_whole && first_offset > 0,
        // A run's first commit writes an index, so only a topic that is new may lack one.
        None => first_offset > 0 || stored.state.is_some(),
    };
    if has_lost_records {
        let cause = format!("the state topic {topic} has lost some of its records");
        return Err(Halt::new(HaltCode::StateFormat, cause, RESTORE).into());
    }
    Ok(Some(Contents { topic_id: description.id.clone(), values: (values, part_counts), stored }))
}

/// Tells a state topic that cannot be read from someone else's topic.
pub(crate) fn check_is_ours(endpoint: &Arc<Endpoint>, topic: &str) -> Result<(), Fault> {
    let client = endpoint.consumer(Reading::ToEnd)?;
    let topics = client.describe(&[topic])?;
    let has_our_key = |values: &LastValues| values.keys().any(|key| StateKey::parse(key).is_some());
    let values = last_values::read(&client, topic, &topics, Writer::Unfenced, has_our_key)?.values;
    let is_emptied = values.is_empty() && topics.get(topic).is_some_and(|it| it.partitions == 1);
    if has_our_key(&values) || is_emptied && check_policy(&client, topic).is_ok() {
        return Ok(());
    }
    let cause = format!("the state topic {topic} holds none of rowferry's records");
    let remedy =
        "check that state.topic names this connector's own topic; if so, delete it yourself";
    Err(Halt::new(HaltCode::StateTopic, cause, remedy).into())
}

/// Whether `values` has every key of its index; `None` if it has no index that can be read.
fn is_whole(values: &LastValues) -> Option<bool> {
    let index = Index::decode(&parts::value(values, &StateKey::Index.to_string())?).ok()?;
    Some(index.keys.iter().all(|key| parts::is_known(values, key)))
}

fn decode(values: &LastValues) -> Result<StoredState, Halt> {
    let mut stored = StoredState::default();
    for (key, value) in values {
        let Some(value) = value else { continue };
        let name = || String::from_utf8_lossy(key);
        match StateKey::parse(key) {
            Some(StateKey::Checkpoint) => stored.checkpoint = Some(Stored::decode(value)?),
            Some(StateKey::Backfill) => stored.state = Some(journal::read(values, &name(), value)?),
            Some(StateKey::Owner) => stored.owner = Some(Owner::decode(value)?.token),
            Some(StateKey::Fence) => stored.fence = Some(Owner::decode(value)?.token),
            Some(StateKey::Index) => drop(Index::decode(value)?),
            Some(StateKey::Status) => stored.status = journal::read(values, &name(), value)?,
            // It is only for display, so a damaged one is no reason to halt.
            Some(StateKey::LastError) => stored.last_error = Stored::decode(value).ok(),
            Some(StateKey::Table(_)) => stored.tables.push(Stored::decode(value)?),
            Some(StateKey::Columns(_)) => stored.histories.push(Stored::decode(value)?),
            Some(StateKey::Audit(_)) => stored.audits.push(Stored::decode(value)?),
            Some(StateKey::Delivered(..)) => stored.delivered.push(Stored::decode(value)?),
            Some(StateKey::SchemaPage(_)) => stored.schema_pages.push(Stored::decode(value)?),
            Some(StateKey::Topic(name)) => drop(stored.topics.insert(name, Stored::decode(value)?)),
            // An amendment, or a later release's key that an earlier one can do without.
            None => {}
        }
    }
    Ok(stored)
}
