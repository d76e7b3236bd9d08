//! Has a connector start afresh: forgets its position, so that its next start is a first one.
//!
//! Only a checkpoint that says so is stored, and the next start does the rest. So neither a crash
//! nor an instance that starts meanwhile can lose a part of the reset.

use super::state::{ConnectorState, fence_out};
use crate::commands::connections::encoder;
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::kafka::Cluster;
use crate::model::{Checkpoint, Fault};
use crate::source::{StartPlan, afresh, database};

pub(crate) struct Reset {
    cluster: Cluster,
    /// The state topic, if it cannot be read and must be deleted.
    unreadable_topic: Option<String>,
    checkpoint: Checkpoint,
    /// Whether an instance is running, which it would shut out.
    pub is_running: bool,
    pub steps: Vec<String>,
}

impl Reset {
    /// Changes nothing.
    pub fn plan(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Self, Fault> {
        let mut found = ConnectorState::find(config, kafka)?;
        let checkpoint = found.stored.as_ref().and_then(|stored| stored.checkpoint.as_ref());
        let (source_steps, state_topic) =
            (found.source.reset_steps(checkpoint)?, &config.state_topic);
        let encoder = encoder(config);
        encoder.check_registry()?;
        found.source.check_capture()?;
        let fresh = afresh(checkpoint);
        found.source.recall(&fresh, None)?;
        let StartPlan { tables, first_step, .. } = found.source.start_plan()?;
        encoder.check_tables(&tables)?;

        let mut steps = Vec::new();
        steps.push(
            match (&found.stored, checkpoint.and_then(|it| database(config).position_text(it))) {
                (None, _) => format!("delete topic {state_topic}, which cannot be read"),
                (_, Some(position)) => format!("forget the stored position {position}"),
                (_, None) => {
                    format!("store new state in topic {state_topic}, which has no position")
                }
            },
        );
        steps.extend(source_steps);
        steps.push(format!(
            "{first_step}, and send every row of the {} captured tables again",
            tables.len()
        ));
        steps.extend(tables.iter().filter(|table| table.key.is_empty()).map(|table| {
            format!(
                "repeat the rows of {}, which has no key, unless you delete its topic first",
                table.name
            )
        }));
        steps.push(
            "send a delete for each key that is in a topic, but no longer in its table".to_owned(),
        );
        let unreadable_topic = found.stored.is_none().then(|| state_topic.clone());
        let ConnectorState { cluster, is_running, .. } = found;
        Ok(Self { cluster, unreadable_topic, checkpoint: fresh, is_running, steps })
    }

    pub fn begin(self) -> Result<(), Fault> {
        if let Some(topic) = &self.unreadable_topic {
            self.cluster.delete_topics(&[topic])?;
        }
        fence_out(&self.cluster)?.0.commit_checkpoint(&self.checkpoint)
    }
}
