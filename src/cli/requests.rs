//! The commands that store one request for a pipeline, and say which tables it is for.

use std::io::{self, Write};

use serde_json::json;

use super::arguments::{AcceptArguments, BackfillArguments, RequestOptions};
use super::{Failure, read_connector};
use crate::commands;
use crate::commands::Request;

pub(super) fn backfill(arguments: &BackfillArguments) -> Result<(), Failure> {
    let tables = arguments.tables.clone();
    let (name, request) = match arguments {
        BackfillArguments { pause: true, .. } => ("pause", Request::Pause),
        BackfillArguments { resume: true, .. } => ("resume", Request::Resume),
        BackfillArguments { cancel: true, .. } => ("cancel", Request::Cancel { tables }),
        _ => ("backfill", Request::Backfill { tables, filter: arguments.filter.clone() }),
    };
    send(name, request, &arguments.options)
}

pub(super) fn accept(arguments: &AcceptArguments) -> Result<(), Failure> {
    send("accept", Request::Accept { table: arguments.table.clone() }, &arguments.options)
}

fn send(name: &str, request: Request, options: &RequestOptions) -> Result<(), Failure> {
    let connector = read_connector(&options.file)?;
    let tables = commands::send_request(&connector, &options.kafka.to_config()?, request)?;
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
