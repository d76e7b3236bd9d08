//! Connects a command to the database, Kafka and the schema registry.

use std::sync::Arc;

use tokio::runtime::Runtime;

use crate::config::{ConnectorConfig, KafkaConfig};
use crate::format::Encoder;
use crate::kafka::Cluster;
use crate::model::{Fault, Halt};
use crate::runtime::{StopHandle, query_runtime};
use crate::source::{self, Source};

/// It has the runtime that the sources run their queries on, and so must outlive them.
pub(super) struct Connections {
    config: Arc<ConnectorConfig>,
    runtime: Arc<Runtime>,
}

impl Connections {
    pub fn new(config: &ConnectorConfig) -> Result<Self, Halt> {
        Ok(Self { config: Arc::new(config.clone()), runtime: query_runtime()? })
    }

    pub fn source(&self) -> Result<Box<dyn Source>, Fault> {
        source::connect(&self.config, self.runtime.handle(), &StopHandle::default())
    }

    pub fn source_for_capture(&self) -> Result<Box<dyn Source>, Fault> {
        source::connect_for_capture(&self.config, self.runtime.handle(), &StopHandle::default())
    }
}

pub(super) fn cluster(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Cluster, Fault> {
    Cluster::connect(kafka, config, &StopHandle::default())
}

/// An encoder that uses the connector's schema registry.
pub(super) fn encoder(config: &ConnectorConfig) -> Encoder {
    Encoder::new(config, source::database(config), &StopHandle::default())
}
