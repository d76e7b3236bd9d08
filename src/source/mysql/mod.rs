//! MySQL as a source: the binlog by GTID set for the stream, and `SELECT` for the backfill.
//!
//! [`Mysql`] is the connected source before it streams; its calls block. [`Running`] has a
//! thread for the stream and tasks for the engine's requests, all of which end when it is dropped.

mod backfill;
mod binlog;
mod catalog;
mod conn;
mod database;
mod ddl;
pub(super) mod dialect;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
pub(crate) mod gtid;
mod queries;
mod running;
mod setup;
mod takeover;
mod values;

use std::sync::Arc;
use std::time::Duration;

use indicatif::HumanDuration;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::contract::out_of_order;
use super::driver::blocking::Waiter;
use super::driver::selection;
use super::takeover::{Takeover, read_ahead};
use super::{
    CapturePlan, Deliver, EarlierRun, LogReport, Running, Source, StartPlan, already_delivered,
};
use crate::config::{ConnectorConfig, MysqlConfig};
use crate::model::{
    Checkpoint, Discovery, Fault, Finding, Halt, HaltCode, NewTableCoverage, Opaque, Position,
    Probe, ReadOutcome, ReadRequest, Row, Table, TableName, TransactionSet,
};
use crate::runtime::StopHandle;
use crate::source::identity::SourceIdentity;
use backfill::filter;
use backfill::select::Select;
use binlog::history;
use catalog::server::{self, Server};
use catalog::{discovery, retention, watermarks};
use conn::{Client, QueryError, QueryResult, Target};
use gtid::BinlogPosition;
use queries::Queries;
use setup::start_plan;
use takeover::{BinlogOffset, BinlogWalk, start_after};

/// Each try waits two seconds.
const WATERMARK_TRIES: usize = 15;

pub(super) struct Mysql {
    config: Arc<ConnectorConfig>,
    waiter: Waiter<Fault>,
    queries: Arc<Queries>,
    /// The stream's own query connection and the server's settings, from `check_capture` on.
    capture: Option<(Client, Arc<Server>)>,
}

impl Mysql {
    pub fn connect(
        config: &Arc<ConnectorConfig>,
        settings: &MysqlConfig,
        runtime: &Handle,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let waiter = Waiter::new(runtime, stop);
        let target = waiter.wait(Target::find(config, settings))?;
        let queries = Arc::new(Queries::new(config.clone(), target));
        let source = Self { config: config.clone(), waiter, queries, capture: None };
        // The pool connects on first use, and a bad login is to be found now.
        source.ask(async |_| Ok(())).map(|()| source)
    }

    fn ask<T>(&self, work: impl AsyncFnOnce(&mut Client) -> QueryResult<T>) -> Result<T, Fault> {
        self.waiter.wait(self.queries.pool.with(work))
    }

    fn server(&self) -> Result<&Server, Halt> {
        self.capture.as_ref().map(|(_, server)| &**server).ok_or_else(out_of_order)
    }

    fn server_uuid(&self) -> &str {
        self.queries.pool.target.server_uuid()
    }
}

impl Source for Mysql {
    fn head(&mut self) -> Result<Position, Fault> {
        self.ask(watermarks::low)
    }

    fn log_report(&mut self) -> Result<LogReport, Fault> {
        self.ask(async |client| {
            let is_read_by_us = server::is_streaming(client).await?;
            let seconds = retention::seconds(client).await?;
            let line = match seconds.map(Duration::from_secs) {
                Some(kept) => format!("is kept for {}", HumanDuration(kept)),
                None => "does not expire".to_owned(),
            };
            Ok(LogReport {
                head: watermarks::low(client).await?,
                log_use: retention::log_use(seconds),
                acknowledged: None,
                is_read_by_us,
                other_reader: None,
                holder: "the server".to_owned(),
                status_line: ("Binlog", line),
                status_json: ("binlog", json!({"retention_seconds": seconds})),
            })
        })
    }

    fn check_covers(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        checkpoint.position.map_or(Ok(()), |_| self.check_resumable(checkpoint))
    }

    fn server_findings(&mut self) -> Result<Vec<Finding>, Fault> {
        self.ask(setup::findings::of_server)
    }

    fn capture_plan(&mut self) -> Result<CapturePlan, Fault> {
        self.ask(async |client| setup::findings::capture_plan(client, &self.config).await)
    }

    fn first_rows(&mut self, table: &Table, rows_max: usize) -> Result<Vec<Row>, Fault> {
        let name = &table.name;
        let condition = self.config.backfill.conditions.of(name);
        self.ask(async |client| {
            if let Some(condition) = condition
                && let Some(objection) = filter::objection(client, name, condition).await?
            {
                return Err(selection::unusable_condition(name, &objection).into());
            }
            let select = Select::new(client, name, condition).await?;
            let Some(select) = select.filter(|select| **select.table() == *table) else {
                let cause = format!("table {name} changed while it was read");
                return Err(Halt::new(HaltCode::SchemaChange, cause, "try again").into());
            };
            select.all(client, &select.first(rows_max)).await
        })
    }

    fn check_capture(&mut self) -> Result<String, Fault> {
        let target = &self.queries.pool.target;
        let mut client = self.waiter.wait(Client::connect(target))?;
        let server = self.waiter.wait(Server::check(&mut client))?;
        self.capture = Some((client, Arc::new(server)));
        let user = &target.config.user;
        Ok(format!(
            "the server's version and binlog settings allow capture, and user {user} may replicate"
        ))
    }

    fn start_plan(&mut self) -> Result<StartPlan, Fault> {
        let start_plan = self.ask(async |client| start_plan::take(client, &self.config).await)?;
        self.server()?.check_logs(start_plan.tables.iter().map(|table| &table.name))?;
        Ok(start_plan)
    }

    fn earlier_run(
        &self,
        filled_topic: &dyn Fn() -> Result<Option<String>, Fault>,
    ) -> Result<Option<EarlierRun>, Fault> {
        let remedy = "check the bootstrap servers and the connector's name. If Debezium wrote the records, take over with `rowferry import`; \
             if the state is gone, start afresh with `rowferry reset FILE`";
        Ok(filled_topic()?.map(|evidence| EarlierRun { evidence, remedy }))
    }

    /// It is only for people to read: the GTIDs say which servers will do.
    fn identity(&self, _: Option<&Checkpoint>) -> Result<Opaque, Halt> {
        let system = self.server_uuid().to_owned();
        Ok(Opaque::new(&SourceIdentity { system, ..SourceIdentity::default() }))
    }

    fn set_up(&mut self, checkpoint: &mut Checkpoint) -> Result<Discovery, Fault> {
        start_after(self.ask(async |client| Ok(client.executed().await?))?, checkpoint);
        let discovery = self.discover();
        self.queries.discoverer.forget();
        discovery
    }

    fn check_resumable(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.ask(async |client| Ok(history::check_resumable(client, checkpoint).await?))
    }

    fn resume(&mut self, checkpoint: &mut Checkpoint) -> Result<NewTableCoverage, Fault> {
        self.check_resumable(checkpoint)?;
        let (stored, now) = (SourceIdentity::of(checkpoint)?.system, self.server_uuid());
        if stored != now && !stored.is_empty() {
            tracing::info!("going on from server {now}, which has all that came from {stored}");
        }
        checkpoint.source = self.identity(None)?;
        Ok(NewTableCoverage::default())
    }

    fn discover(&mut self) -> Result<Discovery, Fault> {
        self.waiter.wait(self.queries.discover(self.server()?))
    }

    fn filter_objection(
        &mut self,
        table: &TableName,
        filter: &str,
    ) -> Result<Option<String>, Fault> {
        self.ask(async |client| filter::objection(client, table, filter).await)
    }

    fn start(
        self: Box<Self>,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
    ) -> Result<Running, Fault> {
        self.stream(checkpoint, accepted, deliver)
    }

    fn prepare_reads(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.check_resumable(checkpoint)
    }

    fn describe(&mut self, name: &TableName) -> Result<Option<Arc<Table>>, Fault> {
        self.ask(async |client| Ok(values::describe(client, name).await?.map(|found| found.table)))
    }

    fn rows_estimate(&mut self, name: &TableName) -> Result<u64, Fault> {
        self.ask(async |client| discovery::rows_estimate(client, name).await)
    }

    fn is_partitioned(&mut self, name: &TableName) -> Result<bool, Fault> {
        self.ask(async |client| discovery::is_partitioned(client, name).await)
    }

    fn read(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        self.waiter.wait(self.queries.readers.read(request))
    }

    fn watermark(&mut self) -> Result<Position, Fault> {
        self.ask(async |client| {
            for _ in 0..WATERMARK_TRIES {
                if let Some(high) = watermarks::high(client).await? {
                    return Ok(high);
                }
            }
            let cause = format!("a commit on {} does not end", client.target);
            let remedy = "see whether a semisynchronous replica is down, or the server is applying a long transaction";
            Err(QueryError::from(Halt::new(HaltCode::NotCaughtUp, cause, remedy)))
        })
    }

    fn probe(&mut self) -> Result<Probe, Fault> {
        self.waiter.wait(self.queries.probe())
    }

    /// Transactions become visible in order, so the last stands for all.
    fn unseen(&self, checkpoint: &Checkpoint) -> TransactionSet {
        let mut unseen = TransactionSet::default();
        if let Some(last) = checkpoint.position.and_then(|position| position.offset.checked_sub(1))
        {
            unseen.insert(last);
        }
        unseen
    }

    /// GTIDs identify their own history, and the stored ones may be why the offset is being moved.
    /// So the server is not asked about them.
    fn check_skip(&mut self, stored: &Checkpoint, wanted: &Checkpoint) -> Result<(), Fault> {
        let Some((from, to)) = BinlogPosition::of(stored)?.zip(BinlogPosition::of(wanted)?) else {
            return Ok(());
        };
        if !to.gtids.contains_all(&from.gtids) {
            return Err(already_delivered().into());
        } else if wanted.position != stored.position && !from.prepared.is_empty() {
            let cause = "the connector is waiting for a prepared XA transaction";
            return Err(Halt::bad_config(cause, "let it run until that ends").into());
        }
        Ok(())
    }

    fn check_takeover_offset(&self, offset: &Value) -> Result<(), Halt> {
        BinlogOffset::parse(Some(offset)).map(drop)
    }

    fn take_over(
        mut self: Box<Self>,
        takeover: &Takeover<'_>,
        checkpoint: &mut Checkpoint,
    ) -> Result<(), Fault> {
        let offset = BinlogOffset::parse(takeover.offset)?;
        let evidence = (takeover.read_topics)(&offset)?;
        let mut walk = BinlogWalk::new(takeover.config, &offset, evidence, self.head()?);
        start_after(offset.0, checkpoint);
        self.check_capture()?;
        self.resume(checkpoint)?;
        let start = |deliver| self.start(checkpoint, Vec::new(), deliver);
        let running = read_ahead(start, |event| walk.step(event))?;
        walk.finish(takeover.trusts_offset)?.apply(checkpoint);
        checkpoint.resume_token = checkpoint.position.and_then(|at| running.resume_token(at));
        Ok(())
    }
}
