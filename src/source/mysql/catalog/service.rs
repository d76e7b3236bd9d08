//! Recognises who runs the server, as a managed one refuses the statements that change its settings.

use super::variables::{Variables, old_name};
use crate::source::mysql::conn::{Client, QueryResult};

pub(super) const VARIABLES: &[&str] = &[
    "version",
    "basedir",
    "datadir",
    "aurora_version",
    "cloudsql_iam_authentication",
    "aad_auth_only",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    OwnMysql,
    OwnMariadb,
    Rds,
    Aurora,
    CloudSql,
    Azure,
}

impl Service {
    pub async fn read(client: &mut Client) -> QueryResult<Self> {
        Ok(Self::of(&Variables::read(client, &[VARIABLES]).await?, &client.target.host.name))
    }

    pub(super) fn of(variables: &Variables, host: &str) -> Self {
        let (version, has) = (variables.get("version"), |name| !variables.get(name).is_empty());
        if has("aurora_version") {
            Self::Aurora
        } else if variables.get("basedir").contains("/rdsdbbin/")
            || variables.get("datadir").contains("/rdsdbdata/")
        {
            Self::Rds
        } else if version.contains("-google") || has("cloudsql_iam_authentication") {
            Self::CloudSql
        } else if version.contains("-azure")
            || has("aad_auth_only")
            || host.ends_with(".mysql.database.azure.com")
        {
            Self::Azure
        } else if version.contains("MariaDB") {
            Self::OwnMariadb
        } else {
            Self::OwnMysql
        }
    }

    /// How to change a setting that needs no restart.
    pub fn set(self, name: &str, value: &str) -> String {
        match self {
            Self::OwnMysql => format!("run `SET PERSIST {name} = {value}`"),
            Self::OwnMariadb => {
                format!("run `SET GLOBAL {name} = {value}`, and put that in its option file")
            }
            Self::Rds => format!("set {name} to {value} in the instance's DB parameter group"),
            Self::Aurora => format!(
                "set {name} to {value} in the DB cluster parameter group, and reboot the writer"
            ),
            Self::CloudSql => {
                format!("add the database flag {name}={} to the instance", value.to_lowercase())
            }
            Self::Azure => format!("set the server parameter {name} to {value}"),
        }
    }

    pub fn set_at_start(self, name: &str, value: &str) -> String {
        match self {
            Self::OwnMysql => format!("restart it with {name}={value}"),
            Self::OwnMariadb => format!("restart it with {}={value}", old_name(name)),
            _ => format!("{}, and restart it", self.set(name, value)),
        }
    }

    pub fn turn_on_binlog(self) -> &'static str {
        match self {
            Self::OwnMysql | Self::Azure => "take skip-log-bin out of its options, and restart it",
            Self::OwnMariadb => {
                "add log_bin and binlog_format=ROW to its option file, and restart it"
            }
            Self::Rds => {
                "turn on the instance's automated backups, with a retention of a day or more"
            }
            Self::Aurora => {
                "connect to the writer, set binlog_format to ROW in the DB cluster parameter group, and reboot the writer"
            }
            Self::CloudSql => "turn on the instance's point-in-time recovery",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_is_told_by_its_variables_or_its_host() {
        for (name, value, host, service) in [
            ("version", "8.4.3", "db.example.com", Service::OwnMysql),
            ("version", "10.11.9-MariaDB-log", "db", Service::OwnMariadb),
            ("basedir", "/rdsdbbin/mariadb-10.11.9.R1/", "db", Service::Rds),
            ("aurora_version", "3.08.0", "db", Service::Aurora),
            ("version", "8.0.37-google", "db", Service::CloudSql),
            ("version", "8.0.39-azure", "db", Service::Azure),
            ("version", "8.0.39", "a.mysql.database.azure.com", Service::Azure),
        ] {
            assert_eq!(
                Service::of(&Variables([(name.into(), value.into())].into()), host),
                service
            );
        }
    }
}
