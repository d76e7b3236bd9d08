//! `import`: takes a connector over from Debezium, and prints its JSON.

use std::io::{self, Write};

use clap::Args;
use clap::builder::BoolishValueParser;
use serde_json::json;

use crate::cli::failure::Failure;
use crate::cli::options::{KafkaOptions, SettingChanges};
use crate::commands::Import;
use crate::model::{Halt, HaltCode, Invocation};

#[derive(Args)]
pub(crate) struct ImportArguments {
    /// The connector's name on Kafka Connect
    name: String,

    /// The URL of Kafka Connect's REST API
    #[arg(long, env = "ROWFERRY_FROM_CONNECT", value_name = "CONNECT_URL", hide_env_values = true)]
    from: String,

    /// The registry, if the topics hold Avro and the worker's file names the converter
    #[arg(long, env = "ROWFERRY_SCHEMA_REGISTRY", value_name = "URL", hide_env_values = true)]
    schema_registry: Option<String>,

    #[command(flatten)]
    changes: SettingChanges,

    /// Go by Debezium's offset alone where records have no source block
    #[arg(long, env = "ROWFERRY_TRUST_OFFSET", value_parser = BoolishValueParser::new())]
    trust_offset: bool,

    #[command(flatten)]
    kafka: KafkaOptions,
}

pub(crate) fn import(arguments: &ImportArguments) -> Result<(), Failure> {
    let import = Import {
        name: arguments.name.clone(),
        connect_url: arguments.from.clone(),
        connect_tls: arguments.kafka.connect_tls()?,
        registry_url: arguments.schema_registry.clone(),
        registry_tls: arguments.kafka.registry_tls()?,
        overrides: arguments.changes.to_pairs()?,
        trusts_offset: arguments.trust_offset,
    };
    let mut invocation = Invocation::default();
    arguments.kafka.add_to(&mut invocation);
    let settings = import.run(&arguments.kafka.to_config()?);
    let mut settings = settings.map_err(|fault| invocation.word_refusal(&fault.into_halt()))?;
    settings.remove("name");
    writeln!(io::stdout(), "{:#}", json!({"name": arguments.name, "config": settings})).map_err(
        |error| {
            let cause = format!("the connector's JSON cannot be printed: {error}");
            Halt::new(HaltCode::Disk, cause, "import again, which is safe").into()
        },
    )
}
