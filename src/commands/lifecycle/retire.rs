//! `retire`: removes what a stopped connector has in the database, and its own topics.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::state::{ConnectorState, fence_out};
use crate::commands::session::{Confirmation, Session};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::model::{Fault, Halt, HaltCode};
use crate::runtime::StopHandle;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Retire {
    /// Whether to leave the server's log for Debezium to go on from.
    pub keeps_log: bool,
    /// How long an instance may take to stop.
    pub wait: Duration,
    pub confirmation: Confirmation,
}

struct Retirement<'a> {
    found: ConnectorState,
    /// The signal topic and the state topic.
    own_topics: [&'a str; 2],
    has_topics: bool,
    steps: Vec<String>,
}

impl Retire {
    pub(in crate::commands) fn run(
        &self,
        config: &ConnectorConfig,
        kafka: &KafkaConfig,
        session: &Session<'_>,
    ) -> Result<(), Fault> {
        if let Some(supervisor) = session.supervisor {
            let steps = self.plan(config, ConnectorState::find(config, kafka)?)?.steps;
            let [first, last] = [
                "stop the connector",
                "delete the connector, which comes back if a worker is started with its file",
            ];
            let steps = [vec![first.to_owned()], steps, vec![last.to_owned()]].concat();
            self.confirmation.check(&steps, session)?;
            session.stop.sleep(Duration::ZERO)?;
            supervisor.stop()?;
            let found = self.await_stop(config, kafka, &session.stop);
            let retire = |found| self.plan(config, found)?.carry_out(&session.stop);
            found.and_then(retire).inspect_err(|_| {
                let warning = "the connector stays stopped: run this again, or start it with \
                               `rowferry restart FILE`";
                tracing::warn!("{}", config.invocation.word(warning));
            })?;
            supervisor.delete()?;
        } else {
            let retirement = self.plan(config, self.await_stop(config, kafka, &session.stop)?)?;
            self.confirmation.check(&retirement.steps, session)?;
            retirement.carry_out(&session.stop)?;
        }
        tracing::info!("connector {} is retired", config.name);
        Ok(())
    }

    fn await_stop(
        &self,
        config: &ConnectorConfig,
        kafka: &KafkaConfig,
        stop: &StopHandle,
    ) -> Result<ConnectorState, Fault> {
        let (began, mut found) = (Instant::now(), ConnectorState::find(config, kafka)?);
        if found.is_running {
            tracing::info!("waiting up to {} s for the connector to stop", self.wait.as_secs());
        }
        while found.is_running {
            if began.elapsed() >= self.wait {
                // Whatever restarts it would find no state, and copy everything again.
                let cause = format!("an instance of connector {} is running", config.name);
                let remedy = "stop it, and whatever would start it again";
                return Err(Halt::new(HaltCode::SlotUnavailable, cause, remedy).into());
            }
            stop.sleep(POLL_INTERVAL)?;
            found = ConnectorState::find(config, kafka)?;
        }
        Ok(found)
    }

    /// Changes nothing.
    fn plan<'a>(
        &self,
        config: &'a ConnectorConfig,
        mut found: ConnectorState,
    ) -> Result<Retirement<'a>, Fault> {
        let checkpoint = found.stored.as_ref().and_then(|stored| stored.checkpoint.as_ref());
        let mut steps = found.source.plan_removal(checkpoint, self.keeps_log)?;
        let own_topics = [&*config.signals.topic, &config.state_topic];
        let existing = found.cluster.existing(&own_topics)?;
        steps.extend(existing.iter().map(|topic| format!("delete topic {topic}")));
        Ok(Retirement { found, own_topics, has_topics: !existing.is_empty(), steps })
    }
}

impl Retirement<'_> {
    /// The state goes last, so that an interrupted retirement can be run again.
    fn carry_out(mut self, stop: &StopHandle) -> Result<(), Fault> {
        stop.sleep(Duration::ZERO)?;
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
