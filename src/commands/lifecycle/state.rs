//! Finds a connector's state before a command rewrites it, and shuts out its instances.

use crate::commands::connections::{Connections, cluster};
use crate::commands::status::{Phase, activity};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::kafka::{Cluster, StoredState};
use crate::model::{Fault, HaltCode};
use crate::pipeline::BatchWriter;
use crate::runtime::now_millis;
use crate::source::Source;

pub(super) struct ConnectorState {
    pub source: Box<dyn Source>,
    pub cluster: Cluster,
    /// `None` if the state topic is unusable.
    pub stored: Option<StoredState>,
    pub is_running: bool,
    _connections: Connections,
}

impl ConnectorState {
    pub fn find(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Self, Fault> {
        let connections = Connections::new(config)?;
        let mut source = connections.source()?;
        let (log, cluster) = (source.log_report()?, cluster(config, kafka)?);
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
        let phase = stored.as_ref().map(|stored| activity(stored, Some(false), now_millis()).phase);
        let is_running = log.is_read_by_us || phase == Some(Phase::Retrying);
        Ok(Self { source, cluster, stored, is_running, _connections: connections })
    }
}

/// Shuts out every instance for good: one that finds another's token does not fence back.
pub(super) fn fence_out(cluster: &Cluster) -> Result<(BatchWriter, StoredState), Fault> {
    let (sink, stored) = cluster.fence()?;
    let mut writer = BatchWriter::new(sink, &stored, None);
    writer.claim(&uuid::Uuid::new_v4().to_string())?;
    Ok((writer, stored))
}
