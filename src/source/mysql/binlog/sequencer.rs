//! Gives each ended transaction its position, and sends what it committed.
//!
//! A position is a count of GTIDs, as the engine needs only an order.

use std::collections::HashMap;

use super::decoder::{Ended, Ending};
use super::events::Start;
use super::history::SharedTrail;
use super::transaction_buffer::{MEMORY_BYTES, TransactionBuffer};
use crate::model::{
    Effect, Fault, Halt, HaltCode, Position, Reach, StreamEvent, Suspicion, Transaction, Unlogged,
};
use crate::source::driver::event_batcher::EventBatcher;
use crate::source::mysql::gtid::{PreparedXa, XaStep};

pub(crate) struct Sequencer {
    pub trail: SharedTrail,
    pub batcher: EventBatcher,
    prepared: HashMap<String, TransactionBuffer>,
    prepared_bytes: usize,
}

impl Sequencer {
    pub fn new(trail: SharedTrail, batcher: EventBatcher) -> Self {
        Self { trail, batcher, prepared: HashMap::new(), prepared_bytes: 0 }
    }

    pub fn accept(&mut self, ended: Ended) -> Result<(), Fault> {
        let gtid = ended.start.gtid;
        self.settle(ended).map_err(|fault| fault.at(format_args!("in transaction {gtid}")))
    }

    fn settle(&mut self, Ended { start, mut buffer, ending }: Ended) -> Result<(), Fault> {
        let xa = match &ending {
            Ending::Commit | Ending::Rollback => None,
            Ending::Prepare(name) => {
                Some(XaStep::Prepare { name: name.clone(), matters: !buffer.is_empty() })
            }
            Ending::CommitPrepared(name) | Ending::RollbackPrepared(name) => {
                Some(XaStep::End { name: name.clone() })
            }
        };
        let mut trail = self.trail.lock();
        let known = xa.as_ref().and_then(|xa| trail.head().prepared.get(xa.name()).copied());
        let position = trail.pass(start.gtid, start.original_micros, xa);
        drop(trail);

        let Some(position) = position else {
            // A start asks for the prepared transactions again, and for the last one.
            return match (ending, known) {
                (Ending::Prepare(name), Some(known)) if known.gtid == start.gtid => {
                    Ok(self.keep(name, buffer)?)
                }
                _ => Ok(()),
            };
        };
        let committed = match ending {
            Ending::Commit => Some(buffer),
            Ending::Rollback => Some(buffer.rolled_back()),
            Ending::Prepare(name) => self.keep(name, buffer).map(|()| None)?,
            Ending::RollbackPrepared(name) => self.take(&name).and(None),
            Ending::CommitPrepared(name) => match self.take(&name) {
                Some(prepared) => Some(prepared),
                None => {
                    buffer.unlogged.extend(unread_commit(known)?);
                    Some(buffer)
                }
            },
        };
        self.send(&start, position, committed.filter(|buffer| !buffer.is_empty()))
    }

    fn send(
        &mut self,
        start: &Start,
        commit: Position,
        buffer: Option<TransactionBuffer>,
    ) -> Result<(), Fault> {
        let end = Position::count(commit.offset + 1);
        let Some(buffer) = buffer else { return self.batcher.skip_to(end) };
        self.batcher.push(StreamEvent::Begin(Transaction {
            id: commit.offset,
            // Only PostgreSQL's records show it, but zero stands for no transaction.
            xid: 1,
            commit,
            committed_at_micros: start.committed_at_micros,
        }))?;
        buffer.send(start.gtid, commit, &mut self.batcher)?;
        self.batcher.push(StreamEvent::Commit { end })
    }

    fn keep(&mut self, name: String, mut buffer: TransactionBuffer) -> Result<(), Halt> {
        self.take(&name);
        if self.prepared_bytes + buffer.held.memory_bytes() > MEMORY_BYTES {
            buffer.held.write_out()?;
        }
        self.prepared_bytes += buffer.held.memory_bytes();
        self.prepared.insert(name, buffer);
        Ok(())
    }

    fn take(&mut self, name: &str) -> Option<TransactionBuffer> {
        self.prepared
            .remove(name)
            .inspect(|buffer| self.prepared_bytes -= buffer.held.memory_bytes())
    }
}

/// An XA transaction has committed whose rows we do not have.
fn unread_commit(prepared: Option<PreparedXa>) -> Result<Option<Unlogged>, Halt> {
    match prepared {
        Some(PreparedXa { matters: false, .. }) => Ok(None),
        Some(PreparedXa { gtid, .. }) => Err(Halt::new(
            HaltCode::GtidsPurged,
            format!(
                "the server has purged {gtid}, the rows of an XA transaction that committed later"
            ),
            "point the connector at a replica that still has it, or start afresh with `rowferry reset FILE`",
        )),
        None => Ok(Some(Unlogged {
            reach: Reach::All,
            effect: Effect::Doubtful(Suspicion::Anything),
            cause: "an XA transaction committed that was prepared before capture began".to_owned(),
        })),
    }
}
