//! `worker`: runs connectors for a cluster, behind Kafka Connect's REST API.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;

use crate::cli::failure::Failure;
use crate::cli::shutdown;
use crate::config::{ConfigError, Declaration, WorkerConfig, read_declarations, to_settings};
use crate::runtime::StopHandle;
use crate::worker::{self, Proposal};

#[derive(Args)]
pub(crate) struct WorkerArguments {
    /// The worker's settings, as Kafka Connect's distributed mode takes them
    #[arg(value_name = "WORKER.properties")]
    worker: PathBuf,

    /// Connectors to create, or to update, at the start: JSON, .properties or KafkaConnector resources
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn worker(arguments: &WorkerArguments) -> Result<(), Failure> {
    let config = WorkerConfig::from_file(&arguments.worker)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let (mut connectors, mut names) = (Vec::new(), BTreeSet::new());
    for file in &arguments.files {
        let declarations = read_declarations(file)?;
        let has_several = declarations.len() > 1;
        for Declaration { pairs, state } in declarations {
            let settings = to_settings(pairs)?;
            let place = match settings.get("name").filter(|_| has_several) {
                Some(name) => format!("{}: connector {name}", file.display()),
                None => file.display().to_string(),
            };
            let in_file = |errors: &[String]| {
                let errors = errors.iter().map(|error| format!("{place}: {error}"));
                ConfigError::new(errors.collect(), Vec::new())
            };
            let (connector, _) = config.connector(&settings).map_err(|it| in_file(it.errors()))?;
            if !names.insert(connector.name.clone()) {
                let fault = "name is that of an earlier connector; keep one".to_owned();
                return Err(in_file(&[fault]).into());
            }
            connectors.push(Proposal::new(&connector, settings).in_state(state));
        }
    }
    let stop = StopHandle::default();
    shutdown::stop_on_signal(stop.clone())?;
    Ok(worker::run(config, &connectors, &stop)?)
}
