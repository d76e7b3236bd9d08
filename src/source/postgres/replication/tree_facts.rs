//! What a look at all of a table's partitions has found, kept for the next of them.
//!
//! The server announces a partitioned table again ahead of each partition's first change. To walk
//! the tree each time would cost the square of their number. The facts depend only on the
//! partitions' replica identities, and the announcements show those.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::pgoutput::Relation;

/// For a change to a partition that is not announced, as it has no changes.
const AGE_MAX: Duration = Duration::from_secs(300);
/// The same if the facts are that some partition falls short, and that one may have been mended.
const DOUBTFUL_AGE_MAX: Duration = Duration::from_secs(1);

/// `pg_class.relreplident`, and the columns of its index.
type Identity = (u8, Vec<String>);

pub(super) struct Facts {
    pub common_key: Option<Vec<String>>,
    pub logs_whole_rows: Option<bool>,
    since: Instant,
    /// Those of the partitions that have been announced since.
    identities: HashSet<Identity>,
}

#[derive(Default)]
pub(super) struct TreeFacts {
    by_root: HashMap<u32, Facts>,
    identities: HashMap<u32, Identity>,
    /// A partition's announcement directly follows its root's.
    pub last_announced: u32,
}

impl TreeFacts {
    pub fn announced(&mut self, relation: &Relation) {
        let columns = relation.columns.iter().filter(|it| it.in_identity);
        let identity = (relation.identity, columns.map(|it| it.name.clone()).collect());
        let earlier = self.identities.insert(relation.id, identity.clone());
        if earlier.is_some_and(|earlier| earlier != identity) {
            self.by_root.clear();
        }
        let root = std::mem::replace(&mut self.last_announced, relation.id);
        let Some(facts) = self.by_root.get_mut(&root) else { return };
        if facts.identities.insert(identity) {
            (facts.common_key, facts.logs_whole_rows) = (None, None);
        }
    }

    /// What is `None` has to be looked up.
    pub fn of(&mut self, root: u32) -> &mut Facts {
        let last =
            self.identities.get(&self.last_announced).filter(|_| self.last_announced != root);
        let logs_only_key =
            last.is_some_and(|(kind, columns)| *kind != b'f' && !columns.is_empty());
        let is_expired = |facts: &Facts| {
            let is_doubtful = facts.common_key.as_ref().is_some_and(Vec::is_empty)
                || (facts.logs_whole_rows == Some(false) && !logs_only_key);
            facts.since.elapsed() >= if is_doubtful { DOUBTFUL_AGE_MAX } else { AGE_MAX }
        };
        if self.by_root.get(&root).is_some_and(is_expired) {
            self.by_root.remove(&root);
        }
        self.by_root.entry(root).or_insert_with(|| Facts {
            common_key: None,
            logs_whole_rows: None,
            since: Instant::now(),
            identities: HashSet::new(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TableName;

    #[test]
    fn facts_last_until_a_partition_shows_another_identity() {
        let mut trees = TreeFacts::default();
        let mut is_looked_up = |partition, identity| {
            for (id, identity) in [(1, b'f'), (partition, identity)] {
                let (name, columns) = (TableName::new("s", "t"), Vec::new());
                trees.announced(&Relation { id, name, identity, columns, arrival: 0 });
            }
            trees.of(1).logs_whole_rows.replace(true).is_none()
        };
        let announced = [(2, b'f'), (3, b'f'), (4, b'f'), (5, b'd'), (6, b'd'), (6, b'f')];
        let looks = announced.map(|(partition, identity)| is_looked_up(partition, identity));
        assert_eq!(looks, [true, true, false, true, false, true]);
    }

    #[test]
    fn a_partition_that_fell_short_is_soon_looked_for_again() {
        for (logs_whole_rows, is_kept) in [(true, true), (false, false)] {
            let mut trees = TreeFacts::default();
            let facts = trees.of(1);
            facts.logs_whole_rows = Some(logs_whole_rows);
            facts.since -= DOUBTFUL_AGE_MAX;
            assert_eq!(trees.of(1).logs_whole_rows.is_some(), is_kept);
        }
    }
}
