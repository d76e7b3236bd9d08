//! Group commit: when the sealed records are handed over as one batch.

use std::time::Duration;

/// Roughly what an envelope and a key add to a row.
const RECORD_OVERHEAD_BYTES: usize = 200;
/// Progress with no records is stored no more often than this, and ever more seldom until records
/// come again.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_INTERVAL_MAX: Duration = Duration::from_secs(5);
/// A commit costs the broker the same whatever it holds. So after a large batch the next one
/// gathers for a while, and after a small one it goes at once.
const LINGER_BYTES_PER_MILLI: usize = 16 << 10;
const LINGER_MAX: Duration = Duration::from_millis(50);

pub(crate) struct Batch {
    bytes_max: usize,
    open_bytes: usize,
    sealed_bytes: usize,
    /// Part of the open transaction is in Kafka already, so nothing may commit until it is whole.
    released: bool,
    /// Whether a batch has gone that its size, and not the time, made due.
    pub has_filled: bool,
    commits_in_flight: u64,
    commits: u64,
    last_commit_at: Duration,
    last_records_at: Duration,
    linger: Duration,
}

impl Batch {
    pub fn new(bytes_max: usize) -> Self {
        Self {
            bytes_max,
            open_bytes: 0,
            sealed_bytes: 0,
            released: false,
            has_filled: false,
            commits_in_flight: 0,
            commits: 0,
            last_commit_at: Duration::ZERO,
            last_records_at: Duration::ZERO,
            linger: Duration::ZERO,
        }
    }

    pub fn resize(&mut self, bytes_max: usize) {
        self.bytes_max = bytes_max;
    }

    pub fn add_record(&mut self, row_bytes: usize) {
        self.add_row(row_bytes, 0);
    }

    /// For a row whose records are known to have taken `encoded_bytes`.
    pub fn add_row(&mut self, row_bytes: usize, encoded_bytes: usize) {
        self.open_bytes += (row_bytes + RECORD_OVERHEAD_BYTES).max(encoded_bytes);
    }

    /// A chunk is sized by its rows, and only an encoding that swells them takes it this far.
    pub fn is_overfull(&self) -> bool {
        self.open_bytes >= 2 * self.bytes_max
    }

    pub fn must_release(&self) -> bool {
        self.open_bytes >= self.bytes_max
    }

    pub fn release(&mut self) {
        self.open_bytes = 0;
        self.released = true;
        self.has_filled = true;
    }

    pub fn seal(&mut self) {
        let released_bytes = if self.released { self.bytes_max } else { 0 };
        self.sealed_bytes += self.open_bytes + released_bytes;
        self.open_bytes = 0;
        self.released = false;
    }

    pub fn may_commit(&self) -> bool {
        !self.released
    }

    pub fn has_records(&self) -> bool {
        self.sealed_bytes > 0
    }

    pub fn is_full(&self) -> bool {
        self.sealed_bytes >= self.bytes_max
    }

    /// Chunks fill only part of the next batch. More of them would queue up ahead of the stream's
    /// changes, and delay each of those by several commits.
    pub fn has_room_for_chunk(&self) -> bool {
        self.sealed_bytes < self.bytes_max.div_ceil(3)
    }

    pub fn is_committing(&self) -> bool {
        self.commits_in_flight > 0
    }

    /// When the next commit is due, if nothing more arrives.
    pub fn due_at(&self, state_changed: bool, frontier_moved: bool) -> Option<Duration> {
        if self.released || self.is_committing() {
            None
        } else if !self.has_room_for_chunk() {
            Some(self.last_commit_at)
        } else if self.has_records() || state_changed {
            Some(self.last_commit_at + self.linger)
        } else {
            frontier_moved.then(|| self.last_commit_at + self.idle_interval())
        }
    }

    pub fn idle_interval(&self) -> Duration {
        let idle_for = self.last_commit_at.saturating_sub(self.last_records_at);
        (idle_for / 2).clamp(IDLE_INTERVAL, IDLE_INTERVAL_MAX)
    }

    /// Whether every record so far has been committed.
    pub fn is_empty(&self) -> bool {
        self.open_bytes == 0 && !self.released && !self.has_records() && !self.is_committing()
    }

    pub fn commit(&mut self, now: Duration) {
        let millis = u64::try_from(self.sealed_bytes / LINGER_BYTES_PER_MILLI).unwrap_or(u64::MAX);
        self.linger = Duration::from_millis(millis).min(LINGER_MAX);
        self.last_commit_at = now;
        if self.has_records() {
            self.last_records_at = now;
        }
        self.has_filled |= !self.has_room_for_chunk();
        self.sealed_bytes = 0;
        self.commits_in_flight += 1;
        self.commits += 1;
    }

    /// How many commits must be durable for Kafka to have every sealed record.
    pub fn commits_with_sealed(&self) -> u64 {
        self.commits + u64::from(self.has_records())
    }

    pub fn durable_commits(&self) -> u64 {
        self.commits - self.commits_in_flight
    }

    pub fn committed(&mut self) {
        self.commits_in_flight = self.commits_in_flight.saturating_sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Duration = Duration::from_secs(10);

    fn after_committing(row_bytes: usize) -> Batch {
        let mut batch = Batch::new(4 << 20);
        batch.add_record(row_bytes);
        batch.seal();
        batch.commit(NOW);
        batch
    }

    #[test]
    fn light_load_commits_at_once_and_heavy_load_gathers() {
        for (row_bytes, due) in [(100, NOW), (3 << 20, NOW + LINGER_MAX)] {
            let mut batch = after_committing(row_bytes);
            batch.add_record(100);
            batch.seal();
            assert_eq!(batch.due_at(false, true), None);
            batch.committed();
            assert_eq!(batch.due_at(false, true), Some(due));
        }
    }

    #[test]
    fn an_idle_position_is_stored_rarely_and_only_if_it_moved() {
        let mut batch = after_committing(100);
        batch.committed();
        assert_eq!(batch.due_at(false, false), None);
        assert_eq!(batch.due_at(false, true), Some(NOW + IDLE_INTERVAL));
        batch.commit(2 * NOW);
        batch.committed();
        assert_eq!(batch.due_at(false, true), Some(2 * NOW + IDLE_INTERVAL_MAX));
    }

    #[test]
    fn nothing_commits_while_part_of_a_transaction_is_in_kafka() {
        let mut batch = Batch::new(1000);
        batch.add_record(1000);
        assert!(batch.must_release());
        batch.release();
        assert!(!batch.may_commit() && batch.due_at(true, true).is_none());
        batch.seal();
        assert!(batch.may_commit() && batch.is_full());
    }
}
