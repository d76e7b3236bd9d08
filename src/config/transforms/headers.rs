//! The options of the transforms that write or read headers.

use super::declared::{self, TransferMode};
use super::read_possibly_empty;
use crate::config::schema::{Reader, Setting};

/// `InsertHeader`.
#[derive(Clone, Debug)]
pub(crate) struct FixedHeader {
    pub name: String,
    pub literal: String,
}

impl FixedHeader {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            name: reader.text(declared::INSERTED_HEADER),
            literal: read_possibly_empty(reader, declared::LITERAL).unwrap_or_default(),
        }
    }
}

/// `HeaderFrom` and `HeaderToValue`.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    /// A field and a header.
    pub pairs: Vec<(String, String)>,
    pub removes_source: bool,
}

impl Transfer {
    pub(super) fn read(reader: &mut Reader, [fields, headers, mode]: [&Setting; 3]) -> Self {
        let (field_names, header_names) = (reader.list(fields), reader.list(headers));
        if reader.errors.is_empty() && field_names.len() != header_names.len() {
            reader.reject(headers, "must have as many names as fields has");
        }
        Self {
            pairs: field_names.into_iter().zip(header_names).collect(),
            removes_source: reader.choice::<TransferMode>(mode) == TransferMode::Move,
        }
    }
}

/// `ExtractChangedRecordState`: the names of its two headers.
#[derive(Clone, Debug)]
pub(crate) struct ChangeHeaders {
    pub changed: Option<String>,
    pub unchanged: Option<String>,
}

impl ChangeHeaders {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            changed: reader.optional(declared::CHANGED_HEADER),
            unchanged: reader.optional(declared::UNCHANGED_HEADER),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.changed.iter().chain(&self.unchanged)
    }
}
