//! A source that is streaming: one thread for the stream, and a task for each request.
//!
//! A panic or an error in any of them reaches the pipeline as [`SourceEvent::Failed`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::event_batcher::{Deliver, EventBatcher, SourceEvent};
use super::primary_discovery::{self, Candidate};
use crate::config::Secret;
use crate::model::{
    Discovery, Fault, Halt, LogUse, Opaque, Position, Probe, ReadOutcome, ReadReply, ReadRequest,
    SchemaPage,
};
use crate::runtime::{Scale, StopHandle, in_current_span, spawn};
use crate::source::spill::SpillArea;

/// A probe takes no lock, so one that takes this long means that the server has stopped answering.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const RETENTION_CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) type Answer<'a, T> = BoxFuture<'a, Result<T, Fault>>;

/// What a database supplies to a [`Running`] source, besides its stream. Calls run side by side.
pub(crate) trait Backend: Send + Sync {
    fn read<'a>(&'a self, request: &'a ReadRequest) -> Answer<'a, ReadOutcome>;

    fn probe(&self) -> Answer<'_, Probe>;

    /// How long the server will keep our log, which ends at `head`.
    fn log_use(&self, head: Position) -> Answer<'_, Option<LogUse>>;

    /// With `may_repeat`, it need not list the tables if nothing has changed.
    fn discover(&self, may_repeat: bool) -> Answer<'_, Discovery>;

    /// [`user_statements::repeat`](super::user_statements::repeat), for this database.
    fn repeat(&self, action: Secret, pause: Duration) -> BoxFuture<'static, ()>;

    /// The fault for a probe that has timed out.
    fn no_answer(&self) -> Fault;

    /// What it takes, beside the position, to resume there. The positions asked for never fall.
    fn resume_token(&self, _: Position) -> Option<Opaque> {
        None
    }

    /// The pages that have changed up to this position, since the last call.
    fn schema_pages(&self, _: Position) -> Vec<SchemaPage> {
        Vec::new()
    }

    /// What people would call the transaction that commits at this private position.
    fn transaction_name(&self, _: Position) -> Option<String> {
        None
    }

    /// Ends a read that the stream's thread is blocked in, if it would not return by itself.
    fn interrupt_stream(&self) {}
}

/// What the stream's thread is given.
pub(crate) struct StreamContext {
    pub batcher: EventBatcher,
    /// Stopped when the source is dropped.
    pub closing: StopHandle,
    pub acknowledger: Acknowledger,
    pub area: SpillArea,
    pub runtime: Handle,
}

/// Runs until it is dropped. No call blocks, and each request is answered with one event.
pub(crate) struct Running {
    backend: Arc<dyn Backend>,
    runtime: Handle,
    deliver: Deliver,
    tasks: JoinSet<()>,
    retention_check_due: Instant,
    acknowledger: Acknowledger,
    area: SpillArea,
    closing: StopHandle,
    stream: Option<JoinHandle<()>>,
}

impl Running {
    /// `stream` reads the log until a fault. The source also fails once another host has replaced
    /// `primary`.
    pub(in crate::source) fn start(
        backend: impl Backend + 'static,
        primary: Arc<impl Candidate + 'static>,
        area: SpillArea,
        runtime: Handle,
        deliver: Deliver,
        scale: Scale,
        stream: impl FnOnce(StreamContext) -> Fault + Send + 'static,
    ) -> Result<Self, Fault> {
        let (closing, acknowledger) = (StopHandle::default(), Acknowledger::default());
        let context = StreamContext {
            batcher: EventBatcher::new(deliver.clone(), closing.clone(), scale.clone()),
            closing: closing.clone(),
            acknowledger: acknowledger.clone(),
            area: area.scaled(scale),
            runtime: runtime.clone(),
        };
        let (report, is_closing) = (deliver.clone(), closing.clone());
        let run = in_current_span(move || {
            let fault = catch_unwind(AssertUnwindSafe(|| stream(context)))
                .unwrap_or_else(|_| Halt::internal("the stream's thread panicked").into());
            if !is_closing.is_stopped() {
                report(SourceEvent::Failed(fault));
            }
        });
        let thread = spawn("stream", run);
        let mut running = Self {
            backend: Arc::new(backend),
            runtime,
            deliver,
            tasks: JoinSet::new(),
            retention_check_due: Instant::now(),
            acknowledger,
            area,
            closing,
            stream: Some(thread.map_err(Halt::no_thread)?),
        };
        running.spawn(async move { Err(primary_discovery::await_successor(primary).await) });
        Ok(running)
    }

    pub fn acknowledger(&self) -> Acknowledger {
        self.acknowledger.clone()
    }

    pub fn spill_area(&self) -> SpillArea {
        self.area.clone()
    }

    pub fn read(&mut self, request: ReadRequest) {
        let backend = self.backend.clone();
        self.spawn(async move {
            let outcome = backend.read(&request).await?;
            let ReadRequest { table, read_id, .. } = request;
            Ok(SourceEvent::Reply(ReadReply { table, read_id, outcome }))
        });
    }

    pub fn probe(&mut self) {
        let (backend, deliver) = (self.backend.clone(), self.deliver.clone());
        let checks_retention = self.retention_check_due <= Instant::now();
        if checks_retention {
            self.retention_check_due = Instant::now() + RETENTION_CHECK_INTERVAL;
        }
        self.spawn(async move {
            let probing = async {
                let probe = backend.probe().await?;
                if checks_retention && let Some(log_use) = backend.log_use(probe.head).await? {
                    deliver(SourceEvent::Log(log_use));
                }
                Ok(SourceEvent::Probe(probe))
            };
            with_probe_timeout(probing, || backend.no_answer()).await
        });
    }

    pub fn discover(&mut self, may_repeat: bool) {
        let backend = self.backend.clone();
        self.spawn(async move { backend.discover(may_repeat).await.map(SourceEvent::Discovery) });
    }

    /// Runs the heartbeat's action for as long as the source does. It is answered with no event.
    pub fn repeat(&mut self, action: Secret, pause: Duration) {
        self.tasks.spawn_on(self.backend.repeat(action, pause).in_current_span(), &self.runtime);
    }

    pub fn resume_token(&self, position: Position) -> Option<Opaque> {
        self.backend.resume_token(position)
    }

    pub fn schema_pages(&self, position: Position) -> Vec<SchemaPage> {
        self.backend.schema_pages(position)
    }

    /// Has a halt name the transaction that commits here, if only the source can.
    pub fn locate(&self, fault: Fault, commit: Position) -> Fault {
        match self.backend.transaction_name(commit) {
            Some(name) if !fault.to_string().contains(&name) => {
                fault.at(format_args!("in transaction {name}"))
            }
            _ => fault,
        }
    }

    fn spawn(&mut self, work: impl Future<Output = Result<SourceEvent, Fault>> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        let deliver = self.deliver.clone();
        let task = async move {
            let answer = AssertUnwindSafe(work).catch_unwind().await;
            let answer =
                answer.unwrap_or_else(|_| Err(Halt::internal("a query's task panicked").into()));
            deliver(answer.unwrap_or_else(SourceEvent::Failed));
        };
        self.tasks.spawn_on(task.in_current_span(), &self.runtime);
    }
}

/// Waits for the stream to send its last acknowledgement and disconnect.
impl Drop for Running {
    fn drop(&mut self) {
        self.closing.stop();
        self.backend.interrupt_stream();
        if let Some(stream) = self.stream.take() {
            // The thread catches its own panics.
            let _ = stream.join();
        }
    }
}

pub(crate) async fn with_probe_timeout<T>(
    probe: impl Future<Output = Result<T, Fault>>,
    no_answer: impl FnOnce() -> Fault,
) -> Result<T, Fault> {
    tokio::time::timeout(PROBE_TIMEOUT, probe).await.map_err(|_| no_answer())?
}

/// Tells the server which log it may drop. Only a position that Kafka has committed may be given.
#[derive(Clone, Default)]
pub(crate) struct Acknowledger(Arc<AtomicU64>);

impl Acknowledger {
    pub fn acknowledge(&self, committed: Position) {
        self.0.fetch_max(committed.offset, Ordering::Relaxed);
    }

    pub fn position(&self) -> Position {
        Position::new(self.0.load(Ordering::Relaxed))
    }
}
