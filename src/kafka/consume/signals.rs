//! Reading the topics that carry requests to a running pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::kafka::client::{Admin, Client, Offsets};
use crate::kafka::ffi::{Consumer, Fetched};
use crate::model::Fault;

const GOAL: &str = "read signals";
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(3);
/// Used when only rowferry's own signal topic is read, which exists and does not grow.
const OWN_DISCOVERY_INTERVAL: Duration = Duration::from_secs(30);

/// An offset for each topic and partition.
type Ends = BTreeMap<(String, i32), i64>;

pub(crate) struct SignalRecord {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    /// Empty for a tombstone.
    pub value: Vec<u8>,
}

pub(crate) struct SignalReader {
    consumer: Consumer,
    client: Client,
    /// Lists offsets, which on `client` would wait for a fetch at each request.
    admin: Admin,
    discovery_interval: Duration,
    topics: Vec<String>,
    started: BTreeSet<(String, i32)>,
    /// The end that each partition had at first, until it is reached.
    backlog: Ends,
    discovered_at: Instant,
}

impl SignalReader {
    pub(crate) fn new(admin: &Admin, topics: &[&str], offsets: &Offsets) -> Result<Self, Fault> {
        let client = admin.endpoint.signal_consumer(topics)?;
        let discovery_interval =
            if topics.len() == 1 { OWN_DISCOVERY_INTERVAL } else { DISCOVERY_INTERVAL };
        let mut reader = Self {
            consumer: Consumer::new(&client.native),
            client,
            admin: admin.clone(),
            discovery_interval,
            topics: topics.iter().map(|&topic| topic.to_owned()).collect(),
            started: BTreeSet::new(),
            backlog: BTreeMap::new(),
            discovered_at: Instant::now(),
        };
        reader.backlog = reader.start_new_partitions(offsets)?;
        Ok(reader)
    }

    /// Has `wake` called, from a thread that it must not block, when a record has come.
    pub fn on_record(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        self.consumer.on_ready(wake);
    }

    /// Whether [`poll`](Self::poll) has anything to do.
    pub fn is_ready(&self) -> bool {
        self.consumer.is_ready() || self.discovered_at.elapsed() >= self.discovery_interval
    }

    /// The next signal, if one comes within `timeout`. It can return early without one.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<SignalRecord>, Fault> {
        if self.discovered_at.elapsed() >= self.discovery_interval {
            self.discover()?;
        }
        match self.consumer.poll(timeout).map_err(self.client.failed_to(GOAL))? {
            None => Ok(None),
            Some(Fetched::End(mark)) => {
                self.backlog.remove(&(mark.topic(), mark.partition()));
                Ok(None)
            }
            Some(Fetched::Record(record)) => {
                let (place, offset) = ((record.topic(), record.partition()), record.offset());
                if self.backlog.get(&place).is_some_and(|&end| offset + 1 >= end) {
                    self.backlog.remove(&place);
                }
                let key = record.key().map(<[u8]>::to_vec);
                let value = record.value().unwrap_or_default().to_vec();
                Ok(Some(SignalRecord { topic: place.0, partition: place.1, offset, key, value }))
            }
        }
    }

    /// Whether every signal that was there when this reader was made has been returned.
    pub fn is_caught_up(&self) -> bool {
        self.backlog.is_empty()
    }

    /// Looks for topics and partitions that have appeared since.
    fn discover(&mut self) -> Result<(), Fault> {
        let outcome = self.client.describe(&self.topics).and_then(|found| {
            let is_new = |(name, last): (String, i32)| !self.started.contains(&(name, last));
            if found.into_iter().map(|(name, topic)| (name, topic.partitions - 1)).any(is_new) {
                self.start_new_partitions(&Offsets::new())?;
            }
            Ok(())
        });
        self.discovered_at = Instant::now();
        match outcome {
            // It is tried again at the next interval, and need not restart the pipeline.
            Err(Fault::Unreachable(_) | Fault::Retriable(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Gives the end of each started partition that has something to read.
    fn start_new_partitions(&mut self, stored: &Offsets) -> Result<Ends, Fault> {
        let mut backlog = BTreeMap::new();
        for (topic, spans) in self.admin.client()?.extents(&self.topics)? {
            for (partition, Range { start, end }) in spans {
                let place = (topic.clone(), partition);
                if self.started.contains(&place) {
                    continue;
                }
                let next = stored.get(&topic).and_then(|offsets| offsets.get(&partition)).copied();
                // An offset beyond the end belongs to an earlier topic of this name.
                let next = next.filter(|next| (start..=end).contains(next)).unwrap_or(start);
                self.consumer
                    .start(&topic, partition, next)
                    .map_err(self.client.failed_to(GOAL))?;
                if next < end {
                    backlog.insert(place.clone(), end);
                }
                self.started.insert(place);
            }
        }
        Ok(backlog)
    }
}
