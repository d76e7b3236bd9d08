//! Which topic a table's records go to, as far as the settings alone can tell.

use super::ConnectorConfig;
use crate::config::transforms::{Action, Predicate, Unwrap};
use crate::model::TableName;

/// Where the chain of transforms sends a table's inserts.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Topic(String),
    /// An `EventRouter` makes events of the rows.
    Outbox,
    /// A column picks the topic.
    ByColumn,
    Nowhere,
}

impl ConnectorConfig {
    /// Whether an `EventRouter` applies to this table's records.
    pub(crate) fn is_outbox(&self, table: &TableName) -> bool {
        self.destination(table) == Destination::Outbox
    }

    /// Where the table's rows go; if that is not one topic, where they would without transforms.
    pub(crate) fn topic_of(&self, table: &TableName) -> String {
        match self.destination(table) {
            Destination::Topic(topic) => topic,
            _ => self.table_topic(table),
        }
    }

    /// Whether the latest record of each key is all that the table's topic needs to keep. A topic
    /// that a router names without regard to the table may later be given one that has no key.
    pub(crate) fn may_compact(&self, table: &TableName) -> bool {
        let Destination::Topic(topic) = self.destination(table) else { return false };
        let merges_alike =
            self.records.transforms.iter().any(|it| matches!(it.action, Action::MergeTables(_)));
        !self.records.writes_truncates()
            && (merges_alike || topic == self.table_topic(table) || topic.contains(&table.table))
    }

    /// A pattern that is too costly counts as no match here; encoding halts on it.
    pub(crate) fn destination(&self, table: &TableName) -> Destination {
        let mut topic = self.table_topic(table);
        let mut unwrapped: Option<&Unwrap> = None;
        for transform in &self.records.transforms {
            let holds = transform.predicate.as_ref().map(|predicate| match predicate {
                Predicate::Topic(pattern) => pattern.matches(&topic).unwrap_or(false),
                Predicate::Header(name) => unwrapped
                    .is_some_and(|unwrap| unwrap.headers.iter().any(|added| added.name == *name)),
                Predicate::Tombstone => false,
            });
            let renamed = match &transform.action {
                _ if holds == Some(transform.negate) => continue,
                Action::Filter => return Destination::Nowhere,
                Action::Outbox(_) if unwrapped.is_none() => return Destination::Outbox,
                Action::Unwrap(unwrap) if unwrapped.is_none() => {
                    if unwrap.topic_column.is_some() {
                        return Destination::ByColumn;
                    }
                    unwrapped = Some(unwrap);
                    continue;
                }
                Action::Route(rewrite) => rewrite.apply(&topic),
                Action::MergeTables(merge) => merge.topic.apply(&topic),
                _ => continue,
            };
            topic = renamed.ok().flatten().unwrap_or(topic);
        }
        Destination::Topic(topic)
    }

    /// The table's topic before any transform.
    pub(crate) fn table_topic(&self, table: &TableName) -> String {
        self.topic_naming.topic(&self.topic_prefix, table, &self.records.topic_delimiter)
    }
}
