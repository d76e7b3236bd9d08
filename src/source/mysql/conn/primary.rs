//! Tells a primary from a replica, so that the driver can pick among the listed hosts.

use std::sync::Arc;
use std::time::Duration;

use super::client::Client;
use super::target::Target;
use super::tls;
use crate::config::{ConnectorConfig, Host, MysqlConfig};
use crate::model::Fault;
use crate::source::driver::primary_discovery::{self, Candidate, Role};
use crate::source::mysql::gtid::DomainGtids;

impl Target {
    /// Of several hosts, the primary.
    pub async fn find(
        connector: &ConnectorConfig,
        settings: &MysqlConfig,
    ) -> Result<Arc<Self>, Fault> {
        let tls = tls::load(&settings.tls)?;
        let first = Self::new(settings, &connector.name, &settings.hosts[0], tls);
        primary_discovery::find_primary(first).await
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
        Self::new(&self.config, &self.connector, host, self.tls.clone())
    }

    fn answer_timeout(&self) -> Duration {
        self.config.connect_timeout
    }

    async fn role(self: &Arc<Self>) -> Result<Role, Fault> {
        let mut client = Client::connect(self).await?;
        if client.row("SELECT CONCAT(@@GLOBAL.read_only) NOT IN ('0', 'OFF') OR @@GLOBAL.innodb_read_only").await? {
            return Ok(Role::Replica);
        } else if client.is_mariadb {
            let gtids: DomainGtids = client.gtids("SELECT @@GLOBAL.gtid_binlog_pos").await?;
            return Ok(Role::Primary { history: gtids.iter().map(|it| it.number).fold(0, u64::saturating_add) });
        }
        Ok(Role::Primary { history: client.executed().await?.count() })
    }
}
