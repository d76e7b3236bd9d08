//! Tells a primary from a standby, so that the driver can pick among the listed hosts.

use std::sync::Arc;
use std::time::Duration;

use crate::config::{Host, PostgresConfig};
use crate::model::Fault;
use crate::source::driver::primary_discovery::{self, Candidate, Role};
use crate::source::postgres::conn::{CONNECT_TIMEOUT, Client, Target, Wire};
use crate::source::postgres::setup::server::System;

impl Target {
    /// Of several hosts, the primary.
    pub async fn find(settings: &PostgresConfig, connector: &str) -> Result<Arc<Self>, Fault> {
        primary_discovery::find_primary(Self::new(settings, connector, &settings.hosts[0])).await
    }
}

impl Candidate for Target {
    fn host(&self) -> &Host {
        &self.host
    }

    fn hosts(&self) -> &[Host] {
        &self.config.hosts
    }

    fn at(&self, host: &Host) -> Self {
        Self::new(&self.config, &self.connector, host)
    }

    fn answer_timeout(&self) -> Duration {
        CONNECT_TIMEOUT
    }

    /// Each promotion begins a higher timeline, which a log file's name starts with.
    async fn role(self: &Arc<Self>) -> Result<Role, Fault> {
        let timeline = "SELECT CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN
            ('x' || left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8))::bit(32)::int8 END";
        let timeline: Option<i64> = Client::connect(self).await?.value(timeline, &[]).await?;
        if let Some(timeline) = timeline {
            return Ok(Role::Primary { history: timeline.unsigned_abs() });
        }
        // A standby tells its timeline only over a replication connection, which it may refuse.
        let standby = self.clone();
        let identify = move || {
            let mut wire = Wire::connect(&standby).ok()?;
            let system = System::identify(&mut wire).ok();
            wire.terminate();
            system
        };
        let system = tokio::task::spawn_blocking(identify).await.ok().flatten();
        Ok(system.map_or(Role::Replica, |it| Role::Follower { history: it.timeline.into() }))
    }
}
