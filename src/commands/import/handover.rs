//! A pipeline's side of a takeover: reading the log ahead, and storing where to go on from.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};

use tokio::runtime::Runtime;

use crate::commands::lifecycle::seize;
use crate::config::{ConnectorConfig, DatabaseConfig, KafkaConfig};
use crate::engine::Commit;
use crate::kafka::{Cluster, StoredState};
use crate::model::{
    BinlogPosition, Checkpoint, Fault, GtidSet, Halt, HaltCode, PartlyDelivered, Position, State,
    Status, StreamEvent, Table,
};
use crate::runtime::{StopHandle, query_runtime};
use crate::source::{
    self, LogReport, Observer, Running, SlotReport, Source, SourceEvent, StartPlan,
};

pub(crate) struct Handover {
    config: Arc<ConnectorConfig>,
    pub cluster: Cluster,
    database: Observer,
    start_plan: StartPlan,
    checkpoint: Checkpoint,
    runtime: Runtime,
}

/// Where another producer of the same records left off.
pub(crate) struct ResumePoint {
    pub position: Position,
    pub last_commit: Option<Position>,
    pub partly_delivered: Option<PartlyDelivered>,
}

impl Handover {
    /// Makes a first start's checks, and changes nothing.
    pub fn check(config: &ConnectorConfig, kafka: &KafkaConfig) -> Result<Self, Fault> {
        let (config, runtime, stop) =
            (Arc::new(config.clone()), query_runtime()?, StopHandle::default());
        let mut source = source::connect(&config, runtime.handle(), &stop)?;
        let start_plan = source.start_plan()?;
        let source = source.identity(&start_plan, None);
        if let DatabaseConfig::Postgres(settings) = &config.database
            && (source.own_slot || source.slot_predates_publication)
        {
            let (slot, publication) = (&settings.slot, settings.publications.join(","));
            let cause = format!(
                "slot {slot} or publication {publication} does not exist, so there is nothing to take over"
            );
            let remedy = "check that the connector has run against this database, or start it with `rowferry run`";
            return Err(Halt::new(HaltCode::BadConfig, cause, remedy).into());
        }
        let cluster = Cluster::connect(kafka, &config, &stop)?;
        cluster.check_own_topics()?;
        check_unused(&config, &cluster.read_state()?)?;
        let database = Observer::connect(&config, runtime.handle(), &stop)?;
        let checkpoint = Checkpoint { source, ..Checkpoint::default() };
        Ok(Self { config, cluster, database, start_plan, checkpoint, runtime })
    }

    pub fn tables(&self) -> &[Arc<Table>] {
        &self.start_plan.tables
    }

    /// `None` for MySQL.
    pub fn slot(&mut self) -> Result<Option<SlotReport>, Fault> {
        Ok(match self.database.log()? {
            LogReport::Slot(slot) => Some(slot),
            LogReport::Binlog(_) => None,
        })
    }

    pub fn head(&mut self) -> Result<Position, Fault> {
        self.database.head()
    }

    /// Streams from `position`, which the slot moves up to, until `each` breaks off.
    pub fn read_slot(
        &mut self,
        position: Position,
        each: impl FnMut(StreamEvent) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<(), Fault> {
        self.checkpoint.position = Some(position);
        self.read_ahead(self.connect()?, each).map(drop)
    }

    /// Streams what follows `gtids` until `each` breaks off, and keeps the GTIDs up to the
    /// position that it gives.
    pub fn read_binlog(
        &mut self,
        gtids: GtidSet,
        each: impl FnMut(StreamEvent) -> Result<ControlFlow<Position>, Fault>,
    ) -> Result<(), Fault> {
        let source = self.go_on_after(gtids)?;
        let (position, mut running) = self.read_ahead(source, each)?;
        self.checkpoint.position = Some(position);
        running.stamp(&mut self.checkpoint);
        Ok(())
    }

    /// Checks that the binlog goes on from `gtids`, and keeps them.
    pub fn go_on_after(&mut self, gtids: GtidSet) -> Result<Box<dyn Source>, Fault> {
        let start = BinlogPosition::new(gtids);
        (self.checkpoint.position, self.checkpoint.binlog) = (Some(start.position()), Some(start));
        let mut source = self.connect()?;
        source.resume(&mut self.checkpoint)?;
        Ok(source)
    }

    fn connect(&self) -> Result<Box<dyn Source>, Fault> {
        source::connect(&self.config, self.runtime.handle(), &StopHandle::default())
    }

    fn read_ahead<T>(
        &self,
        source: Box<dyn Source>,
        mut each: impl FnMut(StreamEvent) -> Result<ControlFlow<T>, Fault>,
    ) -> Result<(T, Box<dyn Running>), Fault> {
        let (sender, inbox) = mpsc::channel();
        let deliver = Arc::new(move |event| drop(sender.send(event)));
        let running = source.start(&self.checkpoint, Vec::new(), deliver)?;
        for event in inbox {
            match event {
                SourceEvent::Stream(events, _lease) => {
                    for event in events {
                        if let ControlFlow::Break(outcome) = each(event)? {
                            return Ok((outcome, running));
                        }
                    }
                }
                SourceEvent::Failed(fault) => return Err(fault),
                _ => {}
            }
        }
        Err(Halt::internal("the stream ended without a word").into())
    }

    /// Stores the state of a connector that has backfilled the tables that the log carries, and
    /// says where it stands.
    pub fn store(self, point: ResumePoint) -> Result<String, Fault> {
        let gtids = self.checkpoint.binlog.as_ref().map(|binlog| binlog.gtids.to_string());
        check_unused(&self.config, &self.cluster.read_state()?)?;
        let (mut ledger, stored) = seize(&self.cluster)?;
        check_unused(&self.config, &stored)?;
        let tables: BTreeMap<_, _> =
            self.start_plan.streamed.into_iter().map(|name| (name, Default::default())).collect();
        ledger.commit(Commit {
            checkpoint: Checkpoint {
                position: Some(point.position),
                last_commit: point.last_commit,
                partly_delivered: point.partly_delivered,
                signal_offsets: self.cluster.end_signal_offsets()?,
                ..self.checkpoint
            },
            state: Some(State { p0: point.position, tables, ..State::default() }),
            status: Some(Status::default()),
            ..Commit::default()
        })?;
        Ok(gtids.unwrap_or_else(|| point.position.to_string()))
    }
}

/// What an earlier import stored may be replaced, until a pipeline has run from it.
fn check_unused(config: &ConnectorConfig, stored: &StoredState) -> Result<(), Halt> {
    if stored.checkpoint.as_ref().is_none_or(|checkpoint| checkpoint.stored_at_millis.is_none()) {
        return Ok(());
    }
    Err(Halt::new(
        HaltCode::BadConfig,
        format!(
            "connector {} has already run under rowferry, and has state in {}",
            config.name, config.state_topic
        ),
        "start it with `rowferry run`; if Debezium has run since, first run `rowferry retire FILE --keep-slot`",
    ))
}
