//! A pipeline that runs in another process, watched through its state topic.

use std::time::{Duration, Instant};

use crate::commands::requests::never_started;
use crate::compare::{Comparison, PipelineProgress, TopicLayout};
use crate::config::{ConnectorConfig, KafkaConfig};
use crate::format::{Request, StoredRequest};
use crate::kafka::{Cluster, LostTopics, StoredState};
use crate::model::{Fault, Halt, HaltCode, Stored};
use crate::runtime::StopHandle;
use crate::source::Source;

const PAUSE_MIN: Duration = Duration::from_millis(20);
const PAUSE_MAX: Duration = Duration::from_secs(1);

pub(super) struct RemotePipeline<'a> {
    config: &'a ConnectorConfig,
    cluster: Cluster,
    stop: &'a StopHandle,
    timeout: Duration,
}

impl<'a> RemotePipeline<'a> {
    pub fn connect(
        config: &'a ConnectorConfig,
        kafka: &KafkaConfig,
        stop: &'a StopHandle,
        timeout: Duration,
    ) -> Result<Self, Fault> {
        Ok(Self { config, cluster: Cluster::connect(kafka, config, stop)?, stop, timeout })
    }

    /// What is stored, which has a checkpoint and a State.
    pub fn progress(&self) -> Result<StoredState, Fault> {
        let stored = self.cluster.read_state()?;
        let has_started = stored.checkpoint.is_some() && stored.state.is_some();
        if has_started { Ok(stored) } else { Err(never_started(self.config)) }
    }

    pub fn lost_topics(
        &self,
        layouts: &[TopicLayout],
        stored: &StoredState,
    ) -> Result<LostTopics, Fault> {
        self.cluster.lost_topics(layouts.iter().map(|layout| layout.topic.clone()), stored)
    }

    /// A keyless table's read stores nothing until it ends, so any commit counts as progress.
    pub fn await_backfills(&self) -> Result<(), Fault> {
        let progress = |stored: &StoredState| (stored.checkpoint.clone(), stored.state.clone());
        let patient = Self { timeout: Duration::MAX, cluster: self.cluster.clone(), ..*self };
        let done = patient.wait("finish its backfills", progress, |stored| {
            let blocked = stored.status.blockers();
            let Some(state) = &stored.state else { return Ok(false) };
            Ok(state
                .tables
                .iter()
                .all(|(name, it)| it.jobs.is_empty() || blocked.contains_key(name)))
        });
        done.map(drop)
    }

    /// What is stored now. Before a repair, it first gives the pipeline the time to notice
    /// a partition that has just been dropped, whose rows are then no difference.
    pub fn await_discovery(
        &self,
        comparison: &mut Comparison<'_>,
        earlier: &StoredState,
        repairs: bool,
    ) -> Result<StoredState, Fault> {
        let mut lineages =
            earlier.state.iter().flat_map(|it| it.tables.values()).flat_map(|it| &it.lineage);
        if repairs && self.config.healing.is_enabled && lineages.any(|it| !it.partitions.is_empty())
        {
            self.stop.sleep(self.config.discovery_interval + 2 * PAUSE_MAX)?;
        }
        self.catch_up(&mut *comparison.source)
    }

    /// Gives the request's id.
    pub fn send(&self, request: Request<crate::model::TableName>) -> Result<String, Fault> {
        let request = StoredRequest { id: uuid::Uuid::new_v4().to_string(), request };
        self.cluster.send_signal(&self.config.name, &request.encode())?;
        Ok(request.id)
    }

    /// Waits until the requests with these ids have been read, and no key is left to repair.
    pub fn await_repairs(&self, ids: &[String]) -> Result<(), Fault> {
        let topic = &self.config.signals.topic;
        let sent = self.cluster.end_signal_offsets()?.remove(topic).unwrap_or_default();
        let keys_left = |stored: &StoredState| {
            let tables = stored.state.iter().flat_map(|state| state.tables.values());
            tables.map(|table| table.repairs.len()).sum::<usize>()
        };
        let done = self.wait("carry out the repair", keys_left, |stored| {
            let is_ours = |refusal: &&String| ids.iter().any(|id| refusal.contains(id));
            if let Some(refusal) = stored.status.refused_signal.as_ref().filter(is_ours) {
                let cause = format!("the connector refused {refusal}");
                let remedy = "run the command again once no other repair is under way";
                return Err(Halt::new(HaltCode::NotCaughtUp, cause, remedy).into());
            }
            let read = stored.checkpoint.as_ref().and_then(|own| own.signal_offsets.get(topic));
            let is_read = |(partition, end): (&i32, &i64)| {
                read.and_then(|read| read.get(partition)).unwrap_or(&0) >= end
            };
            Ok(sent.iter().all(is_read) && keys_left(stored) == 0)
        });
        done.map(drop)
    }

    /// Gives up once `progress` has stayed the same for too long.
    fn wait<P: PartialEq>(
        &self,
        goal: &str,
        progress: impl Fn(&StoredState) -> P,
        mut is_done: impl FnMut(&StoredState) -> Result<bool, Fault>,
    ) -> Result<StoredState, Fault> {
        let (started, mut moved_at, mut last) = (Instant::now(), Instant::now(), None);
        loop {
            let stored = self.cluster.read_state()?;
            if is_done(&stored)? {
                return Ok(stored);
            }
            let now = Some(progress(&stored));
            if now != last {
                (last, moved_at) = (now, Instant::now());
            } else if moved_at.elapsed() >= self.timeout {
                return Err(self.standstill(goal, &stored).into());
            }
            self.stop.sleep((started.elapsed() / 10).clamp(PAUSE_MIN, PAUSE_MAX))?;
        }
    }

    fn standstill(&self, goal: &str, stored: &StoredState) -> Halt {
        let is_paused = stored.state.as_ref().is_some_and(|state| state.paused);
        let why = match &stored.status.halt {
            Some(halt) => format!("it has halted with {}", halt.code),
            None if is_paused => "it is stopped or stalled, or its backfills are paused".to_owned(),
            None => "it is stopped or stalled".to_owned(),
        };
        let (name, seconds) = (&self.config.name, self.timeout.as_secs());
        Halt::new(
            HaltCode::NotCaughtUp,
            format!("connector {name} has yet to {goal}, and came no nearer in {seconds} s: {why}"),
            "get it running and try again, or raise --wait if it is in a very large transaction",
        )
    }
}

impl PipelineProgress for RemotePipeline<'_> {
    fn catch_up(&self, source: &mut dyn Source) -> Result<StoredState, Fault> {
        let watermark = source.watermark()?;
        let position = |stored: &StoredState| stored.checkpoint.as_ref()?.position;
        // The position stands still while a split transaction is delivered.
        let progress = |stored: &StoredState| {
            stored.checkpoint.as_ref().map(|own| (own.position, own.split.clone()))
        };
        self.wait("reach the end of the log", progress, |stored| {
            source.probe()?;
            Ok(position(stored) >= Some(watermark))
        })
    }

    fn patience(&self) -> Duration {
        self.timeout
    }
}
