//! Decides which id a schema's records carry.
//!
//! Where a key's bytes hold its schema's id, under a new id every key moves to another partition, and
//! no delete reaches the old one. A topic's keys therefore keep their id for as long as its schema
//! reads them correctly.

use std::collections::HashMap;

use super::api::{Registered, subject_name};
use super::canonical::{Canonical, record_name};
use super::client::{Registry, refused};
use super::offline_schemas::{OfflineSchema, OfflineSchemas};
use crate::config::{AvroConfig, Converter, RecordConfig, RegistryApi};
use crate::model::{Fault, IdPlacement, SchemaId};
use crate::runtime::StopHandle;

/// Gives the schema ids that a topic's keys have been written with, the newest last.
pub(crate) type KeySchemas = Box<dyn FnMut(&str) -> Result<Vec<u32>, Fault> + Send>;

pub(crate) struct Subjects {
    registry: Registry,
    /// If set, schemas go here, and the registry is not asked.
    pub offline_schemas: Option<OfflineSchemas>,
    pub key_schemas: Option<KeySchemas>,
    pub config: AvroConfig,
    is_for_keys: bool,
    /// By subject and schema text, and for keys by topic.
    ids: HashMap<(String, String, String), u32>,
    newest: Option<(u32, Canonical)>,
}

/// Asks the registry what a pipeline would, but registers nothing. It keeps its connections.
pub(crate) struct DryRun {
    keys: Option<Subjects>,
    values: Option<Subjects>,
}

impl DryRun {
    pub fn new(records: &RecordConfig) -> Self {
        let subjects = |converter: &Converter, is_for_keys| {
            Some(Subjects::new(converter.avro()?, is_for_keys, &StopHandle::default()))
        };
        Self { keys: subjects(&records.key, true), values: subjects(&records.value, false) }
    }

    /// The id that records would carry, if the subject has the schema already.
    pub fn id(&self, schema: &OfflineSchema) -> Result<Option<u32>, Fault> {
        let OfflineSchema { subject, text, is_key, .. } = schema;
        let Some(subjects) = (if *is_key { &self.keys } else { &self.values }) else {
            return Ok(None);
        };
        subjects.choose(subject, text, &Canonical::of(text), None, || {
            match subjects.registry.look_up(subject, text)? {
                Some(id) => Ok(Some(Some(id))),
                None => Ok(subjects.registry.would_accept(subject, text)?.then_some(None)),
            }
        })
    }
}

impl Subjects {
    pub fn new(config: &AvroConfig, is_for_keys: bool, stop: &StopHandle) -> Self {
        Self {
            registry: Registry::new(&config.registry, stop),
            offline_schemas: None,
            key_schemas: None,
            config: config.clone(),
            is_for_keys,
            ids: HashMap::new(),
            newest: None,
        }
    }

    /// `name` is the schema's full name. An offline id is always in the payload, so that its record
    /// can be read without headers.
    pub fn id(&mut self, topic: &str, name: &str, text: String) -> Result<SchemaId, Fault> {
        let placement = match self.offline_schemas {
            Some(_) => IdPlacement::FourBytes,
            None => self.config.placement,
        };
        Ok(SchemaId { number: self.number(topic, name, text)?, placement })
    }

    fn number(&mut self, topic: &str, name: &str, text: String) -> Result<u32, Fault> {
        let subject = subject_name(self.config.subjects.of(topic, name));
        let entry = (subject, text, self.key_schemas.as_ref().map_or("", |_| topic).to_owned());
        if let Some(&id) = self.ids.get(&entry) {
            return Ok(id);
        }
        let (subject, text, _) = &entry;
        if let Some(offline_schemas) = &self.offline_schemas {
            let (subject, text) = (subject.clone(), text.clone());
            let (is_key, counts_lone_bytes) =
                (self.is_for_keys, self.config.registry.api.counts_lone_bytes());
            let id =
                offline_schemas.add(OfflineSchema { subject, text, is_key, counts_lone_bytes });
            return Ok(*self.ids.entry(entry).or_insert(id));
        }
        self.check_nothing_was_lost()?;
        let (canonical, in_use) = (Canonical::of(text), self.id_in_use(topic, text)?);
        let id = self
            .choose(subject, text, &canonical, in_use, || self.registry.register(subject, text))?;
        // The registry can add its default rules to a schema that it registers.
        let registered = self.registry.await_schema(id)?.ok_or_else(|| {
            Fault::Unreachable(format!(
                "{} does not yet have schema {id}, which it gave out",
                self.registry
            ))
        })?;
        self.check_no_rules(subject, &registered)?;
        self.newest = Some((id, canonical));
        self.ids.insert(entry, id);
        Ok(id)
    }

    /// An id of the topic's keys that reads these too. Tables that share a topic are told apart by
    /// their records' names, which must match if the subject goes by them.
    fn id_in_use(&mut self, topic: &str, text: &str) -> Result<Option<u32>, Fault> {
        let Some(key_schemas) = &mut self.key_schemas else { return Ok(None) };
        let (canonical, name, mut of_other_name) = (Canonical::of(text), record_name(text), None);
        for id in key_schemas(topic)?.into_iter().rev() {
            match self.registry.find_schema(id)?.filter(|it| Canonical::of(&it.text) == canonical) {
                Some(found) if record_name(&found.text) == name => return Ok(Some(id)),
                Some(_) if !self.config.subjects.go_by_record() => {
                    _ = of_other_name.get_or_insert(id)
                }
                _ => {}
            }
        }
        Ok(of_other_name)
    }

    fn choose<Id: From<u32>>(
        &self,
        subject: &str,
        text: &str,
        canonical: &Canonical,
        in_use: Option<u32>,
        register: impl FnOnce() -> Result<Option<Id>, Fault>,
    ) -> Result<Id, Fault> {
        let registry = &self.registry;
        let latest = registry.latest(subject)?;
        latest.iter().try_for_each(|latest| self.check_no_rules(subject, &latest.schema))?;
        let latest = latest.map(|latest| (latest.id, Canonical::of(&latest.schema.text)));
        let equivalent =
            latest.as_ref().filter(|(_, latest)| latest == canonical).map(|&(id, _)| id);
        let (id, refusal, remedy) = match (in_use, equivalent) {
            (Some(id), _) => return Ok(id.into()),
            (_, Some(id)) if self.config.prefers_latest => return Ok(id.into()),
            (_, Some(id)) if self.is_for_keys => {
                return Ok(registry.look_up(subject, text)?.unwrap_or(id).into());
            }
            _ if self.config.auto_register => (
                register()?,
                "found the new schema incompatible with",
                "relax the subject's compatibility level once its consumers can cope, or write to \
                 new topics under another topic.prefix; then start again",
            ),
            _ => (
                registry.look_up(subject, text)?.or(equivalent).map(Id::from),
                "lacks the schema that is needed under",
                match self.config.registry.api {
                    RegistryApi::Confluent => {
                        "register the schema, or set auto.register.schemas=true; then start again"
                    }
                    RegistryApi::Apicurio(_) => {
                        "register the schema, or set apicurio.registry.auto-register=true; then start again"
                    }
                },
            ),
        };
        id.ok_or_else(|| {
            let changes =
                latest.map(|(_, latest)| canonical.changes_since(&latest)).unwrap_or_default();
            let mut cause = format!("{registry} {refusal} subject {subject}");
            if !changes.is_empty() {
                cause += &format!(": {}", changes.join(", "));
            }
            refused(cause, remedy)
        })
    }

    /// Without its rules, a field that the schema calls encrypted would be written in clear.
    fn check_no_rules(&self, subject: &str, schema: &Registered) -> Result<(), Fault> {
        if !schema.has_rules() {
            return Ok(());
        }
        Err(refused(
            format!(
                "subject {subject} in {} has a ruleSet, such as field encryption, and rowferry \
                 cannot apply rules",
                self.registry
            ),
            "write to subjects without rules, under another topic.prefix, and protect the fields \
             with column.exclude.list or column.mask.*",
        ))
    }

    /// A registry that has lost its data would give an id that is in use to the next schema.
    fn check_nothing_was_lost(&self) -> Result<(), Fault> {
        let Some((id, canonical)) = &self.newest else { return Ok(()) };
        let found = self.registry.await_schema(*id)?;
        if found.is_some_and(|found| Canonical::of(&found.text) == *canonical) {
            return Ok(());
        }
        Err(refused(
            format!("{} has lost schema {id}, which records were written with", self.registry),
            "restore the registry's data, then start again; without it those records cannot be read",
        ))
    }
}
