//! What a look at all of a table's partitions has found, kept for the next of them.
//!
//! The server announces a partitioned table again ahead of each partition's first change. To walk
//! the tree each time would cost the square of their number. The facts depend only on the
//! partitions' replica identities, and the announcements show those.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::pgoutput::Relation;

/// For a change to a partition that is not announced, as it has no changes.
const AGE_MAX: Duration = Duration::from_secs(1);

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
    last_announced: u32,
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
        self.by_root.retain(|_, facts| facts.since.elapsed() < AGE_MAX);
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
            // Time does not pass.
            trees.by_root.values_mut().for_each(|it| it.since = Instant::now() + 60 * AGE_MAX);
            trees.of(1).logs_whole_rows.replace(true).is_none()
        };
        let announced = [(2, b'f'), (3, b'f'), (4, b'f'), (5, b'd'), (6, b'd'), (6, b'f')];
        let looks = announced.map(|(partition, identity)| is_looked_up(partition, identity));
        assert_eq!(looks, [true, true, false, true, false, true]);
    }
}
