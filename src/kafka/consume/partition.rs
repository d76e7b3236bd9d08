//! Reads offset ranges of single partitions, as when looking at their last records.

use std::ops::Range;

use crate::kafka::client::{Client, SLICE, Wait};
use crate::kafka::ffi::{Consumer, Fetched, Message};
use crate::model::Fault;

#[derive(Clone)]
pub(crate) struct PartitionReader(pub(in crate::kafka) Client);

#[derive(PartialEq, Eq)]
pub(crate) struct Partition {
    pub topic: String,
    pub index: i32,
    pub offsets: Range<i64>,
}

impl PartitionReader {
    /// The partitions of those of `topics` that exist.
    pub fn partitions(&self, topics: &[String]) -> Result<Vec<Partition>, Fault> {
        let mut partitions = Vec::new();
        for (topic, spans) in self.0.extents(topics)? {
            for (index, offsets) in spans {
                partitions.push(Partition { topic: topic.clone(), index, offsets });
            }
        }
        Ok(partitions)
    }

    /// Gives `each` the committed records within `offsets`. It waits for open transactions there.
    pub fn read(
        &self,
        partition: &Partition,
        offsets: Range<i64>,
        mut each: impl FnMut(&Message<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (client, goal) = (&self.0, format!("read topic {}", partition.topic));
        let mut consumer = Consumer::new(&client.native);
        let started = consumer.start(&partition.topic, partition.index, offsets.start);
        started.map_err(client.failed_to(&goal))?;
        let (mut next, mut wait) = (offsets.start, Wait::new(client, &goal));
        while next < offsets.end {
            match consumer.poll(SLICE).map_err(client.failed_to(&goal))? {
                Some(Fetched::Record(record)) => {
                    next = record.offset() + 1;
                    if offsets.contains(&record.offset()) {
                        each(&record)?;
                    }
                    wait.progressed();
                }
                Some(Fetched::End(mark)) => next = mark.offset(),
                None => wait.check()?,
            }
        }
        Ok(())
    }
}
