//! MySQL's global transaction ids, and sets of them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

const TAG_BYTES_MAX: usize = 32;
/// The server's numbers are signed, and start at one.
const NUMBERS: Range<u64> = 1..i64::MAX as u64;
/// A position counts a set's transactions in 64 bits, and must have room to grow.
const COUNT_MAX: u64 = 3 << 62;

/// What numbers a run of transactions: a server, and since MySQL 8.3 a tag.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GtidSource {
    pub uuid: Uuid,
    /// Padded with zeros, so that no tag sorts first.
    tag: [u8; TAG_BYTES_MAX],
}

impl GtidSource {
    /// `None` if the server would refuse the tag. An empty one is no tag.
    pub fn new(uuid: Uuid, tag: &[u8]) -> Option<Self> {
        let is_legal = tag.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !tag.first().is_some_and(u8::is_ascii_digit);
        let mut padded = [0; TAG_BYTES_MAX];
        padded.get_mut(..tag.len())?.copy_from_slice(tag);
        padded.make_ascii_lowercase();
        is_legal.then_some(Self { uuid, tag: padded })
    }

    pub fn tag(&self) -> &str {
        let tag = self.tag.split(|&byte| byte == 0).next().unwrap_or_default();
        str::from_utf8(tag).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Gtid {
    pub source: GtidSource,
    pub number: u64,
}

impl Gtid {
    pub fn new(source: GtidSource, number: u64) -> Option<Self> {
        NUMBERS.contains(&number).then_some(Self { source, number })
    }
}

/// Each source has a range or more, in rising order and not touching. A gap is a transaction
/// that may yet come, so it is never closed.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct GtidSet(BTreeMap<GtidSource, Vec<Range<u64>>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not in the form of a GTID set")]
pub(crate) struct NotGtids;

impl GtidSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.0.values().flatten().map(|range| range.end - range.start).fold(0, u64::saturating_add)
    }

    /// The ends of the ranges are exclusive.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = (&GtidSource, &[Range<u64>])> {
        self.0.iter().map(|(source, ranges)| (source, ranges.as_slice()))
    }

    pub fn contains(&self, gtid: Gtid) -> bool {
        self.covers(&gtid.source, &(gtid.number..gtid.number + 1))
    }

    pub fn contains_all(&self, other: &Self) -> bool {
        other.ranges().all(|(source, range)| self.covers(source, range))
    }

    pub fn insert(&mut self, gtid: Gtid) {
        self.insert_range(gtid.source, gtid.number..gtid.number + 1);
    }

    pub fn insert_all(&mut self, other: &Self) {
        other.ranges().for_each(|(source, range)| self.insert_range(*source, range.clone()));
    }

    pub fn remove(&mut self, gtid: Gtid) {
        self.remove_range(&gtid.source, &(gtid.number..gtid.number + 1));
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for (source, range) in self.ranges() {
            let gone = other.0.get(source).map_or(&[][..], Vec::as_slice);
            let gone = gone[gone.partition_point(|gone| gone.end <= range.start)..].iter();
            let gone = gone.take_while(|gone| gone.start < range.end).cloned();
            let mut start = range.start;
            for gap in gone.chain(std::iter::once(range.end..range.end)) {
                if start < gap.start {
                    rest.insert_range(*source, start..gap.start);
                }
                start = gap.end;
            }
        }
        rest
    }

    /// `new` must not be empty.
    pub(crate) fn insert_range(&mut self, source: GtidSource, new: Range<u64>) {
        let ranges = self.0.entry(source).or_default();
        if let Some(last) = ranges.last_mut().filter(|last| last.end == new.start) {
            last.end = new.end;
            return;
        }
        let touched = ranges.partition_point(|range| range.end < new.start)
            ..ranges.partition_point(|range| range.start <= new.end);
        let join =
            |all: Range<u64>, one: &Range<u64>| all.start.min(one.start)..all.end.max(one.end);
        let joined = ranges[touched.clone()].iter().fold(new, join);
        ranges.splice(touched, [joined]);
    }

    fn remove_range(&mut self, source: &GtidSource, gone: &Range<u64>) {
        let Some(ranges) = self.0.get_mut(source) else { return };
        let touched = ranges.partition_point(|range| range.end <= gone.start)
            ..ranges.partition_point(|range| range.start < gone.end);
        let ends = ranges[touched.clone()]
            .iter()
            .flat_map(|range| [range.start..gone.start, gone.end..range.end]);
        let kept: Vec<_> = ends.filter(|range| !range.is_empty()).collect();
        ranges.splice(touched, kept);
        if ranges.is_empty() {
            self.0.remove(source);
        }
    }

    fn covers(&self, source: &GtidSource, wanted: &Range<u64>) -> bool {
        let ranges = self.0.get(source).map_or(&[][..], Vec::as_slice);
        let index = ranges.partition_point(|range| range.end < wanted.end);
        ranges.get(index).is_some_and(|range| range.start <= wanted.start)
    }

    fn ranges(&self) -> impl Iterator<Item = (&GtidSource, &Range<u64>)> {
        self.0.iter().flat_map(|(source, ranges)| ranges.iter().map(move |range| (source, range)))
    }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source.tag() {
            "" => write!(f, "{}:{}", self.source.uuid, self.number),
            tag => write!(f, "{}:{tag}:{}", self.source.uuid, self.number),
        }
    }
}

/// The server's form, without its line breaks.
impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut last_uuid = None;
        for (source, ranges) in &self.0 {
            match last_uuid.replace(source.uuid) {
                None => write!(f, "{}", source.uuid)?,
                Some(last) if last != source.uuid => write!(f, ",{}", source.uuid)?,
                Some(_) => {}
            }
            if !source.tag().is_empty() {
                write!(f, ":{}", source.tag())?;
            }
            for &Range { start, end } in ranges {
                match end - 1 {
                    last if last == start => write!(f, ":{start}")?,
                    last => write!(f, ":{start}-{last}")?,
                }
            }
        }
        Ok(())
    }
}

impl FromStr for GtidSet {
    type Err = NotGtids;

    fn from_str(text: &str) -> Result<Self, NotGtids> {
        let mut ranges = Vec::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            read_part(part, &mut ranges).ok_or(NotGtids)?;
        }
        // In any other order, each insertion would move those before it.
        ranges.sort_unstable_by_key(|(_, range)| range.start);
        let mut set = Self::default();
        ranges.into_iter().for_each(|(source, range)| set.insert_range(source, range));
        if set.count() <= COUNT_MAX { Ok(set) } else { Err(NotGtids) }
    }
}

/// Reads `uuid:1-5:7:tag:1-3`, in which a tag holds for the ranges after it.
fn read_part(part: &str, ranges: &mut Vec<(GtidSource, Range<u64>)>) -> Option<()> {
    let mut fields = part.split(':').map(str::trim);
    let mut source = GtidSource::new(Uuid::try_parse(fields.next()?).ok()?, b"")?;
    for field in fields {
        if !field.as_bytes().first()?.is_ascii_digit() {
            source = GtidSource::new(source.uuid, field.as_bytes())?;
            continue;
        }
        let number = |text: &str| text.trim().parse().ok().filter(|n| NUMBERS.contains(n));
        let (first, last) = field.split_once('-').unwrap_or((field, field));
        let range = number(first)?..number(last)? + 1;
        ranges.push((source, Some(range).filter(|range| !range.is_empty())?));
    }
    Some(())
}

impl FromStr for Gtid {
    type Err = NotGtids;

    fn from_str(text: &str) -> Result<Self, NotGtids> {
        let set: GtidSet = text.parse()?;
        let only = set.ranges().next().filter(|_| set.count() == 1);
        only.map(|(&source, range)| Self { source, number: range.start }).ok_or(NotGtids)
    }
}

macro_rules! known_by_text {
    ($($name:ident),+) => {$(
        impl TryFrom<String> for $name {
            type Error = NotGtids;

            fn try_from(text: String) -> Result<Self, NotGtids> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )+};
}

pub(super) use known_by_text;

known_by_text!(Gtid, GtidSet);

#[cfg(test)]
pub(crate) mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const A: &str = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
    const B: &str = "bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb";

    pub fn any_gtid(random: &mut fastrand::Rng) -> Gtid {
        let (uuid, tag) = ([A, B][random.usize(..2)], ["", ":x", ":x_1"][random.usize(..3)]);
        format!("{uuid}{tag}:{}", random.u64(1..16)).parse().unwrap()
    }

    #[test]
    fn the_servers_text_is_read_with_its_tags_gaps_and_line_breaks() {
        let text = format!("{B}:2,\n{}:4-5:1-2:Tag:1-3:9,{A}:other:7", A.to_uppercase());
        let set: GtidSet = text.parse().unwrap();
        assert_eq!(set.to_string(), format!("{A}:1-2:4-5:other:7:tag:1-3:9,{B}:2"));
        assert_eq!(set.count(), 10);
        assert_eq!("".parse(), Ok(GtidSet::default()));
    }

    #[test]
    fn malformed_text_is_refused() {
        let long_tag = format!(":{}:1", "x".repeat(33));
        let ends = [":", ":0", ":3-2", ":1-", ":1x", ":a-b:1", ":9223372036854775807", &long_tag];
        for text in ends.map(|end| format!("{A}{end}")).into_iter().chain(["0-1-5".to_owned()]) {
            assert_eq!(text.parse::<GtidSet>(), Err(NotGtids), "{text}");
        }
        assert_eq!(format!("{A}:1-2").parse::<Gtid>(), Err(NotGtids));
    }

    #[test]
    fn it_behaves_as_a_plain_set() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut build = || {
                let (mut set, mut plain) = (GtidSet::default(), BTreeSet::new());
                for _ in 0..1 << random.usize(..9) {
                    let gtid = any_gtid(&mut random);
                    assert_eq!(set.contains(gtid), plain.contains(&gtid.to_string()), "{seed}");
                    if random.u8(..4) > 0 {
                        set.insert(gtid);
                        plain.insert(gtid.to_string());
                    } else {
                        set.remove(gtid);
                        plain.remove(&gtid.to_string());
                    }
                }
                (set, plain)
            };
            let ((one, plain_one), (other, plain_other)) = (build(), build());
            let parse = |plain: BTreeSet<String>| Vec::from_iter(plain).join(",").parse();
            assert_eq!(one.count(), plain_one.len() as u64, "{seed}");
            assert_eq!(one.contains_all(&other), plain_one.is_superset(&plain_other), "{seed}");
            assert_eq!(Ok(one.without(&other)), parse(&plain_one - &plain_other), "{seed}");
            assert_eq!(one.to_string().parse(), Ok(one), "{seed}");
        }
    }

    #[test]
    fn a_set_that_a_position_could_not_count_on_from_is_refused() {
        let full = |uuid| format!("{uuid}:1-{}", i64::MAX - 1);
        assert!(full(A).parse::<GtidSet>().is_ok());
        assert_eq!(format!("{},{}", full(A), full(B)).parse::<GtidSet>(), Err(NotGtids));
    }

    #[test]
    fn a_set_with_very_many_gaps_is_read_in_any_order() {
        let falling: String = (0..100_000).rev().map(|n| format!(":{}", 2 * n + 1)).collect();
        let set: GtidSet = format!("{A}{falling}").parse().unwrap();
        assert_eq!((set.count(), set.without(&set).count()), (100_000, 0));
    }
}
