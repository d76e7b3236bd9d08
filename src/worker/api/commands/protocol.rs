//! What the CLI and a worker exchange for one command: a [`Call`], and then a line for each [`Frame`].

use serde::{Deserialize, Serialize};

use crate::commands::{Command, Outcome, Output};
use crate::model::StoredHalt;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub command: Command,
    pub as_json: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Frame {
    Output(Output),
    Rows(String),
    Log {
        level: String,
        message: String,
    },
    /// Sent whenever there has been nothing else for a while, so that silence means a fault.
    Progress {
        stage: String,
        done: u64,
        total: u64,
    },
    /// The last. An answer that lacks it was cut short.
    End(Result<Outcome, StoredHalt>),
}
