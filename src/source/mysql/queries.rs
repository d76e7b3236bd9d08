//! The connection pool and the state that queries share, before and after the stream has started.

use std::sync::Arc;

use super::backfill::reader::Readers;
use super::catalog::discovery::Discoverer;
use super::catalog::server::Server;
use super::catalog::watermarks;
use super::conn::{Pool, Target};
use crate::config::ConnectorConfig;
use crate::model::{Discovery, Fault, Probe};
use crate::source::SpillArea;
use crate::source::driver::running::with_probe_timeout;

pub(super) struct Queries {
    pub pool: Arc<Pool>,
    pub area: SpillArea,
    pub readers: Readers,
    pub discoverer: Discoverer,
}

impl Queries {
    pub fn new(config: Arc<ConnectorConfig>, target: Arc<Target>) -> Self {
        let pool = Arc::new(Pool::new(target));
        let area = SpillArea::new(&config.spill);
        let readers = Readers::new(pool.clone(), config.backfill.clone(), area.clone());
        Self { discoverer: Discoverer::new(config), pool, area, readers }
    }

    pub async fn probe(&self) -> Result<Probe, Fault> {
        with_probe_timeout(self.pool.with(watermarks::probe), || self.pool.target.no_answer()).await
    }

    pub async fn discover(&self, server: &Server, may_repeat: bool) -> Result<Discovery, Fault> {
        let discovery = self
            .pool
            .with(async |client| self.discoverer.discover(client, may_repeat).await)
            .await?;
        server.check_logs(discovery.tables.iter().map(|discovered| &discovered.name))?;
        Ok(discovery)
    }
}
