//! Writes a batch's records and its checkpoint and state, in one Kafka transaction.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::engine::Commit;
use crate::kafka::{Sink, StoredState};
use crate::model::{
    Amendable, Checkpoint, CheckpointStore, Fault, Halt, HaltCode, SnapshotStore, State, Status,
};
use crate::source::afresh;

/// The stores that the library's caller has supplied. Clones share them, as they outlive each run.
#[derive(Clone)]
pub(crate) struct Stores(Arc<Mutex<Pair>>);

type Pair = (Box<dyn SnapshotStore>, Box<dyn CheckpointStore>);

impl Stores {
    pub fn new(
        snapshots: impl SnapshotStore + 'static,
        checkpoints: impl CheckpointStore + 'static,
    ) -> Self {
        Self(Arc::new(Mutex::new((Box::new(snapshots), Box::new(checkpoints)))))
    }

    pub fn checkpoint(&self) -> Result<Option<Checkpoint>, Fault> {
        Ok(self.lock()?.1.read()?)
    }

    /// A checkpoint that cannot be read may be the very reason for the reset.
    pub fn reset(&self) -> Result<(), Fault> {
        let fresh = afresh(self.checkpoint().ok().flatten().as_ref());
        Ok(self.lock()?.1.write(&fresh)?)
    }

    /// The checkpoint goes last, so that it never stands for a State that was not written.
    fn write(&self, commit: &Commit, state: &State) -> Result<(), Fault> {
        let (snapshots, checkpoints) = &mut *self.lock()?;
        if !commit.state.is_empty() {
            snapshots.write(state)?;
        }
        Ok(checkpoints.write(&commit.checkpoint)?)
    }

    fn lock(&self) -> Result<MutexGuard<'_, Pair>, Halt> {
        self.0.lock().map_err(|_| Halt::internal("a store panicked"))
    }
}

pub(crate) struct BatchWriter {
    pub sink: Sink,
    outside_stores: Option<Stores>,
    /// The latest status, stored or not.
    pub status: Status,
    /// What the amendments so far add up to. The first is whole.
    pub staged_state: State,
    /// How many commits are known to have succeeded.
    pub commits: u64,
}

impl BatchWriter {
    pub fn new(sink: Sink, stored: &StoredState, outside_stores: Option<Stores>) -> Self {
        Self {
            sink,
            outside_stores,
            status: stored.status.clone(),
            staged_state: State::default(),
            commits: 0,
        }
    }

    /// The last checkpoint. `fenced` is what the state topic held at the fence.
    pub fn checkpoint(&self, fenced: &StoredState) -> Result<Option<Checkpoint>, Fault> {
        self.outside_stores.as_ref().map_or(Ok(fenced.checkpoint.clone()), Stores::checkpoint)
    }

    /// The State that goes with a checkpoint that has a position.
    pub fn state(&self, fenced: &StoredState) -> Result<State, Fault> {
        let state = match &self.outside_stores {
            Some(stores) => stores.lock()?.0.read()?,
            None => fenced.state.clone(),
        };
        let cause = "there is a stored position, but no backfill state to go with it";
        let remedy = "restore it, or start afresh with `rowferry reset FILE`";
        Ok(state.ok_or_else(|| Halt::new(HaltCode::StateMissing, cause, remedy))?)
    }

    pub fn claim(&mut self, token: &str) -> Result<(), Fault> {
        self.sink.put_owner(token)?;
        self.sink.commit()
    }

    /// Commits what has been sent, with `commit`.
    pub fn commit(&mut self, commit: Commit) -> Result<(), Fault> {
        self.stage(&commit)?;
        self.commit_staged(&commit)
    }

    /// Whether several commits can be staged, to go through as one.
    pub fn is_transactional(&self) -> bool {
        self.outside_stores.is_none()
    }

    /// Adds to the Kafka transaction what `commit` has for it.
    pub fn stage(&mut self, commit: &Commit) -> Result<(), Fault> {
        for accepted in &commit.tables {
            self.sink.put_table(&accepted.table.name, Some(accepted))?;
        }
        commit.histories.iter().try_for_each(|history| self.sink.put_history(history))?;
        commit.delivered.iter().try_for_each(|keys| self.sink.put_delivered(keys))?;
        commit.audits.iter().try_for_each(|audit| self.sink.put_audit(audit))?;
        commit.schema_pages.iter().try_for_each(|page| self.sink.put_schema_page(page))?;
        if let Some(amendment) = &commit.status {
            self.status.amend(amendment);
            self.sink.amend_status(&self.status, amendment)?;
        }
        commit.state.iter().for_each(|amendment| self.staged_state.amend(amendment));
        if self.is_transactional() {
            if !commit.state.is_empty() {
                self.sink.amend_state(&self.staged_state, &commit.state)?;
            }
            self.sink.put_checkpoint(&commit.checkpoint)?;
        }
        Ok(())
    }

    pub fn commit_staged(&mut self, commit: &Commit) -> Result<(), Fault> {
        self.sink.commit()?;
        self.outside_stores
            .iter()
            .try_for_each(|stores| stores.write(commit, &self.staged_state))?;
        self.commits += 1;
        Ok(())
    }

    /// Stores a checkpoint that no records go with.
    pub fn commit_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.commit(Commit { checkpoint: checkpoint.clone(), ..Commit::default() })
    }

    /// Gives up what is uncommitted, and leaves the halt where an operator can find it.
    pub fn record_halt(mut self, halt: &Halt) {
        self.sink.abort();
        self.status.halt = Some(halt.into());
        if let Err(fault) = self.sink.put_status(&self.status).and_then(|()| self.sink.commit()) {
            tracing::debug!("the halt could not be stored: {fault}");
        }
    }
}
