//! The topics that rows go to. Each is created once, and must then stay the same topic.
//!
//! Keys hash over the partition count that was stored with the topic. librdkafka picks up a new
//! count at any moment, so no check before a commit could keep a key from moving.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;

use crate::config::{ConnectorConfig, TopicCreation};
use crate::kafka::client::Producer;
use crate::kafka::ffi::{Topic, TopicDescription};
use crate::kafka::state::TopicMarker;
use crate::model::{Fault, Halt, Records, SchemaId};

/// By name, the topics that held records and are gone, each with the halt that a write would meet.
pub(crate) type LostTopics = BTreeMap<String, Halt>;

/// How a connector makes its data topics, and which changes of them it lets through.
#[derive(Clone)]
pub(crate) struct TopicRules {
    pub creation: TopicCreation,
    accepted_changes: Vec<String>,
    /// They hold no table's rows, and operators empty them by deleting them.
    expendable: Vec<String>,
    has_ids_in_keys: bool,
}

impl TopicRules {
    pub fn of(connector: &ConnectorConfig) -> Self {
        let optional = [&connector.oversize.dead_letter_topic, &connector.notification_topic];
        let expendable =
            optional.into_iter().flatten().chain([&connector.control_events.heartbeat_topic]);
        let schema_changes =
            connector.database.has_schema_changes().then_some(&connector.topic_prefix);
        Self {
            creation: connector.topic_creation.clone(),
            accepted_changes: connector.accepted_topic_changes.clone(),
            expendable: expendable.chain(schema_changes).cloned().collect(),
            has_ids_in_keys: connector.records.key.has_id_in_payload(),
        }
    }

    fn is_expendable(&self, name: &str) -> bool {
        self.expendable.iter().any(|it| it == name)
    }

    fn accepts(&self, token: &str) -> bool {
        self.accepted_changes.iter().any(|it| it == token || it == "all")
    }

    pub fn accepts_loss(&self, name: &str, marker: &TopicMarker) -> bool {
        self.accepts(&marker.loss_token(name))
    }

    /// The marker, unless the topic has changed in a way that is accepted. Any other loss halts.
    pub fn marker_in_force<'a>(
        &self,
        name: &str,
        marker: Option<&'a TopicMarker>,
        found: Option<&TopicDescription>,
    ) -> Result<Option<&'a TopicMarker>, Halt> {
        let Some(marker) = marker else { return Ok(None) };
        match found {
            Some(found) if marker.is_of(found) => {
                Ok((!self.accepts(&marker.growth_token(name))).then_some(marker))
            }
            _ if self.is_expendable(name) || self.accepts_loss(name, marker) => Ok(None),
            Some(_) => Err(marker.replaced(name)),
            None => Err(marker.deleted(name)),
        }
    }
}

pub(crate) struct DataTopic {
    pub topic: Topic,
    /// The schema ids in its marker. `None` unless keys start with one.
    key_schemas: Option<Vec<u32>>,
}

impl DataTopic {
    /// The id of the key's schema, if the topic's marker lacks it.
    #[inline]
    pub fn new_schema_of(&self, key: Option<&[u8]>) -> Option<u32> {
        let known = self.key_schemas.as_ref()?;
        SchemaId::split(key?).map(|(id, _)| id.number).filter(|id| !known.contains(id))
    }
}

pub(crate) struct DataTopics {
    rules: TopicRules,
    /// Those that this producer has found, and that are marked or about to be.
    open: HashMap<Arc<str>, DataTopic>,
    /// Those that hold committed records.
    stored: BTreeMap<String, TopicMarker>,
    /// Those whose marker the open transaction adds or changes.
    pending: BTreeMap<String, TopicMarker>,
    /// The partitions that each has been seen to have, once it has grown.
    grown: BTreeMap<String, i32>,
}

impl DataTopics {
    pub fn new(rules: TopicRules, stored: BTreeMap<String, TopicMarker>) -> Self {
        let (open, pending, grown) = Default::default();
        Self { rules, open, stored, pending, grown }
    }

    pub fn get(&self, name: &str) -> Option<&DataTopic> {
        self.open.get(name)
    }

    /// The names of the open topics.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.open.keys().map(|name| &**name)
    }

    /// In order, the names of those that hold records but are not open.
    pub fn idle_names_after(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let later = self.stored.range::<str, _>((Bound::Excluded(name), Bound::Unbounded));
        later.map(|(name, _)| name.as_str()).filter(|&name| !self.open.contains_key(name))
    }

    /// The halt that a write to it would meet.
    pub fn loss(&self, name: &str, found: Option<&TopicDescription>) -> Option<Halt> {
        let marker = self.pending.get(name).or(self.stored.get(name));
        self.rules.marker_in_force(name, marker, found).err()
    }

    /// Opens those of the records' topics that are not open yet, creating the new ones in one request.
    pub fn open(&mut self, records: &Records, producer: &mut Producer) -> Result<(), Fault> {
        let mut compactable = BTreeMap::new();
        for record in records.iter().filter(|record| !self.open.contains_key(record.topic)) {
            *compactable.entry(&**record.topic).or_insert(true) &=
                record.stamp.is_compactable && record.key.is_some();
        }
        let names = Vec::from_iter(compactable.keys().copied());
        let mut found = producer.client.describe(&names)?;
        let seems_lost =
            |name: &&str| !found.contains_key(*name) && self.loss(name, None).is_some();
        let doubtful = Vec::from_iter(names.iter().copied().filter(seems_lost));
        found.extend(producer.client.describe_known(&doubtful)?);
        let (mut missing, mut spreads) = (Vec::new(), BTreeMap::new());
        for name in names {
            let marker_in_force =
                self.rules.marker_in_force(name, self.stored.get(name), found.get(name))?;
            spreads.extend(marker_in_force.map(|marker| (name, marker.partitions)));
            if !found.contains_key(name) {
                missing.push((name, self.rules.creation.settings_for(name).clone()));
            }
        }
        if !missing.is_empty() {
            let for_rows = missing.iter_mut().filter(|(name, _)| compactable[name]);
            producer.client.add_compaction(for_rows.map(|(_, settings)| settings).collect())?;
            found.extend(producer.client.create(missing)?);
        }
        for (name, found) in found {
            let partitions = spreads.get(&*name).copied().unwrap_or(found.partitions);
            let earlier = self.stored.get(&name);
            let marker = TopicMarker {
                id: found.id.clone(),
                partitions,
                key_schemas: earlier.map(|it| it.key_schemas.clone()).unwrap_or_default(),
            };
            let topic = producer.open(&name, marker.deleted(&name))?.keyed_over(partitions);
            let key_schemas = self.rules.has_ids_in_keys.then(|| marker.key_schemas.clone());
            self.open.insert(name.as_str().into(), DataTopic { topic, key_schemas });
            if let Some(before) = earlier.map(|it| it.partitions).filter(|&it| it != partitions) {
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
                self.pending.insert(name.clone(), marker);
            }
            self.check_open(&name, &found)?;
        }
        Ok(())
    }

    /// Has the open transaction store that the topic's keys use this schema.
    pub fn add_key_schema(&mut self, name: &str, id: u32) {
        let marker = self.pending.get(name).or(self.stored.get(name)).cloned();
        if let Some((mut marker, open)) = marker.zip(self.open.get_mut(name)) {
            marker.key_schemas.push(id);
            open.key_schemas = Some(marker.key_schemas.clone());
            self.pending.insert(name.to_owned(), marker);
        }
    }

    /// Compares an open topic with what the cluster now says of it.
    pub fn check_open(&mut self, name: &str, found: &TopicDescription) -> Result<(), Halt> {
        let Some(marker) = self.pending.get(name).or(self.stored.get(name)) else { return Ok(()) };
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
    pub fn pending(&self) -> &BTreeMap<String, TopicMarker> {
        &self.pending
    }

    pub fn committed(&mut self) {
        if !self.pending.is_empty() {
            self.stored.append(&mut self.pending);
        }
    }

    pub fn aborted(&mut self) {
        for name in std::mem::take(&mut self.pending).keys() {
            self.open.remove(name.as_str());
        }
    }
}
