//! `topic.naming.strategy`: which parts of a table's name its topic has.

use super::declared::{NAMING_STRATEGY, NamingStrategy};
use super::profile::Profile;
use crate::config::schema::{Reader, TOPIC_BYTES_MAX, is_topic_character};
use crate::model::TableName;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TopicNaming {
    has_first_part: bool,
    escapes: bool,
}

impl TopicNaming {
    /// Each class takes either the schema or the database, and Debezium's tables have only one.
    pub fn read(reader: &mut Reader, profile: &Profile) -> Self {
        use NamingStrategy::*;
        let strategy = reader.choices(NAMING_STRATEGY).pop();
        let takes_schema = |strategy| matches!(strategy, Schema | SchemaUnicode);
        Self {
            has_first_part: strategy.is_none_or(|it| takes_schema(it) == profile.has_schemas),
            escapes: matches!(strategy, Some(DefaultUnicode | SchemaUnicode)),
        }
    }

    /// Debezium replaces UTF-16 units, so an emoji gives two underscores.
    pub fn topic(self, prefix: &str, table: &TableName, delimiter: &str) -> String {
        let first = self.has_first_part.then_some(&*table.schema);
        let parts = Vec::from_iter([Some(prefix), first, Some(&table.table)].into_iter().flatten());
        let mut topic = String::new();
        for unit in parts.join(delimiter).encode_utf16() {
            match char::from_u32(unit.into()).filter(|&it| is_topic_character(it)) {
                Some('_') | None if self.escapes => topic += &format!("_u{unit:04x}"),
                legal => topic.push(legal.unwrap_or('_')),
            }
        }
        topic.truncate(TOPIC_BYTES_MAX);
        topic
    }
}
