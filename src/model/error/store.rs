//! The error of a store that the library's caller supplies.

use crate::model::{Fault, Halt, HaltCode};

/// Why a store failed, which decides whether the pipeline tries again.
/// The text is logged, so it must not quote what is stored.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(pub(crate) Fault);

impl StoreError {
    /// The store gave no answer. Retried without limit, unless `errors.max.retries` sets one.
    pub fn unreachable(cause: impl Into<String>) -> Self {
        Self(Fault::Unreachable(cause.into()))
    }

    /// The store answered with a fault that may pass. Retried `state.max.retries` times.
    pub fn passing(cause: impl Into<String>) -> Self {
        Self(Fault::Retriable(Self::halt(cause)))
    }

    /// Trying again cannot help. The pipeline halts at once.
    pub fn permanent(cause: impl Into<String>) -> Self {
        Self(Self::halt(cause).into())
    }

    fn halt(cause: impl Into<String>) -> Halt {
        Halt::new(HaltCode::StateUnavailable, cause, "mend the store, then start again")
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        Self(fault)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        error.0
    }
}
