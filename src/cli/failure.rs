//! Why a command ended without doing its job.

use crate::config::ConfigError;
use crate::model::{Halt, HaltCode};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("[{code}] {0}\nRemedy: correct the file, then try again.", code = HaltCode::BadConfig)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Halt(#[from] Halt),
    /// The report, which has been printed, holds a failure.
    #[error("a check failed")]
    Found,
}

impl Failure {
    pub fn code(&self) -> HaltCode {
        match self {
            Self::Config(_) | Self::Found => HaltCode::BadConfig,
            Self::Halt(halt) => halt.code(),
        }
    }
}
