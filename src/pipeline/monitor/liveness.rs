//! Decides whether a pipeline is streaming, retrying or stalled. It reads no clock: times come in,
//! as milliseconds.
//!
//! A pipeline that is stuck cannot say so. So it reports only what it has done, and whoever asks
//! finds the stall, in what has not been reported.

use super::health::Condition;
use crate::model::Position;

/// A call to a server that takes this long is a stall.
const WAIT_MAX: i64 = 5_000;
const PROBE_MAX: i64 = 10_000;
/// The limit for all that has no better sign.
const SILENCE_MAX: i64 = 30_000;
/// A fault that returns within this time has not passed.
const STEADY_AFTER: i64 = 30_000;

#[derive(Default)]
pub(super) struct Liveness {
    phase: Phase,
    phase_at: i64,
    /// When it last became healthy.
    well_at: i64,
    last_error: Option<LastError>,
    /// The last stall that was seen, until the pipeline shows that it is over.
    stall: Option<(String, i64)>,
    /// The applier's last turn, or the committer's last delivery.
    alive_at: i64,
    probed_at: Option<i64>,
    /// Since when there has been log to deliver, and none delivered.
    behind_at: Option<i64>,
    pub position: Option<Position>,
    pub head: Option<Position>,
    /// The last time at which Kafka had all that the database had.
    caught_up_at: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    Starting,
    Streaming,
    Halted,
    #[default]
    Stopped,
}

struct LastError {
    cause: String,
    since: i64,
    at: i64,
    position: Option<Position>,
    /// When the pipeline got past it. Reconnecting and then failing at the same change does not
    /// count.
    passed_at: Option<i64>,
    /// It has come back after it seemed to have passed, so only steady streaming ends it.
    has_returned: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Verdict {
    pub condition: Condition,
    pub since: i64,
    pub cause: Option<String>,
}

/// What the pipeline's threads have awaited the longest, and since when.
pub(super) type Blocked = Option<(String, i64)>;

impl Liveness {
    pub fn enter(&mut self, phase: Phase, now: i64) {
        (self.phase, self.phase_at, self.well_at, self.alive_at) = (phase, now, now, now);
        (self.stall, self.probed_at, self.behind_at) = (None, None, None);
        if phase != Phase::Streaming {
            self.last_error = None;
        }
    }

    /// Whether no pipeline runs, nor tries to.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.phase, Phase::Halted | Phase::Stopped)
    }

    pub fn retrying(&mut self, cause: String, now: i64) {
        let earlier = self.last_error.take().filter(|last_error| !last_error.is_forgotten(now));
        let stalled_at = self.stall.as_ref().map(|(_, since)| *since);
        let last_error = LastError {
            cause,
            since: earlier
                .as_ref()
                .map(|last_error| last_error.since)
                .or(stalled_at)
                .unwrap_or(now),
            at: now,
            position: self.position,
            passed_at: None,
            has_returned: earlier.is_some_and(|last| last.has_returned || last.passed_at.is_some()),
        };
        self.enter(Phase::Starting, now);
        self.last_error = Some(last_error);
    }

    /// The applier's loop has run. `blocked` is asked only after a stall.
    pub fn tick(&mut self, now: i64, blocked: impl FnOnce() -> Blocked) {
        self.alive_at = now;
        if self.stall.is_some() && self.find_stall(now, blocked()).is_none() {
            (self.stall, self.well_at) = (None, now);
        }
    }

    /// There is nothing to deliver before `frontier`. That it is stored only now and then is no lag.
    pub fn idles_at(&mut self, frontier: Position, now: i64) {
        if self.probed_at.is_none() && self.head.is_some_and(|head| frontier >= head) {
            self.caught_up_at = Some(now);
        }
    }

    pub fn recalled(&mut self, position: Option<Position>, caught_up_at: Option<i64>) {
        self.position = self.position.or(position);
        self.caught_up_at = self.caught_up_at.max(caught_up_at);
    }

    /// No change that is still to be delivered is older than this.
    pub fn backlog_seconds(&self, now: i64) -> Option<u64> {
        if self.head.is_some() && self.position >= self.head {
            return Some(0);
        }
        self.caught_up_at.map(|at| u64::try_from((now - at) / 1000).unwrap_or(0))
    }

    pub fn probing(&mut self, now: i64) {
        self.probed_at = Some(now);
    }

    pub fn probed(&mut self, head: Position, now: i64) {
        self.probed_at = None;
        self.saw_head(head, now);
    }

    pub fn saw_head(&mut self, head: Position, now: i64) {
        self.head = Some(head);
        if self.position >= self.head {
            (self.caught_up_at, self.behind_at) = (Some(now), None);
        } else {
            self.behind_at.get_or_insert(now);
        }
    }

    /// Kafka has taken a part of a large transaction.
    pub fn delivered_part(&mut self, now: i64) {
        (self.alive_at, self.behind_at) = (now, None);
    }

    pub fn committed(&mut self, position: Position, caught_up_at: Option<i64>, now: i64) {
        if self.position.replace(position) != Some(position) {
            self.behind_at = None;
        }
        self.alive_at = now;
        self.caught_up_at = self.caught_up_at.max(caught_up_at);
        if let Some(last_error) = &mut self.last_error
            && (caught_up_at >= Some(last_error.at)
                || last_error.position.is_some_and(|at| position > at))
        {
            last_error.passed_at.get_or_insert(now);
        }
    }

    /// Takes up what is stored, which is no progress of this run's.
    pub fn resumed(&mut self, position: Position, caught_up_at: Option<i64>, now: i64) {
        self.enter(Phase::Streaming, now);
        (self.position, self.caught_up_at) = (Some(position), self.caught_up_at.max(caught_up_at));
        self.last_error.iter_mut().for_each(|last_error| last_error.position = Some(position));
    }

    pub fn judge(&mut self, now: i64, blocked: Blocked) -> Verdict {
        let verdict = |condition, since, cause| Verdict { condition, since, cause };
        let condition = match self.phase {
            Phase::Halted => return verdict(Condition::Halted, self.phase_at, None),
            Phase::Stopped => return verdict(Condition::Stopped, self.phase_at, None),
            Phase::Starting => Condition::Starting,
            Phase::Streaming => Condition::Streaming,
        };
        if let Some((cause, since)) = self.find_stall(now, blocked) {
            self.stall = Some((cause, self.stall.take().map_or(since, |(_, first)| first)));
        }
        let over_at = self.last_error.as_ref().and_then(LastError::over_at).filter(|&at| at <= now);
        match (self.last_error.as_ref().filter(|_| over_at.is_none()), self.stall.clone()) {
            (Some(LastError { cause, since, .. }), stall) => {
                let stall = stall.map(|(cause, _)| format!("; now {cause}")).unwrap_or_default();
                verdict(Condition::Retrying, *since, Some(format!("{cause}{stall}")))
            }
            (None, Some((cause, since))) => verdict(Condition::Stalled, since, Some(cause)),
            (None, None) => verdict(condition, self.well_at.max(over_at.unwrap_or(0)), None),
        }
    }

    /// Zero only while the end of the log is being watched.
    pub fn lag_millis(&self, condition: Condition, now: i64) -> Option<u64> {
        if condition == Condition::Streaming && self.head.is_some() && self.position >= self.head {
            return Some(0);
        }
        self.caught_up_at.map(|at| u64::try_from(now - at).unwrap_or(0))
    }

    fn find_stall(&self, now: i64, blocked: Blocked) -> Option<(String, i64)> {
        if let Some((what, since)) = blocked.filter(|(_, since)| now - since >= WAIT_MAX) {
            return Some((format!("waiting for {what}"), since));
        }
        let silence = match self.phase {
            Phase::Starting => "waiting for the database or Kafka to let it start",
            _ => "making no progress, and waiting for no server: it may be short of CPU or memory",
        };
        let unsent = "waiting for the database to send log that it has: it may be reading a very \
                      large transaction or waiting for a standby, or the replication connection \
                      may hang";
        let streams = self.phase == Phase::Streaming;
        [
            (self.probed_at.filter(|_| streams), PROBE_MAX, "waiting for the database to answer"),
            (Some(self.alive_at), SILENCE_MAX, silence),
            (self.behind_at.filter(|_| streams), SILENCE_MAX, unsent),
        ]
        .into_iter()
        .find_map(|(since, limit, cause)| {
            since.filter(|since| now - since >= limit).map(|since| (cause.to_owned(), since))
        })
    }
}

impl LastError {
    fn over_at(&self) -> Option<i64> {
        self.passed_at.map(|at| if self.has_returned { at + STEADY_AFTER } else { at })
    }

    fn is_forgotten(&self, now: i64) -> bool {
        self.passed_at.is_some_and(|at| now - at >= STEADY_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use super::Condition::*;
    use super::*;

    const HERE: Position = Position::new(100);
    const LATER: Position = Position::new(200);

    fn streaming() -> Liveness {
        let mut liveness = Liveness::default();
        liveness.resumed(HERE, None, 0);
        liveness
    }

    fn state(liveness: &mut Liveness, now: i64) -> (Condition, i64) {
        let verdict = liveness.judge(now, None);
        (verdict.condition, verdict.since)
    }

    #[test]
    fn an_idle_position_that_is_yet_to_be_stored_is_no_lag() {
        let mut liveness = streaming();
        liveness.probed(LATER, 1_000);
        liveness.idles_at(HERE, 2_000);
        assert_eq!(liveness.lag_millis(Streaming, 4_500), None);
        liveness.idles_at(LATER, 4_000);
        assert_eq!(liveness.lag_millis(Streaming, 4_500), Some(500));
    }

    #[test]
    fn a_long_call_is_a_stall_and_the_retry_after_it_keeps_its_start() {
        let (mut liveness, blocked) = (streaming(), || Some(("the registry".to_owned(), 1_000)));
        assert_eq!(liveness.judge(2_000, blocked()).condition, Streaming);
        assert_eq!(liveness.judge(6_000, blocked()).cause.unwrap(), "waiting for the registry");
        assert_eq!(state(&mut liveness, 11_000), (Stalled, 1_000));
        liveness.retrying("no answer".to_owned(), 11_000);
        assert_eq!(state(&mut liveness, 11_000), (Retrying, 1_000));
    }

    #[test]
    fn a_fault_shows_until_the_position_passes_it() {
        let mut liveness = streaming();
        liveness.retrying("no answer".to_owned(), 1_000);
        liveness.resumed(HERE, Some(500), 2_000);
        liveness.committed(HERE, Some(500), 3_000);
        assert_eq!(state(&mut liveness, 3_000), (Retrying, 1_000));
        liveness.committed(LATER, Some(500), 4_000);
        assert_eq!(state(&mut liveness, 5_000), (Streaming, 4_000));
    }

    #[test]
    fn a_fault_that_returns_shows_until_streaming_is_steady() {
        let mut liveness = streaming();
        for at in [1_000, 5_000] {
            liveness.retrying("no answer".to_owned(), at);
            liveness.resumed(HERE, None, at + 1);
            liveness.committed(HERE, Some(at + 2), at + 2);
        }
        assert_eq!(state(&mut liveness, 6_000), (Retrying, 1_000));
        liveness.tick(36_000, || None);
        assert_eq!(state(&mut liveness, 36_000), (Streaming, 35_002));
        liveness.retrying("no answer".to_owned(), 40_000);
        assert_eq!(state(&mut liveness, 40_000), (Retrying, 40_000));
    }

    #[test]
    fn commits_that_do_not_move_hide_no_hanging_stream_and_idleness_is_no_stall() {
        for (head, expected) in [(HERE, (Streaming, 0)), (LATER, (Stalled, 1_000))] {
            let mut liveness = streaming();
            for now in (1_000..=60_000).step_by(1_000) {
                liveness.saw_head(head, now);
                liveness.committed(HERE, None, now);
            }
            assert_eq!(state(&mut liveness, 60_000), expected);
            liveness.committed(head, None, 61_000);
            liveness.tick(61_000, || None);
            assert_eq!(state(&mut liveness, 61_000).0, Streaming);
        }
    }

    #[test]
    fn an_unanswered_probe_and_silence_are_stalls_in_which_the_lag_grows() {
        assert_eq!(state(&mut streaming(), 30_000), (Stalled, 0));
        let mut liveness = streaming();
        liveness.saw_head(HERE, 500);
        liveness.probing(1_000);
        assert_eq!(liveness.lag_millis(Streaming, 2_000), Some(0));
        assert_eq!(state(&mut liveness, 11_000), (Stalled, 1_000));
        assert_eq!(liveness.lag_millis(Stalled, 11_000), Some(10_500));
    }
}
