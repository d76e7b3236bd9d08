//! Reads the binlog beside the stream, as far as its present end, and decodes no row.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::cursor::Cursor;
use super::dump::{Dump, Reach};
use super::events::{Event, kind};
use crate::model::Fault;
use crate::source::driver::blocking::Waiter;
use crate::source::mysql::conn::Target;
use crate::source::mysql::position::{Coordinates, Origin, Start};

/// Gives `visit` each event, with its transaction's start and its own end.
pub(crate) fn scan(
    (target, waiter): (&Arc<Target>, &Waiter<Fault>),
    origin: &Origin,
    mut visit: impl FnMut(&Event<'_>, &Start, &Coordinates) -> Result<ControlFlow<()>, Fault>,
) -> Result<(), Fault> {
    let mut dump = waiter.wait(Dump::start(target, origin, Reach::PresentEnd))?;
    let (mut cursor, mut start, mut flow) =
        (Cursor::default(), Start::default(), ControlFlow::Continue(()));
    while flow.is_continue() {
        let file = cursor.0.file.clone();
        let has_more = dump.read(&file, &mut |event| {
            cursor.advance(event).ok_or_else(|| target.malformed())?;
            if kind::STARTS.contains(&event.kind) {
                start = cursor.start(event).ok_or_else(|| target.malformed())?;
            }
            if flow.is_continue() {
                flow = visit(event, &start, &cursor.0)?;
            }
            Ok(())
        })?;
        if !has_more {
            break;
        }
        waiter.stop.sleep(Duration::ZERO)?;
    }
    Ok(())
}
