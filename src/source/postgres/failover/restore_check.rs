//! Whether a server that has restarted still has the log that we read before.
//!
//! A disk snapshot keeps the cluster's identity, its timeline and the slot, and the server soon
//! writes past our position again. But the slot is as old as the snapshot. What a slot has
//! confirmed, we acknowledged on this very history, so only the rest is in doubt, and is read again:
//!
//! ```text
//! confirmed ──▶ the last transaction delivered ──▶ nothing that is captured ──▶ position
//! ```

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::model::{Checkpoint, CommitMark, Fault, Halt, HaltCode, HistoryMark, Position};
use crate::runtime::Waiting;
use crate::source::contract::out_of_order;
use crate::source::identity::SourceIdentity;
use crate::source::postgres::Postgres;
use crate::source::postgres::conn::cursor::Malformed;
use crate::source::postgres::conn::sql;
use crate::source::postgres::conn::target::START_AFRESH;
use crate::source::postgres::conn::wire::Wire;
use crate::source::postgres::replication::pgoutput::{self, Frame, Message};
use crate::source::postgres::setup::catch_all;

const POLL: Duration = Duration::from_millis(50);
/// The server speaks at least every half `wal_sender_timeout`, which we keep to a minute.
const SILENCE_MAX: Duration = Duration::from_secs(90);

/// What the log must show.
struct Route {
    /// Until it has been met.
    awaited: Option<CommitMark>,
    /// Where no captured change commits.
    quiet: Range<Position>,
}

impl Postgres {
    /// The slot must be free, and is not moved.
    pub(crate) fn retrace(
        &mut self,
        checkpoint: &Checkpoint,
        source: &SourceIdentity,
        history_mark: &HistoryMark,
        confirmed: Position,
    ) -> Result<(), Fault> {
        let position = checkpoint.position.unwrap_or_default();
        let quiet_from =
            confirmed.max(history_mark.since).max(checkpoint.last_commit.unwrap_or_default());
        let awaited = history_mark.transaction.filter(|last| last.commit >= confirmed);
        let mut route = Route { awaited, quiet: quiet_from..position };
        let is_past_head = |last: CommitMark| last.commit >= self.system.head;
        let is_unreachable = !self.watermarks.standby && awaited.is_some_and(is_past_head);
        let stray = match route.is_done() || is_unreachable {
            true => None,
            false => self.follow(source, &mut route)?,
        };
        let difference = match (stray, route.awaited) {
            (_, Some(last)) => {
                format!("lacks the transaction that was delivered at {}", last.commit)
            }
            (Some(commit), _) => format!("has a transaction at {commit} that was never delivered"),
            (None, None) => return Ok(()),
        };
        Err(Halt::new(
            HaltCode::SourceChanged,
            format!(
                "{} has gone back in time, as after a restore: up to the stored position {position}, its log {difference}",
                self.client.target
            ),
            format!("point the connector at a server that has all that was delivered; otherwise {START_AFRESH}"),
        )
        .into())
    }

    /// Gives the first commit that should not be there.
    fn follow(
        &mut self,
        source: &SourceIdentity,
        route: &mut Route,
    ) -> Result<Option<Position>, Fault> {
        let _waiting = Waiting::on("the database to send the log before the stored position again");
        let target = self.client.target.clone();
        let Range { start, end } = route.span();
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {start} (proto_version '1', messages 'true', publication_names {})",
            sql::identifier(&source.slot),
            sql::command_literal(&catch_all::stream_names(source))
        );
        let mut wire = self.wire.take().ok_or_else(out_of_order)?;
        wire.start_copy(&command, POLL)?;
        let (mut captured, mut open) = (HashSet::new(), Position::default());
        let mut asked_at = Instant::now();
        let stray = loop {
            let message = match self.next_frame(&mut wire, &mut asked_at)? {
                Frame::Keepalive { position, .. } if position >= end => break None,
                Frame::Keepalive { .. } => continue,
                Frame::Data { message, .. } => message,
            };
            let is_captured = match message {
                Message::Begin { commit, committed_at_micros, .. } => {
                    route
                        .awaited
                        .take_if(|last| *last == CommitMark { commit, committed_at_micros });
                    if commit >= end || route.is_done() {
                        break None;
                    }
                    open = commit;
                    false
                }
                Message::Relation(relation) if self.config.tables.matches(&relation.name) => {
                    captured.insert(relation.id);
                    false
                }
                Message::Change { relation, .. } => captured.contains(&relation),
                Message::Truncate { relations } => relations.iter().any(|id| captured.contains(id)),
                _ => false,
            };
            if is_captured && route.quiet.contains(&open) {
                break Some(open);
            }
        };
        // One after the other, as the server may have room for only one of our senders.
        wire.terminate();
        wire.await_end();
        self.wire = Some(Wire::connect(&target)?);
        Ok(stray)
    }

    fn next_frame(&self, wire: &mut Wire, asked_at: &mut Instant) -> Result<Frame, Fault> {
        let (target, mut heard_at) = (&self.client.target, Instant::now());
        loop {
            while let Some(message) = wire.take()? {
                match message.tag {
                    b'd' => {
                        return pgoutput::parse(message.body).map_err(|Malformed| wire.malformed());
                    }
                    b'N' | b'S' => {}
                    _ => return Err(target.unreachable("it ended the stream")),
                }
            }
            self.waiter.stop.sleep(Duration::ZERO)?;
            if asked_at.elapsed() >= POLL {
                // A status whose positions and time are zero acknowledges nothing. It asks how far
                // the server has read.
                wire.send_copy_data(&[&b"r"[..], &[0; 32], &[1]].concat())?;
                *asked_at = Instant::now();
            }
            if wire.fill()? > 0 {
                heard_at = Instant::now();
            } else if heard_at.elapsed() > SILENCE_MAX {
                return Err(target.unreachable("the replication connection has gone silent"));
            }
        }
    }
}

impl Route {
    fn is_done(&self) -> bool {
        self.awaited.is_none() && self.quiet.is_empty()
    }

    /// A transaction that has been delivered in part commits past the stored position.
    fn span(&self) -> Range<Position> {
        let Range { start, end } = self.quiet;
        self.awaited.map_or(start..end, |CommitMark { commit, .. }| {
            start.min(commit)..end.max(Position::new(commit.offset.saturating_add(1)))
        })
    }
}
