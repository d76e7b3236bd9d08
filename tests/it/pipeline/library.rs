//! The crate's public API, as another program uses it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rowferry::{
    Checkpoint, CheckpointStore, ConnectorConfig, HaltCode, KafkaConfig, MemoryCheckpointStore,
    MemorySnapshotStore, Pipeline, SnapshotStore, StoreError,
};

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

fn pipeline(s: &Scenario) -> Pipeline {
    let config = ConnectorConfig::from_file(s.connector_file()).unwrap();
    Pipeline::new(config, KafkaConfig::new(&s.bootstrap))
}

#[test]
fn a_pipeline_on_stores_in_memory_stops_on_request_and_resumes_from_them() {
    let s = Scenario::new(TABLE);
    let (mut snapshots, checkpoints) =
        (MemorySnapshotStore::default(), MemoryCheckpointStore::default());
    for count in [1, 2] {
        let pipeline = pipeline(&s).at_least_once(snapshots.clone(), checkpoints.clone());
        let (stop, running) = (pipeline.stop_handle(), thread::spawn(|| pipeline.run()));
        wait_until("the row", || running.is_finished() || s.records("t").len() == count);
        wait_until("the backfill to be stored as done", || {
            format!("{:?}", snapshots.read().unwrap()).contains("done")
        });
        stop.stop();
        assert_eq!(running.join().unwrap(), Ok(()));
        s.sql(&format!("INSERT INTO t VALUES ({count} + 1)"));
    }
    assert_eq!(ops(&s.records("t")), "rc");
}

struct Failing(StoreError, Arc<AtomicUsize>);

impl CheckpointStore for Failing {
    fn read(&mut self) -> Result<Option<Checkpoint>, StoreError> {
        self.1.fetch_add(1, Ordering::SeqCst);
        Err(self.0.clone())
    }

    fn write(&mut self, _: &Checkpoint) -> Result<(), StoreError> {
        panic!("a failed read was taken for an empty store")
    }
}

#[test]
fn a_store_that_cannot_be_read_spends_its_budget_and_nothing_is_created() {
    let mut s = Scenario::new(TABLE);
    s.set("state.max.retries", 2).set("errors.max.retries", 1);
    for (error, code, reads) in [
        (StoreError::permanent("broken"), HaltCode::StateUnavailable, 1),
        (StoreError::passing("busy"), HaltCode::StateUnavailable, 3),
        (StoreError::unreachable("silent"), HaltCode::RetriesExhausted, 2),
    ] {
        let count = Arc::new(AtomicUsize::new(0));
        let pipeline = pipeline(&s)
            .at_least_once(MemorySnapshotStore::default(), Failing(error, count.clone()));
        assert_eq!(
            (pipeline.run().unwrap_err().code(), count.load(Ordering::SeqCst)),
            (code, reads)
        );
    }
    s.assert_nothing_created();
}
