//! The events that carry rows.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::cell::Cell;
use super::json;
use crate::model::{ChangedRows, Halt, HaltCode, OldRow, Row, Table, Value};
use crate::source::mysql::conn::{Bitmap, Input, input::malformed};

/// The one bit of an image's `binlog_row_value_options`.
const PARTIAL_JSON: usize = 1;
/// The event types before this, which are MariaDB's, have a shorter header.
const FIRST_WITH_EXTRA_DATA: u8 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::source::mysql) enum RowsKind {
    Write,
    Update,
    Delete,
    /// An update whose new JSON values may be given as edits to the old ones.
    PartialUpdate,
}

impl RowsKind {
    pub fn of(event_type: u8) -> Option<Self> {
        match event_type {
            23 | 30 => Some(Self::Write),
            24 | 31 => Some(Self::Update),
            25 | 32 => Some(Self::Delete),
            39 => Some(Self::PartialUpdate),
            _ => None,
        }
    }

    pub fn has_two_images(self) -> bool {
        matches!(self, Self::Update | Self::PartialUpdate)
    }
}

pub(in crate::source::mysql) struct RowDecoder {
    pub table: Arc<Table>,
    cells: Vec<Cell>,
    /// MariaDB ends a row with a hash for each unique index that is too long to hold its values.
    pub(super) hashes: usize,
    /// The places of the columns with a label whose text is in doubt.
    pub doubtful_columns: Vec<usize>,
}

enum RowError {
    Event,
    Value { column: usize },
    ColumnsMissing,
}

/// What a partial update's new image refers to.
#[derive(Default)]
struct Edits<'a> {
    /// The old image's JSON values, in column order.
    bases: Vec<Option<&'a [u8]>>,
    /// Which of them the new image edits. `None` while the old one is read.
    edited: Option<Bitmap<'a>>,
}

impl RowDecoder {
    pub(super) fn new(table: Table, cells: Vec<Cell>) -> Self {
        Self { table: Arc::new(table), cells, hashes: 0, doubtful_columns: Vec::new() }
    }

    /// Appends all of the event's changes, or none. They share one buffer.
    pub fn rows(
        &self,
        event_type: u8,
        body: &[u8],
        rows: &mut Vec<ChangedRows>,
    ) -> Result<(), Halt> {
        let (kind, mut input) =
            (RowsKind::of(event_type).ok_or_else(|| self.halt(RowError::Event))?, Input(body));
        match self.read_header(event_type, kind, &mut input) {
            Some(true) => {}
            Some(false) => return Err(self.halt(RowError::ColumnsMissing)),
            None => return Err(self.halt(RowError::Event)),
        }
        let mut packed = Vec::with_capacity(2 * body.len() + 8 * self.cells.len());
        let images = self.images(kind, input, &mut packed).map_err(|it| self.halt(it))?;
        // Queues are bounded by what their rows say they take.
        packed.shrink_to_fit();
        let packed = Bytes::from(packed);
        let mut images = images.into_iter().map(|image| Row::from_packed(packed.slice(image)));
        let old = |row| OldRow { row, whole: true };
        while let Some(first) = images.next() {
            rows.extend(match kind {
                RowsKind::Write => Some(ChangedRows::Insert { new: first }),
                RowsKind::Delete => Some(ChangedRows::Delete { old: old(first) }),
                _ => images.next().map(|new| ChangedRows::Update { old: Some(old(first)), new }),
            });
        }
        Ok(())
    }

    /// Gives where each image lies in `out`.
    fn images(
        &self,
        kind: RowsKind,
        mut input: Input<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Vec<Range<usize>>, RowError> {
        let mut images = Vec::new();
        let mut edits = (kind == RowsKind::PartialUpdate).then(Edits::default);
        while !input.is_empty() {
            images.push(self.image(&mut input, edits.as_mut(), out)?);
            if let Some(edits) = &mut edits {
                edits.edited = match input.packed() {
                    Some(0) => Some(Bitmap::default()),
                    Some(PARTIAL_JSON) => {
                        Some(input.bitmap(edits.bases.len()).ok_or(RowError::Event)?)
                    }
                    _ => return Err(RowError::Event),
                };
            }
            if kind.has_two_images() {
                images.push(self.image(&mut input, edits.as_mut(), out)?);
            }
            if let Some(edits) = &mut edits {
                edits.bases.clear();
                edits.edited = None;
            }
        }
        Ok(images)
    }

    /// Says whether the images have every column.
    fn read_header(&self, event_type: u8, kind: RowsKind, input: &mut Input<'_>) -> Option<bool> {
        let _table_and_flags = input.take(8)?;
        if event_type >= FIRST_WITH_EXTRA_DATA {
            let extra_bytes = input.size(2)?.checked_sub(2)?;
            input.take(extra_bytes)?;
        }
        let columns =
            input.packed().filter(|&columns| columns == self.cells.len() + self.hashes)?;
        let mut is_whole = || {
            let present = input.bitmap(columns)?;
            Some((0..columns).all(|column| present.has(column)))
        };
        Some(is_whole()? && (!kind.has_two_images() || is_whole()?))
    }

    #[inline]
    fn image<'a>(
        &self,
        input: &mut Input<'a>,
        mut edits: Option<&mut Edits<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<Range<usize>, RowError> {
        let nulls = input.bitmap(self.cells.len() + self.hashes).ok_or(RowError::Event)?;
        let (start, mut documents) = (out.len(), 0);
        for (column, cell) in self.cells.iter().enumerate() {
            let is_null = nulls.has(column);
            let mut edited = None;
            if let (Some(edits), &Cell::Json { length_bytes }) = (edits.as_deref_mut(), cell) {
                let mut ahead = *input;
                match edits.edited {
                    None => edits.bases.push(ahead.prefixed(length_bytes).filter(|_| !is_null)),
                    Some(bits) if bits.has(documents) => {
                        edited = Some((edits.bases.get(documents).copied().flatten(), length_bytes))
                    }
                    Some(_) => {}
                }
                documents += 1;
            }
            if is_null {
                Value::Null.pack(out);
                continue;
            }
            let packed = Value::pack_written(out, |out| match edited {
                Some((base, bytes)) => json::append_edited(out, base?, input.prefixed(bytes)?),
                None => cell.append(out, input),
            });
            packed.ok_or(RowError::Value { column })?;
        }
        let hashes = (0..self.hashes).filter(|hash| !nulls.has(self.cells.len() + hash)).count();
        input.take(hashes * size_of::<u64>()).ok_or(RowError::Event)?;
        Ok(start..out.len())
    }

    #[cold]
    fn halt(&self, error: RowError) -> Halt {
        let name = &self.table.name;
        match error {
            RowError::Event => malformed(format_args!("rows of {name}")),
            RowError::Value { column } => {
                let column = self.table.columns.get(column).map_or("?", |column| &column.name);
                malformed(format_args!("a value in column {column} of {name}"))
            }
            RowError::ColumnsMissing => Halt::new(
                HaltCode::SourceSettings,
                format!("rows of {name} were logged without all their columns"),
                "keep binlog_row_image=FULL in every session, then start afresh with `rowferry \
                 reset FILE`, as those rows can never be read",
            ),
        }
    }
}
