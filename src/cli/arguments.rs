//! The commands and their flags. They are a public interface: add to them, but keep them.

use clap::{Parser, Subcommand};

use super::console::{LogFormat, LogLevel};
use super::options::RequestOptions;
use super::subcommands::import::ImportArguments;
use super::subcommands::lifecycle::{ConfirmedOptions, RetireArguments};
use super::subcommands::preview::PreviewArguments;
use super::subcommands::requests::{AcceptArguments, BackfillArguments, HealArguments};
use super::subcommands::run::RunArguments;
use super::subcommands::topics::{ReplayArguments, TailArguments, VerifyArguments};
use super::subcommands::worker::WorkerArguments;

/// Copies every committed row change of a database into Kafka, exactly once
#[derive(Parser)]
#[command(
    name = "rowferry",
    version,
    after_help = "\
Example:
  rowferry run connectors/postgres-avro.json --bootstrap-servers localhost:9092

Exit codes: 0 done, 1 something was found, 2 bad usage or configuration, 3 halted"
)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    /// The least severe messages to log
    #[arg(long, global = true, help_heading = "Logging", env = "ROWFERRY_LOG")]
    #[arg(value_name = "LEVEL", default_value = "info", ignore_case = true)]
    pub log: LogLevel,

    /// How logs are written to stderr
    #[arg(long, global = true, help_heading = "Logging", env = "ROWFERRY_LOG_FORMAT")]
    #[arg(value_name = "FORMAT", default_value = "plain", ignore_case = true)]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run one connector in the foreground, until Ctrl-C or SIGTERM
    #[command(after_help = "\
Example:
  rowferry run connectors/postgres-avro.json --bootstrap-servers localhost:9092")]
    Run(RunArguments),

    /// Run connectors as one of a cluster of workers, behind Kafka Connect's REST API
    #[command(after_help = "\
Example:
  rowferry worker connectors/worker.properties connectors/postgres-avro.json")]
    Worker(WorkerArguments),

    /// Check the database, Kafka and the registry for a connector, and change nothing
    #[command(after_help = "\
Example:
  rowferry check shop.json --bootstrap-servers localhost:9092")]
    Check(RequestOptions),

    /// Show the topics, schemas and first records that a connector would give
    #[command(after_help = "\
Example:
  rowferry preview shop.json --table public.orders --rows 1")]
    Preview(PreviewArguments),

    /// Show a connector's state, lag, backfill and last halt, whether it is running or not
    #[command(after_help = "\
Example:
  rowferry status shop.json --bootstrap-servers localhost:9092 --json")]
    Status(RequestOptions),

    /// Ask a connector to read tables again, or to pause, resume or cancel that
    #[command(after_help = "\
Examples:
  rowferry backfill shop.json --bootstrap-servers localhost:9092 --table public.orders
  rowferry backfill shop.json --bootstrap-servers localhost:9092 --table public.orders --where 'id > 1000'
  rowferry backfill shop.json --bootstrap-servers localhost:9092 --pause")]
    Backfill(BackfillArguments),

    /// Ask a connector to mend topics now, to delete the dropped rows that they keep, or to dismiss drift
    #[command(after_help = "\
Examples:
  rowferry heal shop.json --bootstrap-servers localhost:9092 --table public.orders
  rowferry heal shop.json --bootstrap-servers localhost:9092 --table public.events --delete-kept")]
    Heal(HealArguments),

    /// Let through a schema change that has halted a connector, or would
    #[command(after_help = "\
Examples:
  rowferry accept shop.json --bootstrap-servers localhost:9092 --table public.orders
  rowferry accept shop.json --bootstrap-servers localhost:9092 --table public.orders --change 'column note was dropped or renamed'
  rowferry accept shop.json --bootstrap-servers localhost:9092 --all")]
    Accept(AcceptArguments),

    /// Print a topic's committed records as JSON Lines
    Tail(TailArguments),

    /// Print a table as its topic had it at some moment, or copy records into another topic
    Replay(ReplayArguments),

    /// Compare topics with their tables while writes go on, and repair them
    Verify(VerifyArguments),

    /// Start afresh after a lost slot: backfill, and delete the keys that went meanwhile
    #[command(after_help = "\
Example:
  rowferry reset shop.json --bootstrap-servers localhost:9092 --yes")]
    Reset(ConfirmedOptions),

    /// Remove a stopped connector's slot, publications and state
    #[command(after_help = "\
Example:
  rowferry retire shop.json --bootstrap-servers localhost:9092 --yes")]
    Retire(RetireArguments),

    /// Take a connector over from Debezium, and print its JSON
    #[command(after_help = "\
Example:
  rowferry import shop --from http://localhost:8083 --bootstrap-servers localhost:9092 > shop.json")]
    Import(ImportArguments),

    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "\
Example:
  source <(rowferry completions bash)")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_flag_has_a_variable_and_is_documented() {
        let manual = include_str!("../../docs/commands.md");
        let root = Arguments::command();
        root.clone().debug_assert();
        for command in root.get_subcommands().chain([&root]) {
            assert!(command.get_after_help().unwrap().to_string().contains("Example"));
            for flag in command.get_arguments().filter(|argument| !argument.is_positional()) {
                let variable = flag.get_env().unwrap().to_str().unwrap();
                assert!(variable.starts_with("ROWFERRY_"));
                assert!(manual.contains(&format!("`{variable}`")), "{variable}");
            }
        }
    }
}
