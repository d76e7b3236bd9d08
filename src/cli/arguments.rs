//! The commands and their flags. They are a public interface: add to them, but keep them.

use clap::{Parser, Subcommand};

use super::console::{LogFormat, LogLevel};
use super::subcommands::import::ImportArguments;
use super::subcommands::lifecycle::{ConfirmedOptions, RetireArguments};
use super::subcommands::preview::PreviewArguments;
use super::subcommands::requests::{AcceptArguments, BackfillArguments, HealArguments};
use super::subcommands::restart::RestartArguments;
use super::subcommands::run::RunArguments;
use super::subcommands::topics::{ReplayArguments, TailArguments, VerifyArguments};
use super::subcommands::worker::WorkerArguments;
use super::target::ConnectorOptions;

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
Examples:
  rowferry check shop.json --bootstrap-servers localhost:9092
  rowferry check shop --worker http://127.0.0.1:8083")]
    Check(ConnectorOptions),

    /// Show the topics, schemas and first records that a connector would give
    #[command(after_help = "\
Example:
  rowferry preview shop.json --table public.orders --rows 1")]
    Preview(PreviewArguments),

    /// Show a connector's state, lag, backfill and last halt, whether it is running or not
    #[command(after_help = "\
Examples:
  rowferry status shop --worker http://127.0.0.1:8083
  rowferry status shop.json --bootstrap-servers localhost:9092 --json")]
    Status(ConnectorOptions),

    /// Ask a connector to read tables again, or to pause, resume or cancel that
    #[command(after_help = "\
Examples:
  rowferry backfill shop.json --bootstrap-servers localhost:9092 --table public.orders
  rowferry backfill shop.json --bootstrap-servers localhost:9092 --table public.orders --where 'id > 1000'
  rowferry backfill shop --worker http://127.0.0.1:8083 --pause")]
    Backfill(BackfillArguments),

    /// Ask a connector to mend topics now, to delete the dropped rows that they keep, or to dismiss drift
    #[command(after_help = "\
Examples:
  rowferry heal shop --worker http://127.0.0.1:8083 --table public.orders
  rowferry heal shop.json --bootstrap-servers localhost:9092 --table public.events --delete-kept")]
    Heal(HealArguments),

    /// Let through a schema change that has halted a connector, or would
    #[command(after_help = "\
Examples:
  rowferry accept shop.json --bootstrap-servers localhost:9092 --table public.orders
  rowferry accept shop.json --bootstrap-servers localhost:9092 --table public.orders --change 'column note was dropped or renamed'
  rowferry accept shop --worker http://127.0.0.1:8083 --all")]
    Accept(AcceptArguments),

    /// Start a worker's connector again after a halt or a pause, perhaps with other settings
    #[command(after_help = "\
Examples:
  rowferry restart shop --worker http://127.0.0.1:8083
  rowferry restart shop --worker http://127.0.0.1:8083 --set spill.max.bytes=20000000000")]
    Restart(RestartArguments),

    /// Print a topic's committed records as JSON Lines
    Tail(TailArguments),

    /// Print a table as its topic had it at some moment, or copy records into another topic
    Replay(ReplayArguments),

    /// Compare topics with their tables while writes go on, and repair them
    Verify(VerifyArguments),

    /// Start afresh after a lost slot: backfill, and delete the keys that went meanwhile
    #[command(after_help = "\
Examples:
  rowferry reset shop --worker http://127.0.0.1:8083
  rowferry reset shop.json --bootstrap-servers localhost:9092 --yes")]
    Reset(ConfirmedOptions),

    /// Remove a connector's slot, publications and state
    #[command(after_help = "\
Examples:
  rowferry retire shop --worker http://127.0.0.1:8083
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
    use std::fmt::Write;
    use std::path::Path;

    use clap::{Arg, CommandFactory};

    use super::*;
    use crate::config::add_client_flags;
    use crate::config::tests::reference::assert_current;
    use crate::model::{Invocation, table_flags};

    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/commands.md");
    const MARK: &str =
        "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib cli::arguments -->\n";

    fn flags(command: &clap::Command) -> impl Iterator<Item = &Arg> {
        command.get_arguments().filter(|argument| !argument.is_positional())
    }

    /// The flags under this heading of the help, or with `None` the command's own.
    fn under<'a>(command: &'a clap::Command, heading: Option<&str>) -> Vec<&'a Arg> {
        flags(command).filter(|flag| flag.get_help_heading() == heading).collect()
    }

    /// The name of an argument's value, unless it is a switch.
    fn value_name(argument: &Arg) -> Option<String> {
        let named = argument.get_value_names().map(|names| names[0].to_string());
        named.filter(|_| argument.get_action().takes_values())
    }

    fn row(flag: &Arg) -> String {
        let mut name = match flag.get_long() {
            Some(long) => format!("--{long}"),
            None => format!("-{}", flag.get_short().unwrap()),
        };
        let mut help = flag.get_help().unwrap().to_string();
        if let Some(value) = value_name(flag) {
            write!(name, " {value}").unwrap();
            let choices = flag.get_possible_values();
            let choices = Vec::from_iter(choices.iter().map(|it| format!("`{}`", it.get_name())));
            if !choices.is_empty() {
                write!(help, ": {}", choices.join(", ")).unwrap();
            }
            if let [default] = flag.get_default_values() {
                write!(help, " (default `{}`)", default.display()).unwrap();
            }
        }
        format!("| `{name}` | `{}` | {help} |\n", flag.get_env().unwrap().display())
    }

    fn table<'a>(flags: impl IntoIterator<Item = &'a Arg>) -> String {
        let rows = String::from_iter(flags.into_iter().map(row));
        if rows.is_empty() {
            return rows;
        }
        format!("\n| Flag | Variable | Meaning |\n|---|---|---|\n{rows}")
    }

    #[test]
    fn every_command_has_an_example_and_every_flag_a_variable() {
        let root = Arguments::command();
        root.clone().debug_assert();
        for command in root.get_subcommands().chain([&root]) {
            assert!(command.get_after_help().unwrap().to_string().contains("Example"));
            for flag in flags(command) {
                assert!(flag.get_env().unwrap().to_str().unwrap().starts_with("ROWFERRY_"));
            }
        }
    }

    /// Each command that the code in `folder` offers for a connector, with its placeholders filled.
    fn offered_commands(folder: &Path, found: &mut Vec<String>) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                offered_commands(&path, found);
                continue;
            }
            let Ok(source) = std::fs::read_to_string(&path) else { continue };
            let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code = code.map(str::trim).filter(|line| !line.starts_with("//"));
            let code = String::from_iter(code.map(|line| line.trim_end_matches('\\')));
            let quoted = code.split("`rowferry ").skip(1).filter_map(|it| it.split_once('`'));
            let filled = |(command, _): (&str, _)| {
                let tables = table_flags(["a.it's $b"]);
                let command = ["{}", "{table}", "{tables}"]
                    .iter()
                    .fold(command.to_owned(), |it, gap| it.replace(gap, &tables));
                format!("`rowferry {command}`")
            };
            found.extend(quoted.filter(|(it, _)| it.contains(" FILE")).map(filled));
        }
    }

    #[test]
    fn every_command_in_a_remedy_is_whole_however_the_connector_is_run() {
        let mut commands = Vec::new();
        offered_commands(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut commands);
        assert!(commands.len() > 30, "{commands:?}");
        let mut file = Invocation { connector: Some("/my shop.json".into()), ..Default::default() };
        let client = [("bootstrap.servers", "a:1,b:1"), ("sasl.jaas.config", "canary")];
        add_client_flags(&mut file, &client.map(|(key, it)| (key.into(), it.into())).into());
        let program = Invocation { connector: None, ..file.clone() };
        assert!(program.word(&commands[0]).contains("(FILE is a file"));
        for invocation in [file, program, Invocation::on_worker("my shop", "http://w:1")] {
            for command in &commands {
                let worded = invocation.word(command);
                let words = shlex::split(worded.split('`').nth(1).unwrap()).unwrap();
                assert!(!worded.contains("canary"), "{worded}");
                assert!(invocation.connector.iter().all(|it| *it == words[2]), "{worded}");
                if let Err(error) = Arguments::try_parse_from(words) {
                    panic!("{worded}: {error}");
                }
            }
        }
    }

    #[test]
    fn the_page_lists_every_flag() {
        let root = Arguments::command();
        let page = std::fs::read_to_string(PAGE).unwrap();
        let mut current = format!("{}{MARK}", page.split_once(MARK).unwrap().0);
        write!(current, "\n### Every command\n{}", table(flags(&root))).unwrap();
        for (heading, title) in [
            ("Kafka", "Commands that reach Kafka, except worker"),
            ("Worker", "Commands that take a connector"),
        ] {
            let shared = under(root.find_subcommand("status").unwrap(), Some(heading));
            write!(current, "\n### {title}\n{}", table(shared)).unwrap();
        }
        for command in root.get_subcommands() {
            let operands = command.get_positionals().filter_map(value_name);
            let usage = Vec::from_iter([command.get_name().into()].into_iter().chain(operands));
            let about = command.get_about().unwrap();
            let own = table(under(command, None));
            write!(current, "\n### rowferry {}\n\n{about}.\n{own}", usage.join(" ")).unwrap();
        }
        assert_current(PAGE, &current);
    }
}
