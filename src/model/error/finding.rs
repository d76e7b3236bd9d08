//! The outcome of one check.

use std::fmt;

use serde::Serialize;

use crate::model::{Fault, Halt};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Finding {
    pub verdict: Verdict,
    pub subject: Subject,
    /// A clause, with no full stop at the end. Like a halt's cause, it never holds a value.
    pub detail: String,
    pub remedy: Option<String>,
    /// The halt that a failure leads to.
    pub code: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Pass,
    Warn,
    Fail,
}

/// In the order of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Subject {
    Config,
    Database,
    Tls,
    Privileges,
    Slot,
    Binlog,
    Failover,
    Retention,
    Patterns,
    Tables,
    Keys,
    Types,
    Names,
    Schemas,
    Registry,
    Kafka,
    Transactions,
    State,
    Topics,
}

impl Finding {
    pub fn pass(subject: Subject, detail: impl Into<String>) -> Self {
        Self { verdict: Verdict::Pass, subject, detail: detail.into(), remedy: None, code: None }
    }

    pub fn warn(subject: Subject, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { verdict: Verdict::Warn, remedy: Some(remedy.into()), ..Self::pass(subject, detail) }
    }

    pub fn fail(subject: Subject, fault: impl Into<Fault>) -> Self {
        let halt: Halt = fault.into().into_halt();
        let (verdict, code) = (Verdict::Fail, Some(halt.code().as_str()));
        Self { verdict, code, ..Self::warn(subject, halt.cause(), halt.remedy()) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, ". To mend it, {remedy}"))
    }
}
