//! Avro schemas that are numbered here instead of being registered, for commands that change nothing.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::runtime::lock;

/// The schemas that an offline encoder has needed. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct OfflineSchemas(Arc<Mutex<Vec<OfflineSchema>>>);

/// The text can hold a column's default.
#[derive(Clone)]
pub(crate) struct OfflineSchema {
    pub subject: String,
    pub text: String,
    pub is_key: bool,
    /// See `RegistryApi::counts_lone_bytes`.
    pub counts_lone_bytes: bool,
}

impl OfflineSchemas {
    /// Gives the id that records carry, which means nothing to a registry. The first is 1.
    pub(crate) fn add(&self, schema: OfflineSchema) -> u32 {
        let mut offline_schemas = self.lock();
        offline_schemas.push(schema);
        u32::try_from(offline_schemas.len()).unwrap_or(u32::MAX)
    }

    pub fn get(&self, id: u32) -> Option<OfflineSchema> {
        self.lock().get(usize::try_from(id.checked_sub(1)?).ok()?).cloned()
    }

    /// Those after the first `known`.
    pub fn after(&self, known: usize) -> Vec<OfflineSchema> {
        self.lock().iter().skip(known).cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<OfflineSchema>> {
        lock(&self.0)
    }
}
