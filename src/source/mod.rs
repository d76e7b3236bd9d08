//! Where changes come from. A source turns a database's log into stream events, and answers
//! the engine's requests for reads, probes and discovery. Start at [`contract`].

mod contract;
mod driver;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod identity;
mod log_report;
mod mysql;
mod postgres;
mod spill;
pub(crate) mod takeover;

use std::sync::Arc;

use tokio::runtime::Handle;

pub(crate) use contract::{
    CapturePlan, Database, EarlierRun, Source, StartPlan, already_delivered,
};
pub(crate) use driver::budget::{Budget, Permit};
pub(crate) use driver::event_batcher::{Deliver, SourceEvent};
pub(crate) use driver::running::{Acknowledger, Running};
pub(crate) use log_report::LogReport;
pub(crate) use mysql::dialect::MysqlDialect;
#[cfg(any(test, fuzzing))]
pub(crate) use mysql::gtid;
pub(crate) use postgres::dialect::PostgresDialect;
pub(crate) use spill::SpillArea;

use crate::config::{ConnectorConfig, DatabaseConfig};
use crate::model::{Checkpoint, Fault, Opaque};
use crate::runtime::StopHandle;

pub(crate) fn database(config: &ConnectorConfig) -> &'static dyn Database {
    match config.database {
        DatabaseConfig::Postgres(_) => &PostgresDialect,
        DatabaseConfig::Mysql(_) | DatabaseConfig::Mariadb(_) => &MysqlDialect,
    }
}

/// Opens a query connection, for which a login is enough.
pub(crate) fn connect(
    config: &Arc<ConnectorConfig>,
    runtime: &Handle,
    stop: &StopHandle,
) -> Result<Box<dyn Source>, Fault> {
    connect_as(&config.name, config, runtime, stop)
}

/// Connects, and checks the server's settings and the user's right to replicate.
pub(crate) fn connect_for_capture(
    config: &Arc<ConnectorConfig>,
    runtime: &Handle,
    stop: &StopHandle,
) -> Result<Box<dyn Source>, Fault> {
    let mut source = connect(config, runtime, stop)?;
    source.check_capture().map(|_| source)
}

/// Connects to read tables beside the pipeline that has stored `checkpoint`.
pub(crate) fn connect_for_reads(
    config: &ConnectorConfig,
    checkpoint: &Checkpoint,
    runtime: &Handle,
    stop: &StopHandle,
) -> Result<Box<dyn Source>, Fault> {
    // No Kafka transaction has to hold these rows.
    let mut config = config.clone();
    config.backfill.keyless_bytes_max = u64::MAX;
    let client_name = format!("{} verify", config.name);
    let mut source = connect_as(&client_name, &Arc::new(config), runtime, stop)?;
    source.prepare_reads(checkpoint).map(|()| source)
}

/// `client_name` is for a server that tells a connector's sessions by their name.
fn connect_as(
    client_name: &str,
    config: &Arc<ConnectorConfig>,
    runtime: &Handle,
    stop: &StopHandle,
) -> Result<Box<dyn Source>, Fault> {
    Ok(match &config.database {
        DatabaseConfig::Postgres(settings) => {
            Box::new(postgres::Postgres::connect(client_name, config, settings, runtime, stop)?)
        }
        DatabaseConfig::Mysql(settings) | DatabaseConfig::Mariadb(settings) => {
            Box::new(mysql::Mysql::connect(config, settings, runtime, stop)?)
        }
    })
}

/// The checkpoint that tells the next start to begin afresh, whichever the database. Of the
/// `earlier` one it keeps only what decides the tables' topics.
pub(crate) fn afresh(earlier: Option<&Checkpoint>) -> Checkpoint {
    let earlier = earlier.and_then(|it| identity::SourceIdentity::of(it).ok()).unwrap_or_default();
    let merges_children = earlier.merges_children.or((!earlier.slot.is_empty()).then_some(false));
    let source = Opaque::new(&identity::SourceIdentity { merges_children, ..Default::default() });
    Checkpoint { source, afresh: true, ..Checkpoint::default() }
}
