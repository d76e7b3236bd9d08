//! One replication connection: the flushed log, one event at a time.

use std::sync::Arc;

use fastrand::Rng;

use super::binlog::Dump;
use super::coverage::Coverage;
use super::database::{Database, Sign, Step};
use super::setup::chance;
use super::signals::Signals;
use super::wire::{self, Catalog};
use crate::model::{
    Change, Checkpoint, Effect, FileEvent, FilePlace, Position, Reach, StreamEvent, Transaction,
    Unlogged,
};
use crate::source::gtid::BinlogPosition;

pub(super) struct Stream {
    transaction: usize,
    /// The next step, once the transaction has begun.
    step: Option<usize>,
    /// Every transaction that commits before this position has been sent.
    pub sent: u64,
    pub dump: Option<Dump>,
}

pub(super) fn binlog_position(stored: &Checkpoint) -> Option<BinlogPosition> {
    stored.resume_token.as_ref().map(|token| token.read().unwrap())
}

impl Stream {
    /// A server may start earlier than it was asked to.
    pub fn new(stored: &Checkpoint, database: &Database, random: &mut Rng) -> Self {
        let (sent, binlog) = (stored.position.unwrap().offset, binlog_position(stored));
        let dump = binlog.zip(database.gtids.as_ref()).map(|(at, all)| Dump::new(&at, &all.purged));
        let transaction = match dump {
            Some(_) => 0,
            None => {
                let first = database.log.partition_point(|logged| logged.commit < sent);
                first.saturating_sub(random.usize(..3))
            }
        };
        Self { transaction, step: None, sent, dump }
    }

    pub fn next(
        &mut self,
        database: &Database,
        catalog: &Catalog,
        signals: &Signals,
        random: &mut Rng,
        coverage: &mut Coverage,
    ) -> Option<StreamEvent> {
        let logged = database.log.get(self.transaction).filter(|l| l.end <= database.flushed);
        let Some(logged) = logged else {
            return (self.sent < database.flushed).then(|| self.keepalive(database, coverage));
        };
        if chance(random, 5) {
            return Some(self.keepalive(database, coverage));
        }
        let Some(step) = &mut self.step else {
            let mut commit = Position::new(logged.commit);
            if let Some((dump, gtid)) = self.dump.as_mut().zip(logged.gtid) {
                let Some(counted) = dump.read(gtid, logged.xa.as_ref(), coverage) else {
                    self.transaction += 1;
                    return self.next(database, catalog, signals, random, coverage);
                };
                commit = counted;
            }
            self.step = Some(0);
            coverage.count_if(logged.commit < self.sent, "transaction sent again");
            let transaction = Transaction { id: logged.id, xid: 1, commit, committed_at_micros: 0 };
            return Some(StreamEvent::Begin(transaction));
        };
        let binlog = logged.gtid.map(|gtid| {
            let (transaction, file) = (gtid.to_string().into(), "binlog".into());
            let event = FileEvent {
                query: None,
                global_id_name: Some("GTID"),
                server_id: 1,
                transaction,
                file,
                offset: 0,
                thread: None,
            };
            FilePlace { event: Arc::new(event), row: 0 }
        });
        while let Some(next) = logged.steps.get(*step) {
            *step += 1;
            return Some(match next {
                Step::Write(write) if !write.published => continue,
                Step::Write(write) => StreamEvent::Change(Change {
                    table: catalog.shape(write.table, write.wide),
                    position: Position::new(write.position),
                    rows: wire::changed_rows(write, database.tables[write.table].setup.identity),
                    file_place: binlog,
                }),
                Step::Truncate(table) => StreamEvent::Truncate {
                    table: wire::name(*table),
                    position: Position::new(logged.commit),
                    shape: None,
                    file_place: binlog,
                },
                Step::Unlogged(table, Sign::InLog(suspicion)) => {
                    StreamEvent::Unlogged(Box::new(Unlogged {
                        reach: Reach::Table(wire::name(*table)),
                        effect: Effect::Doubtful(*suspicion),
                        cause: "a statement".to_owned(),
                    }))
                }
                Step::Unlogged(..) => continue,
                Step::Signal(id) => StreamEvent::Signal(signals.signal(*id)),
            });
        }
        coverage.count_if(!database.snapshot().sees(logged.id), "delivered before visible");
        (self.transaction, self.step) = (self.transaction + 1, None);
        self.sent = self.sent.max(logged.end);
        let counted = self.dump.as_ref().map(|dump| dump.trail.borrow().head().position());
        Some(StreamEvent::Commit { end: counted.unwrap_or(Position::new(logged.end)) })
    }

    fn keepalive(&mut self, database: &Database, coverage: &mut Coverage) -> StreamEvent {
        let mut position = database.flushed;
        if self.step.is_some() {
            coverage.count("keepalive inside a transaction");
        } else {
            let next = database.log.get(self.transaction);
            position = next.map_or(position, |next| next.commit.min(position));
            self.sent = self.sent.max(position);
        }
        StreamEvent::Keepalive(Position::new(position))
    }
}
