//! Answers the engine's reads, probes and surveys. Any number of them can run side by side.

use std::sync::Arc;
use std::time::Duration;

use super::backfill::filter;
use super::backfill::reader::Readers;
use super::catalog::discovery::Discoverer;
use super::catalog::{capture_plan, retention, watermarks};
use super::conn::client::Target;
use super::conn::pool::Pool;
use crate::config::ConnectorConfig;
use crate::model::{Discovery, Fault, LogUse, Probe, ReadOutcome, ReadRequest, TableName};
use crate::source::{SpillArea, StartPlan};

/// A probe takes no lock, so one that takes this long means that the server has stopped answering.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Queries {
    config: Arc<ConnectorConfig>,
    pub pool: Arc<Pool>,
    pub area: SpillArea,
    readers: Readers,
    discoverer: Discoverer,
}

impl Queries {
    pub fn new(config: Arc<ConnectorConfig>, target: Arc<Target>) -> Self {
        let pool = Arc::new(Pool::new(target));
        let area = SpillArea::new(&config.spill);
        let readers = Readers::new(pool.clone(), config.backfill.clone(), area.clone());
        Self { discoverer: Discoverer::new(config.clone()), config, pool, area, readers }
    }

    pub async fn read(&self, request: &ReadRequest) -> Result<ReadOutcome, Fault> {
        self.readers.read(request).await
    }

    pub async fn probe(&self) -> Result<Probe, Fault> {
        let probe = tokio::time::timeout(PROBE_TIMEOUT, async {
            let mut client = self.pool.take().await?;
            let head = watermarks::low(&mut client).await;
            self.pool.finish(client, head)
        });
        let silent = |_| Fault::Unreachable(format!("{} does not answer", self.pool.target));
        let head = probe.await.map_err(silent)??;
        Ok(Probe { snapshot: watermarks::snapshot_at(head), head })
    }

    pub async fn log_use(&self) -> Result<LogUse, Fault> {
        let look = tokio::time::timeout(PROBE_TIMEOUT, async {
            let mut client = self.pool.take().await?;
            let seconds = retention::seconds(&mut client).await?;
            self.pool.give_back(client);
            Ok(retention::log_use(seconds))
        });
        look.await.map_err(|_| self.pool.target.unreachable("it does not answer"))?
    }

    pub async fn discover(&self) -> Result<Discovery, Fault> {
        let mut client = self.pool.take().await?;
        let discovery = self.discoverer.discover(&mut client).await;
        self.pool.finish(client, discovery)
    }

    /// The captured tables, once it is known that a first start can read them as it is told to.
    pub async fn start_plan(&self) -> Result<StartPlan, Fault> {
        let mut client = self.pool.take().await?;
        let start_plan = capture_plan::start_plan(&mut client, &self.config).await;
        self.pool.finish(client, start_plan)
    }

    /// Has the next survey list every table's columns, as a first one does.
    pub fn list_again(&self) {
        self.discoverer.forget();
    }

    pub async fn filter_objection(
        &self,
        table: &TableName,
        filter: &str,
    ) -> Result<Option<String>, Fault> {
        let mut client = self.pool.take().await?;
        let objection = filter::objection(&mut client, table, filter).await;
        self.pool.finish(client, objection)
    }
}
