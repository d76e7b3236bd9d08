//! Looks at the server on an operator's behalf. It changes nothing, takes no table lock, and for
//! a preview needs only `SELECT`.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::runtime::Handle;

use super::backfill::filter;
use super::backfill::select::Select;
use super::binlog::history;
use super::catalog::cascades::Cascades;
use super::catalog::server::{self, Server};
use super::catalog::{discovery, retention, watermarks};
use super::conn::client::{Client, Target};
use super::conn::pool::{Pool, QueryResult};
use super::conn::sql;
use crate::config::{ConnectorConfig, MysqlConfig};
use crate::model::{
    Checkpoint, Fault, Finding, Halt, HaltCode, LogUse, Position, Row, Subject, Table,
};
use crate::runtime::StopHandle;
use crate::source::CapturePlan;
use crate::source::driver::blocking::Waiter;
use crate::source::driver::primary_discovery::{Candidate, Role};
use crate::source::driver::selection;

pub(crate) struct Observer {
    config: Arc<ConnectorConfig>,
    waiter: Waiter<Fault>,
    pool: Pool,
}

/// The binlog at one moment.
pub(crate) struct BinlogReport {
    pub head: Position,
    pub is_read_by_us: bool,
    /// For how long the server keeps it; `None` if until it is purged by hand.
    pub retention_seconds: Option<u64>,
}

impl BinlogReport {
    pub fn log_use(&self) -> LogUse {
        retention::log_use(self.retention_seconds)
    }
}

impl Observer {
    pub fn connect(
        config: &Arc<ConnectorConfig>,
        settings: &MysqlConfig,
        runtime: &Handle,
        stop: &StopHandle,
    ) -> Result<Self, Fault> {
        let waiter = Waiter::new(runtime, stop);
        let pool = Pool::new(waiter.wait(Target::find(config, settings))?);
        let observer = Self { config: config.clone(), waiter, pool };
        observer.ask(async |_| Ok(()))?;
        Ok(observer)
    }

    pub fn head(&self) -> Result<Position, Fault> {
        self.ask(watermarks::low)
    }

    pub fn binlog(&self) -> Result<BinlogReport, Fault> {
        self.ask(async |client| {
            Ok(BinlogReport {
                is_read_by_us: server::is_streaming(client).await?,
                retention_seconds: retention::seconds(client).await?,
                head: watermarks::low(client).await?,
            })
        })
    }

    pub fn check_covers(&self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.ask(async |client| Ok(history::check_resumable(client, checkpoint).await.map(drop)?))
    }

    pub fn server_findings(&self) -> Result<Vec<Finding>, Fault> {
        self.ask(async |client| {
            let mut findings = vec![retention::finding(retention::seconds(client).await?)];
            findings.extend(join_all(client.target.others().iter().map(successor_finding)).await);
            if client.row::<u64>("SELECT @@GLOBAL.sync_binlog").await? != 1 {
                findings.push(Finding::warn(
                    Subject::Retention,
                    "sync_binlog is not 1, so a power cut can take back transactions that the topics have",
                    "run: SET PERSIST sync_binlog = 1",
                ));
            }
            findings.extend(Server::check(client).await.ok().and_then(|it| it.filter_warning()));
            let (_, cipher): (String, String) =
                client.row("SHOW SESSION STATUS LIKE 'Ssl_cipher'").await?;
            let host = client.target.host.name.as_str();
            let is_local =
                host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
            findings.push(match (cipher.is_empty(), is_local) {
                (false, _) => Finding::pass(Subject::Tls, "the connection to the database is encrypted"),
                (true, true) => Finding::pass(
                    Subject::Tls,
                    "the connection to the database is not encrypted, but is local",
                ),
                (true, false) => Finding::warn(
                    Subject::Tls,
                    "the connection to the database is not encrypted",
                    "give the server a certificate, and set database.ssl.mode=verify_identity",
                ),
            });
            Ok(findings)
        })
    }

    pub fn capture_plan(&self) -> Result<CapturePlan, Fault> {
        self.ask(async |client| {
            let (config, mut tables) = (&self.config, Vec::new());
            let visible = discovery::visible(client).await?;
            let mut findings = selection::pattern_findings(config, &Vec::from_iter(&visible));
            let mut warnings = Vec::new();
            let undecided = visible.iter().filter_map(|name| config.tables.undecided(name));
            warnings.extend(undecided.map(|blocker| blocker.finding(Subject::Tables)));
            let names = discovery::captured(client, config).await?;
            for name in &names {
                if let Some(select) = Select::new(client, name, None).await? {
                    warnings.extend(read_findings(&select));
                    tables.push(select.table().clone());
                }
            }
            findings.push(match tables.len() {
                0 => discovery::nothing_captured(),
                count => Finding::pass(Subject::Tables, format!("{count} captured")),
            });
            findings.extend(warnings);
            findings.extend(cascade_findings(client, config).await?);
            Ok(CapturePlan {
                tables,
                listings: discovery::list(client, config, &names).await?,
                findings,
            })
        })
    }

    pub fn first_rows(&self, table: &Table, rows_max: usize) -> Result<Vec<Row>, Fault> {
        let name = &table.name;
        let condition = self.config.backfill.conditions.of(name);
        self.ask(async |client| {
            if let Some(condition) = condition
                && let Some(objection) = filter::objection(client, name, condition).await?
            {
                return Err(selection::unusable_condition(name, &objection).into());
            }
            let select = Select::new(client, name, condition).await?;
            let Some(select) = select.filter(|select| **select.table() == *table) else {
                let cause = format!("table {name} changed while it was read");
                return Err(Halt::new(HaltCode::SchemaChange, cause, "try again").into());
            };
            select.all(client, &select.first(rows_max)).await
        })
    }

    fn ask<T>(&self, work: impl AsyncFnOnce(&mut Client) -> QueryResult<T>) -> Result<T, Fault> {
        self.waiter.wait(self.pool.with(work))
    }
}

/// Whether the connector could go on from another of its hosts.
async fn successor_finding(other: &Arc<Target>) -> Finding {
    let checked = async {
        Server::check(&mut Client::connect(other).await?).await?;
        other.role().await
    };
    match checked.await.map_err(Fault::into_halt) {
        Ok(Role::Replica) => {
            Finding::pass(Subject::Failover, format!("the settings of {other} allow capture too"))
        }
        Ok(Role::Primary { .. }) => Finding::warn(
            Subject::Failover,
            format!("{other} is writable too, so only its GTIDs tell that it is not the primary"),
            "run there: SET PERSIST super_read_only = ON",
        ),
        Err(halt) => Finding::warn(Subject::Failover, halt.cause(), halt.remedy()),
    }
}

/// What makes a table's backfill costly.
fn read_findings(select: &Select) -> impl Iterator<Item = Finding> + use<> {
    let name = &select.table().name;
    let locks = (!select.has_snapshots).then(|| {
        Finding::warn(
            Subject::Tables,
            format!("table {name} is not in InnoDB, so each read of it needs LOCK TABLES, and holds up its writers"),
            format!("run: ALTER TABLE {} ENGINE = InnoDB", sql::table(name)),
        )
    });
    let sorts = select.has_prefix.then(|| {
        Finding::warn(
            Subject::Keys,
            format!("the key of {name} has only a prefix of a column, so each chunk of its backfill sorts the rest of its range"),
            "give it a key of whole columns, or raise incremental.snapshot.chunk.size",
        )
    });
    let lasts = select.table().key.is_empty().then(|| {
        Finding::warn(
            Subject::Tables,
            format!("table {name} is read in one transaction, which starts again whenever a schema change waits for it"),
            "give it a primary key, or do not alter it during its backfill",
        )
    });
    locks.into_iter().chain(sorts).chain(lasts)
}

async fn cascade_findings(
    client: &mut Client,
    config: &ConnectorConfig,
) -> Result<Vec<Finding>, Fault> {
    if Server::check(client).await.is_ok_and(|server| server.logs_cascades) {
        return Ok(Vec::new());
    }
    let cascades = Cascades::load(client).await?;
    let pairs = cascades.warnings(|name| config.tables.matches(name));
    let warn = |(child, parent)| {
        Finding::warn(
            Subject::Tables,
            format!(
                "a foreign key lets changes to {parent} cascade to {child}, which the binlog does not show"
            ),
            "change the child's rows in the application, or run `rowferry verify --repair` when drift is reported",
        )
    };
    Ok(pairs.into_iter().map(warn).collect())
}
