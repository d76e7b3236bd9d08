//! Starts the binlog stream, and answers the running source's requests.

use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use super::Mysql;
use super::binlog::decoder::Decoder;
use super::binlog::dump::Dump;
use super::binlog::history::{self, SharedTrail};
use super::binlog::sequencer::Sequencer;
use super::binlog::stream::Stream;
use super::binlog::tables::Tables;
use super::catalog::server::Server;
use super::catalog::{retention, watermarks};
use super::conn::BlockingClient;
use super::queries::Queries;
use crate::model::{
    Checkpoint, Discovery, Fault, LogUse, Opaque, Position, Probe, ReadOutcome, ReadRequest, Table,
};
use crate::source::contract::out_of_order;
use crate::source::driver::blocking::Waiter;
use crate::source::driver::running::{Answer, Backend, StreamContext};
use crate::source::{Deliver, Running, SourceEvent};

struct MysqlBackend {
    queries: Arc<Queries>,
    server: Arc<Server>,
    trail: SharedTrail,
    stream_socket: TcpStream,
}

impl Mysql {
    /// The stream acknowledges nothing: the server keeps its binlog by age, whoever has read it.
    pub(super) fn stream(
        self,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
    ) -> Result<Running, Fault> {
        let Self { config, waiter, queries, capture } = self;
        let (mut client, server) = capture.ok_or_else(out_of_order)?;
        let (target, position) = (client.target.clone(), history::stored(checkpoint)?.clone());
        let purged = waiter.wait(client.purged())?;
        deliver(SourceEvent::Probe(waiter.wait(queries.probe())?));
        let dump = waiter.wait(Dump::start(&target, &position.to_skip(&purged)))?;
        let socket = dump.packets.transport.stream().try_clone();
        let stream_socket = socket.map_err(|error| target.unreachable(error))?;

        let (area, trail) = (queries.area.clone(), SharedTrail::new(position.clone()));
        let backend =
            MysqlBackend { queries, server: server.clone(), trail: trail.clone(), stream_socket };
        Running::start(backend, target, area, waiter.runtime, deliver, move |context| {
            let StreamContext { batcher, closing, area, runtime, .. } = context;
            let catalog = BlockingClient { client, waiter: Waiter::new(&runtime, &closing) };
            let decoder =
                Decoder::new(Tables::new(config, catalog, &server, accepted), position, area);
            Stream { dump, decoder, sequencer: Sequencer::new(trail, batcher) }.run()
        })
    }
}

impl Backend for MysqlBackend {
    fn read<'a>(&'a self, request: &'a ReadRequest) -> Answer<'a, ReadOutcome> {
        Box::pin(self.queries.readers.read(request))
    }

    fn probe(&self) -> Answer<'_, Probe> {
        Box::pin(self.queries.pool.with(watermarks::probe))
    }

    fn log_use(&self, _: Position) -> Answer<'_, Option<LogUse>> {
        Box::pin(async {
            Ok(Some(retention::log_use(self.queries.pool.with(retention::seconds).await?)))
        })
    }

    fn discover(&self) -> Answer<'_, Discovery> {
        Box::pin(self.queries.discover(&self.server))
    }

    fn no_answer(&self) -> Fault {
        self.queries.pool.target.no_answer()
    }

    fn resume_token(&self, position: Position) -> Option<Opaque> {
        Some(Opaque::new(&self.trail.lock().at(position)))
    }

    fn interrupt_stream(&self) {
        // It fails only if the connection is gone already.
        let _ = self.stream_socket.shutdown(Shutdown::Both);
    }
}
