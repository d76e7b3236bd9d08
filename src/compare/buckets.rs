//! Folds any number of entries by key, in bounded memory.
//!
//! Entries go to buckets by the hash of their key, and full blocks of a bucket to a temporary file.
//! A bucket whose keys do not fit in memory is divided again, under another hash. The file has no
//! name, so no one else can open it and no crash can leave it.

use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::FileExt;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use crate::model::{Fault, Halt, HaltCode};

/// So many that one bucket's keys mostly fit in the processor's cache.
const BUCKETS: usize = 1024;
const BLOCK_BYTES: usize = 16 << 10;
const FOLD_BYTES_MAX: usize = 64 << 20;
/// What the map and the allocator take for each key.
const KEY_OVERHEAD_BYTES: usize = 64;

/// What is known of one key.
pub(crate) trait Folded: Default {
    fn heap_bytes(&self) -> usize;

    /// Makes it the default again, but keeps its buffers for the next key.
    fn clear(&mut self);
}

/// One bucket's keys. Their buffers serve the next bucket, as allocating would be most of the work.
#[derive(Default)]
struct Keys<F> {
    hasher: RandomState,
    places: HashTable<usize>,
    states: Vec<(Vec<u8>, F)>,
    /// Of the spare states too.
    size_bytes: usize,
}

impl<F: Folded> Keys<F> {
    #[inline]
    fn update(&mut self, key: &[u8], change: impl FnOnce(&mut F)) {
        let Self { hasher, places, states, size_bytes } = self;
        let (hash, next) = (hasher.hash_one(key), places.len());
        let place = places.find(hash, |&place| states[place].0 == key).copied();
        if place.is_none() && next == states.len() {
            states.push(Default::default());
            *size_bytes += 2 * size_of::<F>() + KEY_OVERHEAD_BYTES;
        }
        let (own_key, state) = &mut states[place.unwrap_or(next)];
        *size_bytes -= own_key.capacity() + state.heap_bytes();
        if place.is_none() {
            key.clone_into(own_key);
            state.clear();
        }
        change(state);
        *size_bytes += own_key.capacity() + state.heap_bytes();
        if place.is_none() {
            places.insert_unique(hash, next, |&place| hasher.hash_one(states[place].0.as_slice()));
        }
    }
}

pub(crate) struct Buckets {
    hasher: RandomState,
    buckets: Vec<Bucket>,
    file: Option<File>,
    file_bytes: u64,
    fold_bytes_max: usize,
    later: Option<Box<Buckets>>,
}

#[derive(Default)]
struct Bucket {
    /// Where each block starts in the file, and its length.
    blocks: Vec<(u64, usize)>,
    last: Vec<u8>,
}

impl Buckets {
    pub fn new() -> Self {
        Self::with_limit(FOLD_BYTES_MAX)
    }

    fn with_limit(fold_bytes_max: usize) -> Self {
        let buckets = (0..BUCKETS).map(|_| Bucket::default()).collect();
        Self {
            hasher: RandomState::default(),
            buckets,
            file: None,
            file_bytes: 0,
            fold_bytes_max,
            later: None,
        }
    }

    /// Empty ones, for another thread to fill.
    pub fn sibling(&self) -> Self {
        Self { hasher: self.hasher.clone(), ..Self::with_limit(self.fold_bytes_max) }
    }

    /// The entries of this [`sibling`](Self::sibling) count as pushed after all of ours.
    pub fn followed_by(self, later: Self) -> Self {
        Self { later: Some(Box::new(later)), ..self }
    }

    pub fn push(&mut self, key: &[u8], entry: &[u8]) -> Result<(), Halt> {
        let bucket = &mut self.buckets[self.hasher.hash_one(key) as usize % BUCKETS];
        let size_bytes = 2 * size_of::<u32>() + key.len() + entry.len();
        if bucket.last.len() + size_bytes > BLOCK_BYTES && !bucket.last.is_empty() {
            bucket.spill(&mut self.file, &mut self.file_bytes).map_err(disk_fault)?;
        }
        for part in [key, entry] {
            let length =
                u32::try_from(part.len()).map_err(|_| Halt::internal("a row is over 4 GiB"))?;
            bucket.last.extend_from_slice(&length.to_ne_bytes());
            bucket.last.extend_from_slice(part);
        }
        if bucket.last.len() > BLOCK_BYTES {
            bucket.spill(&mut self.file, &mut self.file_bytes).map_err(disk_fault)?;
        }
        Ok(())
    }

    /// Gives `add` each key's entries in the order in which they were pushed, and then `finish` the
    /// key. `add` may be given them more than once, each time starting from the default.
    pub fn fold<F: Folded>(
        &self,
        add: &impl Fn(&[u8], &mut F, &[u8]),
        finish: &mut impl FnMut(&[u8], &F) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut keys = Keys::<F>::default();
        for bucket in 0..BUCKETS {
            keys.places.clear();
            if keys.size_bytes > self.fold_bytes_max / 2 {
                keys = Keys::default();
            }
            let fits = self.visit(bucket, &mut |key, entry| {
                keys.update(key, |state| add(key, state, entry));
                Ok(keys.size_bytes <= self.fold_bytes_max || keys.places.len() == 1)
            })?;
            if fits {
                let mut states = keys.states[..keys.places.len()].iter();
                states.try_for_each(|(key, state)| finish(key, state))?;
            } else {
                keys = Keys::default();
                let mut parts = Self::with_limit(self.fold_bytes_max);
                self.visit(bucket, &mut |key, entry| parts.push(key, entry).map(|()| true))?;
                parts.fold(add, finish)?;
            }
        }
        Ok(())
    }

    /// Says whether `visit` went on to the end.
    fn visit(
        &self,
        index: usize,
        visit: &mut impl FnMut(&[u8], &[u8]) -> Result<bool, Halt>,
    ) -> Result<bool, Halt> {
        let bucket = &self.buckets[index];
        let mut visit_block = |mut block: &[u8]| -> Result<bool, Halt> {
            while let Some((key, entry)) = next_part(&mut block).zip(next_part(&mut block)) {
                if !visit(key, entry)? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let mut block = Vec::new();
        for (&(start, length), file) in bucket.blocks.iter().zip(self.file.iter().cycle()) {
            block.resize(length, 0);
            file.read_exact_at(&mut block, start).map_err(disk_fault)?;
            if !visit_block(&block)? {
                return Ok(false);
            }
        }
        Ok(visit_block(&bucket.last)?
            && self.later.as_ref().map_or(Ok(true), |it| it.visit(index, visit))?)
    }
}

impl Bucket {
    fn spill(&mut self, file: &mut Option<File>, file_bytes: &mut u64) -> io::Result<()> {
        let file = match file {
            Some(file) => file,
            None => file.insert(tempfile::tempfile()?),
        };
        file.write_all_at(&self.last, *file_bytes)?;
        self.blocks.push((*file_bytes, self.last.len()));
        *file_bytes += self.last.len() as u64;
        self.last.clear();
        self.last.shrink_to(BLOCK_BYTES);
        Ok(())
    }
}

fn next_part<'a>(block: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_ne_bytes(block.split_off(..size_of::<u32>())?.try_into().ok()?);
    block.split_off(..length as usize)
}

/// Takes a number's bytes off the front of an entry that this process wrote.
pub(crate) fn take<const N: usize>(entry: &mut &[u8]) -> [u8; N] {
    entry.split_off(..N).and_then(|bytes| bytes.try_into().ok()).unwrap_or([0; N])
}

fn disk_fault(error: io::Error) -> Halt {
    Halt::new(
        HaltCode::Disk,
        format!("a temporary file in {} failed: {error}", std::env::temp_dir().display()),
        "free some space there, or set TMPDIR to another directory",
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    impl Folded for Vec<u8> {
        fn heap_bytes(&self) -> usize {
            self.capacity()
        }

        fn clear(&mut self) {
            Vec::clear(self);
        }
    }

    #[test]
    fn each_key_gets_its_entries_once_and_in_order_however_little_memory_there_is() {
        for limit in [1, 2000, FOLD_BYTES_MAX] {
            let mut random = fastrand::Rng::with_seed(1);
            let (mut buckets, mut expected) = (Buckets::with_limit(limit), BTreeMap::new());
            let mut later = buckets.sibling();
            for index in 0..4000 {
                let key = vec![random.u8(..); random.usize(..4)];
                let length =
                    if index % 50 == 0 { random.usize(..2 * BLOCK_BYTES) } else { index % 3 };
                let entry = vec![random.u8(..); length];
                if index < 3000 { &mut buckets } else { &mut later }.push(&key, &entry).unwrap();
                expected.entry(key).or_insert_with(Vec::new).extend(entry);
            }
            assert!(buckets.file.is_some());
            let mut finish = |key: &[u8], all: &Vec<u8>| {
                assert!(expected.remove(key).as_ref() == Some(all));
                Ok(())
            };
            buckets
                .followed_by(later)
                .fold(&|_, all: &mut Vec<u8>, entry| all.extend(entry), &mut finish)
                .unwrap();
            assert!(expected.is_empty());
        }
    }
}
