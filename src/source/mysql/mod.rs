//! MySQL and MariaDB as a source: the binlog for the stream, and `SELECT` for the backfill.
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
mod offset;
mod position;
mod queries;
mod running;
mod schema_changes;
mod schema_history;
mod setup;
mod takeover;
mod values;

use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::Value;
use tokio::runtime::Handle;

use super::contract::out_of_order;
use super::driver::blocking::Waiter;
use super::driver::selection;
use super::takeover::{Takeover, require_streaming};
use super::{
    CapturePlan, Deliver, EarlierRun, LogReport, Running, Source, StartPlan, already_delivered,
};
use crate::config::{ConnectorConfig, MysqlConfig};
use crate::model::{
    Checkpoint, Discovery, Fault, Finding, Halt, HaltCode, NewTableCoverage, Opaque, Position,
    Probe, ReadOutcome, ReadRequest, Row, SchemaChange, SchemaPage, Table, TableName,
    TransactionSet,
};
use crate::runtime::{Scale, StopHandle};
use crate::source::identity::SourceIdentity;
use backfill::filter;
use backfill::select::Select;
use binlog::history;
use binlog::scan::scan;
use catalog::retention::Retention;
use catalog::server::Server;
use catalog::{discovery, files, readers, watermarks};
use conn::{Client, QueryResult, Target};
use database::Heads;
use gtid::BinlogPosition;
use position::{FilePosition, Numbering, Origin, Place, ResumeToken};
use queries::Queries;
use setup::start_plan;

/// Each try waits two seconds.
const WATERMARK_TRIES: usize = 15;

pub(super) struct Mysql {
    config: Arc<ConnectorConfig>,
    waiter: Waiter<Fault>,
    queries: Arc<Queries>,
    /// The stream's own query connection and the server's settings, from `check_capture` on.
    capture: Option<(Client, Arc<Server>)>,
    is_mariadb: bool,
    schema_pages: Vec<SchemaPage>,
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
        // The pool connects on first use, and a bad login is to be found now.
        let is_mariadb = waiter.wait(queries.pool.with(async |client| Ok(client.is_mariadb)))?;
        Ok(Self {
            config: config.clone(),
            waiter,
            queries,
            capture: None,
            is_mariadb,
            schema_pages: Vec::new(),
        })
    }

    fn ask<T>(&self, work: impl AsyncFnOnce(&mut Client) -> QueryResult<T>) -> Result<T, Fault> {
        self.waiter.wait(self.queries.pool.with(work))
    }

    fn server(&self) -> Result<&Server, Halt> {
        self.capture.as_ref().map(|(_, server)| &**server).ok_or_else(out_of_order)
    }

    fn target(&self) -> &Arc<Target> {
        &self.queries.pool.target
    }

    fn resumable(&self, checkpoint: &Checkpoint) -> Result<ResumeToken, Fault> {
        self.ask(async |client| Ok(history::resumable(client, checkpoint).await?))
    }
}

impl Source for Mysql {
    fn head(&mut self) -> Result<Position, Fault> {
        self.ask(watermarks::head)
    }

    fn log_report(&mut self) -> Result<LogReport, Fault> {
        self.ask(async |client| {
            let is_read_by_us = readers::is_streaming(client).await?;
            let retention = Retention::read(client).await?;
            let executed = if client.is_mariadb { 0 } else { client.executed().await?.count() };
            // A binlog that is off is for `check_capture` to report.
            let end = files::end(client).await.or_else(|fault| {
                if let Fault::Retriable(_) = fault { Ok(Default::default()) } else { Err(fault) }
            })?;
            Ok(LogReport {
                head: match client.target.numbering() {
                    Numbering::Gtids { .. } => Position::count(executed),
                    files => files.position_of(&end),
                },
                other_heads: Opaque::new(&Heads { executed, end }),
                log_use: retention.log_use(),
                acknowledged: None,
                is_read_by_us,
                other_reader: None,
                holder: "the server".to_owned(),
                status_line: ("Binlog", retention.line()),
                status_json: ("binlog", retention.to_json()),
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
        if self.is_mariadb {
            // Nothing else shows whether the user may replicate.
            let end = self.waiter.wait(files::end(&mut client))?;
            scan((target, &self.waiter), &Origin::At(end), |_, _, _| Ok(ControlFlow::Break(())))?;
        }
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

    fn identity(&self, _: Option<&Checkpoint>) -> Result<Opaque, Halt> {
        let system = self.target().server_id().to_owned();
        Ok(Opaque::new(&SourceIdentity { system, ..SourceIdentity::default() }))
    }

    fn set_up(&mut self, checkpoint: &mut Checkpoint) -> Result<Discovery, Fault> {
        let place = self.ask(async |client| {
            if let Numbering::Gtids { .. } = client.target.numbering() {
                return Ok(Place::Gtids(BinlogPosition::new(client.executed().await?)));
            }
            let end = files::end(client).await?;
            let domains =
                if client.is_mariadb { files::domains_at(client, &end).await? } else { None };
            let place = FilePosition::new(end, domains);
            watermarks::await_visible(client, place.position()).await?;
            Ok(Place::File(place))
        })?;
        ResumeToken::from(place).store(checkpoint);
        let discovery = self.discover();
        self.queries.discoverer.forget();
        discovery
    }

    fn creation(&mut self, table: &TableName) -> Result<Option<SchemaChange>, Fault> {
        self.ask(async |client| schema_changes::creation(client, table).await)
    }

    fn check_resumable(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.resumable(checkpoint).map(drop)
    }

    fn resume(&mut self, checkpoint: &mut Checkpoint) -> Result<NewTableCoverage, Fault> {
        let token = self.resumable(checkpoint)?;
        self.target().set_numbering(token.place.numbering());
        token.store(checkpoint);
        if history::is_elsewhere(self.target(), checkpoint)? {
            let (stored, now) = (SourceIdentity::of(checkpoint)?.system, self.target().server_id());
            tracing::info!("going on from server {now}, which has all that came from {stored}");
        }
        checkpoint.source = self.identity(None)?;
        Ok(NewTableCoverage::default())
    }

    fn discover(&mut self) -> Result<Discovery, Fault> {
        self.waiter.wait(self.queries.discover(self.server()?, false))
    }

    fn filter_objection(
        &mut self,
        table: &TableName,
        filter: &str,
    ) -> Result<Option<String>, Fault> {
        self.ask(async |client| filter::objection(client, table, filter).await)
    }

    fn recall_schemas(&mut self, pages: Vec<SchemaPage>) {
        self.schema_pages = pages;
    }

    fn start(
        self: Box<Self>,
        checkpoint: &Checkpoint,
        accepted: Vec<Table>,
        deliver: Deliver,
        scale: Scale,
    ) -> Result<Running, Fault> {
        self.stream(checkpoint, accepted, deliver, scale)
    }

    fn prepare_reads(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let place = ResumeToken::stored(checkpoint)?.place;
        self.target().set_numbering(place.numbering());
        if let Place::Gtids(_) = place {
            return self.check_resumable(checkpoint);
        } else if !history::is_elsewhere(self.target(), checkpoint)? {
            return Ok(());
        }
        let cause = format!("the connector has yet to go on from {}", self.target());
        Err(Halt::new(HaltCode::NotCaughtUp, cause, "get it running, and try again").into())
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
            Err(watermarks::endless_commit(client).into())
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

    fn place_offset(
        &mut self,
        wanted: &mut Checkpoint,
        stored: Option<&Checkpoint>,
    ) -> Result<(), Fault> {
        let refusal = |cause: &str, remedy| Fault::from(Halt::bad_config(cause, remedy));
        let stored = stored.map(ResumeToken::of).transpose()?.flatten();
        let place =
            match (ResumeToken::stored(wanted)?.place, stored.map(|it| it.place.numbering())) {
                (Place::Gtids(place), None) => Place::Gtids(place),
                (Place::Gtids(place), Some(Numbering::Gtids { base })) => {
                    Place::Gtids(BinlogPosition { base, ..place })
                }
                (Place::Gtids(_), _) => {
                    return Err(refusal(
                        "the connector's position is a file and an offset",
                        "give file and pos, with no gtids",
                    ));
                }
                (Place::File(_), Some(Numbering::Gtids { .. })) => {
                    return Err(refusal("the connector's position is a GTID set", "give gtids"));
                }
                (Place::File(place), numbering) => {
                    let no_event = || {
                        refusal(
                            &format!("no event of the server's binlog starts at {}", place.at),
                            "give the place of a transaction's start",
                        )
                    };
                    let shift =
                        if let Some(Numbering::Files { shift }) = numbering { shift } else { 0 };
                    Place::File(FilePosition {
                        shift,
                        ..self.boundary_at(&place.at)?.ok_or_else(no_event)?
                    })
                }
            };
        ResumeToken::from(place).store(wanted);
        Ok(())
    }

    /// GTIDs identify their own history, and the stored ones may be why the offset is being moved.
    /// So the server is not asked about them.
    fn check_skip(&mut self, stored: &Checkpoint, wanted: &Checkpoint) -> Result<(), Fault> {
        let Some((from, to)) = ResumeToken::of(stored)?.zip(ResumeToken::of(wanted)?) else {
            return Ok(());
        };
        let (goes_back, has_prepared) = match (from.place, to.place) {
            (Place::Gtids(from), Place::Gtids(to)) => {
                (!to.gtids.contains_all(&from.gtids), !from.prepared.is_empty())
            }
            (Place::File(from), Place::File(to)) => (
                to.domains.zip(from.domains).is_some_and(|(to, from)| !to.has_reached(&from)),
                !from.prepared.is_empty(),
            ),
            _ => (true, false),
        };
        if goes_back {
            return Err(already_delivered().into());
        } else if wanted.position != stored.position && has_prepared {
            let cause = "the connector is waiting for a prepared XA transaction";
            return Err(Halt::bad_config(cause, "let it run until that ends").into());
        }
        Ok(())
    }

    fn check_takeover_offset(&self, offset: &Value) -> Result<(), Halt> {
        offset::read(require_streaming(Some(offset))?).map(drop)
    }

    fn take_over(
        self: Box<Self>,
        takeover: &Takeover<'_>,
        checkpoint: &mut Checkpoint,
    ) -> Result<(), Fault> {
        self.take_over_at(takeover, checkpoint)
    }
}
