//! From the engine's positions to MySQL's.
//!
//! To the engine a [`Position`] in a binlog is the number of GTIDs that have been passed. The
//! stream is ahead of what commits, so the trail keeps the steps in between, and can give the
//! GTID set that any of those counts stands for.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::model::{Position, is_default};
use crate::source::mysql::gtid::{Gtid, GtidSet};

/// All that is needed to go on reading, on this server or on one that replicates it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BinlogPosition {
    pub gtids: GtidSet,
    /// XA transactions that have not ended, by a hash of the name that the application gave them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prepared: BTreeMap<String, PreparedXa>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<LastTransaction>,
    /// Is added to the count, so that positions go on rising from those of a time without GTIDs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: u64,
}

/// A server that has lost its latest transactions gives their GTIDs to new ones. Only the time of
/// the commit tells them apart, and that is the same on every replica, if not on every member of a
/// cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastTransaction {
    pub gtid: Gtid,
    pub committed_at_micros: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PreparedXa {
    /// The GTID that its rows were logged under. It ends under another.
    pub gtid: Gtid,
    /// Whether it changes anything that is captured.
    pub matters: bool,
}

/// What a transaction in the log does to the XA transaction of this name.
#[derive(Clone, Debug)]
pub(crate) enum XaStep {
    Prepare { name: String, matters: bool },
    End { name: String },
}

pub(crate) struct GtidTrail {
    tail: BinlogPosition,
    tail_count: u64,
    runs: VecDeque<Run>,
    /// When each transaction of the runs first committed, if the log says.
    times: VecDeque<Option<i64>>,
    head: BinlogPosition,
    head_count: u64,
}

/// Transactions with consecutive numbers, so that a long way takes little memory.
struct Run {
    first: Gtid,
    length: u64,
    /// Of the first one.
    xa: Option<XaStep>,
}

impl BinlogPosition {
    pub fn new(gtids: GtidSet) -> Self {
        Self { gtids, ..Self::default() }
    }

    pub fn position(&self) -> Position {
        Position::count(self.base.wrapping_add(self.gtids.count()))
    }

    /// What the server need not send. The prepared transactions and the last one are read again,
    /// if it still has them.
    pub fn to_skip(&self, purged: &GtidSet) -> GtidSet {
        let mut skipped = self.gtids.clone();
        let prepared = self.prepared.values().map(|prepared| prepared.gtid);
        let wanted = prepared.chain(self.last.map(|last| last.gtid));
        wanted.filter(|&gtid| !purged.contains(gtid)).for_each(|gtid| skipped.remove(gtid));
        skipped
    }

    fn advance(&mut self, first: Gtid, length: u64, last_time: Option<i64>, xa: Option<XaStep>) {
        let gtid = Gtid { number: first.number + length - 1, ..first };
        self.last =
            last_time.map(|committed_at_micros| LastTransaction { gtid, committed_at_micros });
        self.gtids.insert_range(first.source, first.number..first.number + length);
        match xa {
            Some(XaStep::Prepare { name, matters }) => {
                self.prepared.insert(name, PreparedXa { gtid: first, matters });
            }
            Some(XaStep::End { name }) => drop(self.prepared.remove(&name)),
            None => {}
        }
    }
}

impl GtidTrail {
    pub fn new(start: BinlogPosition) -> Self {
        let count = start.position().offset;
        let (runs, times) = Default::default();
        Self { tail: start.clone(), tail_count: count, runs, times, head: start, head_count: count }
    }

    /// Where the stream is.
    pub fn head(&self) -> &BinlogPosition {
        &self.head
    }

    /// Gives the position at which the transaction commits; it ends at the next. `None` if it has
    /// been passed before.
    pub fn pass(&mut self, gtid: Gtid, time: Option<i64>, xa: Option<XaStep>) -> Option<Position> {
        if self.head.gtids.contains(gtid) {
            return None;
        }
        self.head.advance(gtid, 1, time, xa.clone());
        self.times.push_back(time);
        let continues = |run: &Run| {
            run.first.source == gtid.source && run.first.number + run.length == gtid.number
        };
        match self.runs.back_mut() {
            Some(run) if xa.is_none() && continues(run) => run.length += 1,
            _ => self.runs.push_back(Run { first: gtid, length: 1, xa }),
        }
        self.head_count += 1;
        Some(Position::count(self.head_count - 1))
    }

    /// The transaction that commits at this position, unless that has been forgotten.
    pub fn gtid_at(&self, commit: Position) -> Option<Gtid> {
        let mut before = commit.offset.checked_sub(self.tail_count)?;
        self.runs.iter().find_map(|run| match before.checked_sub(run.length) {
            Some(rest) => {
                before = rest;
                None
            }
            None => Some(Gtid { number: run.first.number + before, ..run.first }),
        })
    }

    /// Where the stream was at `position`. What lies before it is forgotten, so the positions
    /// asked for must not fall.
    pub fn at(&mut self, position: Position) -> BinlogPosition {
        while let Some(run) = self.runs.front_mut().filter(|_| self.tail_count < position.offset) {
            let length = run.length.min(position.offset - self.tail_count);
            let time = (0..length).map(|_| self.times.pop_front()).fold(None, |_, time| time);
            self.tail.advance(run.first, length, time.flatten(), run.xa.take());
            self.tail_count += length;
            run.first.number += length;
            run.length -= length;
            if run.length == 0 {
                self.runs.pop_front();
            }
        }
        self.tail.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::mysql::gtid::set::tests::any_gtid;

    #[test]
    fn each_count_gives_the_head_that_the_stream_had_then() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut trail = GtidTrail::new(BinlogPosition::default());
            let mut heads = vec![trail.head().clone()];
            let (mut gtid, mut committed) = (any_gtid(&mut random), 0);
            for _ in 0..100 {
                gtid = match random.u8(..3) {
                    0 => any_gtid(&mut random),
                    _ => Gtid { number: gtid.number + 1, ..gtid },
                };
                let name = random.u8(..3).to_string();
                let xa = match random.u8(..8) {
                    0 => Some(XaStep::Prepare { name, matters: true }),
                    1 => Some(XaStep::End { name }),
                    _ => None,
                };
                let before = trail.head().clone();
                let expected = (!before.gtids.contains(gtid)).then(|| before.position());
                let time = random.bool().then(|| random.i64(..));
                assert_eq!(trail.pass(gtid, time, xa), expected, "{seed}");
                assert!(
                    expected.is_none_or(|commit| trail.gtid_at(commit) == Some(gtid)),
                    "{seed}"
                );
                heads.extend(expected.map(|_| trail.head().clone()));
                if random.u8(..5) == 0 {
                    committed = random.usize(committed..heads.len());
                    let stored = trail.at(Position::count(committed as u64));
                    assert_eq!(stored, heads[committed], "{seed}");
                    assert_eq!(stored.position().offset, committed as u64, "{seed}");
                }
            }
        }
    }

    #[test]
    fn a_prepared_transaction_is_asked_for_again_until_it_ends_or_is_purged() {
        let set = |ranges| format!("{}:{ranges}", uuid::Uuid::max());
        let parse = |ranges| set(ranges).parse::<GtidSet>().unwrap();
        let mut trail = GtidTrail::new(BinlogPosition::new(parse("1")));
        let name = || "a".to_owned();
        trail.pass(
            set("2").parse().unwrap(),
            None,
            Some(XaStep::Prepare { name: name(), matters: true }),
        );
        trail.pass(set("3").parse().unwrap(), None, None);
        trail.pass(set("4").parse().unwrap(), None, Some(XaStep::End { name: name() }));
        let waiting = trail.at(Position::count(3));
        assert_eq!(waiting.to_skip(&parse("1")), parse("1:3"));
        assert_eq!(waiting.to_skip(&parse("1-2")), parse("1-3"));
        assert_eq!(trail.at(Position::count(4)).to_skip(&parse("1")), parse("1-4"));
    }
}
