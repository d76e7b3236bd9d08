//! Avro schemas that are numbered here instead of being registered, for commands that change nothing.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::avro::Subjects;
use crate::config::{Converter, RecordConfig};
use crate::model::Fault;

/// The schemas that an offline encoder has needed. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct OfflineSchemas(Arc<Mutex<Vec<Draft>>>);

/// The text can hold a column's default.
#[derive(Clone)]
pub(crate) struct Draft {
    pub subject: String,
    pub text: String,
    pub is_key: bool,
}

impl Draft {
    /// Asks the registry what a pipeline would, but registers nothing. Gives the id that records
    /// would carry, if the subject has it already.
    pub fn rehearse(&self, records: &RecordConfig) -> Result<Option<u32>, Fault> {
        let converter = if self.is_key { &records.key } else { &records.value };
        let Converter::Avro { registry, auto_register, .. } = converter else { return Ok(None) };
        Subjects::new(registry, *auto_register, self.is_key).rehearse(&self.subject, &self.text)
    }
}

impl OfflineSchemas {
    /// Gives the id that records carry, which means nothing to a registry.
    pub(super) fn add(&self, draft: Draft) -> u32 {
        let mut drafts = self.lock();
        drafts.push(draft);
        u32::try_from(drafts.len() - 1).unwrap_or(u32::MAX)
    }

    pub fn get(&self, id: u32) -> Option<Draft> {
        self.lock().get(usize::try_from(id).ok()?).cloned()
    }

    /// Those after the first `known`.
    pub fn after(&self, known: usize) -> Vec<Draft> {
        self.lock().iter().skip(known).cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Draft>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
