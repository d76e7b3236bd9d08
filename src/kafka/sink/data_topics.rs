//! The topics that rows go to. Each is created once, and is then held to what it was: the same
//! topic, with each key in the same partition.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::{ConnectorConfig, Converter, TopicCreation};
use crate::kafka::client::producer::Producer;
use crate::kafka::cluster::key_schemas::schema_id;
use crate::kafka::ffi::{Topic, TopicDescription};
use crate::model::{Fault, Halt, HaltCode, Stored};

const ACCEPTED: &str = "topic.changes.accepted";

/// Says that a data topic holds committed records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopicMarker {
    /// The cluster's id for the topic; empty if it gives none.
    pub id: String,
    /// How many partitions its keys are spread over. The first release did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<i32>,
    /// The Avro schema ids that its keys have been written with, the newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key_schemas: Vec<u32>,
}

impl Stored for TopicMarker {
    const NAME: &'static str = "topic marker";
}

impl TopicMarker {
    /// Whether `found` is the topic that this was stored for.
    pub fn is_of(&self, found: &TopicDescription) -> bool {
        if self.id.is_empty() || found.id.is_empty() {
            // All that shows without ids, as partitions cannot be taken away.
            return self.partitions <= Some(found.partitions);
        }
        self.id == found.id
    }

    /// What accepts the topic's loss. It names what the topic was, so it never accepts a second one.
    fn loss_token(&self, name: &str) -> String {
        format!("{name}@{}", self.id.get(..8).unwrap_or_default())
    }

    fn growth_token(&self, name: &str) -> String {
        format!("{}/{}", self.loss_token(name), self.partitions.unwrap_or_default())
    }

    fn lost(&self, name: &str, how: &str) -> Halt {
        Halt::new(
            HaltCode::TopicMissing,
            format!("topic {name} held this connector's records, and has been {how}"),
            format!(
                "add {} to {ACCEPTED}, start the connector, and refill the topic with `rowferry backfill`",
                self.loss_token(name)
            ),
        )
    }

    fn deleted(&self, name: &str) -> Halt {
        self.lost(name, "deleted")
    }

    fn replaced(&self, name: &str) -> Halt {
        self.lost(name, "deleted and created again")
    }

    /// The cause and the remedy of a warning, if the topic has partitions that get no keys.
    pub fn unused_partitions(&self, name: &str, found: i32) -> Option<(String, String)> {
        let used = self.partitions.filter(|&used| used < found)?;
        let cause = format!(
            "topic {name} has grown from {used} to {found} partitions, and keys stay in the first {used} to keep their order"
        );
        let token = self.growth_token(name);
        Some((cause, format!("add {token} to {ACCEPTED}, if consumers can bear keys that move")))
    }
}

/// How a connector makes its data topics, and which changes of them it lets through.
#[derive(Clone)]
pub(crate) struct TopicRules {
    pub creation: TopicCreation,
    accepted_changes: Vec<String>,
    /// They hold no table's rows, and operators empty them by deleting them.
    expendable: Vec<String>,
    has_avro_keys: bool,
}

impl TopicRules {
    pub fn of(connector: &ConnectorConfig) -> Self {
        let optional = [&connector.oversize.dead_letter_topic, &connector.notification_topic];
        let expendable =
            optional.into_iter().flatten().chain([&connector.control_events.heartbeat_topic]);
        Self {
            creation: connector.topic_creation.clone(),
            accepted_changes: connector.accepted_topic_changes.clone(),
            expendable: expendable.cloned().collect(),
            has_avro_keys: matches!(connector.records.key, Converter::Avro { .. }),
        }
    }

    fn is_expendable(&self, name: &str) -> bool {
        self.expendable.iter().any(|it| it == name)
    }

    /// The marker that still binds a topic, which is as `found` now.
    pub fn binding<'a>(
        &self,
        name: &str,
        marker: Option<&'a TopicMarker>,
        found: Option<&TopicDescription>,
    ) -> Result<Option<&'a TopicMarker>, Halt> {
        let Some(marker) = marker else { return Ok(None) };
        let accepts = |token| self.accepted_changes.iter().any(|it| *it == token || it == "all");
        match found {
            Some(found) if marker.is_of(found) => {
                Ok((!accepts(marker.growth_token(name))).then_some(marker))
            }
            _ if self.is_expendable(name) || accepts(marker.loss_token(name)) => Ok(None),
            Some(_) => Err(marker.replaced(name)),
            None => Err(marker.deleted(name)),
        }
    }
}

pub(crate) struct DataTopic {
    pub topic: Topic,
    /// Those that its marker has. `None` unless keys are in Avro.
    key_schemas: Option<Vec<u32>>,
}

impl DataTopic {
    /// The id of the key's schema, if the topic's marker lacks it.
    #[inline]
    pub fn new_schema_of(&self, key: Option<&[u8]>) -> Option<u32> {
        let known = self.key_schemas.as_ref()?;
        schema_id(key).filter(|id| !known.contains(id))
    }
}

pub(crate) struct DataTopics {
    rules: TopicRules,
    /// Those that this producer has found, and that are marked or about to be.
    open: HashMap<Arc<str>, DataTopic>,
    /// Those that hold committed records.
    marked: BTreeMap<String, TopicMarker>,
    /// Those whose marker the open transaction adds or changes.
    unmarked: BTreeMap<String, TopicMarker>,
    /// The partitions that each has been seen to have, once it has grown.
    grown: BTreeMap<String, i32>,
}

impl DataTopics {
    pub fn new(rules: TopicRules, marked: BTreeMap<String, TopicMarker>) -> Self {
        let (open, unmarked, grown) = Default::default();
        Self { rules, open, marked, unmarked, grown }
    }

    pub fn get(&self, name: &str) -> Option<&DataTopic> {
        self.open.get(name)
    }

    /// Of those that are open.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.open.keys().map(|name| &**name)
    }

    /// Opens those of `names` that are not open yet, creating the new ones in one request.
    pub fn open<'a>(
        &mut self,
        names: impl Iterator<Item = &'a str>,
        producer: &mut Producer,
    ) -> Result<(), Fault> {
        let names: BTreeSet<_> = names.filter(|&name| !self.open.contains_key(name)).collect();
        let names = Vec::from_iter(names);
        let mut found = producer.link.describe(&names)?;
        let (mut missing, mut spreads) = (Vec::new(), BTreeMap::new());
        for name in names {
            let binding = self.rules.binding(name, self.marked.get(name), found.get(name))?;
            spreads.extend(binding.and_then(|marker| Some((name, marker.partitions?))));
            if !found.contains_key(name) {
                missing.push((name, self.rules.creation.settings_for(name)));
            }
        }
        if !missing.is_empty() {
            found.extend(producer.link.create(&missing)?);
        }
        for (name, found) in found {
            let partitions = spreads.get(&*name).copied().unwrap_or(found.partitions);
            let earlier = self.marked.get(&name);
            let marker = TopicMarker {
                id: found.id.clone(),
                partitions: Some(partitions),
                key_schemas: earlier.map(|it| it.key_schemas.clone()).unwrap_or_default(),
            };
            let topic = producer.open(&name, marker.deleted(&name))?.keyed_over(partitions);
            let key_schemas = self.rules.has_avro_keys.then(|| marker.key_schemas.clone());
            self.open.insert(name.as_str().into(), DataTopic { topic, key_schemas });
            if let Some(before) =
                earlier.and_then(|it| it.partitions).filter(|&it| it != partitions)
            {
                tracing::warn!(
                    "keys of topic {name} move from {before} to {partitions} partitions"
                );
            }
            if earlier.is_some_and(|it| !it.is_of(&found)) && !self.rules.is_expendable(&name) {
                tracing::warn!(
                    "topic {name} is not the one that earlier records went to: unless it is a \
                     copy, it lacks rows until its table is backfilled"
                );
            }
            if earlier != Some(&marker) {
                self.unmarked.insert(name.clone(), marker);
            }
            self.check_open(&name, &found)?;
        }
        Ok(())
    }

    /// Has the open transaction store that the topic's keys use this schema.
    pub fn add_key_schema(&mut self, name: &str, id: u32) {
        let marker = self.unmarked.get(name).or(self.marked.get(name)).cloned();
        if let Some((mut marker, open)) = marker.zip(self.open.get_mut(name)) {
            marker.key_schemas.push(id);
            open.key_schemas = Some(marker.key_schemas.clone());
            self.unmarked.insert(name.to_owned(), marker);
        }
    }

    /// Compares an open topic with what the cluster now says of it.
    pub fn check_open(&mut self, name: &str, found: &TopicDescription) -> Result<(), Halt> {
        let Some(marker) = self.unmarked.get(name).or(self.marked.get(name)) else { return Ok(()) };
        if !marker.is_of(found) && !self.rules.is_expendable(name) {
            return Err(marker.replaced(name));
        }
        if let Some((cause, remedy)) = marker.unused_partitions(name, found.partitions)
            && self.grown.insert(name.to_owned(), found.partitions) != Some(found.partitions)
        {
            tracing::warn!("{cause}. To use them all, {remedy}");
        }
        Ok(())
    }

    /// The markers that must commit with the open transaction.
    pub fn unmarked(&self) -> &BTreeMap<String, TopicMarker> {
        &self.unmarked
    }

    pub fn committed(&mut self) {
        if !self.unmarked.is_empty() {
            self.marked.append(&mut self.unmarked);
        }
    }

    pub fn aborted(&mut self) {
        for name in std::mem::take(&mut self.unmarked).keys() {
            self.open.remove(name.as_str());
        }
    }
}
