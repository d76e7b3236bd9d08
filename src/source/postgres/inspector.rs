//! Reads tables as a backfill does, for a command that runs beside the pipeline.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::Waiter;
use super::backfill::reader::Readers;
use super::catalog::partitions::FAMILY;
use super::catalog::published;
use super::conn::client::Client;
use super::conn::target::Target;
use super::conn::watermarks::Watermarks;
use crate::config::{ConnectorConfig, PostgresConfig};
use crate::model::{
    Checkpoint, Fault, Halt, HaltCode, Position, Probe, ReadOutcome, ReadRequest, Table, TableName,
    TransactionSet,
};
use crate::runtime::StopHandle;
use crate::source::SpillArea;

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
            Arc::new(config.clone()),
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
            let Some(id) = published::find(&mut self.client, name).await? else { return Ok(None) };
            let found = published::describe(&mut self.client, &self.publications, name, id).await?;
            Ok(found.map(|published| published.table))
        })
    }

    fn rows_estimate(&mut self, name: &TableName) -> Result<u64, Fault> {
        let count = format!(
            "{FAMILY} SELECT coalesce(sum(greatest(reltuples, 0)), 0)::int8
             FROM family JOIN pg_catalog.pg_class USING (oid) WHERE relkind = 'r'"
        );
        self.waiter.wait(async {
            let id = published::find(&mut self.client, name).await?.unwrap_or_default();
            Ok(self.client.value::<i64>(&count, &[&id]).await?.unsigned_abs())
        })
    }

    fn answer(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        self.waiter.wait(async { Ok(self.readers.read(request).await?) })
    }

    fn watermark(&mut self) -> Result<Position, Fault> {
        self.waiter.wait(async {
            let view = self.watermarks.begin(&mut self.client, "").await?;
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
            unseen.insert(checkpoint.position.unwrap_or_default().offset.saturating_sub(1));
        } else if !checkpoint.source.standby {
            unseen.clone_from(&checkpoint.unseen);
        }
        unseen
    }
}
