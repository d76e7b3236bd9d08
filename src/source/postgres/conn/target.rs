//! The server that we connect to, and what its errors mean for the pipeline.

use std::error::Error as _;
use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use super::service::Service;
use crate::config::{Host, PostgresConfig};
use crate::model::{Fault, Halt, HaltCode};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) const START_AFRESH: &str =
    "changes have been missed, so start afresh with `rowferry reset FILE`";

/// Tells a server from its standbys, which have its system identifier, and from itself before a restart.
pub(super) const SERVER_STARTED: &str =
    "(extract(epoch FROM pg_catalog.pg_postmaster_start_time()) * 1e6)::int8";

/// One is made for each attempt, all of whose connections must reach the same server.
pub(crate) struct Target {
    pub config: PostgresConfig,
    pub connector: String,
    pub host: Host,
    server_started_micros: OnceLock<i64>,
    service: OnceLock<Service>,
}

impl Target {
    pub fn new(settings: &PostgresConfig, connector: &str, host: &Host) -> Self {
        Self {
            config: settings.clone(),
            connector: connector.to_owned(),
            host: host.clone(),
            server_started_micros: OnceLock::new(),
            service: OnceLock::new(),
        }
    }

    /// Until a connection has been made, it goes by the host's name.
    pub fn service(&self) -> Service {
        self.service.get().copied().unwrap_or_else(|| Service::of_host(&self.host))
    }

    pub(super) fn has_been_recognised(&self) -> bool {
        self.service.get().is_some()
    }

    /// Only the first call counts.
    pub(super) fn recognise(&self, service: Service) {
        self.service.get_or_init(|| service);
    }

    /// Zero until a connection has been made.
    pub fn server_started_micros(&self) -> i64 {
        self.server_started_micros.get().copied().unwrap_or_default()
    }

    /// One server's snapshots say nothing of another's log. A failover can come between two
    /// connections, so the first sight of this is no reason to halt.
    pub fn check_same_server(&self, started_micros: i64) -> Result<(), Fault> {
        if *self.server_started_micros.get_or_init(|| started_micros) == started_micros {
            return Ok(());
        }
        Err(Fault::Retriable(Halt::new(
            HaltCode::ServersDiffer,
            format!("connections to {self} reach different servers, or it has restarted"),
            "list each server in database.hostname, or give an address that leads to one at a time",
        )))
    }

    /// How the server, and our successors, know this connector's connections.
    pub fn application_name(&self) -> String {
        // The server keeps 63 bytes of printable ASCII.
        let name = format!("rowferry {}", self.connector);
        let printable = |c: char| if c.is_ascii_graphic() || c == ' ' { c } else { '?' };
        name.chars().map(printable).take(63).collect()
    }

    pub fn unreachable(&self, cause: impl fmt::Display) -> Fault {
        Fault::Unreachable(format!("{self} cannot be reached: {cause}"))
    }

    pub fn no_password(&self) -> Fault {
        let cause = format!("{self} wants a password for user {}", self.config.user);
        Halt::new(HaltCode::AuthFailed, cause, "set database.password").into()
    }

    pub fn query_fault(&self, error: &tokio_postgres::Error) -> Fault {
        if let Some(answer) = error.as_db_error() {
            return self.server_fault(answer.code().code(), answer.message());
        }
        match error.source() {
            Some(cause) => self.unreachable(cause),
            None => self.unreachable(error),
        }
    }

    /// Classifies an error that the server sent.
    pub fn server_fault(&self, code: &str, message: &str) -> Fault {
        let PostgresConfig { user, database, .. } = &self.config;
        let cause = format!("{self} answered: {}", safe_message(code, message));
        let retriable = |code, remedy: &str| Fault::Retriable(Halt::new(code, &cause, remedy));
        let halt = |code, remedy: &str| Fault::Halt(Halt::new(code, &cause, remedy));
        let refused = |remedy: &str| halt(HaltCode::AuthFailed, remedy);
        let (role, service) = (super::sql::identifier(user), self.service());
        let (rules, grant) = (service.access_rules(), service.grant_replication(&role));
        match code {
            "28P01" | "28000"
                if self.config.password.is_token() && message.contains("authentication failed") =>
            {
                refused(&format!(
                    "turn on IAM database authentication, run GRANT rds_iam TO {role}, and allow \
                     rowferry's AWS identity rds-db:connect as {user}; if database.hostname is not \
                     the endpoint itself, set database.iamHost"
                ))
            }
            "28P01" => refused("correct database.user and database.password"),
            "28000" if message.contains("certificate") => refused(&format!(
                "set database.sslcert and database.sslkey to a certificate that the server takes for {user}"
            )),
            "28000" if message.contains("channel binding") => refused(
                "something between here and the server ends TLS: if it is yours, set database.channelBinding=disable",
            ),
            "28000" => refused(&format!(
                "check database.user and database.sslmode, and that {rules} lets {user} reach database {database} from here"
            )),
            "3D000" => halt(HaltCode::BadConfig, "correct database.dbname"),
            "42501" => halt(
                HaltCode::PermissionDenied,
                &format!(
                    "the user needs REPLICATION ({grant}), SELECT on each \
                     captured table, and BYPASSRLS if one has row security"
                ),
            ),
            "53400" | "55006" => retriable(
                HaltCode::SlotUnavailable,
                "stop whatever uses the slot, choose another slot.name, or raise max_replication_slots",
            ),
            // Shutting down, starting up, out of connections, or the connection was ended.
            _ if code.starts_with("57P") || code.starts_with("08") || code == "53300" => {
                Fault::Unreachable(cause)
            }
            _ => retriable(HaltCode::SourceFailed, "see the server's log for the whole error"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PostgreSQL at {}", self.host)
    }
}

/// The server's messages can quote a key, a value or a statement. Only those of the classes that
/// speak of connections, privileges, objects and resources are passed on.
pub(super) fn safe_message(code: &str, message: &str) -> String {
    const CLASSES: &[&str] = &["08", "25", "28", "3D", "3F", "40", "53", "55", "57", "58"];
    const CODES: &[&str] = &["42501", "42703", "42704", "42710", "42883", "42P01"];
    if CODES.contains(&code) || CLASSES.iter().any(|class| code.starts_with(class)) {
        format!("{message} (SQLSTATE {code})")
    } else if code.starts_with("22") {
        format!("a value is not valid for its type or encoding (SQLSTATE {code})")
    } else if code == "42601" {
        format!("a syntax error (SQLSTATE {code})")
    } else {
        format!("error SQLSTATE {code}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_may_quote_a_value_is_withheld() {
        for code in ["22P02", "23505", "42601", "P0001", "XX000"] {
            let message = safe_message(code, "invalid input: \"canary\"");
            assert!(!message.contains("canary") && message.contains(code), "{message}");
        }
        assert!(safe_message("42501", "permission denied for table t").contains("table t"));
    }
}
