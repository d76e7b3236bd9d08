//! Writes copies of records to a topic, in transactions that also store how far the copy has come.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::TopicSettings;
use crate::kafka::client::{Producer, Reading};
use crate::kafka::consume::TopicClient;
use crate::kafka::consume::last_values::{self, LastValues, Writer};
use crate::kafka::ffi::{Message, Topic};
use crate::kafka::state;
use crate::model::{Fault, Halt, HaltCode, Stamp, Stored};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The next offset to copy, by partition.
    next: BTreeMap<i32, i64>,
}

impl Stored for Progress {
    const NAME: &'static str = "replay progress";
}

pub(crate) struct Copier {
    // Declared before `producer`, whose client they belong to.
    target: Topic,
    progress_topic: Topic,
    producer: Producer,
    job: String,
    progress: Progress,
}

impl Copier {
    /// Fences every other copier into `target`, and reads how far `job` has come. A target that
    /// does not exist is created with `partitions`.
    pub fn fence(
        topic_client: &TopicClient,
        target: &str,
        partitions: i32,
        job: String,
    ) -> Result<Self, Fault> {
        let (admin, progress_topic) = (&topic_client.admin, format!("rowferry.{target}.replays"));
        let for_target = TopicSettings { partitions, ..TopicSettings::default() };
        let for_progress = state::topic_settings(for_target.replication_factor);
        let mut found = admin.describe(&[target, &progress_topic])?;
        if found.contains_key(&progress_topic) && !found.contains_key(target) {
            let cause =
                format!("topic {target} has been deleted since records were replayed into it");
            let remedy =
                format!("delete topic {progress_topic} too, which says how far that had come");
            return Err(Halt::new(HaltCode::TopicMissing, cause, remedy).into());
        }
        for (name, settings) in [(target, for_target), (&progress_topic, for_progress)] {
            if !found.contains_key(name) {
                found.extend(admin.create(vec![(name, settings)])?);
            }
        }
        state::check_policy(admin, &progress_topic)?;
        let mut producer = Producer::fence(&admin.endpoint, &progress_topic, &progress_topic)?;
        let client = admin.endpoint.consumer(Reading::ToEnd)?;
        let has_job = |values: &LastValues| values.contains_key(job.as_bytes());
        let topics = client.describe(&[&progress_topic])?;
        let stored =
            last_values::read(&client, &progress_topic, &topics, Writer::Fenced, has_job)?.values;
        let progress = stored.get(job.as_bytes()).and_then(Option::as_deref).map(Progress::decode);
        let mut open = |name: &str| {
            let cause = format!("topic {name} has been deleted");
            producer.open(name, Halt::new(HaltCode::TopicMissing, cause, "run the command again"))
        };
        let partitions = found.get(target).map_or(partitions, |found| found.partitions);
        let (target, progress_topic) =
            (open(target)?.keyed_over(partitions), open(&progress_topic)?);
        let progress = progress.transpose()?.unwrap_or_default();
        Ok(Self { target, progress_topic, producer, job, progress })
    }

    /// Where this partition's copy goes on, if it has begun.
    pub fn next_offset(&self, partition: i32) -> Option<i64> {
        self.progress.next.get(&partition).copied()
    }

    /// The copy has the record's key, value and headers, and goes where its key hashes to.
    pub fn copy(&mut self, record: &Message<'_>) -> Result<(), Fault> {
        let (key, value, headers) = (record.key(), record.value(), record.headers());
        self.producer.produce(&self.target, key, value, &headers, Stamp::default())?;
        self.progress.next.insert(record.partition(), record.offset() + 1);
        Ok(())
    }

    pub fn commit(&mut self) -> Result<(), Fault> {
        self.producer.put(&self.progress_topic, &self.job, Some(&self.progress.encode()))?;
        self.producer.commit()
    }
}

/// An open transaction would hold up the target's consumers until it timed out.
impl Drop for Copier {
    fn drop(&mut self) {
        self.producer.abort();
    }
}
