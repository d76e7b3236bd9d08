//! Lists the offsets of any number of kept rows, in bounded room.

use std::collections::BTreeMap;

use crate::model::Kept;

/// So many ranges are stored for a topic.
const RANGES_MAX: usize = 1024;
const CELLS_MAX: usize = 1 << 16;

/// With more ranges than fit, the nearest are joined. The rows between them then count as kept
/// too if they vanish without a record, which errs on the side that can be undone.
#[derive(Default)]
pub(crate) struct KeptBuilder {
    rows: u64,
    /// The first and last offset in each stretch of a partition. A stretch has 2^`shift` offsets.
    cells: BTreeMap<(i32, i64), (i64, i64)>,
    shift: u32,
}

impl KeptBuilder {
    pub fn add(&mut self, partition: i32, offset: i64) {
        self.rows += 1;
        self.cover(partition, (offset, offset));
        while self.cells.len() > CELLS_MAX {
            self.shift += 1;
            for ((partition, _), range) in std::mem::take(&mut self.cells) {
                self.cover(partition, range);
            }
        }
    }

    fn cover(&mut self, partition: i32, (first, last): (i64, i64)) {
        let cell = self.cells.entry((partition, first >> self.shift)).or_insert((first, last));
        *cell = (cell.0.min(first), cell.1.max(last));
    }

    pub fn finish(self, topic: &str) -> Kept {
        let pairs = self.cells.iter().zip(self.cells.iter().skip(1));
        let neighbours = pairs.filter(|((one, _), (next, _))| one.0 == next.0);
        let mut gaps = Vec::from_iter(neighbours.map(|((_, one), (_, next))| next.0 - one.1));
        gaps.sort_unstable_by(|a, b| b.cmp(a));
        let joined_gap = gaps.get(RANGES_MAX).copied().unwrap_or(1);
        let mut offsets = BTreeMap::<_, Vec<(i64, i64)>>::new();
        for ((partition, _), (first, last)) in self.cells {
            let ranges = offsets.entry(partition).or_default();
            match ranges.last_mut().filter(|earlier| first - earlier.1 <= joined_gap) {
                Some(earlier) => earlier.1 = last,
                None => ranges.push((first, last)),
            }
        }
        Kept { topic: topic.to_owned(), rows: self.rows, offsets }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_kept_row_is_listed_and_while_they_are_few_no_other_is() {
        for (rows, span) in [(0, 10), (1, 10), (900, 5000), (3000, 20_000), (200_000, 1_000_000)] {
            let mut random = fastrand::Rng::with_seed(rows);
            let places: BTreeSet<_> =
                (0..rows).map(|_| (random.i32(0..3), random.i64(0..span))).collect();
            let mut builder = KeptBuilder::default();
            places.iter().rev().for_each(|&(partition, offset)| builder.add(partition, offset));
            let kept = builder.finish("t");
            assert!(places.iter().all(|&(partition, offset)| kept.contains(partition, offset)));
            assert!(kept.offsets.values().map(Vec::len).sum::<usize>() <= RANGES_MAX + 3);
            assert!(!kept.contains(0, span) && !kept.contains(3, 0));
            for offset in (0..span).filter(|_| rows < 1000) {
                assert_eq!(kept.contains(1, offset), places.contains(&(1, offset)));
            }
        }
    }
}
