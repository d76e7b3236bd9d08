//! The source at work: the stream's thread, and the tasks that answer the engine's requests.

use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Mysql;
use super::binlog::decoder::Decoder;
use super::binlog::event_batcher::Outbox;
use super::binlog::history;
use super::binlog::sequencer::{Sequencer, SharedTrail};
use super::binlog::stream::Stream;
use super::binlog::tables::Tables;
use super::catalog::server::Server;
use super::conn::blocking_client::Asker;
use super::conn::wire::Wire;
use super::queries::Queries;
use crate::model::{Checkpoint, Fault, ReadReply, ReadRequest, Table};
use crate::runtime::StopHandle;
use crate::source::contract::out_of_order;
use crate::source::driver::blocking::Waiter;
use crate::source::driver::tasks::{Answers, spawn_stream};
use crate::source::{Acknowledger, Deliver, Running, SourceEvent, SpillArea};

const RETENTION_LOOK_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Streaming {
    answers: Answers,
    deliver: Deliver,
    queries: Arc<Queries>,
    server: Arc<Server>,
    trail: SharedTrail,
    retention_look_due: Instant,
    closing: StopHandle,
    socket: TcpStream,
    stream: Option<JoinHandle<()>>,
}

impl Streaming {
    pub fn start(
        source: Mysql,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
    ) -> Result<Self, Fault> {
        let Mysql { config, waiter, queries, capture } = source;
        let (mut client, server) = capture.ok_or_else(out_of_order)?;
        let (target, position) = (client.target.clone(), history::stored(checkpoint)?.clone());
        let purged = waiter.wait(client.purged())?;
        deliver(SourceEvent::Probe(waiter.wait(queries.probe())?));
        let mut wire = Wire::connect(&target)?;
        wire.request_binlog(&position.to_skip(&purged))?;
        let socket = wire.packets.transport.stream().try_clone();
        let socket = socket.map_err(|error| target.unreachable(error))?;

        let (closing, trail) = (StopHandle::default(), SharedTrail::new(position.clone()));
        let asker = Asker { client, waiter: Waiter::new(&waiter.runtime, &closing) };
        let (stream_server, stream_trail) = (server.clone(), trail.clone());
        let (stream_closing, stream_deliver) = (closing.clone(), deliver.clone());
        let area = queries.area.clone();
        let stream = spawn_stream(deliver.clone(), move || {
            let decoder =
                Decoder::new(Tables::new(config, asker, &stream_server, accepted), position, area);
            let outbox = Outbox::new(stream_deliver.clone(), stream_closing.clone());
            let fault =
                Stream { wire, decoder, sequencer: Sequencer::new(stream_trail, outbox) }.run();
            if !stream_closing.is_stopped() {
                stream_deliver(SourceEvent::Failed(fault));
            }
        })?;
        let mut answers = Answers::new(waiter.runtime, deliver.clone());
        answers.watch_for_successor(target);
        let retention_look_due = Instant::now();
        Ok(Self {
            answers,
            deliver,
            queries,
            server,
            trail,
            retention_look_due,
            closing,
            socket,
            stream: Some(stream),
        })
    }
}

impl Running for Streaming {
    /// The server keeps its binlog by age, whoever has read it.
    fn acknowledger(&self) -> Acknowledger {
        Acknowledger::default()
    }

    fn spill_area(&self) -> SpillArea {
        self.queries.area.clone()
    }

    fn read(&mut self, request: ReadRequest) {
        let queries = self.queries.clone();
        self.answers.spawn(async move {
            let outcome = queries.read(&request).await?;
            let ReadRequest { table, read_id, .. } = request;
            Ok(SourceEvent::Reply(ReadReply { table, read_id, outcome }))
        });
    }

    fn probe(&mut self) {
        let (queries, deliver) = (self.queries.clone(), self.deliver.clone());
        let looks_at_retention = self.retention_look_due <= Instant::now();
        if looks_at_retention {
            self.retention_look_due = Instant::now() + RETENTION_LOOK_INTERVAL;
        }
        self.answers.spawn(async move {
            let probe = queries.probe().await?;
            if looks_at_retention {
                deliver(SourceEvent::Log(queries.log_use().await?));
            }
            Ok(SourceEvent::Probe(probe))
        });
    }

    fn discover(&mut self) {
        let (queries, server) = (self.queries.clone(), self.server.clone());
        self.answers.spawn(async move {
            Ok(SourceEvent::Discovery(super::discover(&queries, &server).await?))
        });
    }

    fn stamp(&mut self, checkpoint: &mut Checkpoint) {
        checkpoint.binlog = checkpoint.position.map(|position| self.trail.lock().at(position));
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        self.closing.stop();
        // It ends the thread's read, and fails only if the connection is gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
        if let Some(stream) = self.stream.take() {
            // A panic there has been delivered as a fault.
            let _ = stream.join();
        }
    }
}
