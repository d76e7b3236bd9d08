//! Where changes come from. A source turns a database's log into [`StreamEvent`]s, and answers
//! the engine's reads, probes and surveys.

mod contract;
mod driver;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod inspector;
mod mysql;
mod observer;
mod postgres;
mod spill;

use std::sync::Arc;

use tokio::runtime::Handle;

pub(crate) use contract::{Acknowledger, EarlierRun, Running, Source, StartPlan};
pub(crate) use driver::budget::{Budget, Permit};
pub(crate) use inspector::{Inspector, inspect};
pub(crate) use mysql::dialect::MysqlDialect;
pub(crate) use observer::{CapturePlan, LogReport, Observer};
pub(crate) use postgres::dialect::PostgresDialect;
pub(crate) use postgres::{Removal, SlotReport};
pub(crate) use spill::SpillArea;

use crate::config::{ConnectorConfig, DatabaseConfig};
use crate::format::Dialect;
use crate::model::{Checkpoint, Discovery, Fault, LogUse, Probe, ReadReply, StreamEvent};
use crate::runtime::StopHandle;

/// What the layers beneath need to know of the database's column types.
pub(crate) fn dialect(config: &ConnectorConfig) -> &'static dyn Dialect {
    match config.database {
        DatabaseConfig::Postgres(_) => &PostgresDialect,
        DatabaseConfig::Mysql(_) => &MysqlDialect,
    }
}

/// Connects, and checks the server's settings and the user's right to replicate.
pub(crate) fn connect(
    config: &Arc<ConnectorConfig>,
    runtime: &Handle,
    stop: &StopHandle,
) -> Result<Box<dyn Source>, Fault> {
    Ok(match &config.database {
        DatabaseConfig::Postgres(settings) => {
            Box::new(postgres::Postgres::connect(config, settings, runtime, stop)?)
        }
        DatabaseConfig::Mysql(settings) => {
            Box::new(mysql::Mysql::connect(config, settings, runtime, stop)?)
        }
    })
}

/// The position as the database's own tools write it.
pub(crate) fn position_text(checkpoint: &Checkpoint) -> Option<String> {
    let gtids = checkpoint.binlog.as_ref().map(|binlog| binlog.gtids.to_string());
    checkpoint.position.map(|position| gtids.unwrap_or_else(|| position.to_string()))
}

pub(crate) enum SourceEvent {
    /// The stream reads on only as leases are dropped, which bounds the bytes in the queue.
    Stream(Vec<StreamEvent>, Permit),
    Reply(ReadReply),
    Probe(Probe),
    Discovery(Discovery),
    /// Comes with a probe now and then, to say how long the server will keep our log.
    Log(LogUse),
    /// The source can go no further. Whatever the stream had before the fault came first.
    Failed(Fault),
}

/// Takes a source's events, from any thread, without blocking.
pub(crate) type Deliver = Arc<dyn Fn(SourceEvent) + Send + Sync>;
