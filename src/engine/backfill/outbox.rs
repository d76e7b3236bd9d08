//! Keeps an outbox's first load from sending an event that the stream has sent.
//!
//! Withholding the stream's instead would lose every event whose row is deleted before the load
//! sees it. Only a digest of each key is kept, in pages of which a commit writes just the last.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest as _, Sha256};

use crate::model::{DeliveredKeys, Key, TableName};

const DIGESTS_PER_PAGE: usize = 2048;

type Digest = [u8; 16];

#[derive(Default)]
pub(super) struct Delivered {
    tables: BTreeMap<TableName, Keys>,
    /// The pages that are to be deleted.
    obsolete: BTreeSet<(TableName, usize)>,
}

#[derive(Default)]
pub(super) struct Keys {
    all: HashSet<Digest>,
    /// Those of the last page, and any that are to fill further ones.
    tail: Vec<Digest>,
    /// The number of the last page.
    page: usize,
    has_changed: bool,
}

impl Keys {
    pub fn contains(&self, key: &Key) -> bool {
        self.all.contains(&digest(key))
    }
}

impl Delivered {
    pub fn new(pages: Vec<DeliveredKeys>) -> Self {
        let mut delivered = Self::default();
        for DeliveredKeys { table, page, digests } in pages {
            let keys = delivered.tables.entry(table).or_default();
            let bytes = BASE64_STANDARD.decode(digests).unwrap_or_default();
            keys.all.extend(bytes.as_chunks::<16>().0);
            keys.page = keys.page.max(page + 1);
        }
        delivered
    }

    pub fn of(&self, table: &TableName) -> Option<&Keys> {
        self.tables.get(table)
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.tables.keys()
    }

    pub fn add(&mut self, table: &TableName, key: &Key) {
        let (keys, digest) = (self.tables.entry(table.clone()).or_default(), digest(key));
        if keys.all.insert(digest) {
            keys.tail.push(digest);
            keys.has_changed = true;
        }
    }

    pub fn forget(&mut self, table: &TableName) {
        let pages = self.tables.remove(table).into_iter().flat_map(|keys| 0..=keys.page);
        self.obsolete.extend(pages.map(|page| (table.clone(), page)));
    }

    /// The pages to write. Those that are obsolete may go only with a State that has no use for them.
    pub fn take_changes(&mut self, may_delete: bool) -> Vec<DeliveredKeys> {
        let mut changes = Vec::new();
        for (table, keys) in self.tables.iter_mut().filter(|(_, keys)| keys.has_changed) {
            for (page, digests) in (keys.page..).zip(keys.tail.chunks(DIGESTS_PER_PAGE)) {
                self.obsolete.remove(&(table.clone(), page));
                let digests = BASE64_STANDARD.encode(digests.as_flattened());
                changes.push(DeliveredKeys { table: table.clone(), page, digests });
            }
            let full_pages = keys.tail.len() / DIGESTS_PER_PAGE;
            keys.tail.drain(..full_pages * DIGESTS_PER_PAGE);
            (keys.page, keys.has_changed) = (keys.page + full_pages, false);
        }
        if may_delete {
            let delete = |(table, page)| DeliveredKeys { table, page, digests: String::new() };
            changes.extend(mem::take(&mut self.obsolete).into_iter().map(delete));
        }
        changes
    }
}

fn digest(key: &Key) -> Digest {
    let mut digest = Digest::default();
    digest.copy_from_slice(&Sha256::digest(key.packed())[..16]);
    digest
}
