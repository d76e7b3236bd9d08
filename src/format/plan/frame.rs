//! The event that a program reads while it writes one record, with a cursor into each row.

use std::time::Duration;

use crate::format::Dialect;
use crate::format::debezium::event_metadata::EventMetadata;
use crate::model::{Event, OldRow, Row, Value, Values};
use crate::transform::Image;

pub(crate) struct Frame<'a> {
    pub event: &'a Event<'a>,
    pub metadata: EventMetadata<'a>,
    /// Only words the halt for a value that cannot be converted.
    pub dialect: &'a dyn Dialect,
    before: Option<Cursor<'a>>,
    after: Option<Cursor<'a>>,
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
        now: Duration,
    ) -> Self {
        let before = old.map(|old| Cursor::new(&old.row, old.whole));
        let after = new.map(|new| Cursor::new(new, true));
        Self { event, metadata: EventMetadata::of(event, now), dialect, before, after }
    }

    #[inline]
    pub fn row(&mut self, image: Image) -> Option<&mut Cursor<'a>> {
        match image {
            Image::Before => self.before.as_mut(),
            Image::After => self.after.as_mut(),
        }
    }
}
