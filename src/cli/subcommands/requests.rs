//! `backfill` and `accept`: each stores a request for a pipeline, and says which tables it is for.

use std::io::{self, Write};

use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args};
use serde_json::json;

use crate::cli::failure::Failure;
use crate::cli::options::RequestOptions;
use crate::commands;
use crate::commands::Request;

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
pub(crate) struct AcceptArguments {
    /// The table that the halt names
    #[arg(long, env = "ROWFERRY_TABLE", value_name = "SCHEMA.TABLE")]
    table: String,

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

pub(crate) fn accept(arguments: &AcceptArguments) -> Result<(), Failure> {
    send("accept", Request::Accept { table: arguments.table.clone() }, &arguments.options)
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
