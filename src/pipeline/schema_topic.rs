//! Writes schema changes, unless their topic cannot be had.
//!
//! They are on by default, so a connector whose ACLs, registry or transforms have no place for them
//! goes on without, and says so. Once the topic has records someone may rely on it, and a refusal
//! halts as it does for any other.

use std::collections::HashSet;
use std::sync::Arc;

use crate::config::{ConnectorConfig, Destination};
use crate::format::Encoder;
use crate::kafka::{Cluster, StoredState};
use crate::model::{
    ControlEvent, Fault, FilePlace, Finding, Halt, HaltCode, Records, SchemaChange, Subject,
    TableName, Transaction,
};

pub(super) struct SchemaTopic {
    config: Arc<ConnectorConfig>,
    cluster: Cluster,
    /// The topics that have been given records.
    in_use: HashSet<String>,
    /// The topics of tables, in which a schema change would pass for a row.
    of_tables: HashSet<String>,
    /// Whether rows also go to topics that their contents choose.
    has_unknown_topics: bool,
}

impl SchemaTopic {
    pub fn new(config: &Arc<ConnectorConfig>, cluster: &Cluster) -> Self {
        let (in_use, of_tables, has_unknown_topics) = Default::default();
        Self {
            config: config.clone(),
            cluster: cluster.clone(),
            in_use,
            of_tables,
            has_unknown_topics,
        }
    }

    pub fn recall(&mut self, stored: &StoredState) {
        if self.config.database.has_schema_changes() {
            self.in_use.extend(stored.data_topics().into_iter().map(str::to_owned));
            self.note_tables(stored.state.iter().flat_map(|state| state.tables.keys()));
        }
    }

    pub fn note_tables<'a>(&mut self, tables: impl IntoIterator<Item = &'a TableName>) {
        for table in tables.into_iter().filter(|table| !table.table.is_empty()) {
            self.of_tables.insert(self.config.topic_of(table));
            self.has_unknown_topics |= !matches!(
                self.config.destination(table),
                Destination::Topic(_) | Destination::Nowhere
            );
        }
    }

    /// Appends its record, if it gets one. False if the topic cannot be had.
    pub fn write(
        &mut self,
        change: &SchemaChange,
        logged: Option<(&Transaction, &FilePlace)>,
        encoder: &mut Encoder,
        records: &mut Records,
    ) -> Result<bool, Fault> {
        self.note_tables([&change.table]);
        let mut change = change.clone();
        // Such a transform hides fields of rows, and would leave their defaults and labels here.
        if self.config.records.hiding_transform().is_some() {
            change.conceal_values();
        }
        let change = &change;
        let refusal = match self.open(encoder.topic_of_schema_change(change, logged), false)? {
            Ok(None) => return Ok(true),
            Ok(Some(topic)) => {
                match encoder.encode_control(ControlEvent::SchemaChange { change, logged }, records)
                {
                    Err(Fault::Halt(halt)) if !self.in_use.contains(&topic) => halt,
                    encoded => {
                        self.in_use.insert(topic);
                        return encoded.map(|_| true);
                    }
                }
            }
            Err(halt) => halt,
        };
        let (cause, remedy) = explain(&refusal);
        tracing::warn!("{cause}. To mend it, {remedy}");
        Ok(false)
    }

    /// What `check` says, if the topic cannot be had. Creates nothing.
    pub fn finding(&self, encoder: &Encoder) -> Result<Option<Finding>, Fault> {
        let topic = encoder.topic_of_schema_change(&SchemaChange::default(), None);
        let refusal = self.open(topic, true)?.err().map(|halt| explain(&halt));
        Ok(refusal.map(|(cause, remedy)| Finding::warn(Subject::Topics, cause, remedy)))
    }

    /// Passes on the topic that the transforms have chosen, or says why it cannot be had.
    fn open(
        &self,
        routed: Result<Option<String>, Halt>,
        is_trial: bool,
    ) -> Result<Result<Option<String>, Halt>, Fault> {
        let Ok(Some(topic)) = &routed else { return Ok(routed) };
        let may_have_rows = self.of_tables.contains(topic)
            || (self.has_unknown_topics && !topic.contains(&self.config.topic_prefix));
        let refusal = if may_have_rows || self.config.own_topics().any(|it| it == topic) {
            let cause = format!("their topic {topic} is in other use");
            let remedy = "give them a topic of their own with a RegexRouter";
            Some(Halt::new(HaltCode::NameCollision, cause, remedy))
        } else if self.in_use.contains(topic) {
            None
        } else {
            self.cluster.refusal_of(topic, is_trial)?
        };
        Ok(refusal.map_or(routed, Err))
    }
}

fn explain(refusal: &Halt) -> (String, String) {
    (
        format!("schema changes are not written: {}", refusal.cause()),
        format!("{}; or set include.schema.changes=false", refusal.remedy()),
    )
}
