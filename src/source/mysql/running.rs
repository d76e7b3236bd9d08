//! Starts the binlog stream, and answers the running source's requests.

use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::Mysql;
use super::binlog::catalog::ServerCatalog;
use super::binlog::decoder::Decoder;
use super::binlog::definitions::Definitions;
use super::binlog::dump::{Dump, Reach};
use super::binlog::history;
use super::binlog::sequencer::Sequencer;
use super::binlog::stream::Stream;
use super::binlog::tables::Tables;
use super::binlog::watch::Watch;
use super::catalog::retention::Retention;
use super::catalog::server::Server;
use super::catalog::watermarks;
use super::conn::{BlockingClient, Client};
use super::position::{Replay, ResumeToken, SharedTrail};
use super::queries::Queries;
use super::schema_history::{PageQueue, SchemaHistory};
use crate::config::Secret;
use crate::model::{
    Checkpoint, Discovery, Fault, LogUse, Opaque, Position, Probe, ReadOutcome, ReadRequest,
    SchemaPage, Table,
};
use crate::runtime::Scale;
use crate::source::contract::out_of_order;
use crate::source::driver::blocking::Waiter;
use crate::source::driver::running::{Answer, Backend, StreamContext};
use crate::source::driver::user_statements;
use crate::source::{Deliver, Running, SourceEvent};

struct MysqlBackend {
    queries: Arc<Queries>,
    server: Arc<Server>,
    trail: SharedTrail,
    pages: PageQueue,
    stream_socket: TcpStream,
}

impl Mysql {
    /// The stream acknowledges nothing: the server keeps its binlog by age, whoever has read it.
    pub(super) fn stream(
        self,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
        scale: Scale,
    ) -> Result<Running, Fault> {
        let Self { config, waiter, queries, capture, schema_pages, .. } = self;
        let (mut client, server) = capture.ok_or_else(out_of_order)?;
        let (target, ResumeToken { place, history }) =
            (client.target.clone(), ResumeToken::stored(checkpoint)?);
        let history = history
            .map(|id| SchemaHistory::recalled(id, &schema_pages, place.position()))
            .transpose()?;
        let retained = waiter.wait(history::retained(&mut client, &place))?;
        let (origin, replay) = Replay::plan(place.clone(), &retained);
        deliver(SourceEvent::Probe(waiter.wait(queries.probe())?));
        let dump = waiter.wait(Dump::start(&target, &origin, Reach::Endless))?;
        let socket = dump.packets.transport.stream().try_clone();
        let stream_socket = socket.map_err(|error| target.unreachable(error))?;

        let (area, trail, pages) =
            (queries.area.clone(), SharedTrail::new(place), PageQueue::of(history.as_ref()));
        let pool = queries.pool.clone();
        let backend = MysqlBackend {
            queries,
            server: server.clone(),
            trail: trail.clone(),
            pages: pages.clone(),
            stream_socket,
        };
        let (loading, loaded) = oneshot::channel::<()>();
        let stream = move |StreamContext { batcher, closing, area, runtime, .. }| {
            let catalog = ServerCatalog::new(BlockingClient {
                pool,
                own: Some((Instant::now(), client)),
                waiter: Waiter::new(&runtime, &closing),
            })?;
            let mut definitions = Definitions::new(
                config.clone(),
                (catalog.clone(), server.name_case),
                trail.clone(),
                (history, pages),
            );
            definitions.start(!server.describes_rows || config.database.has_schema_changes())?;
            drop(loading);
            let tables = Tables::new(
                config,
                (catalog.clone(), server.name_case),
                definitions,
                server.logs_cascades,
                accepted,
            );
            let decoder = Decoder::new(tables, replay, trail.clone(), area);
            Ok(Stream {
                dump,
                decoder,
                sequencer: Sequencer::new(trail, batcher),
                watch: Watch::new(catalog),
            })
        };
        let running = Running::start(
            backend,
            target,
            area,
            waiter.runtime.clone(),
            deliver,
            scale,
            |context| stream(context).map_or_else(|fault| fault, Stream::run),
        )?;
        // So that the first commit stores the definitions, before any table can be altered.
        waiter.wait(async { Ok::<_, Fault>(loaded.await.ok()) })?;
        Ok(running)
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
        Box::pin(async { Ok(Some(self.queries.pool.with(Retention::read).await?.log_use())) })
    }

    fn discover(&self, may_repeat: bool) -> Answer<'_, Discovery> {
        Box::pin(self.queries.discover(&self.server, may_repeat))
    }

    fn repeat(&self, action: Secret, pause: Duration) -> BoxFuture<'static, ()> {
        Box::pin(user_statements::repeat::<Client>(self.queries.pool.target.clone(), action, pause))
    }

    fn no_answer(&self) -> Fault {
        self.queries.pool.target.no_answer()
    }

    fn resume_token(&self, position: Position) -> Option<Opaque> {
        let place = self.trail.lock().at(position);
        Some(Opaque::new(&ResumeToken { place, history: self.pages.history() }))
    }

    fn schema_pages(&self, position: Position) -> Vec<SchemaPage> {
        self.pages.take(position)
    }

    fn transaction_name(&self, commit: Position) -> Option<String> {
        self.trail.lock().name_at(commit)
    }

    fn interrupt_stream(&self) {
        // It fails only if the connection is gone already.
        let _ = self.stream_socket.shutdown(Shutdown::Both);
    }
}
