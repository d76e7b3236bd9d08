//! Starts the replication stream, and answers the running source's requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use super::Postgres;
use super::backfill::reader::Readers;
use super::catalog::TreeRules;
use super::conn::{Client, QueryResult};
use super::replication::decoder::{Decoder, Ids};
use super::replication::relations::RelationResolver;
use super::replication::routes::Router;
use super::replication::standby_gate::StandbyGate;
use super::replication::stream::{POLL, Stream, StreamConnection, start_command};
use super::replication::streamed::StreamedTransactions;
use super::setup::discovery::Discoverer;
use super::setup::slot;
use super::toast::reread::Rereader;
use super::toast::resolver::ToastResolver;
use crate::config::{Secret, UnchangedValues};
use crate::model::{
    Checkpoint, Discovery, Fault, LogUse, Position, Probe, ReadOutcome, ReadRequest, Table,
};
use crate::runtime::Scale;
use crate::source::contract::out_of_order;
use crate::source::driver::idle::TURN_PATIENCE;
use crate::source::driver::running::{Answer, Backend, StreamContext};
use crate::source::driver::user_statements;
use crate::source::identity::SourceIdentity;
use crate::source::{Deliver, Running, SourceEvent};

struct PostgresBackend {
    readers: Readers,
    /// Its connection is the one that stays open, and serves the probes too.
    discoverer: Mutex<(Discoverer, Client)>,
    chunk_requested: Arc<AtomicBool>,
}

impl Postgres {
    pub(super) fn stream(
        self,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
        scale: Scale,
    ) -> Result<Running, Fault> {
        let Self { config, waiter, mut client, wire, watermarks, discoverer, .. } = self;
        let mut wire = wire.ok_or_else(out_of_order)?;
        let (target, identity) = (client.target.clone(), SourceIdentity::of(checkpoint)?);
        let position = checkpoint.position.unwrap_or_default();
        wire.start_copy(&start_command(&identity, position, target.config.streaming), POLL)?;
        let (probe, catalog) = waiter.wait(async {
            // Only now that we hold the slot can no one move it behind our back.
            slot::check_covers(slot::find(&mut client).await?.as_ref(), &target, position)?;
            let catalog = Client::connect(&target).await?;
            Ok((watermarks.probe(&mut client).await?, catalog))
        })?;
        let ids =
            if watermarks.standby { Ids::CommitPosition } else { Ids::Near(probe.snapshot.upper) };
        deliver(SourceEvent::Probe(probe));
        let gate = StandbyGate::new(&client, identity.timeline).filter(|_| !watermarks.standby);

        let (rules, children) = (TreeRules::new(&config, &identity), discoverer.children.clone());
        let readers = Readers::new(target.clone(), rules.clone(), watermarks.clone());
        let (area, chunk_requested) = (readers.area.clone(), Arc::<AtomicBool>::default());
        let query_connection = client.watch();
        let backend = PostgresBackend {
            readers,
            discoverer: Mutex::new((discoverer, client)),
            chunk_requested: chunk_requested.clone(),
        };
        Running::start(
            backend,
            target.clone(),
            area,
            waiter.runtime,
            deliver,
            scale,
            move |context| {
                let StreamContext { batcher, closing, acknowledger, area, runtime } = context;
                acknowledger.acknowledge(position);
                let router = Router {
                    rules: rules.clone(),
                    children: children.clone(),
                    watermarks: watermarks.clone(),
                };
                let rereader = Arc::new(Rereader::new(target, rules, watermarks).into());
                let stream = Stream {
                    toast: (config.unchanged_values == UnchangedValues::Reread)
                        .then(|| (ToastResolver::new(batcher.scale().clone()), rereader)),
                    connection: StreamConnection::new(
                        wire,
                        acknowledger,
                        closing,
                        chunk_requested,
                        query_connection,
                    ),
                    streams: StreamedTransactions::new(config.clone(), area),
                    decoder: Decoder::new(config, ids, children),
                    gate,
                    router,
                    catches_all: identity.catch_all.is_some(),
                    resolver: RelationResolver::new(catalog, identity, accepted),
                    runtime,
                    batcher,
                };
                stream.run()
            },
        )
    }
}

impl PostgresBackend {
    /// Runs a short query, which a discovery that waits for a lock must not hold up.
    async fn ask<T>(
        &self,
        query: impl AsyncFnOnce(&mut Client) -> QueryResult<T>,
    ) -> Result<T, Fault> {
        if let Ok(mut usual) = tokio::time::timeout(TURN_PATIENCE, self.discoverer.lock()).await {
            return Ok(query(&mut usual.1).await?);
        }
        let mut spare = self.readers.take().await?;
        let answer = query(&mut spare).await?;
        self.readers.give_back(spare);
        Ok(answer)
    }
}

impl Backend for PostgresBackend {
    fn read<'a>(&'a self, request: &'a ReadRequest) -> Answer<'a, ReadOutcome> {
        self.chunk_requested.store(true, Ordering::Relaxed);
        Box::pin(self.readers.read(request))
    }

    fn probe(&self) -> Answer<'_, Probe> {
        self.readers.close_idle();
        Box::pin(self.ask(async |client| self.readers.watermarks.probe(client).await))
    }

    fn log_use(&self, head: Position) -> Answer<'_, Option<LogUse>> {
        Box::pin(async move { Ok(self.ask(slot::find).await?.map(|slot| slot.log_use(head))) })
    }

    fn discover(&self, may_repeat: bool) -> Answer<'_, Discovery> {
        Box::pin(async move {
            let (discoverer, client) = &mut *self.discoverer.lock().await;
            let Readers { rules, watermarks, .. } = &self.readers;
            Ok(match may_repeat {
                true => discoverer.discover_changes(client, &rules.config, watermarks).await?,
                false => discoverer.discover(client, &rules.config, watermarks).await?,
            })
        })
    }

    fn repeat(&self, action: Secret, pause: Duration) -> BoxFuture<'static, ()> {
        Box::pin(user_statements::repeat::<Client>(self.readers.target.clone(), action, pause))
    }

    fn no_answer(&self) -> Fault {
        self.readers.target.unreachable("it does not answer")
    }
}
