//! `preview`: the topics, schemas and first records of a configuration.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use clap::builder::BoolishValueParser;

use crate::cli::failure::Failure;
use crate::cli::options::read_connector;
use crate::commands::{TablePreview, preview_tables};
use crate::model::Fault;

#[derive(Args)]
pub(crate) struct PreviewArguments {
    /// The connector's file: JSON, .properties or a KafkaConnector resource
    file: PathBuf,

    /// Show only this table; can be repeated
    #[arg(long = "table", env = "ROWFERRY_TABLE", value_name = "SCHEMA.TABLE")]
    tables: Vec<String>,

    /// How many rows of each table to show
    #[arg(long, env = "ROWFERRY_ROWS", value_name = "N", default_value_t = 3)]
    rows: u16,

    /// Print one JSON object for each table
    #[arg(long, env = "ROWFERRY_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
}

pub(crate) fn preview(arguments: &PreviewArguments) -> Result<(), Failure> {
    let connector = read_connector(&arguments.file)?;
    let mut stdout = io::stdout().lock();
    let print = |table: TablePreview| {
        let text =
            if arguments.json { serde_json::json!(table).to_string() } else { render(&table) };
        // A closed pipe ends the command quietly.
        writeln!(stdout, "{text}").map_err(|_| Fault::Stopped)
    };
    match preview_tables(&connector, &arguments.tables, arguments.rows.into(), print) {
        Ok(()) | Err(Fault::Stopped) => Ok(()),
        Err(fault) => Err(fault.into_halt().into()),
    }
}

fn render(table: &TablePreview) -> String {
    let mut lines = vec![format!("Table   {}", table.table), format!("Topic   {}", table.topic)];
    lines.extend(
        table.schemas.iter().map(|(subject, schema)| format!("Schema  {subject} {schema}")),
    );
    for record in &table.records {
        lines.push(format!("Record  to {}", record.topic));
        lines.push(format!("  key   {}", record.key));
        lines.push(format!("  value {}", record.value));
        lines.extend(record.headers.iter().map(|(name, value)| format!("  header {name} {value}")));
    }
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}
