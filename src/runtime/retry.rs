//! The one retry policy, shared by the stores, the source, Kafka and the registry.

use std::time::Duration;

use super::StopHandle;
use crate::model::{Fault, Halt, HaltCode};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// The largest share of a delay that is taken off at random.
const JITTER: f64 = 0.25;

/// Counts the faults since the last progress.
#[derive(Clone, Debug)]
pub(crate) struct Retry {
    unreachable_max: Option<u32>,
    retriable_max: u32,
    unreachable: u32,
    passing: u32,
}

impl Retry {
    /// `unreachable_max` bounds retries of a silent server, `retriable_max` of one that answers.
    pub fn new(unreachable_max: Option<u32>, retriable_max: u32) -> Self {
        Self { unreachable_max, retriable_max, unreachable: 0, passing: 0 }
    }

    /// Whether a silent server is waited for without limit.
    pub fn is_unlimited(&self) -> bool {
        self.unreachable_max.is_none()
    }

    /// How long to wait before the next try, or the fault that ends the pipeline.
    pub fn after(&mut self, fault: &Fault) -> Result<Duration, Fault> {
        match fault {
            Fault::Halt(_) | Fault::Stopped => return Err(fault.clone()),
            // Nothing has failed, and it cannot come twice.
            Fault::Reconnect { .. } => return Ok(Duration::ZERO),
            Fault::Retriable(halt) if self.passing >= self.retriable_max => {
                return Err(halt.clone().into());
            }
            Fault::Retriable(_) => self.passing += 1,
            Fault::Unreachable(cause) | Fault::ProducerLost(cause) => {
                if self.unreachable_max.is_some_and(|max| self.unreachable >= max) {
                    let cause = format!("{cause} (after {} retries)", self.unreachable);
                    let remedy = "check the address and that the server is up, then start again; \
                                  errors.max.retries=-1 retries without limit";
                    return Err(Halt::new(HaltCode::RetriesExhausted, cause, remedy).into());
                }
                self.unreachable = self.unreachable.saturating_add(1);
            }
        }
        Ok(backoff(self.unreachable.saturating_add(self.passing) - 1))
    }

    /// Every server has answered. A fault that they answer with may still be there.
    pub fn reconnected(&mut self) {
        self.unreachable = 0;
    }

    /// Progress refunds every try.
    pub fn reset(&mut self) {
        self.unreachable = 0;
        self.passing = 0;
    }
}

/// Waits between the tries of one request, for a fault that is not worth a new start.
pub(crate) struct Patience {
    left: Duration,
    waits: u32,
}

impl Patience {
    pub fn new(total: Duration) -> Self {
        Self { left: total, waits: 0 }
    }

    /// Sleeps for the next delay, and at least as long as the server `asked`. `false`, at once, if
    /// that is more than is left.
    pub fn wait(&mut self, asked: Option<Duration>, stop: &StopHandle) -> Result<bool, Fault> {
        let delay = backoff(self.waits).max(asked.unwrap_or_default());
        let Some(left) = self.left.checked_sub(delay) else { return Ok(false) };
        (self.left, self.waits) = (left, self.waits + 1);
        stop.sleep(delay).map(|()| true)
    }
}

fn backoff(earlier_delays: u32) -> Duration {
    let delay = (FIRST_DELAY * (1 << earlier_delays.min(8))).min(LONGEST_DELAY);
    // Connectors that one outage has hit must not all come back at once.
    delay.mul_f64(1.0 - JITTER * fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn halt_code(result: Result<Duration, Fault>) -> Option<HaltCode> {
        match result {
            Err(Fault::Halt(halt)) => Some(halt.code()),
            _ => None,
        }
    }

    #[test]
    fn an_answered_fault_spends_the_budget_and_progress_refunds_it() {
        let fault = Fault::Retriable(Halt::new(HaltCode::StateUnavailable, "cause", "remedy"));
        let mut retry = Retry::new(None, 2);
        for _ in 0..2 {
            assert!(retry.after(&fault).is_ok() && retry.after(&fault).is_ok());
            assert_eq!(halt_code(retry.after(&fault)), Some(HaltCode::StateUnavailable));
            retry.reset();
        }
    }

    #[test]
    fn a_silent_server_is_retried_without_limit_unless_one_is_set() {
        let fault = Fault::Unreachable("Kafka".into());
        let mut retry = Retry::new(None, 0);
        let delays: Vec<_> = (0..100).map(|_| retry.after(&fault).unwrap()).collect();
        for (index, longest) in [(0, FIRST_DELAY), (1, FIRST_DELAY * 2), (99, LONGEST_DELAY)] {
            assert!((longest * 3 / 4..=longest).contains(&delays[index]));
        }
        assert!(delays[50..].iter().any(|&delay| delay != delays[99]));
        let mut bounded = Retry::new(Some(0), 5);
        assert_eq!(halt_code(bounded.after(&fault)), Some(HaltCode::RetriesExhausted));
    }
}
