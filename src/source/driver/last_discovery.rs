//! Spares the listing of every table for as long as the catalog has not changed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::model::{Blocker, Discovery, TableName};

/// In case a change leaves the fingerprint alone.
const AGE_MAX: Duration = Duration::from_secs(300);

/// A discovery that had nothing left to do, so that another would find the same.
pub(crate) struct LastDiscovery {
    /// Of all that a discovery reads. It was taken before this one began.
    fingerprint: String,
    uncaptured: BTreeMap<TableName, Blocker>,
    at: Instant,
}

impl LastDiscovery {
    pub fn new(fingerprint: String, discovery: &Discovery) -> Self {
        Self { fingerprint, uncaptured: discovery.uncaptured.clone(), at: Instant::now() }
    }

    /// Its uncaptured tables, if it still holds.
    pub fn recall(&self, fingerprint: &str) -> Option<BTreeMap<TableName, Blocker>> {
        let holds = self.fingerprint == fingerprint && self.at.elapsed() < AGE_MAX;
        holds.then(|| self.uncaptured.clone())
    }
}
