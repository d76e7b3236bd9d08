//! `preview`: the topics, schemas and first records of a configuration.

use clap::Args;

use crate::cli::console::Console;
use crate::cli::failure::Failure;
use crate::cli::target::ConnectorOptions;
use crate::commands::{Command, Preview};

#[derive(Args)]
pub(crate) struct PreviewArguments {
    /// Show only this table; can be repeated
    #[arg(long = "table", env = "ROWFERRY_TABLE", value_name = "SCHEMA.TABLE")]
    tables: Vec<String>,

    /// How many rows of each table to show
    #[arg(long, env = "ROWFERRY_ROWS", value_name = "N", default_value_t = 3)]
    rows: u16,

    #[command(flatten)]
    options: ConnectorOptions,
}

pub(crate) fn preview(arguments: &PreviewArguments, console: &Console) -> Result<(), Failure> {
    let preview = Preview { tables: arguments.tables.clone(), rows_max: arguments.rows };
    arguments.options.run(Command::Preview(preview), console)
}
