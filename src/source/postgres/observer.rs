//! Looks at the database on an operator's behalf, over one query connection. It changes nothing,
//! and needs neither `wal_level=logical` nor the right to replicate.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::Waiter;
use super::backfill::select::Select;
use super::catalog::access::Access;
use super::catalog::published::Published;
use super::catalog::{partitions, publications};
use super::conn::client::Client;
use super::conn::copy::Copy;
use super::conn::sql;
use super::conn::target::Target;
use super::failover::standbys;
use super::setup::slot::{self, SlotReport};
use super::setup::{capture_plan, server};
use crate::config::{ConnectorConfig, PostgresConfig};
use crate::model::{Fault, Finding, Position, Row, SourceIdentity, TableName};
use crate::runtime::StopHandle;
use crate::source::CapturePlan;

pub(crate) struct Observer {
    pub(super) config: Arc<ConnectorConfig>,
    pub(super) waiter: Waiter,
    pub(super) client: Client,
    /// The tables of the last outlook.
    published: Vec<Published>,
}

impl Observer {
    pub fn connect(
        config: &Arc<ConnectorConfig>,
        settings: &PostgresConfig,
        runtime: &Handle,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let waiter = Waiter::new(runtime, stop);
        let client = waiter.wait(async {
            Ok(Client::connect(&Target::find(settings, &config.name).await?).await?)
        })?;
        Ok(Self { config: config.clone(), waiter, client, published: Vec::new() })
    }

    /// The end of the log.
    pub fn head(&mut self) -> Result<Position, Fault> {
        self.waiter.wait(server::head(&mut self.client))
    }

    pub fn slot(&mut self) -> Result<SlotReport, Fault> {
        self.waiter.wait(slot::report(&mut self.client))
    }

    /// Whether the publications that the stream reads are still there.
    pub fn check_publications(&mut self, stored: &SourceIdentity) -> Result<(), Fault> {
        self.waiter.wait(publications::load_all(&mut self.client, stored)).map(drop)
    }

    pub fn server_findings(&mut self) -> Result<Vec<Finding>, Fault> {
        self.waiter.wait(async {
            let mut findings = server::findings(&mut self.client).await?;
            findings.extend(standbys::findings(&mut self.client).await?);
            Ok(findings)
        })
    }

    /// What would be captured. If the publication is missing, that is what ours would have.
    pub fn capture_plan(&mut self) -> Result<CapturePlan, Fault> {
        let capture_plan = self.waiter.wait(async {
            let client = &mut self.client;
            let standby = client.value("SELECT pg_catalog.pg_is_in_recovery()", &[]).await?;
            let has_slot = slot::exists(client).await?;
            capture_plan::take(client, &self.config, standby, has_slot).await
        })?;
        let tables = capture_plan.tables();
        self.published = capture_plan.published;
        Ok(CapturePlan { tables, listings: capture_plan.listings, findings: capture_plan.findings })
    }

    pub fn first_rows(&mut self, name: &TableName, rows_max: usize) -> Result<Vec<Row>, Fault> {
        let Some(published) = self.published.iter().find(|found| found.table.name == *name) else {
            return Ok(Vec::new());
        };
        let (client, table) = (&mut self.client, &published.table);
        let condition = self.config.backfill.conditions.of(&table.name);
        self.waiter.wait(async {
            capture_plan::check_conditions(client, &self.config, std::slice::from_ref(published))
                .await?;
            client.execute("BEGIN READ ONLY; SET LOCAL lock_timeout = '5s'").await?;
            let Some(access) = Access::of(client, name).await? else { return Ok(Vec::new()) };
            if let Some(blocker) = access.blocker_for(table, &self.config.records.columns) {
                return Err(blocker.denial().into());
            }
            client.execute("SET LOCAL row_security = on").await?;
            let select = Select::new(client, published, condition, &access.closed).await?;
            let key = sql::list(table.key_names().into_iter().map(|name| sql::identifier(&name)));
            let order = if key.is_empty() { key } else { format!("ORDER BY {key}") };
            let mut rows = Vec::new();
            partitions::hold(client).await?;
            for leaf in partitions::leaves(client, published.id).await? {
                let select = match partitions::find(client, published.id, leaf).await? {
                    Some(partition) if published.is_partitioned => {
                        select.within(client, &partition).await?
                    }
                    _ => select.clone(),
                };
                let first = format!("{} {order} LIMIT {}", select.whole(), rows_max - rows.len());
                rows.extend(Copy::all(client, &first, table.columns.len()).await?);
                partitions::release(client).await?;
                if rows.len() == rows_max {
                    break;
                }
            }
            client.execute("ROLLBACK").await?;
            Ok(rows)
        })
    }
}
