//! Which table has which topic, and which topics a transform may pick.

use std::collections::HashMap;

use crate::config::{ConnectorConfig, TOPIC_BYTES_MAX, is_topic_character};
use crate::model::{Halt, HaltCode, TableName};

/// Keeps two tables, or a table and the connector itself, from sharing a topic.
pub(crate) struct TopicOwners(HashMap<String, Option<TableName>>);

impl TopicOwners {
    pub fn new(config: &ConnectorConfig) -> Self {
        Self(config.own_topics().map(|topic| (Self::identity(topic), None)).collect())
    }

    pub fn claim(&mut self, topic: &str, table: &TableName) -> Result<(), Halt> {
        let other = match self.0.entry(Self::identity(topic)).or_insert_with(|| Some(table.clone()))
        {
            Some(owner) if owner == table => return Ok(()),
            Some(owner) => format!("table {owner}"),
            None => "the connector's state, signals or notifications".to_owned(),
        };
        Err(Halt::new(
            HaltCode::NameCollision,
            format!("table {table} would share the topic {topic} with {other}"),
            "rename or exclude one of them, or capture it with a connector that has another topic.prefix",
        ))
    }

    /// Transforms may join tables in one topic, but must not pick one that the connector uses. The
    /// name may be a row's value, so it is not shown.
    pub fn check_routed(&self, topic: &str, origin: &str) -> Result<(), Halt> {
        let is_legal = topic.len() <= TOPIC_BYTES_MAX
            && topic.chars().all(is_topic_character)
            && !matches!(topic, "" | "." | "..");
        let (code, fault) = match self.0.get(&Self::identity(topic)) {
            _ if !is_legal => (HaltCode::BadConfig, "whose name Kafka does not allow"),
            Some(None) => (HaltCode::NameCollision, "for state, signals or notifications"),
            _ => return Ok(()),
        };
        Err(Halt::new(
            code,
            format!("the transforms send a record of {origin} to a topic {fault}"),
            "end the chain with a RegexRouter that renames such topics",
        ))
    }

    /// Kafka refuses two topics that differ only in dots and underscores.
    fn identity(topic: &str) -> String {
        topic.replace('.', "_")
    }
}
