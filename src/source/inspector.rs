//! Reads tables as a backfill does, for a command that runs beside the pipeline.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::{mysql, postgres};
use crate::config::{ConnectorConfig, DatabaseConfig};
use crate::model::{
    Checkpoint, Fault, Position, Probe, ReadId, ReadOutcome, ReadRequest, Scope, Table, TableName,
    TransactionSet,
};
use crate::runtime::StopHandle;

/// It opens no replication connection, and changes nothing. Its calls block, and reads can run side
/// by side.
pub(crate) trait Inspector: Sync {
    /// The table as the stream would show it; `None` if it is gone, or in no publication.
    fn describe(&mut self, name: &TableName) -> Result<Option<Arc<Table>>, Fault>;

    /// How many rows the server's statistics give the table.
    fn rows_estimate(&mut self, name: &TableName) -> Result<u64, Fault>;

    fn answer(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault>;

    /// `is_automatic` keeps to the rows that the configuration wants backfilled.
    fn read(
        &self,
        table: &TableName,
        scope: Scope,
        is_automatic: bool,
    ) -> Result<ReadOutcome, Fault> {
        let (table, read_id) = (table.clone(), ReadId { epoch: 0, lane: 0 });
        self.answer(&ReadRequest {
            table,
            read_id,
            filter: None,
            is_automatic,
            partition: None,
            scope,
        })
    }

    /// A position by which all that any query has seen so far has committed.
    fn watermark(&mut self) -> Result<Position, Fault>;

    /// Also gets an idle server to flush its log, if a watermark lies beyond what it has flushed.
    fn probe(&mut self) -> Result<Probe, Fault>;

    /// The transactions that `checkpoint` covers and that this server may not show yet.
    fn unseen(&self, checkpoint: &Checkpoint) -> TransactionSet;
}

/// Fails unless this is the database that the checkpoint is of.
pub(crate) fn inspect(
    config: &ConnectorConfig,
    checkpoint: &Checkpoint,
    runtime: &Handle,
    stop: &StopHandle,
) -> Result<Box<dyn Inspector>, Fault> {
    // No Kafka transaction has to hold these rows.
    let mut config = config.clone();
    config.backfill.keyless_bytes_max = u64::MAX;
    Ok(match &config.database {
        DatabaseConfig::Postgres(settings) => {
            Box::new(postgres::Inspector::connect(&config, settings, checkpoint, runtime, stop)?)
        }
        DatabaseConfig::Mysql(settings) => {
            Box::new(mysql::Inspector::connect(&config, settings, checkpoint, runtime, stop)?)
        }
    })
}
