//! The command line. Results go to stdout; logs, progress and the reason for failing to stderr.

mod allocator;
mod arguments;
mod audits;
mod console;
mod import;
mod kafka_options;
mod lifecycle;
mod preview;
mod progress;
mod reports;
mod requests;
mod reset;
mod shutdown;
mod worker;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, Command, RunArguments};
use self::console::Console;
use crate::config::{ConfigError, ConnectorConfig, HttpConfig};
use crate::model::{Halt, HaltCode};
use crate::pipeline::{Monitor, Pipeline};
use crate::worker::http::{Server, Serving};
use crate::worker::observe;

const EXIT_FOUND: u8 = 1;
const EXIT_CONFIGURATION: u8 = 2;
const EXIT_HALTED: u8 = 3;

/// Why a command ended without doing its job.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("[{code}] {0}\nRemedy: correct the file, then try again.", code = HaltCode::BadConfig)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Halt(#[from] Halt),
    /// The report, which has been printed, holds a failure.
    #[error("a check failed")]
    Found,
}

impl Failure {
    fn code(&self) -> HaltCode {
        match self {
            Self::Config(_) | Self::Found => HaltCode::BadConfig,
            Self::Halt(halt) => halt.code(),
        }
    }
}

/// All of the `rowferry` binary. It is not part of the library's API.
pub fn run_command_line() -> ExitCode {
    allocator::limit_idle_memory();
    let arguments = Arguments::parse();
    let console = Console::install(arguments.log_format, arguments.log);
    let outcome =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match &arguments.command {
            Command::Run(arguments) => run(arguments, &console),
            Command::Worker(arguments) => worker::worker(arguments),
            Command::Check(options) => reports::check(options),
            Command::Preview(arguments) => preview::preview(arguments),
            Command::Status(options) => reports::status(options),
            Command::Reset(options) => reset::reset(options, &console),
            Command::Retire(arguments) => lifecycle::retire(arguments),
            Command::Import(arguments) => import::import(arguments),
            Command::Completions { shell } => {
                completions(*shell);
                Ok(())
            }
            Command::Backfill(arguments) => requests::backfill(arguments),
            Command::Accept(arguments) => requests::accept(arguments),
            Command::Tail(arguments) => audits::tail(arguments),
            Command::Replay(arguments) => audits::replay(arguments, &console),
            Command::Verify(arguments) => audits::verify(arguments, &console),
        }));
    let outcome = outcome.unwrap_or_else(|_| Err(Halt::internal("rowferry panicked").into()));
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    if matches!(failure, Failure::Found) {
        return EXIT_FOUND.into();
    }
    console.report(&failure);
    if failure.code().is_configuration() { EXIT_CONFIGURATION.into() } else { EXIT_HALTED.into() }
}

fn run(arguments: &RunArguments, console: &Console) -> Result<(), Failure> {
    let connector = read_connector(&arguments.file)?;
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

fn completions(shell: clap_complete::Shell) {
    // The generator panics if it cannot write, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "rowferry", &mut script);
    let _ = std::io::Write::write_all(&mut std::io::stdout(), &script);
}

fn read_connector(file: &Path) -> Result<ConnectorConfig, ConfigError> {
    let connector = ConnectorConfig::from_file(file)?;
    connector.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(connector)
}
