//! `backfill`, `heal` and `accept`: each stores a request for a pipeline, and says which tables it is for.

use std::io::{self, Write};

use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args};
use serde_json::json;

use crate::cli::console::print_lines;
use crate::cli::failure::Failure;
use crate::cli::options::RequestOptions;
use crate::commands;
use crate::commands::Request;
use crate::model::HealAction;

#[derive(Args)]
#[command(group(ArgGroup::new("request").required(true).multiple(true)))]
pub(crate) struct BackfillArguments {
    /// A captured table; can be repeated
    #[arg(long = "table", env = "ROWFERRY_TABLE", value_name = "SCHEMA.TABLE", group = "request")]
    tables: Vec<String>,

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
    options: RequestOptions,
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
    options: RequestOptions,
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
    options: RequestOptions,
}

pub(crate) fn backfill(arguments: &BackfillArguments) -> Result<(), Failure> {
    let tables = arguments.tables.clone();
    let (name, request) = match arguments {
        BackfillArguments { pause: true, .. } => ("pause", Request::Pause),
        BackfillArguments { resume: true, .. } => ("resume", Request::Resume),
        BackfillArguments { cancel: true, .. } => ("cancel", Request::Cancel { tables }),
        _ => ("backfill", Request::Backfill { tables, filter: arguments.filter.clone() }),
    };
    send(name, request, &arguments.options)
}

pub(crate) fn heal(arguments: &HealArguments) -> Result<(), Failure> {
    let (name, action) = match arguments {
        HealArguments { dismiss: true, .. } => ("dismiss", HealAction::Dismiss),
        HealArguments { delete_kept: true, .. } => ("delete-kept", HealAction::DeleteKept),
        _ => ("heal", HealAction::Compare),
    };
    send(name, Request::Heal { tables: arguments.tables.clone(), action }, &arguments.options)
}

pub(crate) fn accept(arguments: &AcceptArguments) -> Result<(), Failure> {
    let AcceptArguments { table, change, options, .. } = arguments;
    if let Some(table) = table.clone() {
        return send("accept", Request::Accept { table, change: change.clone() }, options);
    }
    let (connector, kafka) = options.load()?;
    let changes = commands::accept_all(&connector, &kafka)?;
    match (options.json, changes.is_empty()) {
        (true, _) => print_lines([commands::accepted_json(&changes).to_string()]),
        (false, true) => print_lines(["no schema change is waiting".to_owned()]),
        (false, false) => print_lines(
            changes.iter().map(|(table, change)| format!("accepted for {table}: {change}")),
        ),
    }
    Ok(())
}

fn send(name: &str, request: Request, options: &RequestOptions) -> Result<(), Failure> {
    let (connector, kafka) = options.load()?;
    let tables = commands::send_request(&connector, &kafka, request)?;
    let tables: Vec<_> = tables.iter().map(ToString::to_string).collect();
    let result = match (options.json, tables.is_empty()) {
        (true, _) => json!({"request": name, "tables": tables}).to_string(),
        (false, true) => format!("{name} requested"),
        (false, false) => format!("{name} requested for {}", tables.join(", ")),
    };
    // The request is stored whether or not anyone reads this.
    let _ = writeln!(io::stdout(), "{result}");
    Ok(())
}
