//! Reads tables as a backfill does, for a command that runs beside the pipeline.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::client::Client;
use super::reader::Readers;
use super::target::Target;
use super::watermarks::Watermarks;
use super::{Waiter, published, sql};
use crate::config::{ConnectorConfig, PostgresConfig};
use crate::model::{
    Checkpoint, Fault, Halt, HaltCode, Position, Probe, ReadOutcome, ReadRequest, StopHandle,
    Table, TableName, TransactionSet,
};
use crate::source::SpillArea;

/// Everyone may read it, and no one locks it.
const ANY_RELATION: &str = "pg_catalog.pg_am";

pub(crate) struct Inspector {
    waiter: Waiter,
    client: Client,
    publications: Vec<String>,
    watermarks: Arc<Watermarks>,
    readers: Readers,
}

impl Inspector {
    pub fn connect(
        config: &ConnectorConfig,
        settings: &PostgresConfig,
        checkpoint: &Checkpoint,
        runtime: &Handle,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let connector = format!("{} verify", config.name);
        let waiter = Waiter::new(runtime, stop);
        let target = waiter.wait(async { Ok(Target::find(settings, &connector).await?) })?;
        let (client, watermarks, system) = waiter.wait(async {
            let mut client = Client::connect(&target).await?;
            let watermarks = Arc::new(Watermarks::new(&mut client).await?);
            let system = "SELECT system_identifier FROM pg_catalog.pg_control_system()";
            // Some hosts keep this function from their users.
            let system = client.value::<i64>(system, &[]).await.ok();
            Ok((client, watermarks, system))
        })?;
        let stored = &checkpoint.source;
        if stored.database != target.config.database
            || system.is_some_and(|system| system.cast_unsigned().to_string() != stored.system)
        {
            let cause = format!("{target} is not the database that the stored state came from");
            let remedy = "give the connector file that the connector runs with";
            return Err(Halt::new(HaltCode::SourceChanged, cause, remedy).into());
        }
        let publications = stored.publications.clone();
        let readers = Readers::new(
            target,
            config.backfill.clone(),
            SpillArea::new(&config.spill),
            publications.clone(),
            watermarks.clone(),
        );
        Ok(Self { waiter, client, publications, watermarks, readers })
    }
}

impl crate::source::Inspector for Inspector {
    fn describe(&mut self, name: &TableName) -> Result<Option<Arc<Table>>, Fault> {
        self.waiter.wait(async {
            let find = "SELECT pg_catalog.to_regclass($1::text)::oid";
            let Some(id) = self.client.value(find, &[&sql::table(name)]).await? else {
                return Ok(None);
            };
            let found = published::describe(&mut self.client, &self.publications, name, id).await?;
            Ok(found.map(|published| published.table))
        })
    }

    fn rows_estimate(&mut self, name: &TableName) -> Result<u64, Fault> {
        let count = "SELECT coalesce(sum(greatest(reltuples, 0)), 0)::int8 FROM pg_catalog.pg_class
            WHERE relkind = 'r' AND (oid = pg_catalog.to_regclass($1::text) OR oid IN (
                SELECT relid FROM pg_catalog.pg_partition_tree(pg_catalog.to_regclass($1::text))))";
        let rows: i64 = self.waiter.wait(self.client.value(count, &[&sql::table(name)]))?;
        Ok(rows.unsigned_abs())
    }

    fn answer(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        self.waiter.wait(async { Ok(self.readers.read(request).await?) })
    }

    fn watermark(&mut self) -> Result<Position, Fault> {
        self.waiter.wait(async {
            let view = self.watermarks.begin(&mut self.client, ANY_RELATION).await?;
            self.client.execute("ROLLBACK").await?;
            Ok(view.high)
        })
    }

    fn probe(&mut self) -> Result<Probe, Fault> {
        self.waiter.wait(self.watermarks.probe(&mut self.client))
    }

    fn unseen(&self, checkpoint: &Checkpoint) -> TransactionSet {
        let mut unseen = TransactionSet::default();
        if self.watermarks.standby {
            unseen.insert(checkpoint.position.unwrap_or_default().lsn.saturating_sub(1));
        } else if !checkpoint.source.standby {
            unseen.clone_from(&checkpoint.unseen);
        }
        unseen
    }
}
