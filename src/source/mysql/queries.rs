//! Answers the engine's reads, probes and discoveries. Any number of them can run side by side.

use std::sync::Arc;

use super::backfill::filter;
use super::backfill::reader::Readers;
use super::catalog::discovery::Discoverer;
use super::catalog::watermarks;
use super::conn::client::Target;
use super::conn::pool::Pool;
use super::setup::start_plan;
use crate::config::ConnectorConfig;
use crate::model::{Discovery, Fault, Probe, ReadOutcome, ReadRequest, TableName};
use crate::source::driver::running::with_probe_timeout;
use crate::source::{SpillArea, StartPlan};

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
        with_probe_timeout(self.pool.with(watermarks::probe), || self.pool.target.no_answer()).await
    }

    pub async fn discover(&self) -> Result<Discovery, Fault> {
        self.pool.with(async |client| self.discoverer.discover(client).await).await
    }

    /// The captured tables, once it is known that a first start can read them as it is told to.
    pub async fn start_plan(&self) -> Result<StartPlan, Fault> {
        self.pool.with(async |client| start_plan::start_plan(client, &self.config).await).await
    }

    /// Has the next discovery list every table's columns, as a first one does.
    pub fn list_again(&self) {
        self.discoverer.forget();
    }

    pub async fn filter_objection(
        &self,
        table: &TableName,
        filter: &str,
    ) -> Result<Option<String>, Fault> {
        self.pool.with(async |client| filter::objection(client, table, filter).await).await
    }
}
