//! The last value of each key of a compacted topic, kept up to date by a consumer thread.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use crate::kafka::client::{Client, Reading, SLICE, Topics, Wait};
use crate::kafka::ffi::{Consumer, Fetched, OffsetSpec};
use crate::model::{Fault, Halt};
use crate::runtime::{lock, spawn};

/// Starts every key of ours, and none of Kafka Connect's.
pub(super) const KEY_PREFIX: &str = "rowferry:";
const POLL: Duration = Duration::from_secs(1);

/// By key, without its prefix.
pub(crate) type Values = BTreeMap<String, Vec<u8>>;

/// Its thread ends soon after it is dropped.
pub(super) struct Cache {
    shared: Arc<Shared>,
    goal: String,
}

struct Shared {
    contents: Mutex<Contents>,
    moved: Condvar,
}

#[derive(Default)]
struct Contents {
    values: Arc<Values>,
    /// The next offset of each partition.
    next: BTreeMap<i32, i64>,
    has_foreign_record: bool,
    /// What has kept the consumer from reading since its last record.
    fault: Option<Fault>,
}

impl Cache {
    pub fn start(
        admin: &Client,
        topic: &str,
        found: &Topics,
        on_change: impl Fn() + Send + 'static,
    ) -> Result<Self, Fault> {
        let goal = format!("read topic {topic}");
        let client = admin.endpoint.consumer(Reading::Rewinding)?;
        client.describe_one(topic)?;
        let next = client.offsets(found, OffsetSpec::Start)?.remove(topic).unwrap_or_default();
        let mut consumer = Consumer::new(&client.native);
        for (&partition, &offset) in &next {
            consumer.start(topic, partition, offset).map_err(client.failed_to(&goal))?;
        }
        let contents = Mutex::new(Contents { next, ..Contents::default() });
        let shared = Arc::new(Shared { contents, moved: Condvar::new() });
        let (weak, own_goal) = (Arc::downgrade(&shared), goal.clone());
        let follow = move || follow(&consumer, &client, &own_goal, &weak, on_change);
        spawn("log-cache", follow).map_err(Halt::no_thread)?;
        Ok(Self { shared, goal })
    }

    pub fn values(&self) -> Arc<Values> {
        Arc::clone(&lock(&self.shared.contents).values)
    }

    pub fn partitions(&self) -> i32 {
        i32::try_from(lock(&self.shared.contents).next.len()).unwrap_or(i32::MAX)
    }

    pub fn has_foreign_record(&self) -> bool {
        lock(&self.shared.contents).has_foreign_record
    }

    /// Waits until all before `offset` has been read, or the topic has turned out to be foreign.
    pub fn await_offset(&self, admin: &Client, partition: i32, offset: i64) -> Result<(), Fault> {
        let (mut wait, mut reached) = (Wait::new(admin, &self.goal), None);
        loop {
            let is_short = |contents: &mut Contents| {
                contents.next.get(&partition) < Some(&offset) && !contents.has_foreign_record
            };
            let Shared { contents, moved } = &*self.shared;
            let waited = moved.wait_timeout_while(lock(contents), SLICE, is_short);
            let (contents, waited) = waited.unwrap_or_else(PoisonError::into_inner);
            let next = contents.next.get(&partition).copied();
            match &contents.fault {
                _ if !waited.timed_out() => return Ok(()),
                Some(fault @ Fault::Halt(_)) => return Err(fault.clone()),
                _ if std::mem::replace(&mut reached, next) != next => wait.progressed(),
                _ => {}
            }
            drop(contents);
            wait.check()?;
        }
    }
}

fn follow(
    consumer: &Consumer,
    client: &Client,
    goal: &str,
    shared: &Weak<Shared>,
    on_change: impl Fn(),
) {
    loop {
        let fetched = consumer.poll(POLL);
        let Some(shared) = shared.upgrade() else { return };
        match fetched {
            Ok(None) => {}
            Ok(Some(fetched)) => {
                lock(&shared.contents).apply(&fetched);
                shared.moved.notify_all();
                if matches!(fetched, Fetched::Record(_)) {
                    on_change();
                }
            }
            // The consumer tries again by itself.
            Err(error) => lock(&shared.contents).fault = Some(client.fault(goal, &error)),
        }
    }
}

impl Contents {
    fn apply(&mut self, fetched: &Fetched<'_>) {
        self.fault = None;
        let record = match fetched {
            Fetched::End(mark) => {
                self.next.insert(mark.partition(), mark.offset());
                return;
            }
            Fetched::Record(record) => record,
        };
        self.next.insert(record.partition(), record.offset() + 1);
        let key = record.key().and_then(|key| str::from_utf8(key).ok()?.strip_prefix(KEY_PREFIX));
        let values = Arc::make_mut(&mut self.values);
        match (key, record.value()) {
            (None, _) => self.has_foreign_record = true,
            (Some(key), None | Some([])) => drop(values.remove(key)),
            (Some(key), Some(value)) => drop(values.insert(key.to_owned(), value.to_vec())),
        }
    }
}
