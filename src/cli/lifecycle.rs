//! `retire`, and what it shares with `reset`: saying what will be done, and doing it only with `--yes`.

use clap::Args;
use clap::builder::BoolishValueParser;
use serde_json::json;

use super::arguments::RequestOptions;
use super::reports::print_lines;
use super::{Failure, read_connector};
use crate::commands::Retirement;
use crate::model::{Fault, Halt, HaltCode};

#[derive(Args)]
pub(super) struct ConfirmedOptions {
    /// Carry out the steps, rather than only show them
    #[arg(long, env = "ROWFERRY_YES", value_parser = BoolishValueParser::new())]
    yes: bool,

    #[command(flatten)]
    pub options: RequestOptions,
}

#[derive(Args)]
pub(super) struct RetireArguments {
    /// Leave the slot and the publications, for Debezium to go on from
    #[arg(long, env = "ROWFERRY_KEEP_SLOT", value_parser = BoolishValueParser::new())]
    keep_slot: bool,

    #[command(flatten)]
    confirmed: ConfirmedOptions,
}

impl ConfirmedOptions {
    pub fn confirm(&self, steps: &[String]) -> Result<(), Halt> {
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
        Err(Halt::new(HaltCode::BadConfig, "nothing has been changed", "add --yes to go ahead"))
    }
}

pub(super) fn retire(
    RetireArguments { keep_slot, confirmed }: &RetireArguments,
) -> Result<(), Failure> {
    let (connector, kafka) =
        (read_connector(&confirmed.options.file)?, confirmed.options.kafka.to_config()?);
    let retirement = Retirement::plan(&connector, &kafka, *keep_slot).map_err(Fault::into_halt)?;
    confirmed.confirm(&retirement.steps)?;
    retirement.carry_out().map_err(Fault::into_halt)?;
    tracing::info!("connector {} is retired", connector.name);
    Ok(())
}
