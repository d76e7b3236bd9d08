//! The thread that reads the replication connection. It keeps sending status updates even while
//! Kafka is stalled.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::BufMut;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinSet};

use super::decoder::Decoder;
use super::pacing::Pacing;
use super::pgoutput::{Frame, Message, StreamCommit};
use super::relations::RelationResolver;
use super::routes::Router;
use super::standby_gate::StandbyGate;
use super::streamed::{Replay, Spilled, Step, StreamError, StreamedTransactions};
use super::subtransactions;
use crate::model::{Fault, Halt, Position, Row, StreamEvent};
use crate::runtime::{StopHandle, now_micros};
use crate::source::driver::event_batcher::EventBatcher;
use crate::source::driver::running::Acknowledger;
use crate::source::identity::SourceIdentity;
use crate::source::postgres::conn::{EPOCH_MICROS, READ_BYTES, SILENCE_MAX, Wire, sql};
use crate::source::postgres::setup::catch_all;
use crate::source::postgres::toast::reread::{Rereader, Wanted};
use crate::source::postgres::toast::resolver::{Reread, ToastResolver};

/// The longest that the thread waits before it checks for a stop, and whether a status is due.
pub(crate) const POLL: Duration = Duration::from_millis(100);
/// The same once no change has come, and no chunk has been asked for, for `QUIET_AFTER`. Whatever
/// the server sends still ends the wait at once.
const QUIET_POLL: Duration = Duration::from_secs(1);
const QUIET_AFTER: Duration = Duration::from_secs(3);
const STATUS_INTERVAL: Duration = Duration::from_millis(400);

pub(crate) struct Stream {
    pub connection: StreamConnection,
    pub streams: StreamedTransactions,
    pub decoder: Decoder,
    pub gate: Option<StandbyGate>,
    pub router: Router,
    pub resolver: RelationResolver,
    /// `None` if values that the log leaves out are not wanted.
    pub toast: Option<(ToastResolver, Arc<Mutex<Rereader>>)>,
    /// Whether the publication of all tables' inserts is read.
    pub catches_all: bool,
    pub runtime: Handle,
    pub batcher: EventBatcher,
}

/// The connection, and what the server must hear over it.
pub(crate) struct StreamConnection {
    wire: Wire,
    acknowledger: Acknowledger,
    closing: StopHandle,
    /// Set when a chunk is read, which will then wait for the stream to reach its watermark.
    chunk_requested: Arc<AtomicBool>,
    /// Shows a shutdown early, as the server ends query connections before replication ones.
    query_connection: AbortHandle,
    reported: u64,
    reported_at: Instant,
    heard_at: Instant,
    /// Whether a streamed block has come since the last status. It tells no position.
    has_seen_block: bool,
    busy_at: Instant,
    poll: Duration,
}

/// The command that starts a stream. With `streaming`, large transactions are sent before they end.
pub(crate) fn start_command(source: &SourceIdentity, from: Position, streaming: bool) -> String {
    let catch_all = source.catch_all.and(source.publications.first()).map(|it| catch_all::name(it));
    let names = source.publications.iter().chain(&catch_all).map(|name| sql::identifier(name));
    let protocol = if streaming { "'2', streaming 'on'" } else { "'1'" };
    format!(
        "START_REPLICATION SLOT {} LOGICAL {from} (proto_version {protocol}, messages 'true', publication_names {})",
        sql::identifier(&source.slot),
        sql::command_literal(&Vec::from_iter(names).join(","))
    )
}

impl Stream {
    pub fn run(mut self) -> Fault {
        match self.read() {
            Fault::Stopped => {
                self.connection.close();
                Fault::Stopped
            }
            fault if self.catches_all => catch_all::retry_without(fault),
            fault => fault,
        }
    }

    fn read(&mut self) -> Fault {
        let mut pacing = Pacing::default();
        let (mut read_bytes, mut read_bytes_max) = (0, READ_BYTES);
        loop {
            let mut events = Vec::new();
            let decoded = self.decode(&mut events, &mut pacing);
            if self.streams.is_in_block() {
                pacing.saw_streamed_block();
                self.connection.has_seen_block = true;
            }
            let has_emptied_socket = matches!(decoded, Ok(true)) && read_bytes < read_bytes_max / 2;
            let has_changes =
                events.iter().any(|event| !matches!(event, StreamEvent::Keepalive(_)));
            let handed = self.hand_over(events, read_bytes);
            if has_emptied_socket
                && let Some(pause) = pacing.pause(|| self.connection.wire.buffer_bytes())
            {
                std::thread::sleep(pause);
            }
            self.resolver.close_idle();
            self.toast.iter().for_each(|(_, rereader)| rereader.blocking_lock().close_idle());
            read_bytes_max = self.connection.wire.limit_reads(self.batcher.scale().of(READ_BYTES));
            match handed.and(decoded).and_then(|_| self.connection.fill(&self.batcher, has_changes))
            {
                Ok(count) => read_bytes = count,
                Err(fault) => return fault,
            }
        }
    }

    /// The events keep all the `read_bytes` alive that they were cut from.
    fn hand_over(&mut self, events: Vec<StreamEvent>, read_bytes: usize) -> Result<(), Fault> {
        let Self { connection, gate, toast, runtime, batcher, .. } = self;
        if let Some(gate) = gate {
            connection.wait_for(runtime, gate.admit(&events))??;
        }
        let send = |events: Vec<StreamEvent>| {
            let bytes = read_bytes.max(events.iter().map(StreamEvent::size_bytes).sum());
            batcher.send(events, bytes);
        };
        let Some((toast_resolver, rereader)) = toast else {
            if !events.is_empty() {
                send(events);
            }
            return Ok(());
        };
        let mut work = toast_resolver.accept(events);
        let mut reads = BackgroundReads { connection, runtime, rereader, task: JoinSet::new() };
        loop {
            let run = toast_resolver.next_run(&mut work, &mut reads)?;
            if run.is_empty() {
                return Ok(());
            }
            send(run);
            reads.connection.wait_for_room(batcher)?;
        }
    }

    /// Goes through the frames that have been read, and says whether there was any.
    fn decode(
        &mut self,
        events: &mut Vec<StreamEvent>,
        pacing: &mut Pacing,
    ) -> Result<bool, Fault> {
        let mut has_frames = false;
        while let Some(body) = self.connection.wire.next_frame()? {
            has_frames = true;
            pacing.saw_frame(body.len());
            match self.streams.accept(body).map_err(|error| self.connection.fault(error))? {
                Step::Apply(Frame::Data { position, sent_at_micros, message }) => {
                    if let Message::Begin { committed_at_micros, .. } = &message {
                        pacing.saw_transaction(sent_at_micros.saturating_sub(*committed_at_micros));
                    }
                    self.apply(position, message, events)?;
                }
                Step::Apply(Frame::Keepalive { position, wants_reply }) => {
                    // It takes the same queue as the commits before it, or it would overtake them.
                    events.push(StreamEvent::Keepalive(position));
                    pacing.saw_keepalive();
                    if wants_reply {
                        self.connection.report(false)?;
                    }
                }
                Step::Replay(replay) => self.replay(*replay, events)?,
                Step::Answer => self.connection.report(false)?,
                Step::Nothing => {}
            }
        }
        Ok(has_frames)
    }

    #[inline]
    fn apply(
        &mut self,
        position: Position,
        message: Message,
        events: &mut Vec<StreamEvent>,
    ) -> Result<(), Fault> {
        match &message {
            Message::Type { id, schema, name } => {
                self.resolver.name_type(*id, schema.clone(), name.clone())
            }
            Message::Relation(relation) => self.resolver.announced(relation),
            _ => {}
        }
        if self.catches_all && self.decoder.is_diverted(&message) {
            return Err(catch_all::stop_reading(
                "a captured table has become a partition of another",
            ));
        }
        while let Some(relation) = self.decoder.unresolved(&message) {
            let Self { connection, decoder, router, resolver, runtime, .. } = self;
            connection.wait_for(runtime, resolver.wake())??;
            if !decoder.is_routed(relation.id) {
                let transaction = decoder.transaction(position)?;
                let route = router.route(&mut resolver.client, &relation, transaction);
                decoder.routed(relation.id, connection.wait_for(runtime, route)??);
                continue;
            }
            let resolved = resolver.resolve(&relation, decoder.root(relation.id));
            let resolved = connection.wait_for(runtime, resolved)??;
            decoder.resolved(relation.id, resolved);
        }
        Ok(self.decoder.decode(position, message, events)?)
    }

    /// Gives the events that the transaction would have given, had it been sent whole.
    fn replay(&mut self, mut replay: Replay, events: &mut Vec<StreamEvent>) -> Result<(), Fault> {
        let StreamCommit { xid, commit, end, committed_at_micros } = replay.commit;
        let mut begin = Some(Message::Begin { commit, committed_at_micros, xid });
        while let Some((run, run_bytes)) =
            replay.next_run().map_err(|it| self.connection.fault(it))?
        {
            self.connection.wait_for(&self.runtime, self.resolver.wake())??;
            let query = subtransactions::rolled_back(&mut self.resolver.client, xid, &run);
            let rolled_back = self.connection.wait_for(&self.runtime, query)??;
            for Spilled { xid, position, message } in run {
                // A relation message applies even if it was rolled back, or the server resends it.
                if matches!(message, Message::Change { .. } | Message::Truncate { .. }) {
                    if rolled_back.binary_search(&xid).is_ok() {
                        continue;
                    }
                    if let Some(begin) = begin.take() {
                        self.apply(commit, begin, events)?;
                    }
                }
                self.apply(position, message, events)?;
            }
            self.hand_over(std::mem::take(events), run_bytes)?;
            self.connection.wait_for_room(&self.batcher)?;
        }
        self.decoder.end_replay();
        self.connection.heard_at = Instant::now();
        events.push(match begin {
            None => StreamEvent::Commit { end },
            Some(_) => StreamEvent::Keepalive(end),
        });
        Ok(())
    }
}

/// Rereads rows beside the stream's thread. Dropping it ends a read that is under way.
struct BackgroundReads<'a> {
    connection: &'a mut StreamConnection,
    runtime: &'a Handle,
    rereader: &'a Arc<Mutex<Rereader>>,
    task: JoinSet<Result<Vec<Option<Row>>, Fault>>,
}

impl Reread for BackgroundReads<'_> {
    fn ask(&mut self, wanted: Vec<Wanted>) {
        let rereader = Arc::clone(self.rereader);
        self.task.spawn_on(async move { rereader.lock().await.read(&wanted).await }, self.runtime);
    }

    fn answers(&mut self) -> Result<Vec<Option<Row>>, Fault> {
        let ended = self.connection.wait_for(self.runtime, self.task.join_next())?;
        ended.and_then(Result::ok).ok_or_else(|| Halt::internal("a reread gave no answer"))?
    }
}

impl StreamConnection {
    pub fn new(
        wire: Wire,
        acknowledger: Acknowledger,
        closing: StopHandle,
        chunk_requested: Arc<AtomicBool>,
        query_connection: AbortHandle,
    ) -> Self {
        let now = Instant::now();
        Self {
            wire,
            acknowledger,
            closing,
            chunk_requested,
            query_connection,
            reported: 0,
            reported_at: now,
            heard_at: now,
            has_seen_block: false,
            busy_at: now,
            poll: POLL,
        }
    }

    fn fault(&self, error: StreamError) -> Fault {
        match error {
            StreamError::Malformed => self.wire.malformed(),
            StreamError::Fault(fault) => fault,
        }
    }

    /// Reads once there is room in the queue, and says how many bytes came.
    fn fill(&mut self, batcher: &EventBatcher, had_changes: bool) -> Result<usize, Fault> {
        self.wait_for_room(batcher)?;
        if had_changes || self.chunk_requested.swap(false, Ordering::Relaxed) {
            self.busy_at = Instant::now();
        }
        let poll = if self.busy_at.elapsed() < QUIET_AFTER { POLL } else { QUIET_POLL };
        if std::mem::replace(&mut self.poll, poll) != poll {
            self.wire.set_poll(poll)?;
        }
        let count = self.wire.fill()?;
        if count > 0 {
            self.heard_at = Instant::now();
        } else if self.heard_at.elapsed() > SILENCE_MAX {
            return Err(self.wire.target.unreachable("the replication connection has gone silent"));
        }
        Ok(count)
    }

    fn wait_for_room(&mut self, batcher: &EventBatcher) -> Result<(), Fault> {
        if batcher.wait_for_room(|| self.keep_alive())? {
            self.heard_at = Instant::now();
        }
        Ok(())
    }

    /// Runs a query, which may wait for a lock, without letting the connection time out.
    fn wait_for<T>(
        &mut self,
        runtime: &Handle,
        query: impl Future<Output = T>,
    ) -> Result<T, Fault> {
        let mut query = pin!(query);
        loop {
            match runtime.block_on(async { tokio::time::timeout(POLL, &mut query).await }) {
                Ok(result) => return Ok(result),
                Err(_) => self.keep_alive()?,
            }
        }
    }

    fn keep_alive(&mut self) -> Result<(), Fault> {
        self.closing.sleep(Duration::ZERO)?;
        // Its shutdown waits for us to acknowledge all that it sent, which a stalled Kafka prevents.
        if self.query_connection.is_finished() {
            return Err(self.wire.target.unreachable("it closed a connection"));
        }
        let has_moved = self.acknowledger.position().offset != self.reported;
        if self.reported_at.elapsed() >= if has_moved { POLL } else { STATUS_INTERVAL } {
            // While the server reads other tables' log, only a reply tells us how far it has got.
            let is_silent = self.heard_at.elapsed() >= STATUS_INTERVAL / 2;
            let has_seen_block = std::mem::take(&mut self.has_seen_block);
            self.report(is_silent || has_seen_block)?;
        }
        Ok(())
    }

    fn report(&mut self, wants_reply: bool) -> Result<(), Fault> {
        self.reported = self.acknowledger.position().offset;
        self.reported_at = Instant::now();
        let mut status = vec![b'r'];
        for _written_flushed_applied in 0..3 {
            status.put_u64(self.reported);
        }
        status.put_i64(now_micros() - EPOCH_MICROS);
        status.put_u8(wants_reply.into());
        self.wire.send_copy_data(&status)
    }

    fn close(mut self) {
        if self.report(false).is_ok() {
            self.wire.terminate();
        }
    }
}
