//! `tail`, `replay` and `verify`: the commands that read topics.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args};

use crate::cli::console::Console;
use crate::cli::failure::Failure;
use crate::cli::target::{AccessOptions, ConnectorOptions, Manner};
use crate::commands::{
    AsOf, Bound, Command, Offsets, Outcome, Replay, Republish, Start, Tail, TopicAccess,
    TopicCommand, Verify, parse_time,
};
use crate::model::{Halt, Invocation, Position};

#[derive(Args)]
pub(crate) struct TopicOptions {
    /// The topic to read
    topic: String,

    /// Read it as the connector that writes it would: its file, or with --worker its name
    #[arg(long, env = "ROWFERRY_CONNECTOR", value_name = "CONNECTOR")]
    connector: Option<PathBuf>,

    /// The registry that holds the schemas of Avro records, unless --connector is given
    #[arg(long, env = "ROWFERRY_SCHEMA_REGISTRY", value_name = "URL", hide_env_values = true)]
    schema_registry: Option<String>,

    /// Start at this offset, or at one for each partition: 0:120,1:97
    #[arg(long, env = "ROWFERRY_FROM_OFFSET", value_name = "N")]
    from_offset: Option<Offsets>,

    /// Start with the first record that was written from this ISO 8601 time on
    #[arg(long, env = "ROWFERRY_FROM_TIME", value_name = "TIME", value_parser = parse_time)]
    #[arg(conflicts_with = "from_offset")]
    from_time: Option<i64>,

    /// End with this offset, or with one for each partition: 0:120,1:97
    #[arg(long, env = "ROWFERRY_TO_OFFSET", value_name = "N")]
    to_offset: Option<Offsets>,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  rowferry tail shop.public.orders --bootstrap-servers localhost:9092 --schema-registry http://localhost:8081 --exit
  rowferry tail shop.public.orders --bootstrap-servers localhost:9092 --from-time 2024-06-01T08:00Z --key 42 --op u,d
  rowferry tail shop.public.orders --connector shop --worker http://127.0.0.1:8083")]
#[command(group(ArgGroup::new("start").args(["from_offset", "from_time", "from_start", "from_end"])))]
pub(crate) struct TailArguments {
    #[command(flatten)]
    options: TopicOptions,

    /// Start with the first record, which is the default
    #[arg(long, env = "ROWFERRY_FROM_START", value_parser = BoolishValueParser::new())]
    #[arg(alias = "from-beginning")]
    from_start: bool,

    /// Print only records that are written from now on
    #[arg(long, env = "ROWFERRY_FROM_END", value_parser = BoolishValueParser::new())]
    from_end: bool,

    /// Print only this key's records: its value, or a JSON object of some of its fields
    #[arg(long, env = "ROWFERRY_KEY", hide_env_values = true, allow_hyphen_values = true)]
    key: Option<String>,

    /// Print only these operations, separated by commas
    #[arg(long = "op", env = "ROWFERRY_OP", value_name = "OP", value_delimiter = ',')]
    #[arg(value_parser = ["c", "u", "d", "r", "t"])]
    operations: Vec<String>,

    /// Exit at the end of the topic, rather than wait for more
    #[arg(long, env = "ROWFERRY_EXIT", value_parser = BoolishValueParser::new())]
    exit: bool,

    #[command(flatten)]
    access: AccessOptions,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  rowferry replay shop.public.orders --bootstrap-servers localhost:9092 --schema-registry http://localhost:8081 --to-time 2024-06-01T08:00Z
  rowferry replay shop.public.orders --bootstrap-servers localhost:9092 --from-offset 100 --to-offset 199 --into orders-again
  rowferry replay shop.public.orders --connector shop --worker http://127.0.0.1:8083 --from-time 2024-06-01T08:00Z --into orders-again")]
#[command(group(ArgGroup::new("moment").args(["to_offset", "to_time", "to_position"])))]
#[command(mut_arg("from_offset", |flag| flag.requires("into")))]
#[command(mut_arg("from_time", |flag| flag.requires("into")))]
pub(crate) struct ReplayArguments {
    #[command(flatten)]
    options: TopicOptions,

    /// The table as of this ISO 8601 time; with --into, the records that were written by then
    #[arg(long, env = "ROWFERRY_TO_TIME", value_name = "TIME", value_parser = parse_time)]
    to_time: Option<i64>,

    /// The table as of this position in the source's log
    #[arg(long, env = "ROWFERRY_TO_POSITION", value_name = "LSN", value_parser = parse_position)]
    to_position: Option<Position>,

    /// Copy the records into this topic, exactly once, rather than print the table
    #[arg(long, env = "ROWFERRY_INTO", value_name = "TOPIC")]
    #[arg(conflicts_with = "to_position")]
    into: Option<String>,

    /// Go on, with a warning, where retention or compaction may have removed records
    #[arg(long, env = "ROWFERRY_ALLOW_GAPS", value_parser = BoolishValueParser::new())]
    allow_gaps: bool,

    /// The connector's unavailable.value.placeholder, if that is not the default
    #[arg(long, env = "ROWFERRY_PLACEHOLDER", value_name = "TEXT")]
    placeholder: Option<String>,

    #[command(flatten)]
    access: AccessOptions,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  rowferry verify shop --worker http://127.0.0.1:8083
  rowferry verify shop.json --bootstrap-servers localhost:9092 --table public.orders --show-keys --repair")]
pub(crate) struct VerifyArguments {
    /// Compare only this table; can be repeated
    #[arg(long = "table", env = "ROWFERRY_TABLE", value_name = "SCHEMA.TABLE")]
    tables: Vec<String>,

    /// Print each key that differs
    #[arg(long, env = "ROWFERRY_SHOW_KEYS", value_parser = BoolishValueParser::new())]
    show_keys: bool,

    /// Have the running connector mend those keys, and compare again
    #[arg(long, env = "ROWFERRY_REPAIR", value_parser = BoolishValueParser::new())]
    repair: bool,

    /// Let a repair delete flat rows from a routed topic: no other connector writes to it
    #[arg(long, env = "ROWFERRY_SOLE_WRITER", value_parser = BoolishValueParser::new())]
    sole_writer: bool,

    /// Give up if the connector makes no progress for this long
    #[arg(long, env = "ROWFERRY_WAIT", value_name = "SECONDS", default_value_t = 30)]
    wait: u64,

    #[command(flatten)]
    options: ConnectorOptions,
}

fn parse_position(text: &str) -> Result<Position, &'static str> {
    let position = text.parse().ok().or_else(|| text.parse().ok().map(Position::new));
    position.ok_or("give a log position, such as 16/B374D848, or a record's source.lsn")
}

impl TopicOptions {
    fn run(
        &self,
        command: TopicCommand,
        access: &AccessOptions,
        console: &Console,
    ) -> Result<(), Failure> {
        if let Some(connector) = &self.connector {
            return access.run(connector, Command::Topic(command), false, console);
        } else if access.worker.is_some() && !access.kafka.is_given() {
            let cause = "a worker reads a topic only for the connector that writes it";
            return Err(Halt::bad_config(cause, "add --connector NAME").into());
        }
        let (kafka, tls) = (&access.kafka.to_config()?, access.kafka.registry_tls()?);
        let registry = self.schema_registry.clone().map(|url| (url, tls));
        let access = TopicAccess { kafka, connector: None, registry };
        Manner::of_topic(&command, false).run(console, &Invocation::default(), false, |session| {
            command.run(&access, session).map(|()| Outcome::Done)
        })
    }
}

pub(crate) fn tail(arguments: &TailArguments, console: &Console) -> Result<(), Failure> {
    let options = &arguments.options;
    let start = options.from_offset.clone().map(Start::Offsets);
    let start = start.or(options.from_time.map(Start::Time));
    let tail = Tail {
        topic: options.topic.clone(),
        start: start.unwrap_or(if arguments.from_end { Start::End } else { Start::First }),
        to_offset: options.to_offset.clone(),
        follows: !arguments.exit,
        key: arguments.key.clone(),
        operations: arguments.operations.clone(),
    };
    options.run(TopicCommand::Tail(tail), &arguments.access, console)
}

pub(crate) fn replay(arguments: &ReplayArguments, console: &Console) -> Result<(), Failure> {
    let options = &arguments.options;
    let (topic, allows_gaps) = (options.topic.clone(), arguments.allow_gaps);
    let (from_offset, to_offset) = (options.from_offset.clone(), options.to_offset.clone());
    let command = match arguments.into.clone() {
        Some(into) => {
            let from = from_offset.map(Bound::Offsets).or(options.from_time.map(Bound::Time));
            let to = to_offset.map(Bound::Offsets).or(arguments.to_time.map(Bound::Time));
            TopicCommand::Republish(Republish { topic, into, from, to, allows_gaps })
        }
        None => {
            let as_of = to_offset.map(AsOf::Offsets).or(arguments.to_time.map(AsOf::Time));
            let as_of = as_of.or(arguments.to_position.map(AsOf::Position)).unwrap_or(AsOf::Now);
            let placeholder = arguments.placeholder.clone();
            TopicCommand::Replay(Replay { topic, as_of, allows_gaps, placeholder })
        }
    };
    options.run(command, &arguments.access, console)
}

pub(crate) fn verify(arguments: &VerifyArguments, console: &Console) -> Result<(), Failure> {
    let verify = Verify {
        tables: arguments.tables.clone(),
        shows_keys: arguments.show_keys,
        as_json: arguments.options.json,
        repairs: arguments.repair,
        is_sole_writer: arguments.sole_writer,
        wait: Duration::from_secs(arguments.wait),
    };
    arguments.options.run(Command::Verify(verify), console)
}
