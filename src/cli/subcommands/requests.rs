//! `backfill`, `heal` and `accept`: each stores a request for a pipeline.

use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args};

use crate::cli::console::Console;
use crate::cli::failure::Failure;
use crate::cli::target::ConnectorOptions;
use crate::commands::{Command, Request};
use crate::model::HealAction;

#[derive(Args)]
#[command(group(ArgGroup::new("request").required(true).multiple(true)))]
pub(crate) struct BackfillArguments {
    /// A captured table; can be repeated
    #[arg(long = "table", env = "ROWFERRY_TABLE", value_name = "SCHEMA.TABLE", group = "request")]
    tables: Vec<String>,

    /// Each table whose rows go to this topic
    #[arg(long, env = "ROWFERRY_TOPIC", value_name = "TOPIC", group = "request")]
    #[arg(conflicts_with_all = ["tables", "filter", "cancel", "pause", "resume"])]
    topic: Option<String>,

    /// Read only the rows that meet this SQL condition
    #[arg(long = "where", env = "ROWFERRY_WHERE", value_name = "SQL", hide_env_values = true)]
    #[arg(requires = "tables", conflicts_with_all = ["cancel", "pause", "resume"])]
    filter: Option<String>,

    /// Pause every backfill; changes keep streaming
    #[arg(long, env = "ROWFERRY_PAUSE", value_parser = BoolishValueParser::new())]
    #[arg(group = "request", conflicts_with_all = ["tables", "resume", "cancel"])]
    pause: bool,

    /// Resume paused backfills
    #[arg(long, env = "ROWFERRY_RESUME", value_parser = BoolishValueParser::new())]
    #[arg(group = "request", conflicts_with_all = ["tables", "cancel"])]
    resume: bool,

    /// Cancel the backfill of each --table, or else of all tables
    #[arg(long, env = "ROWFERRY_CANCEL", value_parser = BoolishValueParser::new())]
    #[arg(group = "request")]
    cancel: bool,

    #[command(flatten)]
    options: ConnectorOptions,
}

#[derive(Args)]
pub(crate) struct HealArguments {
    /// A table or a pattern; can be repeated
    #[arg(long = "table", env = "ROWFERRY_TABLE", value_name = "SCHEMA.TABLE", required = true)]
    tables: Vec<String>,

    /// Also delete the dropped rows that the topic keeps
    #[arg(long, env = "ROWFERRY_DELETE_KEPT", value_parser = BoolishValueParser::new())]
    delete_kept: bool,

    /// Mend nothing: clear the drift, and take the topic as it is
    #[arg(long, env = "ROWFERRY_DISMISS", value_parser = BoolishValueParser::new())]
    #[arg(conflicts_with = "delete_kept")]
    dismiss: bool,

    #[command(flatten)]
    options: ConnectorOptions,
}

#[derive(Args)]
#[command(group(ArgGroup::new("changes").required(true)))]
pub(crate) struct AcceptArguments {
    /// The table whose change has halted the connector, or will
    #[arg(long, env = "ROWFERRY_TABLE", value_name = "SCHEMA.TABLE", group = "changes")]
    table: Option<String>,

    /// A change that is yet to be made, in the words of the halt that it would cause
    #[arg(long, env = "ROWFERRY_CHANGE", value_name = "TEXT", conflicts_with = "all")]
    change: Option<String>,

    /// Every change that has halted the connector, or that has been made and will
    #[arg(long, env = "ROWFERRY_ALL", value_parser = BoolishValueParser::new(), group = "changes")]
    all: bool,

    #[command(flatten)]
    options: ConnectorOptions,
}

pub(crate) fn backfill(arguments: &BackfillArguments, console: &Console) -> Result<(), Failure> {
    let tables = arguments.tables.clone();
    let command = match arguments {
        BackfillArguments { topic: Some(topic), .. } => Command::Refill { topic: topic.clone() },
        BackfillArguments { pause: true, .. } => Command::Request(Request::Pause),
        BackfillArguments { resume: true, .. } => Command::Request(Request::Resume),
        BackfillArguments { cancel: true, .. } => Command::Request(Request::Cancel { tables }),
        _ => Command::Request(Request::Backfill { tables, filter: arguments.filter.clone() }),
    };
    arguments.options.run(command, console)
}

pub(crate) fn heal(arguments: &HealArguments, console: &Console) -> Result<(), Failure> {
    let action = match arguments {
        HealArguments { dismiss: true, .. } => HealAction::Dismiss,
        HealArguments { delete_kept: true, .. } => HealAction::DeleteKept,
        _ => HealAction::Compare,
    };
    let request = Request::Heal { tables: arguments.tables.clone(), action };
    arguments.options.run(Command::Request(request), console)
}

pub(crate) fn accept(arguments: &AcceptArguments, console: &Console) -> Result<(), Failure> {
    let AcceptArguments { table, change, options, .. } = arguments;
    let request = table.clone().map(|table| Request::Accept { table, change: change.clone() });
    options.run(request.map_or(Command::AcceptAll, Command::Request), console)
}
