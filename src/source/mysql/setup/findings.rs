//! What `check` and `preview` report about the server and its tables. It takes no table lock, and
//! a preview needs only `SELECT`.

use std::sync::Arc;

use futures_util::future::join_all;

use crate::config::ConnectorConfig;
use crate::model::{Fault, Finding, Subject};
use crate::net::is_loopback;
use crate::source::CapturePlan;
use crate::source::driver::primary_discovery::{Candidate, Role};
use crate::source::driver::selection;
use crate::source::mysql::backfill::select::Select;
use crate::source::mysql::catalog::cascades::Cascades;
use crate::source::mysql::catalog::retention::Retention;
use crate::source::mysql::catalog::server::Server;
use crate::source::mysql::catalog::service::Service;
use crate::source::mysql::catalog::{discovery, readers};
use crate::source::mysql::conn::{Client, QueryResult, Target, sql};

pub(crate) async fn of_server(client: &mut Client) -> QueryResult<Vec<Finding>> {
    let service = Service::read(client).await?;
    let mut findings = vec![Retention::read(client).await?.finding(&client.account)];
    if !client.is_mariadb && !client.has_gtids().await? {
        findings.push(Finding::warn(
            Subject::Failover,
            "gtid_mode is not ON, so the connector cannot follow a failover",
            "turn GTIDs on, which the connector need not stop for",
        ));
    } else if !readers::can_list_replicas(client).await.unwrap_or(true) {
        findings.push(Finding::warn(
            Subject::Privileges,
            "it is unknown whether a replica has database.server.id, in which case the server would drop that replica",
            format!("make sure that none has, or run: GRANT REPLICATION MASTER ADMIN ON *.* TO {}", client.account),
        ));
    }
    findings.extend(join_all(client.target.others().iter().map(successor_finding)).await);
    if client.row::<u64>("SELECT @@GLOBAL.sync_binlog").await? != 1 {
        findings.push(Finding::warn(
            Subject::Retention,
            "sync_binlog is not 1, so a power cut can take back transactions that the topics have",
            service.set("sync_binlog", "1"),
        ));
    }
    findings.extend(Server::check(client).await.ok().and_then(|it| it.filter_warning()));
    let (_, cipher): (String, String) = client.row("SHOW SESSION STATUS LIKE 'Ssl_cipher'").await?;
    findings.push(match (cipher.is_empty(), is_loopback(&client.target.host.name)) {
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
}

pub(crate) async fn capture_plan(
    client: &mut Client,
    config: &ConnectorConfig,
) -> QueryResult<CapturePlan> {
    let mut tables = Vec::new();
    let visible = discovery::visible(client).await?;
    let mut findings = selection::pattern_findings(config, &Vec::from_iter(&visible));
    let mut warnings = Vec::new();
    let undecided = visible.iter().filter_map(|name| config.tables.undecided(name));
    warnings.extend(undecided.map(|blocker| blocker.finding(Subject::Tables)));
    warnings.extend(
        discovery::versioned(client, config).await?.iter().map(|it| it.1.finding(Subject::Tables)),
    );
    let names = Vec::from_iter(visible.into_iter().filter(|name| config.tables.matches(name)));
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
    Ok(CapturePlan { tables, listings: discovery::list(client, config, &names).await?, findings })
}

/// Whether the connector could go on from another of its hosts.
async fn successor_finding(other: &Arc<Target>) -> Finding {
    let checked = async {
        let mut client = Client::connect(other).await?;
        Server::check(&mut client).await?;
        Ok::<_, Fault>((other.role().await?, Service::read(&mut client).await?, client.is_mariadb))
    };
    match checked.await.map_err(Fault::into_halt) {
        Ok((Role::Replica | Role::Follower { .. }, ..)) => {
            Finding::pass(Subject::Failover, format!("the settings of {other} allow capture too"))
        }
        Ok((Role::Primary { .. }, service, is_mariadb)) => Finding::warn(
            Subject::Failover,
            format!("{other} is writable too, so only its GTIDs tell that it is not the primary"),
            format!(
                "there, {}",
                service.set(if is_mariadb { "read_only" } else { "super_read_only" }, "ON")
            ),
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
            "healing sends those changes later, and reads the child's table to find them; to have them in their transaction, make them in the application",
        )
    };
    Ok(pairs.into_iter().map(warn).collect())
}
