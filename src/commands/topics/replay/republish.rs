//! `replay --into`: copies a range of a topic's committed records into another, exactly once.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::gaps::{self, Uncompacted};
use crate::commands::topics::TopicAccess;
use crate::commands::topics::bounds::{Offsets, offsets_from};
use crate::compare::Meter;
use crate::compare::reading::{POLL_TIMEOUT, offsets_in};
use crate::kafka::{Copier, Ending, Spans};
use crate::model::{Fault, Halt, HaltCode};
use crate::runtime::StopHandle;

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const COMMIT_RECORDS_MAX: usize = 20_000;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Republish {
    pub topic: String,
    pub into: String,
    pub from: Option<Bound>,
    pub to: Option<Bound>,
    /// Whether to go on with a warning where records may have been removed.
    pub allows_gaps: bool,
}

/// Each is inclusive.
#[derive(Serialize, Deserialize)]
pub(crate) enum Bound {
    Offsets(Offsets),
    /// When a record was written, in milliseconds since 1970.
    Time(i64),
}

impl Republish {
    /// Goes on from where the last run with this start ended, and says how many records it copied.
    pub fn run(
        &self,
        access: &TopicAccess<'_>,
        stop: &StopHandle,
        meter: &Meter,
    ) -> Result<u64, Halt> {
        if self.topic == self.into {
            let cause = format!("topic {} cannot be replayed into itself", self.topic);
            return Err(Halt::bad_config(cause, "give --into another topic"));
        }
        if let (Some(Bound::Time(from)), Some(Bound::Time(to))) = (&self.from, &self.to)
            && from > to
        {
            return Err(Halt::bad_config("--from-time is after --to-time", "exchange them"));
        }
        self.copy(access, stop, meter).map_err(|fault| match fault {
            Fault::Stopped | Fault::ProducerLost(_) => {
                let cause = format!("the copy into {} did not reach its end: {fault}", self.into);
                Halt::new(HaltCode::RetriesExhausted, cause, "run the command again to go on")
            }
            fault => fault.into_halt(),
        })
    }

    fn copy(
        &self,
        access: &TopicAccess<'_>,
        stop: &StopHandle,
        meter: &Meter,
    ) -> Result<u64, Fault> {
        let client = access.client(stop)?;
        let (topic, extent) = (&self.topic, client.extent(&self.topic)?);
        // What retention has taken may have been copied before it did.
        let all: Spans = extent.iter().map(|(&partition, span)| (partition, 0..span.end)).collect();
        let mut spans = all.clone();
        match &self.from {
            Some(Bound::Offsets(offsets)) => offsets.start(topic, &mut spans)?,
            Some(Bound::Time(millis)) => {
                let starts = offsets_from(&client, topic, &extent, *millis)?;
                spans.iter_mut().for_each(|(partition, span)| span.start = starts[partition]);
            }
            None => {}
        }
        match &self.to {
            Some(Bound::Offsets(offsets)) => offsets.end(topic, &all, &mut spans)?,
            Some(Bound::Time(millis)) => {
                let ends = offsets_from(&client, topic, &extent, millis.saturating_add(1))?;
                spans.iter_mut().for_each(|(partition, span)| span.end = ends[partition]);
            }
            None => {}
        }

        // The start identifies the copy, so equal starts must give one text however they were
        // written. A time stands for itself, as its offsets move when records come and go.
        let later = spans.iter().filter(|(_, span)| span.start > 0);
        let later = later.map(|(partition, span)| format!("{partition}:{}", span.start));
        let start = match self.from {
            Some(Bound::Time(millis)) => format!("time={millis}"),
            _ => later.collect::<Vec<_>>().join(","),
        };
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
        // Only the record before a time's first shows that none between them has been removed.
        let needed = spans.iter().map(|(&partition, span)| {
            let is_by_time = matches!(self.from, Some(Bound::Time(_)));
            let margin = is_by_time && copier.next_offset(partition).is_none() && span.start > 0;
            (partition, span.start - i64::from(margin)..span.end)
        });
        let mut needed: Spans = needed.filter(|(_, span)| !span.is_empty()).collect();
        let first_needed = |partition| needed.get(&partition).map_or(i64::MAX, |span| span.start);
        gaps::report(gaps::by_retention(topic, &extent, first_needed), self.allows_gaps)?;
        for (partition, span) in spans.iter_mut().chain(&mut needed) {
            span.start =
                extent.get(partition).map_or(span.start, |held| span.start.max(held.start));
        }
        let uncompacted = uncompacted
            .filter(|it| !matches!(self.from, Some(Bound::Time(at)) if it.covers_time(at)));
        gaps::report(uncompacted.and_then(|it| it.loss(topic, &needed)), self.allows_gaps)?;
        spans.retain(|_, span| !span.is_empty());

        meter.begin(format!("copying {topic}"), offsets_in(&spans));
        let ending = if self.to.is_some() { Ending::Settle } else { Ending::Stop };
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
