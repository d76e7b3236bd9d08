//! What surrounds a command: who reads its output, and what runs its connector.

use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::summary::Summary;
use crate::compare::Meter;
use crate::model::Halt;
use crate::pipeline::{Monitor, Problem};
use crate::runtime::StopHandle;

pub(crate) struct Session<'a> {
    pub terminal: &'a dyn Terminal,
    /// Set for a connector of a worker.
    pub supervisor: Option<&'a dyn Supervisor>,
    pub as_json: bool,
    pub stop: StopHandle,
    pub meter: Meter,
}

pub(crate) trait Terminal {
    /// A result is printed whether or not anyone reads it, so this cannot fail.
    fn print(&self, output: Output);

    /// For the values of rows and keys, which pass unchanged. It must be given whole lines.
    fn rows(&self) -> Box<dyn Write + '_>;

    /// Shows how a pipeline gets on for as long as `work` runs.
    fn follow(&self, _: Monitor, work: &mut dyn FnMut()) {
        work();
    }
}

/// A worker's hold on one of its connectors.
pub(crate) trait Supervisor: Sync {
    /// One that is paused or stopped stays so.
    fn restart_if_running(&self) -> Result<(), Halt>;

    /// Returns once that is stored, which is before the run has ended.
    fn stop(&self) -> Result<(), Halt>;

    fn start(&self) -> Result<(), Halt>;

    fn delete(&self) -> Result<(), Halt>;

    /// The halt that has ended its latest start.
    fn halt(&self) -> Option<Halt>;

    fn standing(&self) -> Option<Standing>;

    /// Keeps the result for the status page, and for the judgement of what needs attention.
    fn verified(&self, summary: &Summary, is_of_all_tables: bool) -> Result<(), Halt>;

    /// These tables no longer need attention for what a verification once found.
    fn forget_differences(&self, tables: &[String]) -> Result<(), Halt>;
}

/// What only the cluster knows of a connector.
#[derive(Serialize)]
pub(crate) struct Standing {
    pub worker_id: Option<String>,
    /// As Kafka Connect names it.
    pub state: &'static str,
    #[serde(skip)]
    pub attention: Vec<Problem>,
}

/// A result that holds no value of a row.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Output {
    Lines(Vec<String>),
    Json(Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Done,
    /// The report, which has been printed, holds a failure.
    Found,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Confirmation {
    pub is_given: bool,
}

impl Session<'_> {
    pub(super) fn print(&self, json: Value, lines: impl IntoIterator<Item = String>) {
        self.terminal.print(match self.as_json {
            true => Output::Json(json),
            false => Output::Lines(lines.into_iter().collect()),
        });
    }
}

impl Standing {
    pub(super) fn is_idle(&self) -> bool {
        matches!(self.state, "PAUSED" | "STOPPED")
    }
}

impl Outcome {
    pub(super) fn of(is_clean: bool) -> Self {
        if is_clean { Self::Done } else { Self::Found }
    }
}

impl Confirmation {
    /// Prints the steps, and fails unless they may be taken.
    pub(super) fn check(self, steps: &[String], session: &Session<'_>) -> Result<(), Halt> {
        let heading = match (steps, self.is_given) {
            ([], _) => "There is nothing to do.",
            (_, true) => "This will:",
            (_, false) => "This would:",
        };
        let lines = steps.iter().map(|step| format!("  - {step}"));
        let json = json!({"steps": steps, "confirmed": self.is_given});
        session.print(json, [heading.to_owned()].into_iter().chain(lines));
        if self.is_given || steps.is_empty() {
            return Ok(());
        }
        Err(Halt::bad_config("nothing has been changed", "add --yes to go ahead"))
    }
}
