//! Predicts whether a large transaction will overrun Kafka's transaction timeout.
//!
//! Only a transaction larger than a batch is timed. It has a Kafka transaction to itself, and goes
//! there in parts of one size. A part that takes far longer than the others met a stall or a
//! freeze, and that time is not counted: if Kafka gives up, the next try goes through whole.
//!
//! Stalls cannot be ignored for ever. Once transactions expire repeatedly, all time counts, and
//! each further expiry makes batches smaller and the time allowed shorter.

use std::time::Duration;

/// So many expired transactions are tolerated before batches shrink.
const EXPIRIES_TOLERATED: u32 = 1;
const PRESSURE_MAX: u32 = 4;
const CALM_TIMEOUTS: u32 = 10;
/// A part is counted as at most this many average ones.
const STALL_FACTOR: u32 = 4;

#[derive(Clone, Debug)]
pub(crate) struct DeadlineSettings {
    /// After this long, Kafka aborts a transaction.
    pub timeout: Duration,
    /// What [`Engine::expiries`](super::Engine::expiries) left, and one more if that run expired.
    pub expiries: u32,
    /// Whether a source transaction that cannot fit is split, rather than halting.
    pub splits_transactions: bool,
    /// The same for a keyless table's rows, which a crash would then repeat.
    pub splits_keyless: bool,
}

pub(crate) struct Deadline {
    pub settings: DeadlineSettings,
    released_at: Option<Duration>,
    counted: Duration,
    parts: u32,
    /// When a full batch was handed over whose commit is awaited.
    full_batch_at: Option<Duration>,
    /// When the count of expiries was last lowered, or the engine began.
    lowered_at: Duration,
}

impl Deadline {
    pub fn new(settings: DeadlineSettings) -> Self {
        let (counted, lowered_at) = (Duration::ZERO, Duration::ZERO);
        Self { settings, released_at: None, counted, parts: 0, full_batch_at: None, lowered_at }
    }

    fn pressure(&self) -> u32 {
        self.settings.expiries.saturating_sub(EXPIRIES_TOLERATED).min(PRESSURE_MAX)
    }

    pub fn batch_bytes(&self, usual_bytes: usize) -> usize {
        (usual_bytes >> (2 * self.pressure())).max(1)
    }

    /// Takes note of a part, and says whether there is no time for another.
    pub fn is_last_part(&mut self, now: Duration) -> bool {
        let Some(earlier) = self.released_at.replace(now) else { return false };
        let timeout = self.settings.timeout;
        let longest = match self.counted.checked_div(self.parts) {
            _ if self.pressure() > 0 => Duration::MAX,
            Some(average) => (average * STALL_FACTOR).max(timeout / 100),
            None => timeout / STALL_FACTOR,
        };
        self.counted += now.saturating_sub(earlier).min(longest);
        self.parts += 1;
        // This part has yet to be sent, and so would the next.
        self.counted + self.counted / self.parts * 2 >= self.allowed()
    }

    /// Whether time has run out since the last part, as when the changes after it give no records.
    pub fn is_overdue(&self, now: Duration) -> bool {
        let is_late = |since| self.counted + now.saturating_sub(since) >= self.allowed();
        self.pressure() > 0 && self.released_at.is_some_and(is_late)
    }

    fn allowed(&self) -> Duration {
        self.settings.timeout * 9 / 10 / (1 << self.pressure().saturating_sub(1))
    }

    /// What has been released is about to commit.
    pub fn seal(&mut self) {
        (self.released_at, self.counted, self.parts) = (None, Duration::ZERO, 0);
    }

    pub fn committing_full_batch(&mut self, now: Duration) {
        self.full_batch_at = Some(now);
    }

    /// A full batch that committed with time to spare lowers the count of expiries by one. So does
    /// a long time without any, as a light load has no full batches.
    pub fn committed(&mut self, now: Duration) {
        let is_quick = |since| now.saturating_sub(since) < self.settings.timeout / 8;
        let is_calm = now.saturating_sub(self.lowered_at) >= self.settings.timeout * CALM_TIMEOUTS;
        if self.full_batch_at.take().is_some_and(is_quick) || is_calm {
            self.lowered_at = now;
            let counted = self.settings.expiries.min(EXPIRIES_TOLERATED + PRESSURE_MAX);
            self.settings.expiries = counted.saturating_sub(1);
        }
    }
}

#[cfg(test)]
impl DeadlineSettings {
    pub fn of(timeout: Duration) -> Self {
        Self { timeout, expiries: 0, splits_transactions: true, splits_keyless: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deadline(expiries: u32) -> Deadline {
        Deadline::new(DeadlineSettings {
            expiries,
            ..DeadlineSettings::of(Duration::from_secs(100))
        })
    }

    /// The second at which parts that take so many seconds each are cut short.
    fn cut_at(mut deadline: Deadline, seconds: impl IntoIterator<Item = u64>) -> Option<u64> {
        let times = [0].into_iter().chain(seconds).scan(0, |now, part| {
            *now += part;
            Some(*now)
        });
        times.into_iter().find(|&now| deadline.is_last_part(Duration::from_secs(now)))
    }

    #[test]
    fn steady_work_is_cut_just_short_of_the_timeout_however_slow() {
        assert_eq!(cut_at(deadline(0), [1; 87]), None);
        assert_eq!(cut_at(deadline(0), [1; 200]), Some(88));
        assert_eq!(cut_at(deadline(0), [30; 9]), Some(60));
    }

    #[test]
    fn a_freeze_is_excused_until_transactions_keep_expiring() {
        for before in [0, 1, 30] {
            let parts = || vec![1; before].into_iter().chain([500]).chain([1; 30]);
            assert_eq!(cut_at(deadline(0), parts()), None);
            assert_eq!(cut_at(deadline(1), parts()), None);
            assert_eq!(cut_at(deadline(2), parts()), Some(before as u64 + 500));
        }
    }

    #[test]
    fn expiries_are_forgotten_after_a_calm_time() {
        let mut deadline = deadline(2);
        for (second, expiries) in [(999, 2), (1000, 1), (1999, 1), (2000, 0)] {
            deadline.committed(Duration::from_secs(second));
            assert_eq!(deadline.settings.expiries, expiries);
        }
    }

    #[test]
    fn expiries_shrink_batches_and_time_until_full_batches_are_quick_again() {
        assert_eq!([1, 2, 3, 99].map(|n| deadline(n).batch_bytes(4096)), [4096, 1024, 256, 16]);
        assert_eq!(cut_at(deadline(3), [1; 200]), Some(43));
        let mut deadline = deadline(2);
        deadline.committed(Duration::ZERO);
        for (took, batch_bytes) in [(50, 1024), (1, 4096)] {
            deadline.committing_full_batch(Duration::ZERO);
            deadline.committed(Duration::from_secs(took));
            assert_eq!(deadline.batch_bytes(4096), batch_bytes);
        }
    }
}
