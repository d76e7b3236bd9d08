//! Finds the primary among several hosts, and notices when another takes its place.
//!
//! This only picks a server. Whether that has our history is checked afterwards, as for any other,
//! so a wrong pick ends in a retry or a halt.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::config::Host;
use crate::model::Fault;

/// Once a primary has answered, how long the other hosts have to report a longer history.
const OTHER_PRIMARY_WAIT: Duration = Duration::from_secs(1);
/// While a host is silent, the others are asked this often whether they have been promoted.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
/// It can be short, as a host that is missed is asked again at the next interval.
const WATCH_TIMEOUT: Duration = Duration::from_secs(3);
/// To repeat a refused password often could lock the account.
const ASK_REFUSING_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Replica,
    /// A replica that can tell of its primary's history, and so unmask an old primary.
    Follower {
        history: u64,
    },
    /// An old primary can come back unaware of its successor, whose history is the longer.
    Primary {
        history: u64,
    },
}

impl Role {
    fn history(self) -> Option<u64> {
        match self {
            Self::Replica => None,
            Self::Follower { history } | Self::Primary { history } => Some(history),
        }
    }
}

/// One host of a connector's settings.
pub(crate) trait Candidate: Display + Send + Sync + Sized {
    fn host(&self) -> &Host;

    fn hosts(&self) -> &[Host];

    /// The same settings at `host`, bound to no server yet.
    fn at(&self, host: &Host) -> Self;

    /// How long a host may take to say what it is.
    fn answer_timeout(&self) -> Duration;

    /// Asks over a new connection.
    fn role(self: &Arc<Self>) -> impl Future<Output = Result<Role, Fault>> + Send;

    fn others(&self) -> Vec<Arc<Self>> {
        let others = self.hosts().iter().filter(|&host| host != self.host());
        others.map(|host| Arc::new(self.at(host))).collect()
    }
}

/// A host that is listed alone is taken as it is, as it may be a replica on purpose.
pub(crate) async fn find_primary<C: Candidate>(any: C) -> Result<Arc<C>, Fault> {
    let hosts = any.hosts().to_vec();
    if hosts.len() == 1 {
        return Ok(Arc::new(any));
    }
    let ask_after = |index: usize, delay: Duration| {
        let candidate = Arc::new(any.at(&hosts[index]));
        async move {
            sleep(delay).await;
            (index, ask(&candidate, candidate.answer_timeout()).await, candidate)
        }
    };
    let mut asked: FuturesUnordered<_> =
        (0..hosts.len()).map(|index| ask_after(index, Duration::ZERO)).collect();
    let mut answers: Vec<Option<_>> = hosts.iter().map(|_| None).collect();
    let mut deadline = None;
    while answers.iter().any(Option::is_none) {
        let next = match deadline {
            Some(deadline) => timeout_at(deadline, asked.next()).await.ok().flatten(),
            None => asked.next().await,
        };
        let Some((index, role, candidate)) = next else { break };
        match role {
            Ok(Role::Primary { .. }) => {
                deadline = deadline.or(Some(Instant::now() + OTHER_PRIMARY_WAIT))
            }
            // To repeat a refused password could lock the account.
            Err(Fault::Halt(_)) => {}
            _ => asked.push(ask_after(index, ASK_AGAIN_AFTER)),
        }
        answers[index] = Some((role, candidate));
    }
    let answers: Vec<_> = answers.into_iter().flatten().collect();
    let longest = longest(&answers).map(|(history, _)| history);
    let is_current = |(role, _): &&Answer<C>| matches!(role, Ok(Role::Primary { history }) if Some(*history) == longest);
    let primary = answers.iter().find(is_current).map(|(_, primary)| primary.clone());
    primary.ok_or_else(|| no_primary(&answers))
}

/// Ends once another host has a longer history than `primary`. A primary that was
/// cut off, or only made read-only, gives its own connections no sign of that.
pub(crate) async fn await_successor<C: Candidate>(primary: Arc<C>) -> Fault {
    if primary.hosts().len() == 1 {
        return std::future::pending().await;
    }
    let mut ours = ask(&primary, WATCH_TIMEOUT).await.ok();
    let mut refusing: Vec<(Host, Instant)> = Vec::new();
    loop {
        sleep(WATCH_INTERVAL).await;
        refusing.retain(|(_, at)| at.elapsed() < ASK_REFUSING_AFTER);
        let is_asked = |other: &Arc<C>| refusing.iter().all(|(host, _)| host != other.host());
        let ask_other = |other: Arc<C>| async move { (ask(&other, WATCH_TIMEOUT).await, other) };
        let others = primary.others().into_iter().filter(is_asked);
        let answers = join_all(others.map(ask_other)).await;
        let refused = answers.iter().filter(|(role, _)| matches!(role, Err(Fault::Halt(_))));
        refusing.extend(refused.map(|(_, other)| (other.host().clone(), Instant::now())));
        let Some((theirs, (role, rival))) = longest(&answers) else { continue };
        let is_primary = matches!(role, Ok(Role::Primary { .. }));
        if !is_primary && ours.and_then(Role::history) >= Some(theirs) {
            continue;
        }
        // Servers that replicate from each other are given time to catch up.
        sleep(OTHER_PRIMARY_WAIT).await;
        ours = ask(&primary, WATCH_TIMEOUT).await.ok().or(ours);
        let cause = match ours {
            Some(Role::Primary { history }) if history >= theirs => continue,
            _ if is_primary => format!("{rival} has replaced {primary} as the primary"),
            Some(_) => format!("{rival} follows a primary that has replaced {primary}"),
            None => continue,
        };
        return Fault::Unreachable(cause);
    }
}

type Answer<C> = (Result<Role, Fault>, Arc<C>);

async fn ask<C: Candidate>(candidate: &Arc<C>, answer_timeout: Duration) -> Result<Role, Fault> {
    let silent =
        |_| Fault::Unreachable(format!("{candidate} cannot be reached: it does not answer"));
    timeout(answer_timeout, candidate.role()).await.map_err(silent)?
}

/// The host with the longest history. Of equals, a primary, and then the one that is listed first.
fn longest<C>(answers: &[Answer<C>]) -> Option<(u64, &Answer<C>)> {
    let known = answers.iter().filter_map(|it| Some((it.0.as_ref().ok()?.history()?, it)));
    known
        .rev()
        .max_by_key(|(history, (role, _))| (*history, matches!(role, Ok(Role::Primary { .. }))))
}

/// A refusal halts only if every host gives one. An old primary may have an old password, while its
/// successor is away or has yet to be promoted.
fn no_primary<C: Display>(answers: &[Answer<C>]) -> Fault {
    if let [(Err(refusal), _), ..] = answers
        && answers.iter().all(|(role, _)| matches!(role, Err(Fault::Halt(_))))
    {
        return refusal.clone();
    }
    let causes = answers.iter().map(|(role, candidate)| match role {
        Ok(Role::Primary { .. }) => format!("{candidate} has been replaced"),
        Ok(_) => format!("{candidate} is read-only"),
        Err(Fault::Halt(halt)) => halt.cause().to_owned(),
        Err(fault) => fault.to_string(),
    });
    Fault::Unreachable(format!("no host is the primary: {}", causes.collect::<Vec<_>>().join("; ")))
}

#[cfg(test)]
mod tests {
    use std::fmt;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::model::{Halt, HaltCode};

    /// Behaves as its host's name says. The port is the length of a primary's history.
    #[derive(Clone)]
    struct Scripted(Host, Vec<Host>, Arc<AtomicUsize>);

    impl Display for Scripted {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.fmt(f)
        }
    }

    impl Candidate for Scripted {
        fn host(&self) -> &Host {
            &self.0
        }

        fn hosts(&self) -> &[Host] {
            &self.1
        }

        fn at(&self, host: &Host) -> Self {
            Self(host.clone(), self.1.clone(), self.2.clone())
        }

        /// A test that waited for this would never end.
        fn answer_timeout(&self) -> Duration {
            Duration::from_secs(1 << 20)
        }

        async fn role(self: &Arc<Self>) -> Result<Role, Fault> {
            match self.0.name.as_str() {
                "silent" => std::future::pending().await,
                "down" => Err(Fault::Unreachable("it is down".to_owned())),
                "refusing" => Err(Halt::new(HaltCode::AuthFailed, "it refuses", "").into()),
                "replica" => Ok(Role::Replica),
                "follower" => Ok(Role::Follower { history: self.0.port.into() }),
                "promoted" if self.2.fetch_add(1, Ordering::Relaxed) == 0 => Ok(Role::Replica),
                _ => Ok(Role::Primary { history: self.0.port.into() }),
            }
        }
    }

    #[tokio::test]
    async fn the_longest_history_wins_and_no_silent_host_is_waited_for() {
        for (list, outcome) in [
            (&[("replica", 1)][..], "replica:1"),
            (&[("silent", 1), ("refusing", 1), ("old", 1), ("new", 2), ("twin", 2)], "new:2"),
            (&[("silent", 1), ("promoted", 2)], "promoted:2"),
            (&[("follower", 1), ("follower", 2), ("new", 2)], "new:2"),
            (&[("old", 1), ("follower", 2)], "no host is the primary: old:1 has been replaced"),
            (&[("refusing", 1), ("refusing", 2)], "[auth-failed]"),
            (&[("down", 1), ("refusing", 1)], "no host is the primary: it is down; it refuses"),
            (&[("replica", 1), ("refusing", 1)], "no host is the primary"),
            (
                &[("down", 1), ("replica", 1), ("refusing", 1)],
                "no host is the primary: it is down; replica:1 is read-only; it refuses",
            ),
        ] {
            let hosts = list.iter().map(|&(name, port)| Host { name: name.to_owned(), port });
            let hosts: Vec<_> = hosts.collect();
            let primary = find_primary(Scripted(hosts[0].clone(), hosts, Arc::default())).await;
            let primary = primary.map_or_else(|fault| fault.to_string(), |it| it.to_string());
            assert!(primary.starts_with(outcome), "{primary}");
        }
    }
}
