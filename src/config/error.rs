//! Why a configuration was refused.

use std::fmt;

/// Everything that is wrong with a configuration. It never quotes a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    errors: Vec<String>,
    /// A misspelled key is often why a required one is missing.
    warnings: Vec<String>,
}

impl ConfigError {
    pub(crate) fn new(errors: Vec<String>, warnings: Vec<String>) -> Self {
        Self { errors, warnings }
    }

    /// Fails if there are any `errors`.
    pub(crate) fn check(errors: Vec<String>) -> Result<(), Self> {
        if errors.is_empty() { Ok(()) } else { Err(Self::new(errors, Vec::new())) }
    }

    /// Each fault, with its remedy.
    pub fn errors(&self) -> &[String] {
        &self.errors
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.errors.as_slice() {
            [error] => write!(f, "bad configuration: {error}")?,
            errors => {
                write!(f, "bad configuration, with {} errors:", errors.len())?;
                errors.iter().try_for_each(|error| write!(f, "\n  - {error}"))?;
            }
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\n  note: {warning}"))
    }
}

impl std::error::Error for ConfigError {}
