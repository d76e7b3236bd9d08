//! One contract for the checkpoint and the State, in the memory stores and on the state topic.

use super::*;
use crate::model::Amendment;

trait Backing {
    fn new() -> Self;
    /// Starts a new run, and gives what that finds.
    fn reopen(&mut self) -> (Option<State>, Option<Checkpoint>);
    /// What is committed, without a new run.
    fn read(&mut self) -> (Option<State>, Option<Checkpoint>);
    fn commit(&mut self, state: Option<&State>, checkpoint: Option<&Checkpoint>);
}

#[derive(Default)]
struct InMemory(MemorySnapshotStore, MemoryCheckpointStore);

impl Backing for InMemory {
    fn new() -> Self {
        Self::default()
    }

    fn reopen(&mut self) -> (Option<State>, Option<Checkpoint>) {
        Self(self.0.clone(), self.1.clone()).read()
    }

    fn read(&mut self) -> (Option<State>, Option<Checkpoint>) {
        (self.0.read().unwrap(), self.1.read().unwrap())
    }

    fn commit(&mut self, state: Option<&State>, checkpoint: Option<&Checkpoint>) {
        state.into_iter().for_each(|state| self.0.write(state).unwrap());
        checkpoint.into_iter().for_each(|checkpoint| self.1.write(checkpoint).unwrap());
    }
}

struct OnTopic(Fixture, Sink);

impl Backing for OnTopic {
    fn new() -> Self {
        let fixture = Fixture::new();
        let sink = fixture.sink();
        Self(fixture, sink)
    }

    fn reopen(&mut self) -> (Option<State>, Option<Checkpoint>) {
        let (sink, stored) = self.0.cluster.fence().unwrap();
        self.1 = sink;
        (stored.state, stored.checkpoint)
    }

    fn read(&mut self) -> (Option<State>, Option<Checkpoint>) {
        let stored = self.0.cluster.read_state().unwrap();
        (stored.state, stored.checkpoint)
    }

    fn commit(&mut self, state: Option<&State>, checkpoint: Option<&Checkpoint>) {
        state.into_iter().for_each(|state| {
            self.1.amend_state(state, &[Amendment::whole(state.clone())]).unwrap()
        });
        checkpoint.into_iter().for_each(|checkpoint| self.1.put_checkpoint(checkpoint).unwrap());
        self.1.commit().unwrap();
    }
}

fn state(tables: &[&str]) -> State {
    let progress = |table: &&str| {
        let reread = [Key(vec![(*table).to_owned()])].into();
        (TableName::new("a.b", *table), TableProgress { reread, ..TableProgress::default() })
    };
    State {
        p0: Position::new(7),
        tables: tables.iter().map(progress).collect(),
        ..State::default()
    }
}

macro_rules! contract {
    ($module:ident, $backing:ty) => {
        mod $module {
            use super::*;

            #[test]
            fn each_store_is_unwritten_until_its_own_first_write() {
                let mut backing = <$backing>::new();
                assert_eq!(backing.reopen(), (None, None));
                backing.commit(None, Some(&Checkpoint::default()));
                assert_eq!(backing.reopen(), (None, Some(Checkpoint::default())));
            }

            #[test]
            fn the_last_write_replaces_the_whole_value_and_outlives_the_run() {
                let mut backing = <$backing>::new();
                let last = state(&["\"; ü\0"]);
                for (value, lsn) in [(&state(&["one", "two"]), 9), (&last, 8), (&last, 8)] {
                    backing.commit(Some(value), Some(&checkpoint(lsn)));
                    assert_eq!(backing.read(), (Some(value.clone()), Some(checkpoint(lsn))));
                }
                assert_eq!(backing.reopen(), (Some(last), Some(checkpoint(8))));
            }

            #[test]
            fn a_state_beyond_kafkas_default_record_limit_is_kept() {
                let mut random = fastrand::Rng::with_seed(1);
                let name = |_| (0..100).map(|_| random.alphanumeric()).collect();
                let names: Vec<String> = (0..12_000).map(name).collect();
                let large = state(&names.iter().map(String::as_str).collect::<Vec<_>>());
                let mut backing = <$backing>::new();
                backing.commit(Some(&large), None);
                assert_eq!(backing.reopen().0, Some(large));
            }
        }
    };
}

contract!(in_memory, InMemory);
contract!(on_topic, OnTopic);

#[test]
fn a_write_counts_only_once_its_transaction_commits() {
    let mut backing = OnTopic::new();
    backing.commit(None, Some(&checkpoint(1)));
    backing.1.put_checkpoint(&checkpoint(2)).unwrap();
    backing.1.drain().unwrap();
    assert_eq!(backing.read().1, Some(checkpoint(1)));
    backing.1.abort();
    backing.1.put_owner("later").unwrap();
    backing.commit(None, None);
    assert_eq!(backing.read().1, Some(checkpoint(1)));
    assert_eq!(backing.reopen().1, Some(checkpoint(1)));
}

#[test]
fn a_fenced_sink_stores_no_checkpoint_and_takes_no_more() {
    let fixture = Fixture::new();
    let mut sink = fixture.sink();
    let _successor = fixture.sink();
    sink.put_checkpoint(&checkpoint(1)).unwrap();
    assert!(matches!(sink.commit(), Err(Fault::ProducerLost(_))));
    assert!(matches!(sink.put_checkpoint(&checkpoint(2)), Err(Fault::ProducerLost(_))));
    assert_eq!(fixture.cluster.fence().unwrap().1.checkpoint, None);
}
