//! Stores the first state of a connector whose topics another producer has filled, so that it
//! goes on from there without a backfill.

use super::state::fence_out;
use crate::commands::connections::{Connections, cluster};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::engine::Commit;
use crate::kafka::{Cluster, StoredState};
use crate::model::{Amendment, Checkpoint, Fault, Halt, State, Status};
use crate::source::StartPlan;

pub(crate) struct Adoption<'a> {
    config: &'a ConnectorConfig,
    pub cluster: Cluster,
    pub start_plan: StartPlan,
    /// It identifies the source. The caller gives it a position.
    pub checkpoint: Checkpoint,
}

impl<'a> Adoption<'a> {
    /// Makes a first start's checks, and changes nothing.
    pub fn check(config: &'a ConnectorConfig, kafka: &KafkaConfig) -> Result<Self, Fault> {
        let connections = Connections::new(config)?;
        let mut source = connections.source_for_capture()?;
        let start_plan = source.start_plan()?;
        source.check_adoptable()?;
        let cluster = cluster(config, kafka)?;
        cluster.check_own_topics()?;
        check_unused(config, &cluster.read_state()?)?;
        let checkpoint = Checkpoint { source: source.identity(None)?, ..Checkpoint::default() };
        Ok(Self { config, cluster, start_plan, checkpoint })
    }

    /// Stores the state of a connector that has backfilled the tables that the log carries.
    pub fn store(self) -> Result<(), Fault> {
        let Self { config, cluster, start_plan, mut checkpoint } = self;
        check_unused(config, &cluster.read_state()?)?;
        let (mut writer, stored) = fence_out(&cluster)?;
        check_unused(config, &stored)?;
        checkpoint.signal_offsets = cluster.end_signal_offsets()?;
        let tables = start_plan.streamed.into_iter().map(|name| (name, Default::default()));
        let p0 = checkpoint.position.unwrap_or_default();
        let state = State { p0, tables: tables.collect(), ..State::default() };
        writer.commit(Commit {
            checkpoint,
            state: vec![Amendment::whole(state)],
            status: Some(Amendment::whole(Status::default())),
            ..Commit::default()
        })
    }
}

/// What an earlier import stored may be replaced, until a pipeline has run from it.
fn check_unused(config: &ConnectorConfig, stored: &StoredState) -> Result<(), Halt> {
    if stored.checkpoint.as_ref().is_none_or(|checkpoint| checkpoint.stored_at_millis.is_none()) {
        return Ok(());
    }
    Err(Halt::bad_config(
        format!(
            "connector {} has already run under rowferry, and has state in {}",
            config.name, config.state_topic
        ),
        "start it as it is; if Debezium has run since, first run `rowferry retire FILE --keep-slot`",
    ))
}
