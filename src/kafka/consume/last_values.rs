//! Reading the last value of each key of a compacted partition, backwards from the high watermark.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::kafka::client::{Client, Reading, SLICE, Topics, Wait};
use crate::kafka::ffi::{Consumer, Fetched, OffsetSpec};
use crate::model::{Fault, Halt, HaltCode};

/// How many records are read between looks at the clock.
const RECORDS_PER_CHECK: u64 = 4096;
/// Long enough for the marker of a transaction that has just been committed to arrive.
const MARKER_DELAY: Duration = Duration::from_millis(200);
/// Few, as each value can be megabytes long.
const FIRST_RANGE_OFFSETS: i64 = 128;
const RANGE_GROWTH: i64 = 8;

/// `None` for a key that has been deleted.
pub(crate) type LastValues = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// Whether an instance of this connector can have a transaction open while the topic is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Fenced,
    Unfenced,
}

pub(crate) struct Latest {
    pub values: LastValues,
    /// Above zero once records have been deleted. Compaction leaves it alone.
    pub first_offset: i64,
}

/// Reads the first partition, ever further back until `is_enough`, or else all of it.
///
/// It reads up to the high watermark. A `read_committed` consumer is told of an end before that
/// while someone's transaction is open, and committed records may lie beyond it.
pub(crate) fn read(
    client: &Client,
    topic: &str,
    topics: &Topics,
    writer: Writer,
    is_enough: impl Fn(&LastValues) -> bool,
) -> Result<Latest, Fault> {
    let goal = format!("read the state topic {topic}");
    let spec = |spec| -> Result<i64, Fault> {
        let offset = client.offsets(topics, spec)?.get(topic).and_then(|all| all.get(&0).copied());
        offset.ok_or_else(|| client.unreachable(&goal))
    };
    let (mut values, mut end) = (LastValues::new(), spec(OffsetSpec::End)?);
    if end == 0 {
        return Ok(Latest { values, first_offset: 0 });
    }
    let (first_offset, mut length) = (spec(OffsetSpec::Start)?, FIRST_RANGE_OFFSETS);
    // A consumer that starts beyond an open transaction is never told that it is held back.
    let mut start =
        if end - first_offset > length { spec(OffsetSpec::Stable)?.min(end) } else { end };
    while end > first_offset && !is_enough(&values) {
        start = start.saturating_sub(length).max(first_offset);
        let mut earlier = read_range(client, topic, start..end, writer, &goal)?;
        earlier.append(&mut values);
        (values, end, length) = (earlier, start, length.saturating_mul(RANGE_GROWTH));
    }
    Ok(Latest { values, first_offset })
}

fn read_range(
    client: &Client,
    topic: &str,
    Range { start: mut position, end }: Range<i64>,
    writer: Writer,
    goal: &str,
) -> Result<LastValues, Fault> {
    let mut values = LastValues::new();
    let mut consumer = Consumer::new(&client.native);
    consumer.start(topic, 0, position).map_err(client.failed_to(goal))?;
    let mut wait = Wait::new(client, goal);
    let (mut records, mut held_back) = (0_u64, false);
    let mut may_look_ahead = writer == Writer::Unfenced;
    while position < end {
        match consumer.poll(SLICE).map_err(client.failed_to(goal))? {
            Some(Fetched::Record(record)) => {
                (position, held_back) = (record.offset() + 1, false);
                let key = record.key().unwrap_or_default().to_vec();
                values.insert(key, record.value().map(<[u8]>::to_vec));
                records += 1;
                if records % RECORDS_PER_CHECK == 0 {
                    wait.progressed();
                    wait.check()?;
                }
            }
            Some(Fetched::End(mark)) => (position, held_back) = (mark.offset(), true),
            // A transaction that an instance has abandoned stays open until the next fence, which
            // may be waiting for this very read.
            None if held_back && may_look_ahead && wait.stalled_for() >= MARKER_DELAY => {
                // Its own first offset is no marker. On Redpanda it is no record either.
                if !has_marker(&wait, topic, position + 1..end)? {
                    break;
                }
                may_look_ahead = false;
            }
            None => match wait.check() {
                Err(Fault::Unreachable(_)) if held_back => return Err(blocked(topic, position)),
                outcome => outcome?,
            },
        }
    }
    Ok(values)
}

/// Whether any transaction has ended within `offsets`. Its marker takes up an offset, but is no record.
fn has_marker(read: &Wait<'_>, topic: &str, mut offsets: Range<i64>) -> Result<bool, Fault> {
    if offsets.is_empty() {
        return Ok(false);
    }
    let (client, goal) = (read.client.endpoint.consumer(Reading::Uncommitted)?, read.goal);
    client.describe_one(topic)?;
    let mut consumer = Consumer::new(&client.native);
    consumer.start(topic, 0, offsets.start).map_err(client.failed_to(goal))?;
    let mut wait = Wait::new(&client, goal);
    while !offsets.is_empty() {
        match consumer.poll(SLICE).map_err(client.failed_to(goal))? {
            Some(Fetched::Record(record)) if record.offset() == offsets.start => offsets.start += 1,
            Some(_) => return Ok(true),
            None => wait.check()?,
        }
    }
    Ok(false)
}

fn blocked(topic: &str, offset: i64) -> Fault {
    Fault::Retriable(Halt::new(
        HaltCode::StateUnavailable,
        format!("an open transaction holds back the state topic {topic} at offset {offset}"),
        "wait for it to time out; `kafka-transactions.sh describe-producers` shows whose it is",
    ))
}
