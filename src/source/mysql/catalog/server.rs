//! The server's settings, which are checked at every connect.

use mysql_common::Row;

use super::access::PRIVILEGE_DENIED;
use super::service::{self, Service};
use super::variables::{Variables, old_name};
use super::{files, readers};
use crate::model::{Fault, Finding, Halt, HaltCode, Subject, TableName};
use crate::source::mysql::conn::Client;

const VARIABLES: &[&str] = &[
    "log_bin",
    "binlog_format",
    "binlog_row_image",
    "binlog_row_metadata",
    "binlog_order_commits",
    "server_id",
    "log_replica_updates",
    "replica_preserve_commit_order",
    "replica_parallel_workers",
    "lower_case_table_names",
    "innodb_native_foreign_keys",
    "wsrep_on",
];

pub(crate) struct Server {
    /// Whether its table maps say all that is needed to read rows.
    pub describes_rows: bool,
    pub name_case: NameCase,
    /// Since 9.6 the rows that a foreign key changes are logged like any others.
    pub logs_cascades: bool,
    /// `binlog-do-db` and `binlog-ignore-db`.
    only_databases: String,
    ignored_databases: String,
}

/// How the server keeps the names of databases and tables: `lower_case_table_names`.
#[derive(Clone, Copy)]
pub(crate) enum NameCase {
    Exact,
    Lower,
    /// As they were first written, though a statement may write them in any case.
    AsCreated,
}

impl NameCase {
    /// As far as that can be told without the catalog.
    pub fn stored(self, name: TableName) -> TableName {
        match self {
            Self::Lower => self.folded(&name),
            Self::Exact | Self::AsCreated => name,
        }
    }

    /// The same for all spellings that the server takes for one table.
    pub fn folded(self, name: &TableName) -> TableName {
        match self {
            Self::Exact => name.clone(),
            _ => TableName::new(name.schema.to_lowercase(), name.table.to_lowercase()),
        }
    }
}

impl Server {
    /// Also shows that no one else has our server id, and on MySQL that the user may replicate.
    pub async fn check(client: &mut Client) -> Result<Self, Fault> {
        let variables = Variables::read(client, &[VARIABLES, service::VARIABLES]).await?;
        let service = Service::of(&variables, &client.target.host.name);
        if variables.get("log_bin") != "ON" {
            // Managed servers have it off for a moment during a failover.
            return Err(Fault::Retriable(Halt::new(
                HaltCode::SourceSettings,
                format!("{} has log_bin=OFF", client.target),
                service.turn_on_binlog(),
            )));
        }
        let is_replica = is_replica(client).await? || variables.get("wsrep_on") == "ON";
        let (wrong, remedies): (Vec<_>, Vec<_>) =
            objections(&variables, service, is_replica, client.is_mariadb).into_iter().unzip();
        if !wrong.is_empty() {
            let cause = format!("{} has {}", client.target, wrong.join(", "));
            return Err(Halt::new(HaltCode::SourceSettings, cause, remedies.join("; ")).into());
        }
        readers::check_server_id(client, variables.get("server_id")).await?;
        let files::LogStatus { only_databases, ignored_databases, .. } =
            files::status(client).await?;
        Ok(Self {
            describes_rows: !client.is_mariadb && variables.get("binlog_row_metadata") == "FULL",
            name_case: match variables.get("lower_case_table_names") {
                "1" => NameCase::Lower,
                "2" => NameCase::AsCreated,
                _ => NameCase::Exact,
            },
            logs_cascades: variables.get("innodb_native_foreign_keys") == "OFF",
            only_databases,
            ignored_databases,
        })
    }

    pub fn filter_warning(&self) -> Option<Finding> {
        let has_filter = !self.only_databases.is_empty() || !self.ignored_databases.is_empty();
        has_filter.then(|| {
            Finding::warn(
                Subject::Tables,
                "binlog-do-db or binlog-ignore-db is set, so a TRUNCATE, DROP or RENAME is not \
                 logged if its session's default database is one that is left out",
                "take that option out and restart the server",
            )
        })
    }

    /// Whether the server's filters let these tables into the binlog.
    pub fn check_logs<'a>(
        &self,
        mut tables: impl Iterator<Item = &'a TableName>,
    ) -> Result<(), Halt> {
        let lists =
            |list: &str, table: &TableName| list.split(',').any(|name| name == table.schema);
        let left_out = tables.find(|table| match self.only_databases.as_str() {
            "" => lists(&self.ignored_databases, table),
            only => !lists(only, table),
        });
        left_out.map_or(Ok(()), |table| {
            Err(Halt::new(
                HaltCode::SourceSettings,
                format!(
                    "the server's binlog-do-db or binlog-ignore-db keeps {table} out of the binlog"
                ),
                "take that option out and restart the server, or leave the table out",
            ))
        })
    }
}

async fn is_replica(client: &mut Client) -> Result<bool, Fault> {
    let show = if client.is_mariadb { "SHOW ALL SLAVES STATUS" } else { "SHOW REPLICA STATUS" };
    match client.rows::<Row>(show).await {
        // That takes a privilege of its own, which Debezium does without.
        Err(error) if client.is_mariadb && error.is(&[PRIVILEGE_DENIED]) => {
            let (_, running): (String, u32) =
                client.row("SHOW GLOBAL STATUS LIKE 'Slaves_running'").await?;
            Ok(running > 0)
        }
        sources => Ok(!sources?.is_empty()),
    }
}

/// Each wrong setting, and how to mend it. MariaDB always commits in the order of its binlog.
fn objections(
    variables: &Variables,
    service: Service,
    is_replica: bool,
    is_mariadb: bool,
) -> Vec<(String, String)> {
    let applies_in_parallel = !matches!(variables.get("replica_parallel_workers"), "0" | "1");
    let set_while_stopped = |service: Service, name: &str, value: &str| {
        format!("stop its replication, and {}", service.set(name, value))
    };
    type Remedy = fn(Service, &str, &str) -> String;
    let required: [(_, _, _, Remedy); 5] = [
        (true, "binlog_format", "ROW", Service::set),
        (true, "binlog_row_image", "FULL", Service::set),
        (!is_mariadb, "binlog_order_commits", "ON", Service::set),
        (is_replica, "log_replica_updates", "ON", Service::set_at_start),
        (
            is_replica && applies_in_parallel && !is_mariadb,
            "replica_preserve_commit_order",
            "ON",
            set_while_stopped,
        ),
    ];
    let wrong = required
        .into_iter()
        .filter(|&(applies, name, wanted, _)| applies && variables.get(name) != wanted);
    let shown = |name: &str| if is_mariadb { old_name(name) } else { name.to_owned() };
    wrong
        .map(|(_, name, wanted, remedy)| {
            (format!("{}={}", shown(name), variables.get(name)), remedy(service, name, wanted))
        })
        .collect()
}
