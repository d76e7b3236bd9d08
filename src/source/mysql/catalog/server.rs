//! The server's settings, which are checked at every connect.

use std::collections::HashMap;

use mysql_common::Row;

use crate::model::{Fault, Finding, Halt, HaltCode, Subject, TableName};
use crate::source::mysql::conn::Client;

const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format', \
     'binlog_row_image', 'binlog_row_metadata', 'binlog_order_commits', 'gtid_mode', 'server_id', \
     'log_slave_updates', 'log_replica_updates', 'slave_preserve_commit_order', \
     'replica_preserve_commit_order', 'slave_parallel_workers', 'replica_parallel_workers', \
     'lower_case_table_names', 'innodb_native_foreign_keys')";

/// Each can be set while the server runs.
const REQUIRED: &[(&str, &str)] = &[
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("binlog_order_commits", "ON"),
];

pub(crate) struct Server {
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

struct Variables(HashMap<String, String>);

impl Variables {
    /// Those about replicas have had two names.
    fn get(&self, name: &str) -> &str {
        let value = self.0.get(name).or_else(|| self.0.get(&name.replace("replica", "slave")));
        value.map_or("", String::as_str)
    }
}

impl Server {
    /// Also shows that the user may replicate, and that no one else has our server id.
    pub async fn check(client: &mut Client) -> Result<Self, Fault> {
        let variables = Variables(client.rows(VARIABLES).await?.into_iter().collect());
        if variables.get("log_bin") != "ON" {
            // Managed servers have it off for a moment during a failover.
            return Err(Fault::Retriable(Halt::new(
                HaltCode::SourceSettings,
                format!("{} has log_bin=OFF", client.target),
                "take skip-log-bin out of its options, and restart it",
            )));
        }
        let is_replica = !client.rows::<Row>("SHOW REPLICA STATUS").await?.is_empty();
        let (wrong, remedies): (Vec<_>, Vec<_>) =
            objections(&variables, is_replica).into_iter().unzip();
        if !wrong.is_empty() {
            let cause = format!("{} has {}", client.target, wrong.join(", "));
            return Err(Halt::new(HaltCode::SourceSettings, cause, remedies.join("; ")).into());
        }
        check_server_id(client, variables.get("server_id")).await?;
        let status = match client.version < (8, 2, 0) {
            true => "SHOW MASTER STATUS",
            false => "SHOW BINARY LOG STATUS",
        };
        let (_file, _offset, only_databases, ignored_databases, _executed): (
            String,
            u64,
            _,
            _,
            String,
        ) = client.row(status).await?;
        Ok(Self {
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

/// Each wrong setting, and how to mend it.
fn objections(variables: &Variables, is_replica: bool) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut require = |name: &str, wanted: &str, remedy: &str| {
        let value = variables.get(name);
        if value != wanted {
            found.push((format!("{name}={value}"), remedy.to_owned()));
        }
    };
    for (name, wanted) in REQUIRED {
        require(name, wanted, &format!("run `SET PERSIST {name} = {wanted}`"));
    }
    let online = "run `SET PERSIST enforce_gtid_consistency = ON`, and then `SET PERSIST gtid_mode` \
                  to OFF_PERMISSIVE, ON_PERMISSIVE and ON in turn";
    require("gtid_mode", "ON", online);
    if is_replica {
        require("log_replica_updates", "ON", "restart it with log_replica_updates=ON");
    }
    if is_replica && !matches!(variables.get("replica_parallel_workers"), "0" | "1") {
        let remedy =
            "stop its replication, and run `SET PERSIST replica_preserve_commit_order = ON`";
        require("replica_preserve_commit_order", "ON", remedy);
    }
    found
}

/// The UUID of the replica that is connected under our server id, if there is one.
async fn holder_of_server_id(client: &mut Client) -> Result<Option<String>, Fault> {
    let replicas = client.rows::<Row>("SHOW REPLICAS").await?;
    let ours = client.target.config.server_id;
    let holder = replicas.iter().find(|row| row.get_opt(0) == Some(Ok(ours)));
    // The columns between the first and the last depend on the server's options.
    Ok(holder.map(|row| row.get_opt(row.len() - 1).and_then(Result::ok).unwrap_or_default()))
}

/// Whether an instance of this connector is reading the binlog.
pub(crate) async fn is_streaming(client: &mut Client) -> Result<bool, Fault> {
    Ok(holder_of_server_id(client).await? == Some(client.target.replica_uuid().to_string()))
}

async fn check_server_id(client: &mut Client, servers_own: &str) -> Result<(), Fault> {
    let holder = holder_of_server_id(client).await?;
    let (target, id) = (&client.target, client.target.config.server_id);
    let in_use = |by: &str| {
        let cause = format!("database.server.id is {id}, and so is the id of {by}");
        let remedy = "give the connector an id that no server, replica or other connector has";
        Halt::new(HaltCode::ServerIdInUse, cause, remedy)
    };
    match holder {
        _ if servers_own == id.to_string() => Err(in_use(&target.to_string()).into()),
        // The server lists a reader that has gone until its next heartbeats fail.
        Some(uuid) if uuid != target.replica_uuid().to_string() => {
            Err(Fault::Retriable(in_use(&format!("another reader of the binlog of {target}"))))
        }
        _ => Ok(()),
    }
}
