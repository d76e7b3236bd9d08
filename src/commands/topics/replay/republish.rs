//! `replay --into`: copies a range of a topic's committed records into another, exactly once.

use std::time::{Duration, Instant};

use super::gaps::{self, Uncompacted};
use crate::commands::topics::bounds::Offsets;
use crate::compare::Meter;
use crate::compare::reading::{POLL_TIMEOUT, offsets_in};
use crate::config::{ClientSettings, KafkaConfig};
use crate::kafka::{Copier, Ending, Spans, TopicClient};
use crate::model::{Fault, Halt, HaltCode};
use crate::runtime::StopHandle;

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const COMMIT_RECORDS_MAX: usize = 20_000;

pub(crate) struct Republish {
    pub topic: String,
    pub into: String,
    pub from_offset: Option<Offsets>,
    /// Inclusive.
    pub to_offset: Option<Offsets>,
    /// Whether to go on with a warning where records may have been removed.
    pub allows_gaps: bool,
}

impl Republish {
    /// Goes on from where the last run with this start ended, and says how many records it copied.
    pub fn run(&self, kafka: &KafkaConfig, stop: &StopHandle, meter: &Meter) -> Result<u64, Halt> {
        if self.topic == self.into {
            let cause = format!("topic {} cannot be replayed into itself", self.topic);
            return Err(Halt::bad_config(cause, "give --into another topic"));
        }
        self.copy(kafka, stop, meter).map_err(|fault| match fault {
            Fault::Stopped | Fault::ProducerLost(_) => {
                let cause = format!("the copy into {} did not reach its end: {fault}", self.into);
                Halt::new(HaltCode::RetriesExhausted, cause, "run the command again to go on")
            }
            fault => fault.into_halt(),
        })
    }

    fn copy(&self, kafka: &KafkaConfig, stop: &StopHandle, meter: &Meter) -> Result<u64, Fault> {
        let client = TopicClient::new(kafka, &ClientSettings::default(), stop)?;
        let (topic, extent) = (&self.topic, client.extent(&self.topic)?);
        // What retention has taken may have been copied before it did.
        let all: Spans = extent.iter().map(|(&partition, span)| (partition, 0..span.end)).collect();
        let mut spans = all.clone();
        self.from_offset.iter().try_for_each(|offsets| offsets.start(topic, &mut spans))?;
        self.to_offset.iter().try_for_each(|offsets| offsets.end(topic, &all, &mut spans))?;

        // The start identifies the copy, so equal starts must give one text however they were written.
        let later = spans.iter().filter(|(_, span)| span.start > 0);
        let start = later
            .map(|(partition, span)| format!("{partition}:{}", span.start))
            .collect::<Vec<_>>()
            .join(",");
        let partitions = i32::try_from(extent.len()).unwrap_or(1);
        let uncompacted = Uncompacted::of(&client, topic, &extent)?;
        let mut copier =
            Copier::fence(&client, &self.into, partitions, format!("{topic}@{start}"))?;
        for (&partition, span) in &mut spans {
            span.start = copier.next_offset(partition).unwrap_or(span.start);
            if all.get(&partition).is_some_and(|held| span.start > held.end) {
                let cause = format!(
                    "topic {topic} is shorter than what has been copied from it, so it has been recreated"
                );
                return Err(
                    Halt::new(HaltCode::RangeDamaged, cause, "copy it into another topic").into()
                );
            }
        }
        spans.retain(|_, span| !span.is_empty());
        let needed = |partition| spans.get(&partition).map_or(i64::MAX, |span| span.start);
        gaps::report(gaps::by_retention(topic, &extent, needed), self.allows_gaps)?;
        for (partition, span) in &mut spans {
            span.start =
                extent.get(partition).map_or(span.start, |held| span.start.max(held.start));
        }
        gaps::report(uncompacted.and_then(|it| it.loss(topic, &spans)), self.allows_gaps)?;

        meter.begin(format!("copying {topic}"), offsets_in(&spans));
        let ending = if self.to_offset.is_some() { Ending::Settle } else { Ending::Stop };
        let (mut reader, mut copied) = (client.read(topic, &spans, ending)?, 0);
        while !reader.is_done() {
            let (began, mut records) = (Instant::now(), 0);
            while !reader.is_done()
                && records < COMMIT_RECORDS_MAX
                && began.elapsed() < COMMIT_INTERVAL
            {
                if let Some(record) = reader.poll(POLL_TIMEOUT)? {
                    copier.copy(&record)?;
                    records += 1;
                }
            }
            if records > 0 {
                copier.commit()?;
            }
            copied += records as u64;
            meter.advance(records);
            stop.sleep(Duration::ZERO)?;
        }
        Ok(copied)
    }
}
