//! The source at work: the stream's thread, and the tasks that answer the engine's requests.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::Postgres;
use super::backfill::reader::Readers;
use super::conn::client::{Client, QueryResult};
use super::conn::sql;
use super::conn::watermarks::Watermarks;
use super::replication::decoder::{Decoder, Ids};
use super::replication::relations::Resolver;
use super::replication::stream::{Flags, Link, POLL, Stream};
use super::replication::streamed::Streams;
use super::setup::discovery::Discoverer;
use super::setup::{catch_all, slot};
use super::toast::reread::Rereader;
use super::toast::resolver::Completer;
use crate::config::UnchangedValues;
use crate::model::{Checkpoint, Fault, ReadReply, ReadRequest, Table};
use crate::source::contract::out_of_order;
use crate::source::driver::tasks::{Answers, spawn_stream};
use crate::source::{Acknowledger, Deliver, Running, SourceEvent, SpillArea};

/// A probe takes no lock, so one that takes this long means that the server has stopped answering.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const SLOT_LOOK_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Streaming {
    answers: Answers,
    deliver: Deliver,
    watermarks: Arc<Watermarks>,
    readers: Arc<Readers>,
    prober: Arc<Mutex<Client>>,
    slot_look_due: Instant,
    discoverer: Arc<Mutex<(Discoverer, Client)>>,
    acknowledger: Acknowledger,
    area: SpillArea,
    flags: Arc<Flags>,
    stream: Option<JoinHandle<()>>,
}

impl Postgres {
    pub(super) fn stream(
        self,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
    ) -> Result<Streaming, Fault> {
        let Self { config, waiter, mut client, wire, watermarks, discoverer, .. } = self;
        let mut wire = wire.ok_or_else(out_of_order)?;
        let (target, identity) = (client.target.clone(), &checkpoint.source);
        let position = checkpoint.position.unwrap_or_default();
        let publications = catch_all::stream_names(identity);
        let protocol = if target.config.streaming { "'2', streaming 'on'" } else { "'1'" };
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {position} (proto_version {protocol}, messages 'true', publication_names {})",
            sql::identifier(&identity.slot),
            sql::command_literal(&publications)
        );
        wire.start_copy(&command, POLL)?;
        let (probe, prober, catalog) = waiter.wait(async {
            // Only now that we hold the slot can no one move it behind our back.
            slot::check_covers(slot::find(&mut client).await?.as_ref(), &identity.slot, position)?;
            let (prober, catalog) =
                tokio::try_join!(Client::connect(&target), Client::connect(&target))?;
            catalog.execute("SET lock_timeout = '1s'").await?;
            Ok((watermarks.probe(&mut client).await?, prober, catalog))
        })?;
        let ids =
            if watermarks.standby { Ids::CommitPosition } else { Ids::Near(probe.snapshot.upper) };
        deliver(SourceEvent::Probe(probe));

        let (acknowledger, flags) = (Acknowledger::default(), Arc::new(Flags::default()));
        acknowledger.acknowledge(position);
        let rereader = Rereader {
            target: target.clone(),
            publications: identity.publications.clone(),
            watermarks: watermarks.clone(),
            client: None,
        };
        let area = SpillArea::new(&config.spill);
        let stream = Stream {
            unchanged: (config.unchanged_values == UnchangedValues::Reread)
                .then(|| (Completer::default(), rereader)),
            link: Link::new(
                target.clone(),
                wire,
                acknowledger.clone(),
                flags.clone(),
                catalog.watch(),
            ),
            streams: Streams::new(config.clone(), area.clone()),
            decoder: Decoder::new(config.clone(), ids),
            resolver: Resolver::new(catalog, identity.clone(), accepted),
            catches_all: identity.catch_all.is_some(),
            runtime: waiter.runtime.clone(),
            deliver: deliver.clone(),
        };
        let stream = spawn_stream(deliver.clone(), || stream.run())?;
        let mut answers = Answers::new(waiter.runtime, deliver.clone());
        answers.watch_for_successor(target.clone());
        let readers = Readers::new(
            target,
            config.clone(),
            area.clone(),
            identity.publications.clone(),
            watermarks.clone(),
        );
        Ok(Streaming {
            answers,
            deliver,
            watermarks,
            readers: Arc::new(readers),
            prober: Arc::new(Mutex::new(prober)),
            slot_look_due: Instant::now(),
            discoverer: Arc::new(Mutex::new((discoverer, client))),
            acknowledger,
            area,
            flags,
            stream: Some(stream),
        })
    }
}

impl Running for Streaming {
    fn acknowledger(&self) -> Acknowledger {
        self.acknowledger.clone()
    }

    fn spill_area(&self) -> SpillArea {
        self.area.clone()
    }

    fn read(&mut self, request: ReadRequest) {
        self.flags.chunk_requested.store(true, Ordering::Relaxed);
        let readers = self.readers.clone();
        self.answers.spawn(async move {
            let outcome = readers.read(&request).await?;
            Ok(SourceEvent::Reply(ReadReply {
                table: request.table,
                read_id: request.read_id,
                outcome,
            }))
        });
    }

    fn probe(&mut self) {
        self.readers.close_idle();
        let (prober, watermarks) = (self.prober.clone(), self.watermarks.clone());
        let (deliver, looks_at_slot) = (self.deliver.clone(), self.slot_look_due <= Instant::now());
        if looks_at_slot {
            self.slot_look_due = Instant::now() + SLOT_LOOK_INTERVAL;
        }
        self.answers.spawn(async move {
            let client = &mut *prober.lock().await;
            let probe = tokio::time::timeout(PROBE_TIMEOUT, async {
                let probe = watermarks.probe(client).await?;
                if looks_at_slot && let Some(slot) = slot::find(client).await? {
                    deliver(SourceEvent::Log(slot.log_use(probe.head)));
                }
                QueryResult::Ok(probe)
            });
            let probe = probe.await;
            Ok(SourceEvent::Probe(
                probe.map_err(|_| client.target.unreachable("it does not answer"))??,
            ))
        });
    }

    fn discover(&mut self) {
        let (discoverer, watermarks) = (self.discoverer.clone(), self.watermarks.clone());
        self.answers.spawn(async move {
            let (discoverer, client) = &mut *discoverer.lock().await;
            Ok(SourceEvent::Discovery(discoverer.discover(client, &watermarks).await?))
        });
    }
}

/// Sends the last acknowledgement and frees the slot.
impl Drop for Streaming {
    fn drop(&mut self) {
        self.flags.closing.store(true, Ordering::Relaxed);
        if let Some(stream) = self.stream.take() {
            // A panic there has been delivered as a fault.
            let _ = stream.join();
        }
    }
}
