//! What a record's value says happened to a row, with or without an envelope around it.

use std::ops::ControlFlow;

use crate::format::{Datum, DecodeError, Decoder};

/// The fields that `ExtractNewRecordState` adds, under its default prefix.
pub(crate) const DELETED_FIELD: &[u8] = b"__deleted";
const OPERATION_FIELD: &[u8] = b"__op";

#[derive(Default)]
pub(crate) struct Change<'a> {
    pub operation: Option<Datum<'a>>,
    pub before: Option<Datum<'a>>,
    /// `None` if the row is gone.
    pub after: Option<Datum<'a>>,
    pub source: Option<Datum<'a>>,
}

impl<'a> Change<'a> {
    /// A value that is no envelope is the row itself.
    pub fn read(decoder: &Decoder, value: Option<Datum<'a>>) -> Result<Self, DecodeError> {
        let mut change = Self::default();
        let Some(value) = value else { return Ok(change) };
        let (mut is_deleted, mut added_operation) = (false, None);
        decoder.fields(value, |name, field| {
            match name {
                b"op" => change.operation = field,
                b"before" => change.before = field,
                b"after" => change.after = field,
                b"source" => change.source = field,
                DELETED_FIELD => is_deleted = field.is_some_and(|field| field.is("true")),
                OPERATION_FIELD => added_operation = field,
                _ => {}
            }
            ControlFlow::Continue(())
        })?;
        let is_struct = |datum| decoder.fields(datum, |_, _| ControlFlow::Break(())).is_ok();
        let mut parts = [change.after, change.before, change.source].into_iter().flatten();
        if change.operation.is_some() && parts.any(is_struct) {
            return Ok(change);
        }
        let (before, after) = if is_deleted { (Some(value), None) } else { (None, Some(value)) };
        Ok(Self { operation: added_operation, before, after, source: None })
    }

    pub fn is(&self, operation: &str) -> bool {
        self.operation.is_some_and(|own| own.is(operation))
    }
}
