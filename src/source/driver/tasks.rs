//! Runs a source's work in the background. Whatever happens to it, the applier hears of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::primary_discovery::{self, Candidate};
use crate::model::{Fault, Halt};
use crate::runtime::in_current_span;
use crate::source::{Deliver, SourceEvent};

/// The tasks that answer the engine's requests. They end when this is dropped.
pub(crate) struct Answers {
    runtime: Handle,
    deliver: Deliver,
    tasks: JoinSet<()>,
}

impl Answers {
    pub fn new(runtime: Handle, deliver: Deliver) -> Self {
        Self { runtime, deliver, tasks: JoinSet::new() }
    }

    pub fn spawn(
        &mut self,
        work: impl Future<Output = Result<SourceEvent, Fault>> + Send + 'static,
    ) {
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

    /// Has the source fail once another host is the primary.
    pub fn watch_for_successor(&mut self, elected: Arc<impl Candidate + 'static>) {
        self.spawn(async move { Err(primary_discovery::await_successor(elected).await) });
    }
}

pub(crate) fn spawn_stream(
    deliver: Deliver,
    read: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Halt> {
    let guarded = move || {
        if catch_unwind(AssertUnwindSafe(read)).is_err() {
            deliver(SourceEvent::Failed(Halt::internal("the stream's thread panicked").into()));
        }
    };
    std::thread::Builder::new()
        .name("stream".to_owned())
        .spawn(in_current_span(guarded))
        .map_err(Halt::no_thread)
}
