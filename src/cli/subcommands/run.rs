//! `run`: one connector in the foreground.

use std::path::PathBuf;

use clap::Args;

use crate::cli::console::Console;
use crate::cli::failure::Failure;
use crate::cli::options::KafkaOptions;
use crate::cli::{progress, shutdown};
use crate::config::{ConnectorConfig, DeclaredState, HttpConfig, lasting_path, read_declaration};
use crate::model::Halt;
use crate::pipeline::{Monitor, Pipeline};
use crate::worker::http::{Server, Serving};
use crate::worker::observe;

#[derive(Args)]
pub(crate) struct RunArguments {
    /// The connector's file: JSON, .properties or a KafkaConnector resource
    file: PathBuf,

    /// Serve /health, /metrics and the status page here, as in http://127.0.0.1:8083
    #[arg(long, env = "ROWFERRY_LISTEN", value_name = "URL")]
    listen: Option<String>,

    /// A .properties file of settings for that server: listeners, TLS, passwords
    #[arg(long, env = "ROWFERRY_HTTP_CONFIG", value_name = "FILE")]
    http_config: Option<PathBuf>,

    #[command(flatten)]
    kafka: KafkaOptions,
}

pub(crate) fn run(arguments: &RunArguments, console: &Console) -> Result<(), Failure> {
    let declaration = read_declaration(&arguments.file)?;
    if declaration.state.is_some_and(|state| state != DeclaredState::Running) {
        let cause =
            format!("{} declares its connector paused or stopped", arguments.file.display());
        return Err(Halt::bad_config(cause, "set spec.state to running").into());
    }
    let mut connector = ConnectorConfig::from_settings(declaration.pairs)?;
    connector.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    connector.invocation.connector = lasting_path(&arguments.file);
    arguments.kafka.add_to(&mut connector.invocation);
    let pipeline = Pipeline::new(connector, arguments.kafka.to_config()?);
    shutdown::stop_on_signal(pipeline.stop_handle())?;
    let monitor = pipeline.monitor();
    let _serving = serve(arguments, monitor.clone())?;
    Ok(progress::show_during(console, move || monitor.progress(), || pipeline.run())?)
}

fn serve(arguments: &RunArguments, monitor: Monitor) -> Result<Option<Serving>, Failure> {
    let (file, listeners) = (arguments.http_config.as_deref(), arguments.listen.as_deref());
    if file.is_none() && listeners.is_none() {
        return Ok(None);
    }
    let server = Server::bind(&HttpConfig::load(file, listeners)?)?;
    Ok(Some(server.serve(observe::routes_of_one(monitor))?))
}
