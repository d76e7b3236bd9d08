//! The one judgement of what needs an operator's attention. Health, the metrics and so the alerts,
//! `status` and the page all show its result, and none of them has thresholds of its own.

use super::health::{Concern, Concerns, Condition};
use super::lost_topics::LostTopic;
use super::problem::{Problem, Severity};
use super::tables::Uncaptured;
use crate::model::{LogUse, StoredHalt, table_flags};

/// A fault that has not passed in this time is unlikely to pass by itself.
const FAULT_CRITICAL_MILLIS: i64 = 300_000;
const BACKFILL_IDLE_MAX_MILLIS: i64 = 1_800_000;
const LAGGING_SECONDS: u64 = 300;
const FAR_BEHIND_SECONDS: u64 = 86_400;
const EXPIRING_SECONDS: u64 = 6 * 3600;
const RETAINED_BYTES_MAX: u64 = 10 << 30;
/// So many tables are named for one reason, and the rest are counted.
const NAMED_TABLES_MAX: usize = 10;

const CATCH_UP: &str = "get the connector streaming and caught up";

/// What is known of a connector, from its monitor or from its stored state.
#[derive(Default)]
pub(crate) struct Symptoms<'a> {
    pub now: i64,
    pub state: Condition,
    pub since_millis: Option<i64>,
    /// Why it is retrying or stalled.
    pub cause: Option<&'a str>,
    pub halt: Option<&'a StoredHalt>,
    /// The halt that the next start will meet.
    pub next_halt: Option<&'a StoredHalt>,
    /// Why the log or the stored state cannot be looked at.
    pub unwatched: Option<&'a str>,
    pub lost_topics: &'a [LostTopic],
    pub log: LogUse,
    /// No change that is still to be delivered is older than this. `None` once it has finished.
    pub backlog_seconds: Option<u64>,
    pub concerns: Option<&'a Concerns>,
    /// The tables that a backfill has long been unable to read.
    pub held_up: Vec<String>,
    /// When the backfill last moved, if it should be moving.
    pub backfill_moved_at: Option<i64>,
    pub heals: bool,
}

impl Problem {
    pub const SILENT: &str = "silent";

    pub fn halted(halt: &StoredHalt) -> Self {
        Self::of_halt("halted", halt)
    }

    pub fn unassigned() -> Self {
        let remedy = "wait a few seconds for a worker to take it; if none does, see whether the \
                      workers can reach Kafka";
        Self::warning("unassigned", "no worker runs it, so its log piles up", remedy)
    }

    /// Its worker's last word is too old to go by.
    pub fn silent(cause: &str, since_millis: i64) -> Self {
        let cause = format!("what is known of it is out of date, as {cause}");
        let remedy = "read the workers' logs, and see whether they can reach Kafka";
        let since_millis = Some(since_millis);
        Self { since_millis, ..Self::new(Self::SILENT, Severity::Critical, &cause, remedy) }
    }

    /// The tables in which `verify` found differences that it did not repair, each with what to do
    /// if it cannot.
    pub fn differing<'a>(
        tables: impl ExactSizeIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Vec<Self> {
        let count = tables.len();
        let differs = |(table, remedy): (&str, Option<&str>)| {
            let cause = format!("a verification found that {table} differs from its topic");
            let remedy = match remedy {
                Some(it) => {
                    format!("{it}; then run `rowferry verify FILE {}`", table_flags([table]))
                }
                None => repair_or_dismiss(table, false),
            };
            Self::warning("differs", &cause, &remedy).of_table(table)
        };
        some_of(tables.map(differs), count)
    }
}

impl Symptoms<'_> {
    /// The worst come first. With none, the connector needs no attention.
    pub fn judge(&self) -> Vec<Problem> {
        let mut problems = Vec::from_iter(self.of_state());
        problems.extend(self.of_next_start());
        problems.extend(self.of_topics());
        problems.extend(self.of_log());
        problems.extend(self.of_lag());
        problems.extend(self.of_backfill());
        problems.extend(self.concerns.into_iter().flat_map(|it| of_tables(it, self.heals)));
        problems.sort_by_key(|problem| problem.severity);
        problems
    }

    fn of_state(&self) -> Option<Problem> {
        let remedy = match (self.state, self.halt) {
            (Condition::Halted, Some(halt)) => {
                return Some(Problem { since_millis: self.since_millis, ..Problem::halted(halt) });
            }
            // A pause mends nothing.
            (Condition::Stopped, Some(halt)) => {
                let remedy = format!("{}; it is paused or stopped, so resume it too", halt.remedy);
                return Some(Problem { remedy, ..Problem::halted(halt) });
            }
            (Condition::Retrying, _) => {
                "wait if the fault is a passing one, or else mend it: the connector tries again by \
                 itself, and loses nothing meanwhile"
            }
            (Condition::Stalled, _) => {
                "wait, and if it lasts, look at what it is waiting for: the connector goes on by itself"
            }
            _ => return None,
        };
        let is_old = self.since_millis.is_some_and(|at| self.now - at >= FAULT_CRITICAL_MILLIS);
        let severity = if is_old { Severity::Critical } else { Severity::Warning };
        let problem = Problem::new(self.state.as_str(), severity, self.cause?, remedy);
        Some(Problem { since_millis: self.since_millis, ..problem })
    }

    fn of_next_start(&self) -> Option<Problem> {
        let is_met = |next: &&StoredHalt| self.halt.is_some_and(|halt| halt.code == next.code);
        if let Some(next) = self.next_halt.filter(|next| !is_met(next)) {
            return Some(Problem::of_halt("cannot-resume", next));
        }
        // In any other state, a server that is away shows as a retry or is the halt's cause.
        let cause = self.unwatched.filter(|_| self.state == Condition::Stopped)?;
        let cause = format!("nothing can tell whether its log is at risk: {cause}");
        let remedy = "wait for the server, or mend the fault; a password that was refused is tried \
                      again only once the connector is changed or resumed";
        Some(Problem::warning("unwatched", &cause, remedy))
    }

    fn of_topics(&self) -> Vec<Problem> {
        let is_met = |lost: &LostTopic| self.halt.is_some_and(|it| it.cause == lost.halt.cause);
        let lost = self.lost_topics.iter().filter(|lost| !is_met(lost));
        let problem = |it: &LostTopic| Problem::of_halt("topic-lost", &it.halt).of_table(&it.table);
        some_of(lost.clone().map(problem), lost.count())
    }

    fn of_log(&self) -> Vec<Problem> {
        let LogUse { retained_bytes, room_bytes, .. } = self.log;
        let mut problems = Vec::new();
        if let Some(warning) = self.log.warning(self.backlog_seconds) {
            let is_full =
                retained_bytes.zip(room_bytes).is_some_and(|(used, room)| room < used / 3);
            let room_seconds = self.log.room_seconds(self.backlog_seconds);
            let (reason, severity) = match room_seconds {
                _ if is_full => ("slot-running-out", Severity::Critical),
                Some(..EXPIRING_SECONDS) => ("log-expiring", Severity::Critical),
                _ => ("log-at-risk", Severity::Warning),
            };
            let remedy = warning.remedy.as_deref().unwrap_or(CATCH_UP);
            problems.push(Problem::new(reason, severity, &warning.detail, remedy));
        }
        if retained_bytes > Some(RETAINED_BYTES_MAX) {
            let cause = "the database holds over 10 GiB of log for it, which can fill its disk";
            let remedy = format!("{CATCH_UP}, and end any transaction that has long been open");
            problems.push(Problem::warning("log-retained", cause, &remedy));
        }
        problems
    }

    fn of_lag(&self) -> Option<Problem> {
        match self.backlog_seconds? {
            FAR_BEHIND_SECONDS.. => {
                let cause = "it is over a day behind the database";
                Some(Problem::new("far-behind", Severity::Critical, cause, CATCH_UP))
            }
            LAGGING_SECONDS.. if self.state == Condition::Streaming => {
                let remedy = "wait while the lag falls; if it does not, look at the commit times and the CPU";
                Some(Problem::warning(
                    "lagging",
                    "it streams, but is over 5 minutes behind",
                    remedy,
                ))
            }
            _ => None,
        }
    }

    fn of_backfill(&self) -> Vec<Problem> {
        if self.state != Condition::Streaming {
            return Vec::new();
        }
        let held_up = |table: &String| {
            let cause = format!(
                "{table} cannot be read: it is locked, or a transaction that wrote to it is still open"
            );
            let remedy = "wait for the transaction that is in the way, or end it: the backfill goes \
                          on by itself";
            Problem::warning("backfill-blocked", &cause, remedy).of_table(table)
        };
        let mut problems = some_of(self.held_up.iter().map(held_up), self.held_up.len());
        let idle_since =
            self.backfill_moved_at.filter(|at| self.now - at > BACKFILL_IDLE_MAX_MILLIS);
        if idle_since.is_some() {
            let cause = "the backfill has not moved for over half an hour";
            let remedy = "wait if the stream is catching up or a large table with no key is being \
                          read; otherwise look for its reads in the database";
            let stuck = Problem::warning("backfill-stuck", cause, remedy);
            problems.push(Problem { since_millis: idle_since, ..stuck });
        }
        problems
    }
}

fn of_tables(concerns: &Concerns, heals: bool) -> Vec<Problem> {
    let uncaptured = |Uncaptured { table, cause, remedy }: &Uncaptured| {
        Problem::warning("uncaptured", cause, remedy).of_table(table)
    };
    let drift = |Concern { table, cause }: &Concern| {
        let remedy = format!(
            "first mend the cause, if it remains; then {}",
            repair_or_dismiss(table, heals)
        );
        let cause = format!("{table} may differ from its topic: {cause}");
        Problem::warning("drift", &cause, &remedy).of_table(table)
    };
    [
        some_of(concerns.uncaptured.iter().map(uncaptured), concerns.uncaptured_tables),
        some_of(concerns.drift.iter().map(drift), concerns.drifted_tables),
    ]
    .concat()
}

/// `heal` is refused while healing is off, but for its `--dismiss`.
fn repair_or_dismiss(table: &str, by_healing: bool) -> String {
    let table = table_flags([table]);
    let repair = match by_healing {
        true => format!("`rowferry heal FILE {table}`"),
        false => format!("`rowferry verify FILE {table} --repair`"),
    };
    format!("run {repair}, or take the topic as it is with `rowferry heal FILE {table} --dismiss`")
}

/// The first few of `count` problems that have one reason, and one that stands for the rest.
fn some_of(problems: impl Iterator<Item = Problem>, count: usize) -> Vec<Problem> {
    let mut named = Vec::from_iter(problems.take(NAMED_TABLES_MAX));
    if let (Some(first), rest @ 1..) = (named.first(), count.saturating_sub(named.len())) {
        let cause = format!("{rest} more of its tables have the same problem");
        let remedy = "find them in the list of its tables";
        named.push(Problem::new(&first.reason, first.severity, &cause, remedy));
    }
    named
}

#[cfg(test)]
mod tests {
    use super::Condition::*;
    use super::*;
    use crate::model::Expiry;

    const NOW: i64 = 10_000_000;

    fn verdict(state: Condition, symptoms: Symptoms<'_>) -> String {
        let problems = Symptoms { now: NOW, state, ..symptoms }.judge();
        assert!(problems.iter().all(|it| !it.cause.is_empty() && !it.remedy.is_empty()));
        let word = |it: &Problem| {
            format!("{}{}", it.reason, if it.severity == Severity::Critical { "!" } else { "" })
        };
        Vec::from_iter(problems.iter().map(word)).join(" ")
    }

    fn halt(code: &str) -> StoredHalt {
        StoredHalt { code: code.into(), cause: "cause".into(), remedy: "remedy".into() }
    }

    #[test]
    fn a_fault_grows_critical_and_a_pause_hides_no_halt() {
        let fault = |lasted| Symptoms {
            cause: Some("cause"),
            since_millis: Some(NOW - lasted),
            ..Symptoms::default()
        };
        assert_eq!(verdict(Stalled, fault(1)), "stalled");
        assert_eq!(verdict(Retrying, fault(300_000)), "retrying!");
        let (lost, changed) = (halt("slot-lost"), halt("schema-change"));
        let halts = |halt, next_halt| Symptoms { halt, next_halt, ..Symptoms::default() };
        assert_eq!(verdict(Stopped, halts(None, None)), "");
        assert_eq!(verdict(Stopped, halts(None, Some(&lost))), "cannot-resume!");
        assert_eq!(verdict(Halted, halts(Some(&lost), Some(&lost))), "halted!");
        assert_eq!(verdict(Stopped, halts(Some(&changed), Some(&lost))), "halted! cannot-resume!");
        let blind = || Symptoms { unwatched: Some("cause"), ..Symptoms::default() };
        assert_eq!([Stopped, Starting].map(|it| verdict(it, blind())), ["unwatched", ""]);
    }

    #[test]
    fn the_log_and_the_lag_are_judged_by_their_limits() {
        for (state, retained, room_bytes, limit, backlog, expected) in [
            (Stopped, 40, Some(60), None, 9_000, ""),
            (Stopped, 70, Some(30), None, 0, "log-at-risk"),
            (Stopped, 80, Some(20), None, 0, "slot-running-out!"),
            (Stopped, 11 << 30, None, None, 0, "log-retained"),
            (Stopped, 0, None, Some(100_000), 60_000, "log-at-risk"),
            (Stopped, 0, None, Some(100_000), 90_000, "log-expiring! far-behind!"),
            (Streaming, 0, None, Some(3600), 299, ""),
            (Streaming, 0, None, None, 300, "lagging"),
        ] {
            let expiry = limit.map(|limit_seconds| Expiry {
                limit_seconds,
                used_seconds: None,
                name: [""; 3],
            });
            let log =
                LogUse { retained_bytes: Some(retained), room_bytes, expiry, ..LogUse::default() };
            let symptoms = Symptoms { log, backlog_seconds: Some(backlog), ..Symptoms::default() };
            assert_eq!(verdict(state, symptoms), expected);
        }
    }

    #[test]
    fn a_backfill_is_judged_only_while_it_should_move_and_many_tables_are_counted() {
        let stuck = |tables: usize, idle| Symptoms {
            held_up: vec!["s.t".to_owned(); tables],
            backfill_moved_at: Some(NOW - idle),
            ..Symptoms::default()
        };
        assert_eq!(verdict(Streaming, stuck(1, 0)), "backfill-blocked");
        assert_eq!(verdict(Streaming, stuck(0, 1_800_001)), "backfill-stuck");
        assert_eq!(verdict(Stopped, stuck(1, 1_800_001)), "");
        let problems = Symptoms { state: Streaming, ..stuck(25, NOW) }.judge();
        assert_eq!(problems.len(), 11);
        assert!(problems[10].cause.starts_with("15 more"));
    }
}
