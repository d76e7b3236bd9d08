//! The captured tables whose topics are gone. Only a write halts on that, and a table may be idle.

use crate::config::ConnectorConfig;
use crate::kafka::{Cluster, LostTopics, StoredState};
use crate::model::{Fault, StoredHalt, TableName};

pub(crate) struct LostTopic {
    pub(super) table: String,
    pub(super) halt: StoredHalt,
}

impl LostTopic {
    /// Asks Kafka about the topic of each table that the stored state has.
    pub fn find(
        config: &ConnectorConfig,
        cluster: &Cluster,
        stored: &StoredState,
    ) -> Result<Vec<Self>, Fault> {
        // One that has finished writes no more, and one that starts afresh forgets its topics.
        let goes_on = stored.checkpoint.as_ref().is_none_or(|it| !it.retired && !it.afresh);
        let tables = stored.state.iter().filter(|_| goes_on).flat_map(|it| it.tables.keys());
        let lost = cluster.lost_topics(tables.clone().map(|it| config.topic_of(it)), stored)?;
        Ok(Self::among(config, tables, &lost))
    }

    /// One for each topic, which names the first of its tables.
    pub(super) fn among<'a>(
        config: &ConnectorConfig,
        tables: impl Iterator<Item = &'a TableName>,
        lost: &LostTopics,
    ) -> Vec<Self> {
        if lost.is_empty() {
            return Vec::new();
        }
        let mut unnamed = lost.clone();
        let of_table = |table: &TableName| {
            let halt = StoredHalt::from(&unnamed.remove(&config.topic_of(table))?);
            let remedy = config.invocation.with_restart(&halt.remedy);
            Some(Self { table: table.to_string(), halt: StoredHalt { remedy, ..halt } })
        };
        tables.filter_map(of_table).collect()
    }
}
