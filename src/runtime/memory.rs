//! One memory budget for the buffers of many pipelines.
//!
//! No pipeline ever waits for memory, so none can deadlock, or starve behind one that is stuck.
//! Each has a share instead, which scales the limits that its buffers have anyway, and the least
//! share needs nothing from the budget. The pipelines that fill their batches get equal shares,
//! but none more than half of what the others leave, as one that is stuck keeps what it has.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::lock;

/// About what a pipeline's buffers take together at their usual limits.
const FULL_BYTES: usize = 64 << 20;
const LEAST_BYTES: usize = 1 << 20;
/// A smaller buffer would cost more in system calls and round trips than it saves.
const BUFFER_BYTES_MIN: usize = 32 << 10;
const REVIEW_INTERVAL: Duration = Duration::from_millis(200);
/// How long a pipeline counts as busy after its last full batch.
const BUSY_FOR: Duration = Duration::from_secs(2);

/// Clones share one budget. The default has no limit.
#[derive(Clone, Default)]
pub(crate) struct MemoryBudget(Option<Arc<Mutex<Ledger>>>);

#[derive(Default)]
struct Ledger {
    bytes: usize,
    granted_bytes: usize,
    shares: usize,
    busy_shares: usize,
}

/// One pipeline's part of a budget, which goes back when this is dropped.
pub(crate) struct Share {
    budget: MemoryBudget,
    scale: Scale,
    /// The larger of the last two grants, as buffers take a while to shrink.
    held_bytes: usize,
    granted_bytes: usize,
    is_busy: bool,
    busy_until: Duration,
    review_at: Duration,
}

/// Fits a buffer's limit to a share, as that changes. The default leaves each limit as it is.
#[derive(Clone)]
pub(crate) struct Scale(Arc<AtomicUsize>);

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self(Some(Arc::new(Mutex::new(Ledger { bytes, ..Ledger::default() }))))
    }

    pub fn share(&self) -> Share {
        self.0.iter().for_each(|ledger| lock(ledger).shares += 1);
        let mut share = Share {
            budget: self.clone(),
            scale: Scale::default(),
            held_bytes: 0,
            granted_bytes: 0,
            is_busy: false,
            busy_until: Duration::ZERO,
            review_at: Duration::ZERO,
        };
        share.grant(false);
        share
    }
}

impl Share {
    pub fn scale(&self) -> &Scale {
        &self.scale
    }

    /// Says whether buffers are to be fitted to the scale now, which is never without a limit.
    pub fn review(&mut self, now: Duration, has_filled_batch: bool) -> bool {
        if has_filled_batch {
            self.busy_until = now + BUSY_FOR;
        }
        if self.budget.0.is_none() || now < self.review_at {
            return false;
        }
        self.review_at = now + REVIEW_INTERVAL;
        self.grant(now < self.busy_until);
        true
    }

    fn grant(&mut self, is_busy: bool) {
        let Some(ledger) = &self.budget.0 else { return };
        let mut ledger = lock(ledger);
        let others_bytes = ledger.granted_bytes - self.held_bytes;
        ledger.busy_shares -= usize::from(std::mem::replace(&mut self.is_busy, is_busy));
        ledger.busy_shares += usize::from(is_busy);
        // Quiet pipelines divide a third, so that a few keep their caches whole.
        let wanted =
            ledger.bytes / if is_busy { ledger.busy_shares + 1 } else { 3 * ledger.shares };
        let bytes = wanted.min(FULL_BYTES).min(ledger.bytes.saturating_sub(others_bytes) / 2);
        self.held_bytes = bytes.max(std::mem::replace(&mut self.granted_bytes, bytes));
        ledger.granted_bytes = others_bytes + self.held_bytes;
        self.scale.0.store(bytes.max(LEAST_BYTES), Ordering::Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(ledger) = &self.budget.0 {
            let mut ledger = lock(ledger);
            ledger.granted_bytes -= self.held_bytes;
            ledger.shares -= 1;
            ledger.busy_shares -= usize::from(self.is_busy);
        }
    }
}

impl Default for Scale {
    fn default() -> Self {
        Self(Arc::new(AtomicUsize::new(FULL_BYTES)))
    }
}

impl Scale {
    /// The present limit of a buffer that has `usual_bytes` at a full share.
    #[inline]
    pub fn of(&self, usual_bytes: usize) -> usize {
        let scaled =
            usual_bytes as u128 * self.0.load(Ordering::Relaxed) as u128 / FULL_BYTES as u128;
        (scaled as usize).max(usual_bytes.min(BUFFER_BYTES_MIN))
    }

    pub fn is_full(&self) -> bool {
        self.0.load(Ordering::Relaxed) == FULL_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET_BYTES: usize = 192 << 20;

    fn bytes(share: &Share) -> usize {
        share.scale().of(FULL_BYTES)
    }

    /// Each has a review every second, from `start` on.
    fn settle(shares: &mut [Share], start: u64, is_busy: bool) {
        for second in start..start + 50 {
            for share in &mut *shares {
                assert!(share.review(Duration::from_secs(second), is_busy));
                let ledger = lock(share.budget.0.as_ref().unwrap());
                assert!(ledger.granted_bytes <= ledger.bytes);
            }
        }
    }

    #[test]
    fn a_lone_pipeline_has_its_usual_limits() {
        let mut unlimited = MemoryBudget::default().share();
        assert!(!unlimited.review(Duration::ZERO, true) && unlimited.scale().is_full());
        let mut lone = [MemoryBudget::new(BUDGET_BYTES).share()];
        assert_eq!(lone[0].scale().of(12_345_678), 12_345_678);
        for (start, is_busy) in [(0, true), (100, false)] {
            settle(&mut lone, start, is_busy);
            assert!(lone[0].scale().is_full());
        }
    }

    #[test]
    fn busy_pipelines_get_about_equal_shares_and_quiet_ones_give_theirs_back() {
        for count in [5, 12, 30, 200] {
            let budget = MemoryBudget::new(BUDGET_BYTES);
            let mut shares: Vec<_> = (0..count).map(|_| budget.share()).collect();
            settle(&mut shares, 0, true);
            let fair = BUDGET_BYTES / count;
            let found: Vec<_> = shares.iter().map(bytes).collect();
            assert!(found.iter().all(|it| (fair / 2..=2 * fair).contains(it)), "{found:?}");
            settle(&mut shares, 100, false);
            settle(&mut shares[..1], 200, true);
            assert!(shares[0].scale().is_full());
        }
    }

    #[test]
    fn stuck_pipelines_keep_what_they_hold_and_leave_others_enough_to_go_on() {
        let (budget, mut stuck) = (MemoryBudget::new(BUDGET_BYTES), Vec::new());
        for _ in 0..40 {
            stuck.push(budget.share());
            settle(stuck.last_chunk_mut::<1>().unwrap(), 0, true);
        }
        let mut late = [budget.share()];
        settle(&mut late, 0, true);
        assert_eq!(bytes(&late[0]), LEAST_BYTES);
        assert_eq!([1, 1 << 20].map(|usual| late[0].scale().of(usual)), [1, BUFFER_BYTES_MIN]);
        drop(stuck);
        settle(&mut late, 100, true);
        assert!(late[0].scale().is_full());
    }
}
