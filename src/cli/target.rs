//! Finds a command's connector, in a file or on a worker, and runs the command there.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::BoolishValueParser;

use super::console::{Console, print_lines};
use super::failure::Failure;
use super::options::{KafkaOptions, add_file_flag};
use super::remote::Remote;
use super::{progress, shutdown};
use crate::commands::{Command, Outcome, Output, Session, Terminal, TopicCommand};
use crate::config::{
    ConnectorConfig, KafkaConfig, RegistryAddress, WorkerConfig, lasting_path, read_declaration,
    read_properties, to_settings,
};
use crate::model::{Halt, Invocation};
use crate::pipeline::Monitor;

const FILE_ENDINGS: [&str; 4] = [".json", ".properties", ".yaml", ".yml"];

#[derive(Args)]
pub(super) struct ConnectorOptions {
    /// The connector's file (JSON, .properties or a KafkaConnector resource), or with --worker its name
    #[arg(value_name = "CONNECTOR")]
    connector: PathBuf,

    /// Print the result as JSON
    #[arg(long, env = "ROWFERRY_JSON", value_parser = BoolishValueParser::new())]
    pub json: bool,

    #[command(flatten)]
    pub access: AccessOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Worker")]
pub(super) struct AccessOptions {
    /// The URL of any worker of the cluster that has the connector
    #[arg(long, env = "ROWFERRY_WORKER", value_name = "URL", hide_env_values = true)]
    pub worker: Option<String>,

    /// Log in to that worker as this user
    #[arg(long, env = "ROWFERRY_USER", value_name = "USER:PASSWORD", hide_env_values = true)]
    user: Option<String>,

    /// Or else as one of this file of user=password lines
    #[arg(long, env = "ROWFERRY_USER_FILE", value_name = "FILE")]
    user_file: Option<PathBuf>,

    /// Read a connector's file as a worker with these settings would: with its converters, providers and brokers
    #[arg(long, env = "ROWFERRY_WORKER_CONFIG", value_name = "FILE")]
    worker_config: Option<PathBuf>,

    #[command(flatten)]
    pub kafka: KafkaOptions,
}

impl ConnectorOptions {
    pub fn run(&self, command: Command, console: &Console) -> Result<(), Failure> {
        self.access.run(&self.connector, command, self.json, console)
    }
}

impl AccessOptions {
    pub fn run(
        &self,
        connector: &Path,
        command: Command,
        as_json: bool,
        console: &Console,
    ) -> Result<(), Failure> {
        if let Some(remote) = self.remote(connector)? {
            let manner = Manner::of(&command, true);
            return manner.run(console, &remote.invocation, as_json, |it| remote.run(command, it));
        }
        let (config, kafka) = self.read(connector, &command)?;
        let manner = Manner::of(&command, false);
        manner.run(console, &config.invocation, as_json, |it| command.run(&config, &kafka, it))
    }

    /// `None` for a file. So a variable that names a worker leaves commands on files as they were.
    pub fn remote(&self, connector: &Path) -> Result<Option<Remote>, Failure> {
        let name = connector.to_string_lossy();
        let is_path = name.contains('/') || FILE_ENDINGS.iter().any(|it| name.ends_with(it));
        let url = match &self.worker {
            Some(url) if !(is_path && connector.exists()) => url,
            None if !is_path && !connector.exists() => {
                let remedy =
                    "name the connector's file, or add --worker URL if it runs on a worker";
                return Err(Halt::bad_config(format!("there is no file {name}"), remedy).into());
            }
            _ => return Ok(None),
        };
        let mut address = RegistryAddress::parse(url).ok_or_else(|| {
            let remedy = "give --worker a URL, such as http://127.0.0.1:8083";
            Halt::bad_config("the worker's address is not an HTTP or HTTPS URL", remedy)
        })?;
        let mut invocation = Invocation::on_worker(&name, &address.url);
        // A variable goes on giving the password, but a flag or a URL would have to show it.
        let is_from_variable = self.user.is_some() && self.user == env::var("ROWFERRY_USER").ok();
        if (self.user.is_some() || address.authorization.is_some()) && !is_from_variable {
            invocation.options.extend(["--user", "********"].map(str::to_owned));
            invocation.hides_secrets = true;
        }
        if let Some(user) = &self.user {
            address.log_in(user);
        } else if let (Some(file), None) = (&self.user_file, &address.authorization) {
            let (user, password) = read_properties(file)?.pop_first().ok_or_else(|| {
                let cause = format!("{} has no user", file.display());
                Halt::bad_config(cause, "add a line user=password")
            })?;
            address.log_in(&format!("{user}:{password}"));
            add_file_flag(&mut invocation, "--user-file", file);
        }
        address.tls = self.kafka.worker_tls()?;
        self.kafka.add_to(&mut invocation);
        Ok(Some(Remote::new(name.into_owned(), address, invocation)))
    }

    fn read(
        &self,
        file: &Path,
        command: &Command,
    ) -> Result<(ConnectorConfig, KafkaConfig), Failure> {
        let pairs = read_declaration(file)?.pairs;
        let mut invocation = Invocation { connector: lasting_path(file), ..Invocation::default() };
        let (mut config, kafka) = match &self.worker_config {
            Some(worker) => {
                add_file_flag(&mut invocation, "--worker-config", worker);
                let (config, kafka) =
                    WorkerConfig::from_file(worker)?.connector(&to_settings(pairs)?)?;
                (config, Some(kafka).filter(|_| !self.kafka.is_given()))
            }
            None => (ConnectorConfig::from_settings(pairs)?, None),
        };
        self.kafka.add_to(&mut invocation);
        config.invocation = invocation;
        // `check` has them among its findings.
        let warnings = config.warnings().iter().filter(|_| !matches!(command, Command::Check));
        warnings.for_each(|warning| tracing::warn!("{warning}"));
        let kafka = match (kafka, command) {
            (Some(kafka), _) => kafka,
            // It uses none.
            (None, Command::Preview(_)) => KafkaConfig::new(""),
            (None, _) => self.kafka.to_config()?,
        };
        Ok((config, kafka))
    }
}

/// How a command behaves on a terminal.
pub(super) struct Manner {
    /// Otherwise a signal kills it, so that a run that is cut short never exits as a clean one does.
    catches_signals: bool,
    has_stages: bool,
}

impl Manner {
    fn of(command: &Command, is_remote: bool) -> Self {
        match command {
            Command::Topic(command) => Self::of_topic(command, is_remote),
            Command::Reset(_) => Self { catches_signals: !is_remote, has_stages: is_remote },
            _ => Self { catches_signals: false, has_stages: matches!(command, Command::Verify(_)) },
        }
    }

    pub fn of_topic(command: &TopicCommand, is_remote: bool) -> Self {
        match command {
            TopicCommand::Tail(_) => Self { catches_signals: true, has_stages: false },
            TopicCommand::Replay(_) => Self { catches_signals: false, has_stages: true },
            TopicCommand::Republish(_) => Self { catches_signals: !is_remote, has_stages: true },
        }
    }

    pub fn run(
        self,
        console: &Console,
        invocation: &Invocation,
        as_json: bool,
        work: impl FnOnce(&Session<'_>) -> Result<Outcome, Halt>,
    ) -> Result<(), Failure> {
        let (terminal, (stop, meter)) = (&Screen { console, invocation }, Default::default());
        let session = Session { terminal, supervisor: None, as_json, stop, meter };
        if self.catches_signals {
            shutdown::stop_on_signal(session.stop.clone())?;
        }
        let outcome = match self.has_stages {
            true => progress::show_stages(console, &session.meter, || work(&session)),
            false => work(&session),
        };
        match outcome {
            Ok(Outcome::Done) => Ok(()),
            Ok(Outcome::Found) => Err(Failure::Found),
            Err(halt) => Err(invocation.word_refusal(&halt).into()),
        }
    }
}

/// Words each remedy for the way that this command was given its connector.
struct Screen<'a> {
    console: &'a Console,
    invocation: &'a Invocation,
}

impl Terminal for Screen<'_> {
    fn print(&self, output: Output) {
        let lines = match output {
            Output::Lines(lines) => lines.iter().map(|line| self.invocation.word(line)).collect(),
            Output::Json(json) => vec![self.invocation.word_json(json).to_string()],
        };
        print_lines(self.console, lines);
    }

    fn rows(&self) -> Box<dyn Write + '_> {
        Box::new(self.console.results())
    }

    fn follow(&self, monitor: Monitor, work: &mut dyn FnMut()) {
        progress::show_during(self.console, move || monitor.progress(), work);
    }
}
