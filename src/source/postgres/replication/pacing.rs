//! Decides how long to leave the replication socket unread while there is a backlog.
//!
//! The server writes each row by itself. While we keep up, each write becomes a packet, which costs
//! the server more than decoding the row does. While we do not read, its kernel gathers the writes
//! into large packets, and it sends up to twice as many rows in the same time.

use std::mem::take;
use std::time::Duration;

/// A transaction that is sent this long after its commit is part of a backlog.
const BACKLOG_AGE: Duration = Duration::from_millis(20);
/// A pause adds no more than this share to the delay that a transaction already has.
const AGE_SHARE: u32 = 20;
/// Under 20 ms, BBR widens its window until each write is a packet again. At 40 ms a fast server
/// fills its send buffer, and waits for a quarter of the time.
const PAUSE_MAX: Duration = Duration::from_millis(25);
/// About the most that a server sends. With a pause no longer than the socket's buffer takes to
/// fill at this rate, a small buffer never limits the stream.
const FRAMES_PER_MILLI: usize = 450;
/// More than this would not fit the stream's queue, which would then be idle and full by turns.
const BATCH_BYTES_MAX: usize = 3 << 20;

#[derive(Default)]
pub(crate) struct Pacing {
    /// How long after its commit the latest transaction was sent.
    age: Duration,
    /// These two count from the last time that the socket was emptied.
    frames: usize,
    bytes: usize,
}

impl Pacing {
    pub fn saw_frame(&mut self, bytes: usize) {
        self.frames += 1;
        self.bytes += bytes;
    }

    pub fn saw_transaction(&mut self, age_micros: i64) {
        self.age = Duration::from_micros(age_micros.try_into().unwrap_or_default());
    }

    /// Its transaction has not committed, so no one waits for it.
    pub fn saw_streamed_block(&mut self) {
        self.age = Duration::MAX;
    }

    /// The server sends one when it has nothing else to send.
    pub fn saw_keepalive(&mut self) {
        self.age = Duration::ZERO;
    }

    /// The pause after a read that has emptied the socket.
    pub fn pause(&mut self, buffer_bytes: impl FnOnce() -> usize) -> Option<Duration> {
        let (frames, bytes) = (take(&mut self.frames), take(&mut self.bytes));
        (self.age > BACKLOG_AGE).then(|| {
            let bytes_per_milli = (bytes / frames.max(1)).max(1) * FRAMES_PER_MILLI;
            let batch_bytes = buffer_bytes().min(BATCH_BYTES_MAX);
            let filling = Duration::from_millis((batch_bytes / bytes_per_milli).max(1) as u64);
            (self.age / AGE_SHARE).min(filling).min(PAUSE_MAX)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pause_millis(age_millis: i64, frame_bytes: usize, buffer_bytes: usize) -> Option<u128> {
        let mut pacing = Pacing::default();
        pacing.saw_frame(1 << 20);
        pacing.pause(|| buffer_bytes);
        pacing.saw_transaction(age_millis * 1000);
        pacing.saw_frame(frame_bytes);
        pacing.pause(|| buffer_bytes).map(|pause| pause.as_millis())
    }

    #[test]
    fn a_live_stream_is_read_at_once_and_a_backlog_in_gulps() {
        let pauses = [-5, 0, 20, 21, 100, 60_000].map(|age| pause_millis(age, 250, 6 << 20));
        assert_eq!(pauses, [None, None, None, Some(1), Some(5), Some(25)]);
    }

    #[test]
    fn a_small_buffer_is_not_left_to_fill() {
        let pauses = [0, 512 << 10].map(|bytes| pause_millis(60_000, 250, bytes));
        assert_eq!(pauses, [Some(1), Some(4)]);
    }

    #[test]
    fn large_rows_get_shorter_pauses_however_large_the_buffer() {
        let pauses = [1000, 100_000].map(|bytes| pause_millis(60_000, bytes, 32 << 20));
        assert_eq!(pauses, [Some(6), Some(1)]);
    }
}
