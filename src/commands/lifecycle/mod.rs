//! Starting a connector afresh, and retiring it. Each is planned first, which changes nothing.

pub(crate) mod offsets;
pub(super) mod resync;

use std::sync::Arc;

use tokio::runtime::Runtime;

use super::status::{Phase, activity};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::format::Encoder;
use crate::kafka::{Cluster, StoredState};
use crate::model::{Checkpoint, Fault, Halt, HaltCode};
use crate::pipeline::run::batch_writer::BatchWriter;
use crate::runtime::{StopHandle, now_millis, query_runtime};
use crate::source::{self, LogReport, Observer, Removal, dialect, position_text};

/// A connector as it stands.
struct Standing {
    config: Arc<ConnectorConfig>,
    database: Observer,
    log: LogReport,
    cluster: Cluster,
    /// `None` if the state topic is unusable.
    stored: Option<StoredState>,
    runtime: Runtime,
}

impl Standing {
    fn find(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Self, Fault> {
        let (config, runtime, stop) =
            (Arc::new(config.clone()), query_runtime()?, StopHandle::default());
        let mut database = Observer::connect(&config, runtime.handle(), &stop)?;
        let (log, cluster) = (database.log()?, Cluster::connect(kafka, &config, &stop)?);
        let stored = match cluster.read_state() {
            Err(Fault::Halt(halt))
                if matches!(halt.code(), HaltCode::StateFormat | HaltCode::StateTopic) =>
            {
                // It is about to be deleted.
                cluster.check_state_topic_is_ours()?;
                None
            }
            stored => Some(stored?),
        };
        Ok(Self { config, database, log, cluster, stored, runtime })
    }

    fn checkpoint(&self) -> Option<&Checkpoint> {
        self.stored.as_ref()?.checkpoint.as_ref()
    }

    fn is_running(&self) -> bool {
        let phase = |stored| activity(stored, Some(false), now_millis()).phase;
        self.log.is_read_by_us() || self.stored.as_ref().map(phase) == Some(Phase::Retrying)
    }

    /// What a reset does to slots, unless it may not.
    fn slot_steps(&mut self) -> Result<Vec<String>, Fault> {
        let LogReport::Slot(slot) = &self.log else { return Ok(Vec::new()) };
        slot.check_free()?;
        let (name, checkpoint) =
            (&slot.name, self.stored.as_ref().and_then(|s| s.checkpoint.as_ref()));
        let is_named_in_state =
            checkpoint.is_some_and(|stored| stored.afresh || stored.source.slot == *name);
        if slot.exists()
            && !is_named_in_state
            && !self.database.plan_removal(None, false)?.drops_slot
        {
            let cause = format!(
                "nothing shows that slot {name} is this connector's, and a reset would drop it"
            );
            let remedy = format!(
                "choose another slot.name, or if no one needs it, run: SELECT pg_drop_replication_slot('{name}')"
            );
            return Err(Halt::new(HaltCode::SlotUnavailable, cause, remedy).into());
        }
        let drop =
            slot.exists().then(|| format!("drop slot {name}, with the changes that it holds"));
        let earlier = checkpoint.map(|stored| &stored.source.slot);
        let keep =
            earlier.filter(|&earlier| earlier != name && !earlier.is_empty()).map(|earlier| {
                format!(
                    "keep the earlier slot {earlier}, if it exists; it holds log until you drop it"
                )
            });
        Ok(drop.into_iter().chain(keep).collect())
    }
}

/// Shuts out every instance for good: one that finds another's token does not fence back.
pub(crate) fn seize(cluster: &Cluster) -> Result<(BatchWriter, StoredState), Fault> {
    let (sink, stored) = cluster.fence()?;
    let mut ledger = BatchWriter::new(sink, &stored, None);
    ledger.claim(&uuid::Uuid::new_v4().to_string())?;
    Ok((ledger, stored))
}

pub(crate) struct Reset {
    standing: Standing,
    pub steps: Vec<String>,
}

impl Reset {
    pub fn plan(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Self, Fault> {
        let mut standing = Standing::find(config, kafka)?;
        let (slot_steps, state_topic) = (standing.slot_steps()?, &config.state_topic);
        let encoder = Encoder::new(config, dialect(config));
        encoder.check_registry()?;
        let runtime = standing.runtime.handle();
        let tables = source::connect(&standing.config, runtime, &StopHandle::default())?
            .start_plan()?
            .tables;
        encoder.check_tables(&tables)?;

        let mut steps = Vec::new();
        steps.extend(
            standing
                .is_running()
                .then(|| "shut out the instance that is running, which then halts".to_owned()),
        );
        steps.push(match (&standing.stored, standing.checkpoint().and_then(position_text)) {
            (None, _) => format!("delete topic {state_topic}, which cannot be read"),
            (_, Some(position)) => format!("forget the stored position {position}"),
            (_, None) => {
                format!("store new state in topic {state_topic}, which has no position")
            }
        });
        steps.extend(slot_steps);
        let begin = match standing.log.slot() {
            Some(slot) => format!("create slot {}", slot.name),
            None => "stream from the end of the binlog".to_owned(),
        };
        steps.push(format!(
            "{begin}, and send every row of the {} captured tables again",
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
        Ok(Self { standing, steps })
    }

    /// Leaves the rest to the next start, so that a crash at any point loses nothing of it.
    pub fn begin(self) -> Result<(), Fault> {
        let Standing { config, cluster, stored, .. } = &self.standing;
        if stored.is_none() {
            cluster.delete_topics(&[&config.state_topic])?;
        }
        let afresh = Checkpoint { afresh: true, ..Checkpoint::default() };
        seize(cluster)?.0.commit_checkpoint(&afresh)
    }
}

pub(crate) struct Retirement {
    standing: Standing,
    removal: Removal,
    topics: Vec<String>,
    pub steps: Vec<String>,
}

impl Retirement {
    pub fn plan(
        config: &ConnectorConfig,
        kafka: &KafkaConfig,
        keeps_slot: bool,
    ) -> Result<Self, Fault> {
        let mut standing = Standing::find(config, kafka)?;
        if standing.is_running() {
            // Whatever restarts it would find no state, and copy everything again.
            let cause = format!("an instance of connector {} is running", config.name);
            let remedy = "stop it, and whatever would start it again";
            return Err(Halt::new(HaltCode::SlotUnavailable, cause, remedy).into());
        }
        let checkpoint =
            standing.checkpoint().filter(|stored| !stored.source.slot.is_empty()).cloned();
        let removal = standing.database.plan_removal(checkpoint.as_ref(), keeps_slot)?;
        let topics = standing.cluster.existing(&[&config.signals.topic, &config.state_topic])?;
        let deletions = topics.iter().map(|topic| format!("delete topic {topic}"));
        let steps = removal.steps.iter().cloned().chain(deletions).collect();
        Ok(Self { standing, removal, topics, steps })
    }

    /// The state goes last, so that an interrupted retirement can be run again.
    pub fn carry_out(mut self) -> Result<(), Fault> {
        let Standing { database, cluster, stored, .. } = &mut self.standing;
        let is_owned = stored.as_ref().is_some_and(|stored| stored.owner.is_some());
        if is_owned {
            seize(cluster)?;
        }
        database.remove(&self.removal)?;
        // Fencing has created the signal topic if it was missing.
        let config = &self.standing.config;
        if is_owned || !self.topics.is_empty() {
            self.standing.cluster.delete_topics(&[&config.signals.topic, &config.state_topic])?;
        }
        Ok(())
    }
}
