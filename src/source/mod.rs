//! Where changes come from. A source turns a database's log into stream events, and answers
//! the engine's requests for reads, probes and discovery. Start at [`contract`].

mod contract;
mod driver;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod log_report;
mod mysql;
mod postgres;
mod spill;
pub(crate) mod takeover;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::runtime::Handle;

pub(crate) use contract::{CapturePlan, EarlierRun, Source, StartPlan, already_delivered};
pub(crate) use driver::budget::{Budget, Permit};
pub(crate) use driver::event_batcher::{Deliver, SourceEvent};
pub(crate) use driver::running::{Acknowledger, Running};
pub(crate) use log_report::LogReport;
pub(crate) use mysql::dialect::MysqlDialect;
pub(crate) use postgres::dialect::PostgresDialect;
pub(crate) use spill::SpillArea;

use crate::config::{ConnectorConfig, DatabaseConfig};
use crate::format::Dialect;
use crate::model::{Checkpoint, Fault, Halt};
use crate::runtime::StopHandle;

/// What the layers beneath need to know of the database's column types.
pub(crate) fn dialect(config: &ConnectorConfig) -> &'static dyn Dialect {
    match config.database {
        DatabaseConfig::Postgres(_) => &PostgresDialect,
        DatabaseConfig::Mysql(_) => &MysqlDialect,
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
        DatabaseConfig::Mysql(settings) => {
            Box::new(mysql::Mysql::connect(config, settings, runtime, stop)?)
        }
    })
}

/// A checkpoint that has only the place of a Kafka Connect offset. Like the two functions below,
/// it must work while the database is down, and so is no method of [`Source`].
pub(crate) fn from_offset(config: &ConnectorConfig, offset: &Value) -> Result<Checkpoint, Halt> {
    match config.database {
        DatabaseConfig::Postgres(_) => postgres::from_offset(offset),
        DatabaseConfig::Mysql(_) => mysql::from_offset(offset),
    }
}

/// The checkpoint as Debezium's offset; `None` if it has no position.
pub(crate) fn to_offset(checkpoint: &Checkpoint) -> Option<Value> {
    let position = checkpoint.position?;
    let (mut offset, time, per_second) = match &checkpoint.binlog {
        Some(binlog) => (json!({"gtids": binlog.gtids}), "ts_sec", 1),
        None => {
            let (lsn, commit) =
                (position.offset, checkpoint.last_commit.unwrap_or(position).offset);
            (json!({"lsn": lsn, "lsn_proc": lsn, "lsn_commit": commit}), "ts_usec", 1_000_000)
        }
    };
    if let Some(millis) = checkpoint.caught_up_at_millis {
        offset[time] = json!(millis.saturating_mul(per_second) / 1000);
    }
    Some(offset)
}

/// The position as the database's own tools write it.
pub(crate) fn position_text(checkpoint: &Checkpoint) -> Option<String> {
    let gtids = checkpoint.binlog.as_ref().map(|binlog| binlog.gtids.to_string());
    checkpoint.position.map(|position| gtids.unwrap_or_else(|| position.to_string()))
}
