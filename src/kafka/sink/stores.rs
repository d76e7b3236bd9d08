//! The checkpoint and the backfill's State on the state topic, committed with the rows.

use super::SharedWriter;
use crate::kafka::state::StateKey;
use crate::model::{Checkpoint, CheckpointStore, Fault, SnapshotStore, State, StoreError};

/// One key's values since the fence. The fence makes us the topic's only writer, so what we have
/// committed is what a reader would find.
#[derive(Default)]
pub(crate) struct Slot {
    uncommitted: Option<Vec<u8>>,
    /// An error once a commit has left it unknown.
    committed: Option<Result<Vec<u8>, Fault>>,
}

impl Slot {
    pub fn committed(&mut self) {
        if let Some(value) = self.uncommitted.take() {
            self.committed = Some(Ok(value));
        }
    }

    pub fn commit_failed(&mut self, fault: &Fault) {
        if matches!(fault, Fault::ProducerLost(_) | Fault::Stopped) {
            self.committed = Some(Err(fault.clone()));
        }
    }

    pub fn aborted(&mut self) {
        self.uncommitted = None;
    }
}

macro_rules! topic_store {
    ($store:ident, $contract:ident, $value:ident, $slot:ident, $key:expr) => {
        /// A write joins the sink's transaction, and a read gives the last committed value.
        pub(crate) struct $store {
            writer: SharedWriter,
            at_fence: Option<$value>,
        }

        impl $store {
            pub(crate) fn new(writer: SharedWriter, at_fence: Option<$value>) -> Self {
                Self { writer, at_fence }
            }
        }

        impl $contract for $store {
            fn read(&mut self) -> Result<Option<$value>, StoreError> {
                match &self.writer.lock()?.$slot.committed {
                    None => Ok(self.at_fence.clone()),
                    Some(Ok(bytes)) => $value::from_bytes(bytes).map(Some),
                    Some(Err(fault)) => Err(fault.clone().into()),
                }
            }

            fn write(&mut self, value: &$value) -> Result<(), StoreError> {
                let (mut writer, bytes) = (self.writer.lock()?, value.to_bytes());
                writer.put(&$key, Some(&bytes))?;
                writer.$slot.uncommitted = Some(bytes);
                Ok(())
            }
        }
    };
}

topic_store!(TopicSnapshotStore, SnapshotStore, State, state, StateKey::Backfill);
topic_store!(TopicCheckpointStore, CheckpointStore, Checkpoint, checkpoint, StateKey::Checkpoint);
