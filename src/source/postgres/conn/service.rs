//! Who runs the server. A managed service refuses some statements, and has its own way to do each.

use crate::config::Host;

/// A query for the key of the service, if any. A dump brings one service's roles to another,
/// and not its settings, so those count first.
pub(super) const RECOGNISE: &str = "
    SELECT key FROM (VALUES
        (1, 'aurora', 'rds.extensions', 'rds_superuser'), (2, 'rds', 'rds.extensions', 'rds_superuser'),
        (3, 'cloudsql', 'cloudsql.logical_decoding', 'cloudsqlsuperuser'),
        (4, 'azure', 'azure.extensions', 'azure_pg_admin'), (5, 'neon', 'neon.tenant_id', 'neon_superuser'),
        (6, 'supabase', 'supautils.reserved_roles', 'supabase_admin')) known (rank, key, setting, role)
    WHERE pg_catalog.to_regrole(role) IS NOT NULL
      AND (key <> 'aurora' OR EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname = 'aurora_version'))
    ORDER BY NOT EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = setting), rank LIMIT 1";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Service {
    #[default]
    SelfHosted,
    Rds,
    Aurora,
    CloudSql,
    Azure,
    Neon,
    Supabase,
}

use Service::*;

impl Service {
    pub(super) fn from_key(key: Option<&str>) -> Self {
        match key {
            Some("rds") => Rds,
            Some("aurora") => Aurora,
            Some("cloudsql") => CloudSql,
            Some("azure") => Azure,
            Some("neon") => Neon,
            Some("supabase") => Supabase,
            _ => SelfHosted,
        }
    }

    /// All that can be told before a login.
    pub(super) fn of_host(host: &Host) -> Self {
        const DOMAINS: &[(&str, Service)] = &[
            (".rds.amazonaws.com", Rds),
            (".postgres.database.azure.com", Azure),
            (".neon.tech", Neon),
            (".supabase.co", Supabase),
        ];
        let found = DOMAINS.iter().find(|(domain, _)| host.name.contains(domain));
        found.map_or(SelfHosted, |&(_, service)| service)
    }

    /// `None` for a server that no service runs.
    pub fn name(self) -> Option<&'static str> {
        match self {
            SelfHosted => None,
            Rds => Some("Amazon RDS"),
            Aurora => Some("Amazon Aurora"),
            CloudSql => Some("Cloud SQL"),
            Azure => Some("Azure Database"),
            Neon => Some("Neon"),
            Supabase => Some("Supabase"),
        }
    }

    /// The most privileged user that the server's owner can be.
    pub fn administrator(self) -> &'static str {
        match self {
            SelfHosted => "a superuser",
            Rds | Aurora => "a member of rds_superuser",
            CloudSql => "a member of cloudsqlsuperuser",
            Azure => "a member of azure_pg_admin",
            Neon => "a member of neon_superuser",
            Supabase => "the role postgres",
        }
    }

    /// How to change a setting that takes effect without a restart.
    pub fn set(self, name: &str, value: &str) -> String {
        match self {
            SelfHosted => {
                format!("run: ALTER SYSTEM SET {name} = {value}; SELECT pg_reload_conf()")
            }
            Rds => format!("set {name}={value} in the instance's parameter group"),
            Aurora => format!("set {name}={value} in the DB cluster parameter group"),
            CloudSql => format!("set the database flag {name}={value}, if the instance offers it"),
            Azure => format!(
                "run: az postgres flexible-server parameter set --resource-group GROUP \
                 --server-name SERVER --name {name} --value {value}"
            ),
            Neon => format!("ask Neon's support for {name}={value}"),
            Supabase => format!(
                "run: supabase --experimental --project-ref PROJECT postgres-config update \
                 --config {name}={value}"
            ),
        }
    }

    pub fn set_and_restart(self, name: &str, value: &str) -> String {
        match self {
            SelfHosted => format!("run ALTER SYSTEM SET {name} = {value}, and restart the server"),
            Neon | Supabase => self.set(name, value),
            _ => format!("{}, and restart the server", self.set(name, value)),
        }
    }

    /// How to get `wal_level=logical`.
    pub fn enable_decoding(self) -> String {
        match self {
            Rds | Aurora => self.set_and_restart("rds.logical_replication", "1"),
            CloudSql => {
                "set the database flag cloudsql.logical_decoding=on, and restart the server".into()
            }
            Neon => {
                "enable Logical Replication in the project's settings in the Neon Console".into()
            }
            Supabase => {
                "ask Supabase's support for wal_level=logical, which a project starts with".into()
            }
            SelfHosted | Azure => self.set_and_restart("wal_level", "logical"),
        }
    }

    /// How to let `role`, which is quoted, replicate.
    pub fn grant_replication(self, role: &str) -> String {
        let administrator = self.administrator();
        match self {
            SelfHosted => format!("ALTER ROLE {role} REPLICATION"),
            Rds | Aurora => format!("as {administrator}: GRANT rds_replication TO {role}"),
            Neon => "a role that is made in the Neon Console has it, and one that is made by SQL does not".into(),
            CloudSql | Azure | Supabase => format!("as {administrator}: ALTER ROLE {role} REPLICATION"),
        }
    }

    /// What decides who may connect from where.
    pub fn access_rules(self) -> &'static str {
        match self {
            SelfHosted => "pg_hba.conf",
            _ => "the service's network and TLS policy",
        }
    }

    /// When the service drops a slot by itself, which no setting shows.
    pub fn drops_slots(self) -> Option<&'static str> {
        match self {
            Azure => {
                Some("Azure drops a slot that is not being read once the storage is nearly full")
            }
            Neon => Some("Neon drops a slot that has not been read for about 40 hours"),
            _ => None,
        }
    }

    /// For how long the service keeps a slot that is not read.
    pub fn idle_slot_seconds_max(self) -> Option<u64> {
        (self == Neon).then_some(40 * 3600)
    }
}
