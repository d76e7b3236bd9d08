//! `worker`: runs connectors for a cluster, behind Kafka Connect's REST API.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::cli::failure::Failure;
use crate::cli::shutdown;
use crate::commands::{Meter, Verify};
use crate::config::{ConfigError, ConnectorConfig, KafkaConfig, WorkerConfig, read_settings};
use crate::model::Halt;
use crate::runtime::StopHandle;
use crate::worker::{self, Proposal, VerifyRequest};

const VERIFY_WAIT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct WorkerArguments {
    /// The worker's settings, as Kafka Connect's distributed mode takes them
    #[arg(value_name = "WORKER.properties")]
    worker: PathBuf,

    /// Connectors to create, or to update, at the start
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn worker(arguments: &WorkerArguments) -> Result<(), Failure> {
    let config = WorkerConfig::from_file(&arguments.worker)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let (mut connectors, mut names) = (Vec::new(), BTreeSet::new());
    for file in &arguments.files {
        let in_file = |errors: &[String]| {
            let errors = errors.iter().map(|error| format!("{}: {error}", file.display()));
            ConfigError::new(errors.collect(), Vec::new())
        };
        let settings = read_settings(file)?;
        let (connector, _) = config.connector(&settings).map_err(|it| in_file(it.errors()))?;
        if !names.insert(connector.name.clone()) {
            return Err(in_file(&["name is that of an earlier file; keep one".to_owned()]).into());
        }
        connectors.push(Proposal::new(&connector, settings));
    }
    let stop = StopHandle::default();
    shutdown::stop_on_signal(stop.clone())?;
    Ok(worker::run(config, &connectors, verify, &stop)?)
}

fn verify(
    config: &ConnectorConfig,
    kafka: &KafkaConfig,
    request: VerifyRequest,
    stop: &StopHandle,
) -> Result<serde_json::Value, Halt> {
    let verify = Verify {
        tables: request.tables,
        shows_keys: false,
        as_json: true,
        repairs: request.repair,
        is_sole_writer: request.sole_writer,
        wait: VERIFY_WAIT,
    };
    Ok(verify.run(config, kafka, stop, &Meter::default(), io::sink())?.to_json())
}
