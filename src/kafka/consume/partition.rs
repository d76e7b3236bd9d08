//! Reading stretches of single partitions, to learn how their records end.

use std::ops::Range;
use std::sync::Arc;

use crate::kafka::client::admin::Link;
use crate::kafka::client::endpoint::Reading;
use crate::kafka::client::wait::{SLICE, Wait};
use crate::kafka::cluster::Cluster;
use crate::kafka::ffi::{Consumer, Edge, Fetched, Message};
use crate::model::Fault;

pub(crate) struct PartitionReader(Link);

#[derive(PartialEq, Eq)]
pub(crate) struct Partition {
    pub topic: String,
    pub index: i32,
    pub offsets: Range<i64>,
}

impl Cluster {
    pub fn partition_reader(&self) -> Result<PartitionReader, Fault> {
        Ok(PartitionReader(self.admin.endpoint.consumer(Reading::ToEnd)?))
    }
}

impl PartitionReader {
    /// The partitions of those of `topics` that exist.
    pub fn partitions(&self, topics: &[String]) -> Result<Vec<Partition>, Fault> {
        let found = self.0.describe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        let starts = self.0.offsets(&found, Edge::Start)?;
        let mut partitions = Vec::new();
        for (topic, ends) in self.0.offsets(&found, Edge::End)? {
            for (index, end) in ends {
                let start = starts.get(&topic).and_then(|starts| starts.get(&index));
                let offsets = start.copied().unwrap_or(0)..end;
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
        let (link, goal) = (&self.0, format!("read topic {}", partition.topic));
        let mut consumer = Consumer::new(Arc::clone(&link.client));
        let started = consumer.start(&partition.topic, partition.index, offsets.start);
        started.map_err(|error| link.fault(&goal, &error))?;
        let (mut next, mut wait) = (offsets.start, Wait::new(link, &goal));
        while next < offsets.end {
            match consumer.poll(SLICE).map_err(|error| link.fault(&goal, &error))? {
                Some(Fetched::Record(record)) => {
                    next = record.offset() + 1;
                    if offsets.contains(&record.offset()) {
                        each(&record)?;
                    }
                    wait.progressed();
                }
                Some(Fetched::End(mark)) => next = mark.offset(),
                None => wait.go_on()?,
            }
        }
        Ok(())
    }
}
