//! `reset` and `retire`: each says what it will do, and does it only with `--yes`.

use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;

use crate::cli::console::Console;
use crate::cli::failure::Failure;
use crate::cli::target::ConnectorOptions;
use crate::commands::{Command, Confirmation, Retire};

#[derive(Args)]
pub(crate) struct ConfirmedOptions {
    /// Carry out the steps, rather than only show them
    #[arg(long, env = "ROWFERRY_YES", value_parser = BoolishValueParser::new())]
    yes: bool,

    #[command(flatten)]
    options: ConnectorOptions,
}

#[derive(Args)]
pub(crate) struct RetireArguments {
    /// Leave the slot and the publications, for Debezium to go on from
    #[arg(long, env = "ROWFERRY_KEEP_SLOT", value_parser = BoolishValueParser::new())]
    keep_slot: bool,

    /// Give up if the connector has not stopped within this time
    #[arg(long, env = "ROWFERRY_WAIT", value_name = "SECONDS", default_value_t = 30)]
    wait: u64,

    #[command(flatten)]
    confirmed: ConfirmedOptions,
}

pub(crate) fn reset(confirmed: &ConfirmedOptions, console: &Console) -> Result<(), Failure> {
    confirmed.options.run(Command::Reset(Confirmation { is_given: confirmed.yes }), console)
}

pub(crate) fn retire(arguments: &RetireArguments, console: &Console) -> Result<(), Failure> {
    let retire = Retire {
        keeps_log: arguments.keep_slot,
        wait: Duration::from_secs(arguments.wait),
        confirmation: Confirmation { is_given: arguments.confirmed.yes },
    };
    arguments.confirmed.options.run(Command::Retire(retire), console)
}
