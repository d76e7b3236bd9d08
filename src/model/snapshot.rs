//! Which transactions a query can see.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A transaction's id in snapshots. It never wraps around.
pub(crate) type TransactionId = u64;

/// The transactions that had ended at some moment. A later snapshot sees all that this one does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Snapshot {
    /// No transaction from this one on had ended.
    pub upper: TransactionId,
    /// Those below `upper` that were still running, in rising order.
    pub running: Vec<TransactionId>,
}

impl Snapshot {
    pub fn sees(&self, id: TransactionId) -> bool {
        id < self.upper && self.running.binary_search(&id).is_err()
    }

    /// Greater for a snapshot that sees more.
    pub fn recency(&self) -> impl Ord + use<> {
        (self.upper, std::cmp::Reverse(self.running.len()))
    }
}

/// A set of transactions, kept small enough to store with every checkpoint. Past its bound it
/// takes in neighbouring ids too, so it may hold more than was inserted, but never less.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(TransactionId, TransactionId)>")]
pub(crate) struct TransactionSet(Vec<(TransactionId, TransactionId)>);

impl TryFrom<Vec<(TransactionId, TransactionId)>> for TransactionSet {
    type Error = &'static str;

    fn try_from(ranges: Vec<(TransactionId, TransactionId)>) -> Result<Self, Self::Error> {
        let is_rising = ranges.iter().flat_map(|&(start, end)| [start, end]).is_sorted();
        if is_rising { Ok(Self(ranges)) } else { Err("the ranges are out of order") }
    }
}

impl TransactionSet {
    const RANGES_MAX: usize = 128;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, id: TransactionId) {
        self.insert_all(id..id + 1);
    }

    pub fn insert_all(&mut self, ids: Range<TransactionId>) {
        let first = self.0.partition_point(|&(_, end)| end < ids.start);
        let count = self.0[first..].partition_point(|&(start, _)| start <= ids.end);
        let join =
            |(low, high): (u64, u64), &(start, end): &(u64, u64)| (low.min(start), high.max(end));
        let joined = self.0[first..first + count].iter().fold((ids.start, ids.end), join);
        self.0.splice(first..first + count, [joined]);
        if self.0.len() > Self::RANGES_MAX {
            self.join_nearest();
        }
    }

    /// Keeps only the transactions that `snapshot` cannot see.
    pub fn remove_seen(&mut self, snapshot: &Snapshot) {
        let mut unseen = Vec::new();
        for Range { start, end } in self.0.iter().map(|&(start, end)| start..end) {
            let running = snapshot.running.iter().filter(|id| (start..end).contains(id));
            unseen.extend(running.map(|&id| (id, id + 1)));
            if end > snapshot.upper {
                unseen.push((start.max(snapshot.upper), end));
            }
        }
        self.0 = unseen;
    }

    fn join_nearest(&mut self) {
        let gap = |&index: &usize| self.0[index].0 - self.0[index - 1].1;
        if let Some(index) = (1..self.0.len()).min_by_key(gap) {
            self.0[index - 1].1 = self.0.remove(index).1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_equal_to_the_upper_bound_is_not_seen() {
        let snapshot = Snapshot { upper: 10, running: vec![7] };
        assert!(snapshot.sees(9) && !snapshot.sees(10) && !snapshot.sees(7));
    }

    #[test]
    fn ranges_that_come_to_touch_are_joined() {
        let mut set = TransactionSet::default();
        [2, 4, 3, 3, 9].into_iter().for_each(|id| set.insert(id));
        assert_eq!(set.0, [(2, 5), (9, 10)]);
    }

    #[test]
    fn a_bounded_set_never_forgets_an_unseen_transaction() {
        let mut random = fastrand::Rng::with_seed(1);
        let ids: Vec<u64> = (0..1000).map(|_| random.u64(..5000)).collect();
        let mut set = TransactionSet::default();
        ids.iter().for_each(|&id| set.insert(id));
        assert!(set.0.len() <= TransactionSet::RANGES_MAX);
        for id in ids {
            let mut left = set.clone();
            left.remove_seen(&Snapshot { upper: 5000, running: vec![id] });
            assert_eq!(left.0, [(id, id + 1)]);
        }
        set.remove_seen(&Snapshot { upper: 5000, running: vec![] });
        assert!(set.is_empty());
    }

    #[test]
    fn stored_ranges_that_are_out_of_order_are_refused() {
        let read = |text| serde_json::from_str::<TransactionSet>(text).map(|set| set.0.len()).ok();
        assert_eq!(read("[[1,2],[2,3]]"), Some(2));
        assert_eq!([read("[[2,1]]"), read("[[5,6],[1,2]]"), read("[[1,4],[3,5]]")], [None; 3]);
    }
}
