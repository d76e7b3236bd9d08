//! Where a pipeline keeps its progress.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::model::{Checkpoint, Fault, Halt, HaltCode, State};

/// Keeps the backfill's [`State`].
pub trait SnapshotStore: Send {
    /// The last State written, or `None` if one has *never* been written. A store that cannot
    /// tell must return an error: `None` starts the pipeline from nothing.
    fn read(&mut self) -> Result<Option<State>, StoreError>;

    /// Replaces the State, whole. Writing it twice equals writing it once.
    fn write(&mut self, state: &State) -> Result<(), StoreError>;
}

/// Keeps the replication [`Checkpoint`], under the same contract as [`SnapshotStore`].
pub trait CheckpointStore: Send {
    /// The last checkpoint written, or `None` if one has *never* been written.
    fn read(&mut self) -> Result<Option<Checkpoint>, StoreError>;

    /// Replaces the checkpoint.
    fn write(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError>;
}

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

/// A [`SnapshotStore`] that lasts as long as the process. Clones share one value.
#[derive(Clone, Debug, Default)]
pub struct MemorySnapshotStore(Arc<Mutex<Option<State>>>);

impl SnapshotStore for MemorySnapshotStore {
    fn read(&mut self) -> Result<Option<State>, StoreError> {
        Ok(lock(&self.0).clone())
    }

    fn write(&mut self, state: &State) -> Result<(), StoreError> {
        *lock(&self.0) = Some(state.clone());
        Ok(())
    }
}

/// A [`CheckpointStore`] that lasts as long as the process. Clones share one value.
#[derive(Clone, Debug, Default)]
pub struct MemoryCheckpointStore(Arc<Mutex<Option<Checkpoint>>>);

impl CheckpointStore for MemoryCheckpointStore {
    fn read(&mut self) -> Result<Option<Checkpoint>, StoreError> {
        Ok(lock(&self.0).clone())
    }

    fn write(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        *lock(&self.0) = Some(checkpoint.clone());
        Ok(())
    }
}

/// A value is replaced in one assignment, so a panic elsewhere cannot leave it half written.
fn lock<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}
