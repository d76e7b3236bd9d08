//! A query connection.

use std::sync::Arc;
use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, Error, Row};

use super::sql;
pub(crate) use super::target::Target;
use crate::config::MysqlSslMode;
use crate::model::{Fault, GtidSet, Halt, HaltCode};

/// In older ones, an `XA COMMIT` may be in `gtid_executed` before its rows are visible.
const VERSION_MIN: (u16, u16, u16) = (8, 0, 30);
const PACKET_BYTES_MAX: usize = 1 << 30;
const KEEPALIVE_AFTER: Duration = Duration::from_secs(10);

/// Pinned on every connection, so that a value has one text whatever the server's defaults, and
/// so that no limit meant for the application cuts a read short.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', \
     lc_messages = 'en_US', autocommit = 1, completion_type = 'NO_CHAIN', sql_auto_is_null = 0, \
     SESSION transaction_read_only = 1, SESSION transaction_isolation = 'REPEATABLE-READ', \
     max_execution_time = 0, sql_select_limit = 18446744073709551615, sql_big_selects = 1, \
     wait_timeout = 86400, net_write_timeout = 3600 \
     /*!80030 , show_gipk_in_create_table_and_information_schema = ON */";

pub(crate) struct Client {
    pub conn: Conn,
    pub target: Arc<Target>,
    pub version: (u16, u16, u16),
    /// The user and host that the server has matched us with, quoted.
    pub account: String,
}

impl Client {
    pub async fn connect(target: &Arc<Target>) -> Result<Self, Fault> {
        let connecting = tokio::time::timeout(target.config.connect_timeout, Self::open(target));
        connecting.await.map_err(|_| target.unreachable("it does not answer"))?
    }

    async fn open(target: &Arc<Target>) -> Result<Self, Fault> {
        let settings = &target.config;
        let options = (target.tls.query_options.clone())
            .ip_or_hostname(&target.host.name)
            .tcp_port(target.host.port)
            .user(Some(&settings.user))
            .pass(Some(settings.password.expose()))
            // The client would otherwise move to whatever local socket the server names.
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE_AFTER))
            .max_allowed_packet(Some(PACKET_BYTES_MAX))
            .connect_attribute("program_name", format!("rowferry {}", target.connector));
        let conn = match Conn::new(options.clone()).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer))
                if target.tls.mode == MysqlSslMode::Preferred =>
            {
                Conn::new(options.ssl_opts(None)).await
            }
            opened => opened,
        };
        let conn = conn.map_err(|error| target.fault(error))?;
        let (version, account) = (conn.server_version(), String::new());
        let mut client = Self { version, conn, target: target.clone(), account };
        client.check_version().await?;
        client.execute(SETTINGS).await?;
        let (uuid, account): (String, String) =
            client.row("SELECT @@server_uuid, CURRENT_USER()").await?;
        target.check_same_server(&uuid)?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        client.account = format!("{}@{}", sql::identifier(user), sql::identifier(host));
        Ok(client)
    }

    async fn check_version(&mut self) -> Result<(), Fault> {
        let version: String = self.row("SELECT @@version LIMIT 1").await?;
        let target = &self.target;
        let (cause, remedy) = if version.contains("MariaDB") {
            let cause = format!("{target} is MariaDB, whose log and GTIDs differ from MySQL's");
            (cause, "use MySQL; MariaDB is not supported")
        } else if self.version < VERSION_MIN {
            (format!("{target} is version {version}"), "upgrade it to 8.0.30 or later")
        } else {
            return Ok(());
        };
        Err(Halt::new(HaltCode::SourceSettings, cause, remedy).into())
    }

    pub async fn execute(&mut self, sql: &str) -> Result<(), Fault> {
        self.conn.query_drop(sql).await.map_err(|error| self.target.fault(error))
    }

    /// The client's own conversions panic on a row of the wrong form, and quote it.
    pub async fn rows<T: FromRow>(&mut self, sql: &str) -> Result<Vec<T>, Fault> {
        let rows: Vec<Row> =
            self.conn.query(sql).await.map_err(|error| self.target.fault(error))?;
        let convert = |row| T::from_row_opt(row).map_err(|_| self.target.malformed());
        rows.into_iter().map(convert).collect()
    }

    pub async fn row<T: FromRow>(&mut self, sql: &str) -> Result<T, Fault> {
        self.rows(sql).await?.pop().ok_or_else(|| self.target.malformed())
    }

    pub async fn executed(&mut self) -> Result<GtidSet, Fault> {
        self.gtids("SELECT @@GLOBAL.gtid_executed").await
    }

    /// The executed transactions that are in none of the server's binlog files.
    pub async fn purged(&mut self) -> Result<GtidSet, Fault> {
        self.gtids("SELECT @@GLOBAL.gtid_purged").await
    }

    /// The transactions that are being committed or applied.
    pub async fn owned(&mut self) -> Result<GtidSet, Fault> {
        // Each is followed by `#` and the id of its thread.
        self.gtids("SELECT REGEXP_REPLACE(@@GLOBAL.gtid_owned, '#[0-9]+', '')").await
    }

    async fn gtids(&mut self, sql: &str) -> Result<GtidSet, Fault> {
        self.row::<String>(sql).await?.parse().map_err(|_| self.target.malformed())
    }
}
