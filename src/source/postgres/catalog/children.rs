//! What discovery and the stream tell each other of the children of `INHERITS` trees.
//!
//! The catalog alone is not enough, in two ways.
//!
//! - A child may be gone from it while the stream still has its changes. So its root is remembered,
//!   and stored, until the slot has passed its departure.
//! - A new child is published only once it is found. Its earlier inserts may have been streamed, and
//!   if not, it is read. Its earlier updates and deletes show in the server's count of them, which is
//!   then above the stream's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::inventory::{Entry, Membership};
use crate::model::{Partition, Position, Probe, State, TableName, TransactionId};
use crate::runtime::lock;

/// The longest that the server's counts are behind.
const COUNT_DELAY_MAX: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Children {
    /// Rises whenever a table's root, or that root's name or key, has changed.
    generation: AtomicU64,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    known: BTreeMap<u32, Known>,
    /// The updates and deletes that the stream has carried of each child.
    streamed: HashMap<u32, Arc<AtomicU64>>,
    /// The tables that the stream has taken for no one's children.
    bypassed: HashSet<u32>,
    /// The stream has looked out for the inserts of each child with a higher id. `None` until the
    /// connector has discovered anything.
    watched_above: Option<u32>,
}

#[derive(Default)]
struct Known {
    root: u32,
    root_name: Option<TableName>,
    root_key: Vec<String>,
    is_chunk: bool,
    /// Set once it is no child: the end of the log when that was seen.
    left_by: Option<Position>,
    /// Set while it is new.
    watch: Option<Watch>,
    missed_writes: u64,
}

#[derive(Default)]
struct Watch {
    has_all_inserts: bool,
    /// The transactions below this were open when it was published.
    open_below: Option<TransactionId>,
    /// Set once those have ended.
    until: Option<Instant>,
    /// The server's count, with a position before which those writes have all committed.
    counted: Option<(u64, Position)>,
}

/// One discovery's view of a child.
pub(crate) struct Sighting<'a> {
    pub child: &'a Entry,
    pub root: &'a Entry,
    pub membership: Membership,
}

/// Where the server and the stream stand at a discovery.
pub(crate) struct Progress<'a> {
    pub probe: &'a Probe,
    /// The stream has delivered all before this.
    pub confirmed: Position,
    /// Whether the stream has the inserts of all tables.
    pub catches_all: bool,
}

impl Children {
    /// Takes up what an earlier run knew. `is_continuous` says that it streamed as this one will.
    pub fn recall(&self, state: &State, is_continuous: bool) {
        let shared = &mut *lock(&self.shared);
        shared.watched_above = Some(if is_continuous { state.newest_table } else { u32::MAX });
        for (name, lineage) in
            state.tables.iter().filter_map(|(name, it)| Some((name, it.lineage.as_ref()?)))
        {
            let of_root =
                || Known { root: lineage.table, root_name: Some(name.clone()), ..Known::default() };
            shared.known.extend(lineage.departed.iter().map(|&id| (id, of_root())));
            for child in lineage.partitions.iter().filter(|it| it.membership.is_some()) {
                let watch = child.is_new.then(Watch::default);
                let missed_writes = child.unpublished_writes;
                shared.known.insert(child.id, Known { watch, missed_writes, ..of_root() });
            }
        }
    }

    /// Whether [`observe`](Self::observe) could make use of the slot's position.
    pub fn awaits_stream(&self) -> bool {
        lock(&self.shared).known.values().any(|it| it.watch.is_some() || it.left_by.is_some())
    }

    /// Takes in all the present children, and gives each one's part of its root's lineage.
    pub fn observe(&self, sightings: &[Sighting], progress: &Progress) -> HashMap<u32, Partition> {
        let shared = &mut *lock(&self.shared);
        let (mut partitions, mut has_changed) = (HashMap::new(), false);
        for sighting @ Sighting { child, root, .. } in sightings {
            let is_same = |it: &Known| it.root == root.id && it.left_by.is_none();
            let is_new = !shared.known.get(&child.id).is_some_and(is_same);
            if is_new {
                let watch = shared.watched_above.map(|watched_above| Watch {
                    has_all_inserts: child.id > watched_above
                        && child.is_born_a_child
                        && !shared.bypassed.contains(&child.id)
                        && (progress.catches_all || sighting.membership.is_since_creation),
                    ..Watch::default()
                });
                shared.known.insert(child.id, Known { watch, ..Known::default() });
            }
            let streamed =
                shared.streamed.get(&child.id).map_or(0, |it| it.load(Ordering::Relaxed));
            let known = shared.known.entry(child.id).or_default();
            has_changed |=
                known.root_name.as_ref() != Some(&root.name) || known.root_key != root.key;
            (known.root, known.root_name) = (root.id, Some(root.name.clone()));
            (known.root_key, known.is_chunk) = (root.key.clone(), child.is_chunk);
            if !is_new {
                known.count(sighting, streamed, progress);
            }
            partitions.insert(child.id, known.to_partition(sighting));
            // Told at the next discovery, as nothing is compared with a new root's first.
            if is_new && known.watch.is_some() && sighting.is_late() {
                known.missed_writes = child.writes.saturating_sub(streamed);
            }
        }
        shared.known.retain(|id, known| {
            if partitions.contains_key(id) {
                return true;
            }
            has_changed |= known.left_by.is_none();
            let is_needed = progress.confirmed < *known.left_by.get_or_insert(progress.probe.head);
            if !is_needed {
                shared.streamed.remove(id);
            }
            is_needed
        });
        shared.watched_above = Some(0);
        self.generation.fetch_add(has_changed.into(), Ordering::Relaxed);
        partitions
    }

    /// By root: the former children whose changes the stream may yet carry.
    pub fn departed(&self) -> HashMap<u32, Vec<u32>> {
        let mut departed = HashMap::<_, Vec<_>>::new();
        for (&id, known) in lock(&self.shared).known.iter().filter(|it| it.1.left_by.is_some()) {
            departed.entry(known.root).or_default().push(id);
        }
        departed
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    /// The root that the table was last seen under.
    pub fn last_root(&self, id: u32) -> Option<(u32, TableName)> {
        lock(&self.shared).known.get(&id).and_then(|it| Some((it.root, it.root_name.clone()?)))
    }

    /// Whether the table can be truncated without its children. A hypertable cannot.
    pub fn can_be_truncated_alone(&self, root: u32) -> bool {
        let is_child = |it: &Known| it.root == root && !it.is_chunk && it.left_by.is_none();
        lock(&self.shared).known.values().any(is_child)
    }

    /// Where the stream counts the child's updates and deletes.
    pub fn streamed_writes(&self, id: u32) -> Arc<AtomicU64> {
        lock(&self.shared).streamed.entry(id).or_default().clone()
    }

    pub fn note_bypassed(&self, id: u32) {
        lock(&self.shared).bypassed.insert(id);
    }
}

impl Sighting<'_> {
    /// Whether its updates and deletes are published, but have not always been.
    fn is_late(&self) -> bool {
        self.membership.publishes_all && !self.membership.is_since_creation
    }
}

impl Known {
    fn count(&mut self, sighting: &Sighting, streamed: u64, progress: &Progress) {
        let (Some(watch), Probe { snapshot, head }) = (&mut self.watch, progress.probe) else {
            return;
        };
        // A transaction's writes are counted when it ends.
        let open_below = *watch.open_below.get_or_insert(snapshot.upper);
        if watch.until.is_none() && snapshot.running.iter().all(|&id| id >= open_below) {
            watch.until = Some(Instant::now() + COUNT_DELAY_MAX);
        }
        if watch.counted.is_some_and(|(_, by)| progress.confirmed < by) {
            return;
        }
        let counted = watch.counted.replace((sighting.child.writes, *head));
        let Some((counted, _)) = counted else { return };
        let is_over = watch.until.is_some_and(|until| until < Instant::now());
        // Writes that go on hide missed ones from the counts. With a key, a comparison can tell.
        let is_hidden = is_over && streamed > counted && !sighting.root.key.is_empty();
        if sighting.is_late() && self.missed_writes == 0 && (counted > streamed || is_hidden) {
            self.missed_writes = counted.abs_diff(streamed);
        }
        self.watch.take_if(|_| is_over);
    }

    fn to_partition(&self, Sighting { child, membership, .. }: &Sighting) -> Partition {
        // The stream tells of its truncates, and compression gives a chunk a new file but no new rows.
        let is_file_irrelevant =
            membership.publishes_truncates && (membership.is_listed || child.is_chunk);
        Partition {
            id: child.id,
            file: if is_file_irrelevant { 0 } else { child.file },
            attachment: child.attached_by,
            membership: Some(membership.id + u64::from(membership.publishes_inserts)),
            unpublished_writes: if membership.publishes_all {
                self.missed_writes
            } else {
                child.writes
            },
            is_new: self.watch.is_some(),
            has_all_inserts: self.watch.as_ref().is_some_and(|it| it.has_all_inserts),
        }
    }
}
