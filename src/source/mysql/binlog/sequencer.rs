//! Gives each ended transaction its position, and sends what it committed.

use std::collections::HashMap;

use super::decoder::{Decoder, Ended, Ending};
use super::definitions::Definitions;
use super::transaction_buffer::{MEMORY_BYTES, TransactionBuffer};
use crate::model::{
    Effect, Fault, Halt, HaltCode, Reach, StreamEvent, Suspicion, Transaction, Unlogged,
};
use crate::source::driver::event_batcher::EventBatcher;
use crate::source::mysql::gtid::XaStep;
use crate::source::mysql::position::{Coordinates, SharedTrail, Sight, Start};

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

    /// Call it after each packet.
    pub fn follow(&mut self, decoder: &mut Decoder) -> Result<(), Fault> {
        if let Some(ended) = decoder.take_ended() {
            let start = ended.buffer.start.clone();
            let settled =
                self.settle(ended, (&start, &decoder.cursor.0), &mut decoder.tables.definitions);
            return settled.map_err(|fault| fault.at(format_args!("in transaction {start}")));
        } else if !decoder.is_between_transactions() {
            return Ok(());
        }
        let reached = self.trail.lock().reach(&decoder.cursor.0, self.batcher.is_skipping());
        reached.map_or(Ok(()), |position| self.batcher.skip_to(position))
    }

    fn settle(
        &mut self,
        Ended { mut buffer, sight, ending }: Ended,
        span @ (start, _): (&Start, &Coordinates),
        definitions: &mut Definitions,
    ) -> Result<(), Fault> {
        let (xa, committed) = match (sight, ending) {
            (Sight::Prepared, Ending::Prepare(name)) => return Ok(self.keep(name, buffer)?),
            (Sight::Prepared | Sight::Passed, _) => return Ok(()),
            (_, Ending::Commit) => (None, Some(buffer)),
            (_, Ending::Rollback) => (None, Some(buffer.rolled_back())),
            (_, Ending::Prepare(name)) => {
                let matters = !buffer.is_empty();
                self.keep(name.clone(), buffer)?;
                (Some(XaStep::Prepare { name, matters }), None)
            }
            (_, Ending::RollbackPrepared(name)) => {
                self.take(&name);
                (Some(XaStep::End { name }), None)
            }
            (_, Ending::CommitPrepared(name)) => {
                let prepared = self.take(&name);
                if prepared.is_none() {
                    buffer.unlogged.extend(unread_commit(self.trail.lock().prepared(&name))?);
                }
                (Some(XaStep::End { name }), prepared.or(Some(buffer)))
            }
        };
        let committed = committed.filter(|buffer| !buffer.is_empty());
        let replaces_last = committed.is_none() && self.batcher.is_skipping();
        let (commit, end) = self.trail.lock().pass(span, xa, replaces_last)?;
        definitions.publish(end);
        let Some(buffer) = committed else { return self.batcher.skip_to(end) };
        self.batcher.push(StreamEvent::Begin(Transaction {
            // A snapshot sees it once its lower bound has reached the end.
            id: end.offset - 1,
            // Only PostgreSQL's records show it, but zero stands for no transaction.
            xid: 1,
            commit,
            committed_at_micros: start.committed_at_micros,
        }))?;
        buffer.send(start.id, commit, &mut self.batcher)?;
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
fn unread_commit(prepared: Option<(String, bool)>) -> Result<Option<Unlogged>, Halt> {
    match prepared {
        Some((_, false)) => Ok(None),
        Some((place, true)) => Err(Halt::new(
            HaltCode::GtidsPurged,
            format!(
                "the server has purged {place}, the rows of an XA transaction that committed later"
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
