//! Where a pipeline keeps its progress.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::model::{Checkpoint, State, StoreError};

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
