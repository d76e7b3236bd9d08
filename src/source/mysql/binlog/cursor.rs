//! Where in the binlog a stream of events is.

use super::events::{Event, kind};
use crate::source::mysql::position::{Coordinates, Start};

/// After the last event. An event has only 32 bits of its offset, and a file can outgrow those.
#[derive(Default)]
pub(crate) struct Cursor(pub Coordinates);

impl Cursor {
    /// `None` if the event is malformed.
    #[inline]
    pub fn advance(&mut self, event: &Event<'_>) -> Option<()> {
        let at = &mut self.0;
        match event.kind {
            kind::ROTATE => *at = event.next_place()?,
            // These come again, or between events, and so may lie behind.
            kind::HEARTBEAT if event.body != at.file.as_bytes() => {}
            kind::HEARTBEAT | kind::FORMAT => at.offset = at.offset.max(event.end.into()),
            _ if event.end == 0 => {}
            _ => at.offset += u64::from(event.end.wrapping_sub(at.offset as u32)),
        }
        Some(())
    }

    /// For the last event, which begins a transaction.
    pub fn start(&self, event: &Event<'_>) -> Option<Start> {
        let offset = self.0.offset.checked_sub(event.end.wrapping_sub(event.offset).into())?;
        Some(Start { at: Coordinates::new(self.0.file.clone(), offset), ..event.start()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_go_on_past_four_gigabytes_and_start_again_in_the_next_file() {
        let mut cursor = Cursor(Coordinates::new("b.000001", 4_000_000_000));
        let mut after = |kind, end, body| {
            cursor.advance(&Event { kind, end, body, ..Event::default() }).unwrap();
            cursor.0.to_string()
        };
        assert_eq!(after(kind::COMMIT, 704, b""), "b.000001:4294968000");
        assert_eq!(after(kind::TABLE_MAP, 0, b""), "b.000001:4294968000");
        assert_eq!(after(kind::HEARTBEAT, 704, b"b.000001"), "b.000001:4294968000");
        assert_eq!(after(kind::ROTATE, 750, b"\x04\0\0\0\0\0\0\0b.000002"), "b.000002:4");
        assert_eq!(after(kind::HEARTBEAT, 750, b"b.000001"), "b.000002:4");
        assert_eq!(after(kind::HEARTBEAT, 90, b"b.000002"), "b.000002:90");
    }
}
