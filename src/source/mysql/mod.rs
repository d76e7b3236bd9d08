//! MySQL as a source: the binlog by GTID set for the stream, and `SELECT` for the backfill.
//!
//! [`Mysql`] is the connected source before it streams; its calls block. [`Streaming`] has a
//! thread for the stream and tasks for the engine's requests, all of which end when it is dropped.

pub(crate) mod backfill;
pub(crate) mod binlog;
pub(crate) mod catalog;
pub(crate) mod conn;
pub(crate) mod ddl;
pub(super) mod dialect;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod inspector;
mod observer;
mod queries;
mod running;
mod values;

use std::sync::Arc;

use tokio::runtime::Handle;

pub(super) use inspector::Inspector;
pub(super) use observer::{BinlogReport, Observer};

use super::driver::blocking::Waiter;
use super::{Deliver, EarlierRun, Running, Source, StartPlan};
use crate::config::{ConnectorConfig, MysqlConfig};
use crate::model::{
    BinlogPosition, Checkpoint, Discovery, Fault, SourceIdentity, Table, TableName,
};
use crate::runtime::StopHandle;
use catalog::server::Server;
use conn::client::{Client, Target};
use queries::Queries;
use running::Streaming;

/// Positions count transactions, each of which stands for this much log.
const TRANSACTION_BYTES: u64 = 1024;

pub(super) struct Mysql {
    config: Arc<ConnectorConfig>,
    waiter: Waiter<Fault>,
    client: Client,
    server: Arc<Server>,
    queries: Arc<Queries>,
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
        let mut client = waiter.wait(Client::connect(&target))?;
        let server = Arc::new(waiter.wait(Server::check(&mut client))?);
        let queries = Arc::new(Queries::new(config.clone(), target));
        Ok(Self { config: config.clone(), waiter, client, server, queries })
    }
}

impl Source for Mysql {
    fn start_plan(&mut self) -> Result<StartPlan, Fault> {
        let start_plan = self.waiter.wait(self.queries.start_plan())?;
        self.server.check_logs(start_plan.tables.iter().map(|table| &table.name))?;
        Ok(start_plan)
    }

    fn earlier_run(
        &self,
        _: &StartPlan,
        filled_topic: &dyn Fn() -> Result<Option<String>, Fault>,
    ) -> Result<Option<EarlierRun>, Fault> {
        let remedy = "check the bootstrap servers and the connector's name. If Debezium wrote the records, take over with `rowferry import`; \
             if the state is gone, start afresh with `rowferry reset FILE`";
        Ok(filled_topic()?.map(|evidence| EarlierRun { evidence, remedy }))
    }

    fn distance(&self, log_bytes: u64) -> u64 {
        log_bytes.div_ceil(TRANSACTION_BYTES)
    }

    /// It is only for people to read: the GTIDs say which servers will do.
    fn identity(&self, _: &StartPlan, _: Option<&SourceIdentity>) -> SourceIdentity {
        let system = self.client.target.server_uuid().to_owned();
        SourceIdentity { system, ..SourceIdentity::default() }
    }

    fn set_up(&mut self, _: &StartPlan, checkpoint: &mut Checkpoint) -> Result<Discovery, Fault> {
        let start = BinlogPosition::new(self.waiter.wait(self.client.executed())?);
        (checkpoint.position, checkpoint.binlog) = (Some(start.position()), Some(start));
        let discovery = self.discover();
        self.queries.list_again();
        discovery
    }

    fn check_same(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.waiter.wait(binlog::history::check_resumable(&mut self.client, checkpoint)).map(drop)
    }

    fn resume(&mut self, checkpoint: &mut Checkpoint) -> Result<(), Fault> {
        self.check_same(checkpoint)?;
        let (stored, now) = (&mut checkpoint.source.system, self.client.target.server_uuid());
        if stored != now && !stored.is_empty() {
            tracing::info!("going on from server {now}, which has all that came from {stored}");
        }
        now.clone_into(stored);
        Ok(())
    }

    fn discover(&mut self) -> Result<Discovery, Fault> {
        self.waiter.wait(discover(&self.queries, &self.server))
    }

    fn filter_objection(
        &mut self,
        table: &TableName,
        filter: &str,
    ) -> Result<Option<String>, Fault> {
        self.waiter.wait(self.queries.filter_objection(table, filter))
    }

    fn start(
        self: Box<Self>,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
    ) -> Result<Box<dyn Running>, Fault> {
        Ok(Box::new(Streaming::start(*self, checkpoint, accepted, deliver)?))
    }
}

async fn discover(queries: &Queries, server: &Server) -> Result<Discovery, Fault> {
    let discovery = queries.discover().await?;
    server.check_logs(discovery.tables.iter().map(|discovered| &discovered.name))?;
    Ok(discovery)
}
