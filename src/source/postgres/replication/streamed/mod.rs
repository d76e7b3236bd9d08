//! Transactions that the server streams before they end, and that wait on disk until they do.
//!
//! ```text
//! start 7, rows, stop | begin 8, rows, commit | start 9, rows, stop | abort 9 | commit 7
//!          ▼                     ▼                       ▼             drops      ▼
//!      spill of 7             decoder                spill of 9        it      replay ─▶ decoder
//! ```
//!
//! The engine sees a streamed transaction only at its commit, just as if it had been sent whole.
//! So the frontier may pass one that is open: it commits later, and a restart gets all of it again.
//!
//! Whatever the stream leaves in doubt is [`Fault::Reconnect`], and is asked for again whole.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::pgoutput::{self, Frame, InBlock, Message, StreamCommit, Streaming};
use crate::config::ConnectorConfig;
use crate::model::{Fault, Halt, HaltCode, Position, StreamFeature};
use crate::source::postgres::catalog::timescale;
use crate::source::postgres::conn::{Cursor, Malformed};
use crate::source::spill::{RUN_BYTES, Spill, SpillArea};

/// Each is a session or a prepared transaction on the server.
const OPEN_MAX: usize = 10_000;
/// Forgetting an older one costs only disk: see [`super::subtransactions`].
const SUBTRANSACTIONS_MAX: usize = 256;

pub(crate) struct StreamedTransactions {
    config: Arc<ConnectorConfig>,
    area: SpillArea,
    open: HashMap<u32, Open>,
    /// The one whose block is arriving, which is not in `open` meanwhile.
    arriving: Option<Open>,
    announcements: u64,
}

struct Open {
    xid: u32,
    /// A record is a position (for a relation, its `arrival`), a subtransaction and a message.
    spill: Spill,
    /// Where each of the latest subtransactions' runs of records starts.
    subtransactions: VecDeque<(u32, u64)>,
}

/// What a frame leaves the stream's thread to do.
pub(crate) enum Step {
    Apply(Frame),
    Replay(Box<Replay>),
    Answer,
    Nothing,
}

pub(crate) enum StreamError {
    Malformed,
    Fault(Fault),
}

/// A streamed transaction that has committed.
pub(crate) struct Replay {
    pub commit: StreamCommit,
    spill: Spill,
    offset: u64,
}

pub(crate) struct Spilled {
    /// Of the transaction, or of one of its subtransactions.
    pub xid: u32,
    pub position: Position,
    pub message: Message,
}

impl StreamedTransactions {
    pub fn new(config: Arc<ConnectorConfig>, area: SpillArea) -> Self {
        Self { config, area, open: HashMap::new(), arriving: None, announcements: 0 }
    }

    pub fn is_in_block(&self) -> bool {
        self.arriving.is_some()
    }

    /// Takes the body of the connection's next frame.
    #[inline]
    pub fn accept(&mut self, body: Bytes) -> Result<Step, StreamError> {
        if self.is_in_block() {
            return self.accept_in_block(body).map_err(|error| self.fall_back_on_disk_error(error));
        }
        let mut frame = pgoutput::parse(body)?;
        match &mut frame {
            Frame::Data { message: Message::Streaming(step), .. } => {
                return self.accept_control(*step);
            }
            Frame::Data { message: Message::Relation(relation), .. } => {
                self.announcements += 1;
                relation.arrival = self.announcements;
            }
            _ => {}
        }
        Ok(Step::Apply(frame))
    }

    /// If the default spill directory fails, the server is asked to buffer the transaction instead.
    #[cold]
    fn fall_back_on_disk_error(&self, error: StreamError) -> StreamError {
        match error {
            StreamError::Fault(Fault::Halt(halt))
                if halt.code() == HaltCode::Disk && self.config.spill.directory.is_none() =>
            {
                stop_streaming(halt.cause()).into()
            }
            error => error,
        }
    }

    fn accept_control(&mut self, step: Streaming) -> Result<Step, StreamError> {
        let was_asked_for = self.config.database.postgres().is_some_and(|it| it.streaming);
        match step {
            // PostgreSQL 18 sends some for transactions that it never streamed, even unasked.
            Streaming::Abort { xid, subtransaction } if xid == subtransaction => {
                self.open.remove(&xid);
            }
            Streaming::Abort { xid, subtransaction } => {
                self.open.entry(xid).and_modify(|open| open.roll_back(subtransaction));
            }
            _ if !was_asked_for => return Err(StreamError::Malformed),
            Streaming::Start { xid, is_first } => {
                self.arriving = Some(match (self.open.remove(&xid), is_first) {
                    (Some(open), false) => open,
                    (None, true) if self.open.len() < OPEN_MAX => Open {
                        xid,
                        spill: Spill::new(&self.area, RUN_BYTES),
                        subtransactions: VecDeque::new(),
                    },
                    (None, true) => {
                        let what = format!("is one of more than {OPEN_MAX} that are open");
                        return Err(unstreamable(xid, &what).into());
                    }
                    _ => return Err(unstreamable(xid, "came out of order").into()),
                });
            }
            Streaming::Commit(commit) => {
                let open = self.open.remove(&commit.xid);
                let open = open.ok_or_else(|| unstreamable(commit.xid, "came out of order"))?;
                return Ok(Step::Replay(Box::new(Replay { commit, spill: open.spill, offset: 0 })));
            }
        }
        Ok(Step::Nothing)
    }

    fn accept_in_block(&mut self, body: Bytes) -> Result<Step, StreamError> {
        let open = self.arriving.as_mut().ok_or(Malformed)?;
        match pgoutput::parse_in_block(body)? {
            InBlock::Keepalive { wants_reply: true } => return Ok(Step::Answer),
            InBlock::Keepalive { .. } | InBlock::Origin => {}
            // It bears the id of the whole transaction, whichever savepoint it was emitted under.
            InBlock::Logged(message)
                if self.config.control_events.wants_message(&message.prefix)
                    || timescale::starts_compression(&message.prefix).is_some() =>
            {
                let what =
                    "has a logical message, of which a stream hides whether it is rolled back";
                return Err(unstreamable(open.xid, what).into());
            }
            InBlock::Logged(_) => {}
            InBlock::Part { xid, tag: tag @ b'R', rest, .. } => {
                self.announcements += 1;
                open.push(self.announcements, xid, tag, &rest)?;
            }
            InBlock::Part { position, xid, tag, rest } => {
                open.push(position.offset, xid, tag, &rest)?;
            }
            InBlock::Stop => {
                open.spill.write_out()?;
                self.open.extend(self.arriving.take().map(|open| (open.xid, open)));
            }
        }
        Ok(Step::Nothing)
    }
}

impl Open {
    fn push(&mut self, place: u64, xid: u32, tag: u8, rest: &[u8]) -> Result<(), Halt> {
        if xid != self.xid && self.subtransactions.back().is_none_or(|(last, _)| *last != xid) {
            if self.subtransactions.len() == SUBTRANSACTIONS_MAX {
                self.subtransactions.pop_front();
            }
            self.subtransactions.push_back((xid, self.spill.end()));
        }
        let mut head = [tag; 13];
        head[..8].copy_from_slice(&place.to_be_bytes());
        head[8..12].copy_from_slice(&xid.to_be_bytes());
        self.spill.push(&head, rest)
    }

    /// All that came after a subtransaction's record is its own, or of one inside it.
    fn roll_back(&mut self, subtransaction: u32) {
        let mut runs = self.subtransactions.iter().enumerate();
        if let Some((index, &(_, start))) = runs.find(|(_, (xid, _))| *xid == subtransaction) {
            self.spill.truncate(start);
            self.subtransactions.truncate(index);
        }
    }
}

impl Replay {
    /// The next messages, and the size of the buffer that they share. Some may be of
    /// subtransactions that were rolled back.
    pub fn next_run(&mut self) -> Result<Option<(Vec<Spilled>, usize)>, StreamError> {
        if self.offset == self.spill.end() {
            return Ok(None);
        }
        let run = self.spill.read_run(&mut self.offset)?;
        let size_bytes = run.size_bytes();
        Ok(Some((run.map(spilled).collect::<Result<_, _>>()?, size_bytes)))
    }
}

fn spilled(record: Bytes) -> Result<Spilled, Malformed> {
    let mut record = Cursor(record);
    let (place, xid) = (record.u64()?, record.u32()?);
    let (position, message) = match pgoutput::message(record)? {
        Message::Relation(mut relation) => {
            relation.arrival = place;
            (Position::default(), Message::Relation(relation))
        }
        message @ (Message::Type { .. } | Message::Change { .. } | Message::Truncate { .. }) => {
            (Position::new(place), message)
        }
        _ => return Err(Malformed),
    };
    Ok(Spilled { xid, position, message })
}

pub(crate) fn unstreamable(xid: u32, what: &str) -> Fault {
    stop_streaming(&format!("streamed transaction {xid} {what}"))
}

fn stop_streaming(cause: &str) -> Fault {
    let cause = format!("{cause}; going on as with slot.streaming=false");
    Fault::Reconnect { cause, without: Some(StreamFeature::OpenTransactions) }
}

impl From<Malformed> for StreamError {
    fn from(Malformed: Malformed) -> Self {
        Self::Malformed
    }
}

impl From<Fault> for StreamError {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Halt> for StreamError {
    fn from(halt: Halt) -> Self {
        Self::Fault(halt.into())
    }
}

#[cfg(test)]
pub(crate) mod tests;
