//! One reason why a connector needs attention, as health and `status` give it.

use serde::{Deserialize, Serialize};

use crate::model::StoredHalt;

/// Its text holds no figure that moves, so that a problem which stands is no news.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Problem {
    /// One of those in `docs/monitoring.md`. It is text, as a later release may add to them.
    pub reason: String,
    pub severity: Severity,
    pub cause: String,
    pub remedy: String,
    /// The code of the halt that it has met, or will.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since_millis: Option<i64>,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Critical,
    Warning,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
        }
    }
}

impl Problem {
    pub(super) fn new(reason: &str, severity: Severity, cause: &str, remedy: &str) -> Self {
        let [reason, cause, remedy] = [reason, cause, remedy].map(str::to_owned);
        Self { reason, severity, cause, remedy, code: None, table: None, since_millis: None }
    }

    pub(super) fn warning(reason: &str, cause: &str, remedy: &str) -> Self {
        Self::new(reason, Severity::Warning, cause, remedy)
    }

    pub(super) fn of_halt(reason: &str, StoredHalt { code, cause, remedy }: &StoredHalt) -> Self {
        Self { code: Some(code.clone()), ..Self::new(reason, Severity::Critical, cause, remedy) }
    }

    pub(super) fn of_table(self, table: &str) -> Self {
        Self { table: Some(table.to_owned()), ..self }
    }

    /// With `change` made to its cause and its remedy.
    pub fn reworded(self, change: impl Fn(&str) -> String) -> Self {
        Self { cause: change(&self.cause), remedy: change(&self.remedy), ..self }
    }

    /// Whether the two are one problem, seen at different moments.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same_halt = self.code.is_some() && self.code == other.code;
        is_same_halt || (&self.reason, &self.table) == (&other.reason, &other.table)
    }
}
