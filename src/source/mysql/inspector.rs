//! Reads tables as a backfill does, for a command that runs beside the pipeline.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::binlog::history;
use super::catalog::{discovery, watermarks};
use super::conn::client::Target;
use super::conn::pool::QueryError;
use super::queries::Queries;
use super::values;
use crate::config::{ConnectorConfig, MysqlConfig};
use crate::model::{
    Checkpoint, Fault, Halt, HaltCode, Position, Probe, ReadOutcome, ReadRequest, Table, TableName,
    TransactionSet,
};
use crate::runtime::StopHandle;
use crate::source::driver::blocking::Waiter;

/// Each try waits two seconds.
const WATERMARK_TRIES: usize = 15;

pub(crate) struct Inspector {
    waiter: Waiter<Fault>,
    queries: Queries,
}

impl Inspector {
    pub fn connect(
        config: &ConnectorConfig,
        settings: &MysqlConfig,
        checkpoint: &Checkpoint,
        runtime: &Handle,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let waiter = Waiter::new(runtime, stop);
        let target = waiter.wait(Target::find(config, settings))?;
        let queries = Queries::new(Arc::new(config.clone()), target);
        waiter.wait(
            queries
                .pool
                .with(async |client| Ok(history::check_resumable(client, checkpoint).await?)),
        )?;
        Ok(Self { waiter, queries })
    }
}

impl crate::source::Inspector for Inspector {
    fn describe(&mut self, name: &TableName) -> Result<Option<Arc<Table>>, Fault> {
        let describe = async |client: &mut _| Ok(values::describe(client, name).await?);
        Ok(self.waiter.wait(self.queries.pool.with(describe))?.map(|found| found.table))
    }

    fn rows_estimate(&mut self, name: &TableName) -> Result<u64, Fault> {
        let estimate = async |client: &mut _| discovery::rows_estimate(client, name).await;
        self.waiter.wait(self.queries.pool.with(estimate))
    }

    fn answer(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        self.waiter.wait(self.queries.read(request))
    }

    fn watermark(&mut self) -> Result<Position, Fault> {
        self.waiter.wait(self.queries.pool.with(async |client| {
            for _ in 0..WATERMARK_TRIES {
                if let Some(high) = watermarks::high(client).await? {
                    return Ok(high);
                }
            }
            let cause = format!("a commit on {} does not end", client.target);
            let remedy = "see whether a semisynchronous replica is down, or the server is applying a long transaction";
            Err(QueryError::from(Halt::new(HaltCode::NotCaughtUp, cause, remedy)))
        }))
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
}
