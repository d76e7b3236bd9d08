//! `tail`, `replay` and `verify`: the commands that read topics.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args};

use crate::cli::console::Console;
use crate::cli::failure::Failure;
use crate::cli::options::{KafkaOptions, read_connector};
use crate::cli::progress::show_stages;
use crate::cli::shutdown;
use crate::commands::{AsOf, Meter, Offsets, Replay, Republish, Start, Tail, Verify, parse_time};
use crate::model::Position;
use crate::runtime::StopHandle;

#[derive(Args)]
pub(crate) struct TopicOptions {
    /// The topic to read
    topic: String,

    /// The registry that holds the schemas of Avro records
    #[arg(long, env = "ROWFERRY_SCHEMA_REGISTRY", value_name = "URL", hide_env_values = true)]
    schema_registry: Option<String>,

    /// Start at this offset, or at one for each partition: 0:120,1:97
    #[arg(long, env = "ROWFERRY_FROM_OFFSET", value_name = "N")]
    from_offset: Option<Offsets>,

    /// End with this offset, or with one for each partition: 0:120,1:97
    #[arg(long, env = "ROWFERRY_TO_OFFSET", value_name = "N")]
    to_offset: Option<Offsets>,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  rowferry tail shop.public.orders --bootstrap-servers localhost:9092 --schema-registry http://localhost:8081 --exit
  rowferry tail shop.public.orders --bootstrap-servers localhost:9092 --from-time 2024-06-01T08:00Z --key 42 --op u,d")]
#[command(group(ArgGroup::new("start").args(["from_offset", "from_time", "from_start", "from_end"])))]
pub(crate) struct TailArguments {
    #[command(flatten)]
    options: TopicOptions,

    /// Start with the first record that was written from this ISO 8601 time on
    #[arg(long, env = "ROWFERRY_FROM_TIME", value_name = "TIME", value_parser = parse_time)]
    from_time: Option<i64>,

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
    kafka: KafkaOptions,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  rowferry replay shop.public.orders --bootstrap-servers localhost:9092 --schema-registry http://localhost:8081 --to-time 2024-06-01T08:00Z
  rowferry replay shop.public.orders --bootstrap-servers localhost:9092 --from-offset 100 --to-offset 199 --into orders-again")]
#[command(group(ArgGroup::new("moment").args(["to_offset", "to_time", "to_position"])))]
#[command(mut_arg("from_offset", |flag| flag.requires("into")))]
pub(crate) struct ReplayArguments {
    #[command(flatten)]
    options: TopicOptions,

    /// The table as of this ISO 8601 time
    #[arg(long, env = "ROWFERRY_TO_TIME", value_name = "TIME", value_parser = parse_time)]
    to_time: Option<i64>,

    /// The table as of this position in the source's log
    #[arg(long, env = "ROWFERRY_TO_POSITION", value_name = "LSN", value_parser = parse_position)]
    to_position: Option<Position>,

    /// Copy the records into this topic, exactly once, rather than print the table
    #[arg(long, env = "ROWFERRY_INTO", value_name = "TOPIC")]
    #[arg(conflicts_with_all = ["to_time", "to_position"])]
    into: Option<String>,

    /// Go on, with a warning, where retention or compaction may have removed records
    #[arg(long, env = "ROWFERRY_ALLOW_GAPS", value_parser = BoolishValueParser::new())]
    allow_gaps: bool,

    /// The connector's unavailable.value.placeholder
    #[arg(long, env = "ROWFERRY_PLACEHOLDER", value_name = "TEXT")]
    #[arg(default_value = "__debezium_unavailable_value")]
    placeholder: String,

    #[command(flatten)]
    kafka: KafkaOptions,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  rowferry verify shop.json --bootstrap-servers localhost:9092
  rowferry verify shop.json --bootstrap-servers localhost:9092 --table public.orders --show-keys --repair")]
pub(crate) struct VerifyArguments {
    /// The connector's file: JSON, .properties or a KafkaConnector resource
    file: PathBuf,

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

    /// Print the result as JSON
    #[arg(long, env = "ROWFERRY_JSON", value_parser = BoolishValueParser::new())]
    json: bool,

    #[command(flatten)]
    kafka: KafkaOptions,
}

fn parse_position(text: &str) -> Result<Position, &'static str> {
    let position = text.parse().ok().or_else(|| text.parse().ok().map(Position::new));
    position.ok_or("give a log position, such as 16/B374D848, or a record's source.lsn")
}

pub(crate) fn tail(arguments: &TailArguments) -> Result<(), Failure> {
    let (kafka, stop) = (arguments.kafka.to_config()?, StopHandle::default());
    shutdown::stop_on_signal(stop.clone())?;
    let options = &arguments.options;
    let start = options.from_offset.clone().map(Start::Offsets);
    let start = start.or(arguments.from_time.map(Start::Time));
    let tail = Tail {
        topic: options.topic.clone(),
        registry_url: options.schema_registry.clone(),
        registry_tls: arguments.kafka.registry_tls()?,
        start: start.unwrap_or(if arguments.from_end { Start::End } else { Start::First }),
        to_offset: options.to_offset.clone(),
        follows: !arguments.exit,
        key: arguments.key.clone(),
        operations: arguments.operations.clone(),
    };
    Ok(tail.run(&kafka, &stop, io::stdout().lock())?)
}

pub(crate) fn replay(arguments: &ReplayArguments, console: &Console) -> Result<(), Failure> {
    let (kafka, meter) = (arguments.kafka.to_config()?, Meter::default());
    let TopicOptions { topic, schema_registry, from_offset, to_offset } = &arguments.options;
    let (topic, to_offset, allows_gaps) = (topic.clone(), to_offset.clone(), arguments.allow_gaps);
    if let Some(into) = arguments.into.clone() {
        let (from_offset, stop) = (from_offset.clone(), StopHandle::default());
        shutdown::stop_on_signal(stop.clone())?;
        let republish = Republish { topic, into, from_offset, to_offset, allows_gaps };
        let copied = show_stages(console, &meter, || republish.run(&kafka, &stop, &meter))?;
        // They are stored whether or not anyone reads this.
        let _ = writeln!(io::stdout(), "copied {copied} records into {}", republish.into);
        return Ok(());
    }
    let as_of = to_offset.map(AsOf::Offsets).or(arguments.to_time.map(AsOf::Time));
    let replay = Replay {
        topic,
        registry_url: schema_registry.clone(),
        registry_tls: arguments.kafka.registry_tls()?,
        as_of: as_of.or(arguments.to_position.map(AsOf::Position)).unwrap_or(AsOf::Now),
        allows_gaps,
        placeholder: arguments.placeholder.clone(),
    };
    Ok(show_stages(console, &meter, || replay.run(&kafka, &meter, console.results()))?)
}

/// No signal is caught, so that a run that is cut short never exits as a clean one does.
pub(crate) fn verify(arguments: &VerifyArguments, console: &Console) -> Result<(), Failure> {
    let (connector, kafka) = (read_connector(&arguments.file)?, arguments.kafka.to_config()?);
    let verify = Verify {
        tables: arguments.tables.clone(),
        shows_keys: arguments.show_keys,
        as_json: arguments.json,
        repairs: arguments.repair,
        is_sole_writer: arguments.sole_writer,
        wait: Duration::from_secs(arguments.wait),
    };
    let (stop, meter) = (StopHandle::default(), Meter::default());
    let run = || verify.run(&connector, &kafka, &stop, &meter, console.results());
    let summary = show_stages(console, &meter, run)?;
    let text =
        if arguments.json { format!("{}\n", summary.to_json()) } else { summary.to_string() };
    // The exit code gives the verdict whether or not anyone reads this.
    let _ = io::stdout().write_all(text.as_bytes());
    if summary.is_clean() { Ok(()) } else { Err(Failure::Found) }
}
