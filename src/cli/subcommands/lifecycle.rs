//! `reset` and `retire`: each says what it will do, and does it only with `--yes`.

use clap::Args;
use clap::builder::BoolishValueParser;
use serde_json::json;

use crate::cli::console::{Console, print_lines};
use crate::cli::failure::Failure;
use crate::cli::options::RequestOptions;
use crate::cli::{progress, shutdown};
use crate::commands::{Resync, Retirement};
use crate::model::{Fault, Halt};

#[derive(Args)]
pub(crate) struct ConfirmedOptions {
    /// Carry out the steps, rather than only show them
    #[arg(long, env = "ROWFERRY_YES", value_parser = BoolishValueParser::new())]
    yes: bool,

    #[command(flatten)]
    options: RequestOptions,
}

#[derive(Args)]
pub(crate) struct RetireArguments {
    /// Leave the slot and the publications, for Debezium to go on from
    #[arg(long, env = "ROWFERRY_KEEP_SLOT", value_parser = BoolishValueParser::new())]
    keep_slot: bool,

    #[command(flatten)]
    confirmed: ConfirmedOptions,
}

impl ConfirmedOptions {
    fn confirm(&self, steps: &[String]) -> Result<(), Halt> {
        if self.options.json {
            print_lines([json!({"steps": steps, "confirmed": self.yes}).to_string()]);
        } else if steps.is_empty() {
            print_lines(["There is nothing to do.".to_owned()]);
        } else {
            let heading = if self.yes { "This will:" } else { "This would:" };
            let steps = steps.iter().map(|step| format!("  - {step}"));
            print_lines([heading.to_owned()].into_iter().chain(steps));
        }
        if self.yes || steps.is_empty() {
            return Ok(());
        }
        Err(Halt::bad_config("nothing has been changed", "add --yes to go ahead"))
    }
}

pub(crate) fn reset(confirmed: &ConfirmedOptions, console: &Console) -> Result<(), Failure> {
    let (connector, kafka) = confirmed.options.load()?;
    let (reset, resync) = Resync::plan(connector, kafka).map_err(Fault::into_halt)?;
    confirmed.confirm(&reset.steps)?;
    reset.begin().map_err(Fault::into_halt)?;
    shutdown::stop_on_signal(resync.pipeline.stop_handle())?;
    let monitor = resync.pipeline.monitor();
    let summary = progress::show_during(console, move || monitor.progress(), || resync.run())?;
    if summary.is_none_or(|summary| summary.is_clean()) { Ok(()) } else { Err(Failure::Found) }
}

pub(crate) fn retire(
    RetireArguments { keep_slot, confirmed }: &RetireArguments,
) -> Result<(), Failure> {
    let (connector, kafka) = confirmed.options.load()?;
    let retirement = Retirement::plan(&connector, &kafka, *keep_slot).map_err(Fault::into_halt)?;
    confirmed.confirm(&retirement.steps)?;
    retirement.carry_out().map_err(Fault::into_halt)?;
    tracing::info!("connector {} is retired", connector.name);
    Ok(())
}
