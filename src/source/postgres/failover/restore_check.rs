//! Detects a restore: checks that a server which has restarted still has the log that we read.
//!
//! A disk snapshot keeps the cluster's identity, its timeline and the slot, and the server soon
//! writes past our position again. rowferry writes no row that it could look for, but the slot is
//! as old as the snapshot. Whatever that slot has confirmed was acknowledged on this history. So
//! only the log after it is in doubt, and that is read again. It must look like this:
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
use crate::source::postgres::conn::{Malformed, SILENCE_MAX, START_AFRESH, Wire};
use crate::source::postgres::replication::pgoutput::{self, Frame, Message};
use crate::source::postgres::replication::stream::start_command;

const POLL: Duration = Duration::from_millis(50);

/// What the log must show.
struct ExpectedLog {
    /// The last transaction that was delivered, until it has been found.
    awaited: Option<CommitMark>,
    /// Where no captured change commits.
    quiet: Range<Position>,
}

impl Postgres {
    /// The slot must be free, and is not moved.
    pub(super) fn check_not_restored(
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
        let mut expected = ExpectedLog { awaited, quiet: quiet_from..position };
        let is_past_head = |last: CommitMark| last.commit >= self.system.head;
        let is_unreachable = !self.watermarks.standby && awaited.is_some_and(is_past_head);
        let unexpected = match expected.is_done() || is_unreachable {
            true => None,
            false => self.reread_log(source, &mut expected)?,
        };
        let difference = match (unexpected, expected.awaited) {
            (_, Some(last)) => {
                format!("lacks the transaction that was delivered at {}", last.commit)
            }
            (Some(commit), _) => format!("has a transaction at {commit} that was never delivered"),
            (None, None) => return Ok(()),
        };
        let cause = format!(
            "{} has gone back in time, as after a restore: up to the stored position {position}, its log {difference}",
            self.client.target
        );
        let remedy = format!(
            "point the connector at a server that has all that was delivered; otherwise {START_AFRESH}"
        );
        Err(Halt::new(HaltCode::SourceChanged, cause, remedy).into())
    }

    /// Gives the first commit that should not be there.
    fn reread_log(
        &mut self,
        source: &SourceIdentity,
        expected: &mut ExpectedLog,
    ) -> Result<Option<Position>, Fault> {
        let _waiting = Waiting::on("the database to send the log before the stored position again");
        let Range { start, end } = expected.span();
        let mut wire = self.wire.take().ok_or_else(out_of_order)?;
        wire.start_copy(&start_command(source, start, false), POLL)?;
        let (mut captured, mut open) = (HashSet::new(), Position::default());
        let mut asked_at = Instant::now();
        let unexpected = loop {
            let message = match self.next_frame(&mut wire, &mut asked_at)? {
                Frame::Keepalive { position, .. } if position >= end => break None,
                Frame::Keepalive { .. } => continue,
                Frame::Data { message, .. } => message,
            };
            let is_captured = match message {
                Message::Begin { commit, committed_at_micros, .. } => {
                    let mark = CommitMark { commit, committed_at_micros };
                    expected.awaited.take_if(|last| *last == mark);
                    if commit >= end || expected.is_done() {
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
            if is_captured && expected.quiet.contains(&open) {
                break Some(open);
            }
        };
        // One after the other, as the server may have room for only one of our senders.
        wire.terminate();
        wire.await_end();
        self.wire = Some(Wire::connect(&self.client.target)?);
        Ok(unexpected)
    }

    fn next_frame(&self, wire: &mut Wire, asked_at: &mut Instant) -> Result<Frame, Fault> {
        let (target, mut heard_at) = (&self.client.target, Instant::now());
        loop {
            if let Some(frame) = wire.next_frame()? {
                return pgoutput::parse(frame).map_err(|Malformed| wire.malformed());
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

impl ExpectedLog {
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
