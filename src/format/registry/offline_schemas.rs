//! Avro schemas that are numbered here instead of being registered, for commands that change nothing.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::config::{Converter, RecordConfig};
use crate::format::codec::avro::Subjects;
use crate::model::Fault;

/// The schemas that an offline encoder has needed. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct OfflineSchemas(Arc<Mutex<Vec<OfflineSchema>>>);

/// The text can hold a column's default.
#[derive(Clone)]
pub(crate) struct OfflineSchema {
    pub subject: String,
    pub text: String,
    pub is_key: bool,
}

impl OfflineSchema {
    /// Asks the registry what a pipeline would, but registers nothing. Gives the id that records
    /// would carry, if the subject has it already.
    pub fn dry_run(&self, records: &RecordConfig) -> Result<Option<u32>, Fault> {
        let converter = if self.is_key { &records.key } else { &records.value };
        let Converter::Avro { registry, auto_register, .. } = converter else { return Ok(None) };
        Subjects::new(registry, *auto_register, self.is_key).dry_run(&self.subject, &self.text)
    }
}

impl OfflineSchemas {
    /// Gives the id that records carry, which means nothing to a registry.
    pub(crate) fn add(&self, draft: OfflineSchema) -> u32 {
        let mut offline_schemas = self.lock();
        offline_schemas.push(draft);
        u32::try_from(offline_schemas.len() - 1).unwrap_or(u32::MAX)
    }

    pub fn get(&self, id: u32) -> Option<OfflineSchema> {
        self.lock().get(usize::try_from(id).ok()?).cloned()
    }

    /// Those after the first `known`.
    pub fn after(&self, known: usize) -> Vec<OfflineSchema> {
        self.lock().iter().skip(known).cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<OfflineSchema>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
