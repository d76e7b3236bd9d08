//! `retire`: removes what a stopped connector has in the database, and its own topics.

use super::state::{ConnectorState, fence_out};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::model::{Fault, Halt, HaltCode};

pub(crate) struct Retirement<'a> {
    found: ConnectorState,
    /// The signal topic and the state topic.
    own_topics: [&'a str; 2],
    has_topics: bool,
    pub steps: Vec<String>,
}

impl<'a> Retirement<'a> {
    /// Changes nothing. `keeps_log` leaves the server's log for Debezium to go on from.
    pub fn plan(
        config: &'a ConnectorConfig,
        kafka: &KafkaConfig,
        keeps_log: bool,
    ) -> Result<Self, Fault> {
        let mut found = ConnectorState::find(config, kafka)?;
        if found.is_running {
            // Whatever restarts it would find no state, and copy everything again.
            let cause = format!("an instance of connector {} is running", config.name);
            let remedy = "stop it, and whatever would start it again";
            return Err(Halt::new(HaltCode::SlotUnavailable, cause, remedy).into());
        }
        let checkpoint = found.stored.as_ref().and_then(|stored| stored.checkpoint.as_ref());
        let mut steps = found.source.plan_removal(checkpoint, keeps_log)?;
        let own_topics = [&*config.signals.topic, &config.state_topic];
        let existing = found.cluster.existing(&own_topics)?;
        steps.extend(existing.iter().map(|topic| format!("delete topic {topic}")));
        Ok(Self { found, own_topics, has_topics: !existing.is_empty(), steps })
    }

    /// The state goes last, so that an interrupted retirement can be run again.
    pub fn carry_out(mut self) -> Result<(), Fault> {
        let ConnectorState { source, cluster, stored, .. } = &mut self.found;
        let is_owned = stored.as_ref().is_some_and(|stored| stored.owner.is_some());
        if is_owned {
            fence_out(cluster)?;
        }
        source.remove()?;
        // Fencing has created the signal topic if it was missing.
        if is_owned || self.has_topics {
            cluster.delete_topics(&self.own_topics)?;
        }
        Ok(())
    }
}
