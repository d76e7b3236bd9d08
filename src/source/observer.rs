//! Looks at a database on an operator's behalf. Only a retirement changes anything.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::mysql::{self, BinlogReport};
use super::postgres::{self, Removal, SlotReport};
use crate::config::{ConnectorConfig, DatabaseConfig};
use crate::model::{Checkpoint, ColumnListing, Fault, Finding, LogUse, Position, Row, Table};
use crate::runtime::StopHandle;

pub(crate) enum Observer {
    Postgres(Box<postgres::Observer>),
    Mysql(mysql::Observer),
}

/// The log that the server keeps for the connector, and who is reading it.
pub(crate) enum LogReport {
    Slot(SlotReport),
    Binlog(BinlogReport),
}

/// What a start would capture.
pub(crate) struct CapturePlan {
    pub tables: Vec<Arc<Table>>,
    pub listings: Vec<ColumnListing>,
    pub findings: Vec<Finding>,
}

impl Observer {
    pub fn connect(
        config: &Arc<ConnectorConfig>,
        runtime: &Handle,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        Ok(match &config.database {
            DatabaseConfig::Postgres(settings) => Self::Postgres(Box::new(
                postgres::Observer::connect(config, settings, runtime, stop)?,
            )),
            DatabaseConfig::Mysql(settings) => {
                Self::Mysql(mysql::Observer::connect(config, settings, runtime, stop)?)
            }
        })
    }

    /// The end of the log.
    pub fn head(&mut self) -> Result<Position, Fault> {
        match self {
            Self::Postgres(postgres) => postgres.head(),
            Self::Mysql(mysql) => mysql.head(),
        }
    }

    pub fn log(&mut self) -> Result<LogReport, Fault> {
        match self {
            Self::Postgres(postgres) => postgres.slot().map(LogReport::Slot),
            Self::Mysql(mysql) => mysql.binlog().map(LogReport::Binlog),
        }
    }

    /// Whether the server has the log from the checkpoint on. `log` must be older than the
    /// checkpoint, or the slot of a running pipeline would seem to be ahead of it.
    pub fn check_covers(&mut self, log: &LogReport, checkpoint: &Checkpoint) -> Result<(), Fault> {
        match (self, log.slot(), checkpoint.position) {
            (Self::Mysql(mysql), _, Some(_)) => mysql.check_covers(checkpoint),
            (_, Some(slot), Some(position)) => Ok(slot.check_covers(position)?),
            _ => Ok(()),
        }
    }

    /// Whether the publications that the stream reads are still there.
    pub fn check_publications(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        match self {
            Self::Postgres(postgres) => postgres.check_publications(&checkpoint.source),
            Self::Mysql(_) => Ok(()),
        }
    }

    /// The settings that do not rule out capture, but that an operator should know of.
    pub fn server_findings(&mut self) -> Result<Vec<Finding>, Fault> {
        match self {
            Self::Postgres(postgres) => postgres.server_findings(),
            Self::Mysql(mysql) => mysql.server_findings(),
        }
    }

    pub fn capture_plan(&mut self) -> Result<CapturePlan, Fault> {
        match self {
            Self::Postgres(postgres) => postgres.capture_plan(),
            Self::Mysql(mysql) => mysql.capture_plan(),
        }
    }

    /// The rows that a backfill would begin with, of a table in the last outlook.
    pub fn first_rows(&mut self, table: &Table, rows_max: usize) -> Result<Vec<Row>, Fault> {
        match self {
            _ if rows_max == 0 => Ok(Vec::new()),
            Self::Postgres(postgres) => postgres.first_rows(&table.name, rows_max),
            Self::Mysql(mysql) => mysql.first_rows(table, rows_max),
        }
    }

    /// A connector creates nothing in MySQL.
    pub fn plan_removal(
        &mut self,
        checkpoint: Option<&Checkpoint>,
        keeps_slot: bool,
    ) -> Result<Removal, Fault> {
        match self {
            Self::Postgres(postgres) => postgres.plan_removal(checkpoint, keeps_slot),
            Self::Mysql(_) => Ok(Removal::default()),
        }
    }

    /// Only after fencing may this be called.
    pub fn remove(&mut self, removal: &Removal) -> Result<(), Fault> {
        match self {
            Self::Postgres(postgres) => postgres.remove(removal),
            Self::Mysql(_) => Ok(()),
        }
    }
}

impl LogReport {
    pub fn slot(&self) -> Option<&SlotReport> {
        match self {
            Self::Slot(slot) => Some(slot),
            Self::Binlog(_) => None,
        }
    }

    pub fn binlog(&self) -> Option<&BinlogReport> {
        match self {
            Self::Slot(_) => None,
            Self::Binlog(binlog) => Some(binlog),
        }
    }

    /// The end of the log.
    pub fn head(&self) -> Position {
        match self {
            Self::Slot(slot) => slot.head,
            Self::Binlog(binlog) => binlog.head,
        }
    }

    pub fn log_use(&self) -> LogUse {
        match self {
            Self::Slot(slot) => slot.log_use(),
            Self::Binlog(binlog) => binlog.log_use(),
        }
    }

    /// Whether an instance of this connector is streaming it.
    pub fn is_read_by_us(&self) -> bool {
        match self {
            Self::Slot(slot) => slot.is_held_by_us(),
            Self::Binlog(binlog) => binlog.is_read_by_us,
        }
    }
}
