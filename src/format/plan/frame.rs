//! The event that a program reads while it writes one record, with a cursor into each row.

use crate::format::Dialect;
use crate::format::debezium::event_metadata::EventMetadata;
use crate::format::types::Scratch;
use crate::model::{Event, OldRow, Row, Value, Values};
use crate::runtime::since_epoch;
use crate::transform::Image;

pub(crate) struct Frame<'a> {
    pub event: &'a Event<'a>,
    pub metadata: EventMetadata<'a>,
    /// Used only for the message of a value that cannot be converted.
    pub dialect: &'a dyn Dialect,
    pub workspace: &'a mut Workspace,
    before: Option<Cursor<'a>>,
    after: Option<Cursor<'a>>,
}

/// Kept from one run to the next, so that none allocates.
#[derive(Default)]
pub(crate) struct Workspace {
    pub scratch: Scratch,
    /// Whether the event is sent to mend its topic.
    pub is_healing: bool,
    /// For the inputs of functions: one for each that is nested in another.
    pub(super) operands: Vec<Vec<u8>>,
}

impl Workspace {
    pub fn largest_bytes(&self) -> usize {
        self.operands.iter().chain([&self.scratch.value]).map(Vec::capacity).fold(0, usize::max)
    }
}

/// Finds a row's values, in one pass if they are asked for in order.
pub(crate) struct Cursor<'a> {
    row: &'a Row,
    /// False if only the replica identity's columns are known.
    pub whole: bool,
    rest: Values<'a>,
    next: usize,
}

impl<'a> Cursor<'a> {
    fn new(row: &'a Row, whole: bool) -> Self {
        Self { row, whole, rest: row.values(), next: 0 }
    }

    /// `None` if the row has too few values.
    #[inline]
    pub fn value(&mut self, index: usize) -> Option<Value<'a>> {
        if index != self.next {
            self.seek(index);
        }
        self.next = index + 1;
        self.rest.next()
    }

    /// Leaves the value to be read next.
    pub fn is_unchanged(&mut self, index: usize) -> bool {
        self.seek(index);
        matches!(self.rest.clone().next(), Some(Value::Unchanged))
    }

    fn seek(&mut self, index: usize) {
        if index < self.next {
            (self.rest, self.next) = (self.row.values(), 0);
        }
        for _ in self.next..index {
            self.rest.next();
        }
        self.next = index;
    }
}

impl<'a> Frame<'a> {
    pub fn new(
        event: &'a Event<'a>,
        old: Option<&'a OldRow>,
        new: Option<&'a Row>,
        dialect: &'a dyn Dialect,
        workspace: &'a mut Workspace,
    ) -> Self {
        let before = old.map(|old| Cursor::new(&old.row, old.whole));
        let after = new.map(|new| Cursor::new(new, true));
        let metadata = EventMetadata::of(event, since_epoch());
        Self { event, metadata, dialect, workspace, before, after }
    }

    #[inline]
    pub fn row(&mut self, image: Image) -> Option<&mut Cursor<'a>> {
        match image {
            Image::Before => self.before.as_mut(),
            Image::After => self.after.as_mut(),
        }
    }
}
