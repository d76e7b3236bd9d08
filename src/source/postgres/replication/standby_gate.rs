//! Holds the stream back to what the standbys have received.
//!
//! From version 17 the server can do that, by `synchronized_standby_slots`. Before, it sends a commit
//! to us as soon as to them, even under synchronous replication. If it then crashes, or is replaced
//! while it runs on, Kafka has changes that the new primary never will.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::model::{Fault, Position, StreamEvent};
use crate::source::driver::primary_discovery::{Candidate, Role};
use crate::source::postgres::conn::{Client, Target, parse_position};
use crate::source::postgres::setup::slot::FAILOVER_VERSION_MIN;

/// A standby that is cut off must be awaited until it has been promoted, which takes Patroni 30 s.
const WAIT_MAX: Duration = Duration::from_secs(60);
const PAUSE_MAX: Duration = Duration::from_millis(100);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a standby that is not awaited is asked whether it has caught up.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(5);

/// Null on a primary.
const RECEIVED: &str = "
    SELECT CASE WHEN pg_catalog.pg_is_in_recovery()
                THEN greatest(pg_catalog.pg_last_wal_receive_lsn(), pg_catalog.pg_last_wal_replay_lsn())::text END";

pub(crate) struct StandbyGate {
    /// The primary's.
    timeline: u64,
    standbys: Vec<Standby>,
}

struct Standby {
    target: Arc<Target>,
    link: Link,
    received: Position,
    /// Set while it is not awaited: what it had to have when it was last asked, and when that was.
    behind: Option<(Position, Instant)>,
}

enum Link {
    Unopened,
    Open(Box<Client>),
    Reopening(JoinHandle<Option<Client>>),
}

impl StandbyGate {
    /// `None` if it is not asked for, or the server has its own way.
    pub fn new(primary: &Client, timeline: u32) -> Option<Self> {
        let standby = |target| Standby {
            target,
            link: Link::Unopened,
            received: Position::default(),
            behind: None,
        };
        let standbys: Vec<_> = primary.target.others().into_iter().map(standby).collect();
        let is_wanted = primary.target.config.failover && primary.version < FAILOVER_VERSION_MIN;
        (is_wanted && !standbys.is_empty()).then_some(Self { timeline: timeline.into(), standbys })
    }

    /// Ends once the standbys have the log of these events. Fails if one has been promoted.
    pub async fn admit(&mut self, events: &[StreamEvent]) -> Result<(), Fault> {
        let end = |event: &StreamEvent| match event {
            // A large transaction's rows can be committed to Kafka before its end has come.
            StreamEvent::Begin(transaction) => Some(Position::new(transaction.commit.offset + 1)),
            StreamEvent::Commit { end } | StreamEvent::Keepalive(end) => Some(*end),
            StreamEvent::Message(message) => Some(message.position),
            _ => None,
        };
        let Some(end) = events.iter().filter_map(end).max() else { return Ok(()) };
        let waits = self.standbys.iter_mut().map(|standby| standby.wait(end, self.timeline));
        try_join_all(waits).await.map(drop)
    }
}

impl Standby {
    async fn wait(&mut self, end: Position, timeline: u64) -> Result<(), Fault> {
        if let Some((wanted, asked_at)) = self.behind {
            if asked_at.elapsed() < RECHECK_INTERVAL {
                return Ok(());
            } else if !self.ask(timeline).await? || self.received < wanted {
                self.behind = Some((end, Instant::now()));
                return Ok(());
            }
            tracing::info!("{} has caught up, so changes wait for it", self.target);
            self.behind = None;
        }
        let started = Instant::now();
        while self.received < end {
            let is_standby = self.ask(timeline).await?;
            if self.received >= end {
                break;
            } else if !is_standby || started.elapsed() > WAIT_MAX {
                let state = if is_standby { "has fallen behind" } else { "is away, or no standby" };
                tracing::warn!("{} {state}, so changes do not wait for it", self.target);
                self.behind = Some((end, Instant::now()));
                break;
            }
            sleep((started.elapsed() / 2).min(PAUSE_MAX)).await;
        }
        Ok(())
    }

    /// Says whether it has answered as a standby.
    async fn ask(&mut self, timeline: u64) -> Result<bool, Fault> {
        let client = match std::mem::replace(&mut self.link, Link::Unopened) {
            Link::Open(client) => Some(*client),
            Link::Unopened => connect(self.target.clone()).await,
            Link::Reopening(task) if task.is_finished() => task.await.ok().flatten(),
            reopening => {
                self.link = reopening;
                return Ok(false);
            }
        };
        if let Some(mut client) = client {
            match timeout(ANSWER_TIMEOUT, client.value::<Option<String>>(RECEIVED, &[])).await {
                Ok(Ok(Some(received))) => {
                    (self.link, self.received) =
                        (Link::Open(Box::new(client)), parse_position(&received)?);
                    return Ok(true);
                }
                Ok(Ok(None)) => self.check_not_promoted(timeline).await?,
                _ => {}
            }
        }
        // A target is bound to one run of its server, which may restart.
        let target = Arc::new(self.target.at(self.target.host()));
        self.link = Link::Reopening(tokio::spawn(async move {
            sleep(RECONNECT_INTERVAL).await;
            connect(target).await
        }));
        Ok(false)
    }

    async fn check_not_promoted(&self, timeline: u64) -> Result<(), Fault> {
        let target = Arc::new(self.target.at(self.target.host()));
        match timeout(ANSWER_TIMEOUT, target.role()).await {
            Ok(Ok(Role::Primary { history })) if history > timeline => {
                Err(Fault::Unreachable(format!("{target} has been promoted")))
            }
            _ => Ok(()),
        }
    }
}

async fn connect(target: Arc<Target>) -> Option<Client> {
    timeout(ANSWER_TIMEOUT, Client::connect(&target)).await.ok()?.ok()
}
