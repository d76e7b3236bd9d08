//! The offsets and times that say which part of a topic to read.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::kafka::{Spans, TopicClient};
use crate::model::{Fault, Halt};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Offsets {
    Every(i64),
    /// By partition. The others are read whole.
    Each(BTreeMap<i32, i64>),
}

impl FromStr for Offsets {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let offset = |text: &str| text.trim().parse().ok().filter(|&n| (0..i64::MAX).contains(&n));
        let pair = |text: &str| {
            let (partition, rest) = text.split_once(':')?;
            Some((partition.trim().parse().ok()?, offset(rest)?))
        };
        let each = || text.split(',').map(pair).collect::<Option<_>>().map(Self::Each);
        (offset(text).map(Self::Every).or_else(each))
            .ok_or("give an offset, such as 120, or one for each partition, such as 0:120,1:97")
    }
}

impl fmt::Display for Offsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(offset) => write!(f, "{offset}"),
            Self::Each(offsets) => {
                let pairs =
                    offsets.iter().map(|(partition, offset)| format!("{partition}:{offset}"));
                f.write_str(&pairs.collect::<Vec<_>>().join(","))
            }
        }
    }
}

impl Offsets {
    pub(super) fn of(&self, partition: i32) -> Option<i64> {
        match self {
            Self::Every(offset) => Some(*offset),
            Self::Each(offsets) => offsets.get(&partition).copied(),
        }
    }

    /// Starts `spans` here. A partition that is shorter than the others starts at its end.
    pub(super) fn start(&self, topic: &str, spans: &mut Spans) -> Result<(), Halt> {
        self.check(topic, spans, 0)?;
        for (&partition, span) in spans {
            span.start = self.of(partition).map_or(span.start, |offset| offset.min(span.end));
        }
        Ok(())
    }

    /// Ends `spans` with these offsets, each of which the topic must have reached.
    pub(super) fn end(&self, topic: &str, extent: &Spans, spans: &mut Spans) -> Result<(), Halt> {
        self.check(topic, extent, 1)?;
        for (&partition, span) in spans {
            span.end = self.of(partition).map_or(span.end, |offset| span.end.min(offset + 1));
        }
        Ok(())
    }

    /// `short_of_end` is 1 for an offset that must be a record's, and 0 if it may be the next one's.
    pub(super) fn check(&self, topic: &str, extent: &Spans, short_of_end: i64) -> Result<(), Halt> {
        let check = |offset: i64, place: String, first: i64, end: i64| {
            let last = end - short_of_end;
            let remedy = match first <= last {
                true => format!("give an offset from {first} to {last}"),
                false => "give no offset, as it holds no record".to_owned(),
            };
            let cause = format!("offset {offset} is outside of {place}");
            let halt = || Halt::bad_config(cause, remedy);
            (first..=last).contains(&offset).then_some(()).ok_or_else(halt)
        };
        match self {
            Self::Every(offset) => {
                let first = extent.values().map(|span| span.start).max().unwrap_or(0);
                let end = extent.values().map(|span| span.end).max().unwrap_or(0);
                check(*offset, format!("topic {topic}"), first, end)
            }
            Self::Each(offsets) => offsets.iter().try_for_each(|(partition, &offset)| {
                let Some(span) = extent.get(partition) else {
                    let cause = format!("topic {topic} has no partition {partition}");
                    let remedy = format!("give partitions below {}", extent.len());
                    return Err(Halt::bad_config(cause, remedy));
                };
                check(offset, format!("topic {topic}, partition {partition}"), span.start, span.end)
            }),
        }
    }
}

/// Where each partition's records from this time on begin. One that has none gives its end.
pub(super) fn offsets_from(
    client: &TopicClient,
    topic: &str,
    extent: &Spans,
    millis: i64,
) -> Result<BTreeMap<i32, i64>, Fault> {
    // Kafka takes a negative time for a request of another kind.
    let found = client.offsets_at(topic, millis.max(0))?;
    let first = |partition, end: i64| found.get(partition).map_or(end, |&offset| end.min(offset));
    Ok(extent.iter().map(|(partition, span)| (*partition, first(partition, span.end))).collect())
}

/// Reads an ISO 8601 date, or date and time, as milliseconds since 1970. With no offset it is UTC.
pub(crate) fn parse_time(text: &str) -> Result<i64, &'static str> {
    let parse = || -> Option<Timestamp> {
        let pieces = Pieces::parse(text.trim()).ok()?;
        let offset = pieces.to_numeric_offset();
        // A zone's name says nothing without a database of zones.
        let offset = offset.or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
        offset.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default())).ok()
    };
    let help = "give an ISO 8601 time, such as 2024-06-01T08:00:00Z or 2024-06-01";
    parse().map(Timestamp::as_millisecond).ok_or(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_forms_of_a_time_are_read() {
        let eight = 1_717_228_800_000;
        for text in [
            "2024-06-01T08:00:00Z",
            "2024-06-01t08:00z",
            "2024-06-01 08:00:00",
            "2024-06-01 10:00:00+02",
            "2024-06-01T13:30:00.000+05:30",
            "20240601T030000-0500",
        ] {
            assert_eq!(parse_time(text), Ok(eight), "{text}");
        }
        assert_eq!(parse_time("2024-06-01"), Ok(eight - 8 * 3_600_000));
        for text in ["", "yesterday", "2024-13-01", "1717228800", "2024-06-01T08:00[Asia/Tokyo]"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn offsets_narrow_the_partitions_that_they_name_and_must_lie_within_them() {
        let extent = Spans::from([(0, 0..10), (1, 2..4)]);
        let narrow = |from: &str, to: &str| {
            let mut spans = extent.clone();
            from.parse::<Offsets>().unwrap().start("t", &mut spans)?;
            to.parse::<Offsets>().unwrap().end("t", &extent, &mut spans)?;
            Ok::<_, Halt>(Vec::from_iter(spans.into_values()))
        };
        assert_eq!(narrow("5", "9"), Ok(vec![5..10, 4..4]));
        assert_eq!(narrow("0:1", "1:2, 0:3"), Ok(vec![1..4, 2..3]));
        for (from, to) in [("1", "9"), ("11", "9"), ("2", "10"), ("2:0", "9"), ("2", "1:4")] {
            assert!(narrow(from, to).is_err(), "{from} to {to}");
        }
        for text in ["", "-1", "0:", "1,2", "9223372036854775807"] {
            assert!(text.parse::<Offsets>().is_err(), "{text}");
        }
    }
}
