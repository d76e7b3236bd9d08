//! Writes a batch's records and its checkpoint and state, in one Kafka transaction.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::engine::Commit;
use crate::kafka::{Sink, StoredState};
use crate::model::{
    Checkpoint, CheckpointStore, Fault, Halt, HaltCode, Records, SnapshotStore, State, Status,
};

/// The two stores. Clones share them, as a caller's stores outlive each try.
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

    /// The State that goes with a checkpoint that has a position.
    pub fn state(&self) -> Result<State, Fault> {
        let missing = || {
            let cause = "there is a stored position, but no backfill state to go with it";
            Halt::new(
                HaltCode::StateMissing,
                cause,
                "restore it, or start afresh with `rowferry reset FILE`",
            )
            .into()
        };
        self.lock()?.0.read()?.ok_or_else(missing)
    }

    /// The checkpoint goes last, so that it never stands for a State that was not written.
    fn write(&self, commit: &Commit) -> Result<(), Fault> {
        let (snapshots, checkpoints) = &mut *self.lock()?;
        commit.state.iter().try_for_each(|state| snapshots.write(state))?;
        Ok(checkpoints.write(&commit.checkpoint)?)
    }

    fn lock(&self) -> Result<MutexGuard<'_, Pair>, Halt> {
        self.0.lock().map_err(|_| Halt::internal("a store panicked"))
    }
}

pub(crate) struct Ledger {
    pub sink: Sink,
    pub stores: Stores,
    stores_join_transaction: bool,
    /// The latest status, stored or not.
    pub status: Status,
    /// How many are known to have gone through.
    pub commits: u64,
}

impl Ledger {
    pub fn new(sink: Sink, stored: &StoredState, outside_stores: Option<Stores>) -> Self {
        let stores_join_transaction = outside_stores.is_none();
        let stores = outside_stores.unwrap_or_else(|| {
            let (snapshots, checkpoints) = sink.stores(stored);
            Stores::new(snapshots, checkpoints)
        });
        Self { sink, stores, stores_join_transaction, status: stored.status.clone(), commits: 0 }
    }

    pub fn claim(&mut self, token: &str) -> Result<(), Fault> {
        self.sink.put_owner(token)?;
        self.sink.commit()
    }

    pub fn send(&mut self, records: &Records) -> Result<(), Fault> {
        self.sink.send(records)
    }

    /// Commits what has been sent, with `commit`.
    pub fn commit(&mut self, commit: Commit) -> Result<(), Fault> {
        self.stage(&commit)?;
        self.commit_staged(&commit)
    }

    /// Whether several commits can be staged, to go through as one.
    pub fn is_transactional(&self) -> bool {
        self.stores_join_transaction
    }

    /// Adds to the Kafka transaction what `commit` has for it.
    pub fn stage(&mut self, commit: &Commit) -> Result<(), Fault> {
        for accepted in &commit.tables {
            self.sink.put_table(&accepted.table.name, Some(accepted))?;
        }
        commit.histories.iter().try_for_each(|history| self.sink.put_history(history))?;
        commit.delivered.iter().try_for_each(|keys| self.sink.put_delivered(keys))?;
        if let Some(status) = &commit.status {
            self.sink.put_status(status)?;
            self.status = status.clone();
        }
        if self.stores_join_transaction {
            self.stores.write(commit)?;
        }
        Ok(())
    }

    pub fn commit_staged(&mut self, commit: &Commit) -> Result<(), Fault> {
        self.sink.commit()?;
        if !self.is_transactional() {
            self.stores.write(commit)?;
        }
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
