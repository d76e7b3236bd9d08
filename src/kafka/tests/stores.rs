//! One contract for both kinds of store, in memory and on the state topic.

use super::*;

/// A pair of stores, and what it takes for their writes to count.
trait Backing {
    fn new() -> Self;
    /// The stores as a new run finds them.
    fn open(&mut self) -> (Box<dyn SnapshotStore>, Box<dyn CheckpointStore>);
    fn commit(&mut self);
}

#[derive(Default)]
struct InMemory(MemorySnapshotStore, MemoryCheckpointStore);

impl Backing for InMemory {
    fn new() -> Self {
        Self::default()
    }

    fn open(&mut self) -> (Box<dyn SnapshotStore>, Box<dyn CheckpointStore>) {
        (Box::new(self.0.clone()), Box::new(self.1.clone()))
    }

    fn commit(&mut self) {}
}

struct OnTopic(Fixture, Option<Sink>);

impl Backing for OnTopic {
    fn new() -> Self {
        Self(Fixture::new(), None)
    }

    fn open(&mut self) -> (Box<dyn SnapshotStore>, Box<dyn CheckpointStore>) {
        let (sink, stored) = self.0.cluster.fence().unwrap();
        let (states, checkpoints) = self.1.insert(sink).stores(&stored);
        (Box::new(states), Box::new(checkpoints))
    }

    fn commit(&mut self) {
        self.1.as_mut().unwrap().commit().unwrap();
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
                let (mut states, mut checkpoints) = backing.open();
                assert_eq!((states.read().unwrap(), checkpoints.read().unwrap()), (None, None));
                checkpoints.write(&Checkpoint::default()).unwrap();
                backing.commit();
                let (mut states, mut checkpoints) = backing.open();
                assert_eq!(states.read().unwrap(), None);
                assert_eq!(checkpoints.read().unwrap(), Some(Checkpoint::default()));
            }

            #[test]
            fn the_last_write_replaces_the_whole_value_and_outlives_the_run() {
                let mut backing = <$backing>::new();
                let (mut states, mut checkpoints) = backing.open();
                let last = state(&["\"; ü\0"]);
                for (value, lsn) in [(&state(&["one", "two"]), 9), (&last, 8), (&last, 8)] {
                    states.write(value).unwrap();
                    checkpoints.write(&checkpoint(lsn)).unwrap();
                    backing.commit();
                    assert_eq!(states.read().unwrap().as_ref(), Some(value));
                    assert_eq!(checkpoints.read().unwrap(), Some(checkpoint(lsn)));
                }
                let (mut states, mut checkpoints) = backing.open();
                assert_eq!(states.read().unwrap(), Some(last));
                assert_eq!(checkpoints.read().unwrap(), Some(checkpoint(8)));
            }

            #[test]
            fn a_state_beyond_kafkas_default_record_limit_is_kept() {
                let mut random = fastrand::Rng::with_seed(1);
                let name = |_| (0..100).map(|_| random.alphanumeric()).collect();
                let names: Vec<String> = (0..12_000).map(name).collect();
                let large = state(&names.iter().map(String::as_str).collect::<Vec<_>>());
                let mut backing = <$backing>::new();
                backing.open().0.write(&large).unwrap();
                backing.commit();
                assert_eq!(backing.open().0.read().unwrap(), Some(large));
            }
        }
    };
}

contract!(in_memory, InMemory);
contract!(on_topic, OnTopic);

#[test]
fn a_write_counts_only_once_its_transaction_commits() {
    let mut backing = OnTopic::new();
    let (_, mut checkpoints) = backing.open();
    checkpoints.write(&checkpoint(1)).unwrap();
    backing.commit();
    checkpoints.write(&checkpoint(2)).unwrap();
    assert_eq!(checkpoints.read().unwrap(), Some(checkpoint(1)));
    let sink = backing.1.as_mut().unwrap();
    sink.abort();
    sink.put_owner("later").unwrap();
    backing.commit();
    assert_eq!(checkpoints.read().unwrap(), Some(checkpoint(1)));
    assert_eq!(backing.open().1.read().unwrap(), Some(checkpoint(1)));
}

#[test]
fn a_commit_in_doubt_makes_a_read_fail_rather_than_guess() {
    let fixture = Fixture::new();
    let (mut sink, stored) = fixture.cluster.fence().unwrap();
    let (_, mut checkpoints) = sink.stores(&stored);
    let _successor = fixture.sink();
    checkpoints.write(&checkpoint(1)).unwrap();
    assert!(matches!(sink.commit(), Err(Fault::ProducerLost(_))));
    assert!(checkpoints.read().is_err());
}
