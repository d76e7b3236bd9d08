//! The server that we connect to, and what its errors mean for the pipeline.

use std::fmt;
use std::sync::{Mutex, OnceLock};

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::sql;
use crate::config::{Host, MysqlConfig};
use crate::model::{Fault, Halt, HaltCode};
use crate::net::{TlsClient, TlsRefusal};
use crate::runtime::lock;
use crate::source::mysql::position::{Ends, Numbering};

/// One is made for each attempt, all of whose connections must reach the same server.
pub(crate) struct Target {
    pub config: MysqlConfig,
    pub connector: String,
    pub host: Host,
    /// `None` if TLS is disabled.
    pub(super) tls: Option<TlsClient>,
    server: OnceLock<Reached>,
    pub ends: Mutex<Ends>,
}

/// The server of the first connection.
struct Reached {
    id: String,
    is_mariadb: bool,
    numbering: Mutex<Numbering>,
}

impl Target {
    pub(super) fn new(
        config: &MysqlConfig,
        connector: &str,
        host: &Host,
        tls: Option<TlsClient>,
    ) -> Self {
        let (config, connector, host) = (config.clone(), connector.to_owned(), host.clone());
        Self { config, connector, host, tls, server: OnceLock::new(), ends: Mutex::default() }
    }

    /// Our stream's replica UUID. It tells an earlier instance of this connector from another
    /// replica, and the server ends an older stream that has the same.
    pub fn replica_uuid(&self) -> Uuid {
        let hash = Sha256::digest(format!("rowferry {} {}", self.config.server_id, self.connector));
        Uuid::from_slice(&hash[..size_of::<Uuid>()]).unwrap_or_default()
    }

    /// MySQL's UUID, or what comes nearest on MariaDB. Empty until a connection has been made.
    pub fn server_id(&self) -> &str {
        self.server.get().map_or("", |server| &server.id)
    }

    /// That of a first start on this server, until a stored position has set another.
    pub fn numbering(&self) -> Numbering {
        self.server.get().map_or(Numbering::Gtids { base: 0 }, |server| *lock(&server.numbering))
    }

    pub fn set_numbering(&self, numbering: Numbering) {
        self.server.get().into_iter().for_each(|server| *lock(&server.numbering) = numbering);
    }

    /// One server's position says nothing of another's log. A failover can come between two
    /// connections, so the first sight of this is no reason to halt.
    pub fn check_same_server(
        &self,
        id: &str,
        is_mariadb: bool,
        has_gtids: bool,
    ) -> Result<(), Fault> {
        let numbering =
            if has_gtids { Numbering::Gtids { base: 0 } } else { Numbering::Files { shift: 0 } };
        let first = &self
            .server
            .get_or_init(|| Reached { id: id.to_owned(), is_mariadb, numbering: numbering.into() })
            .id;
        if first == id {
            return Ok(());
        }
        Err(Fault::Retriable(Halt::new(
            HaltCode::ServersDiffer,
            format!("connections to {self} reach different servers, {first} and {id}"),
            "list each server in database.hostname, or give an address that leads to one at a time",
        )))
    }

    pub fn unreachable(&self, cause: impl fmt::Display) -> Fault {
        Fault::Unreachable(format!("{self} cannot be reached: {cause}"))
    }

    pub fn malformed(&self) -> Fault {
        Fault::Retriable(Halt::new(
            HaltCode::Protocol,
            format!("{self} sent a malformed message"),
            "check database.port, and connect to the database directly rather than through a proxy",
        ))
    }

    pub fn unsupported_authentication(&self) -> Fault {
        let cause = format!("{self} asks for an authentication method that we lack");
        let remedy = "give the user caching_sha2_password or mysql_native_password";
        Halt::new(HaltCode::AuthFailed, cause, remedy).into()
    }

    pub fn closed(&self) -> Fault {
        self.unreachable("it closed the connection")
    }

    pub fn no_answer(&self) -> Fault {
        Fault::Unreachable(format!("{self} does not answer"))
    }

    pub fn lacks_tls(&self) -> Fault {
        let cause = format!("{self} does not offer TLS, which database.ssl.mode demands");
        let remedy = match self.config.password.is_token() {
            true => "give the server a certificate, as an IAM login needs TLS",
            false => "give the server a certificate, or set database.ssl.mode=preferred",
        };
        Halt::bad_config(cause, remedy).into()
    }

    /// A broken connection, unless one side has refused the other's certificate.
    pub fn io_fault(&self, error: &dyn fmt::Display) -> Fault {
        let (trust, identity) = ("database.ssl.truststore", "database.ssl.keystore");
        match TlsRefusal::of(&error.to_string()) {
            // The server has offered TLS on this port, so these are stray bytes, as a KILL can leave.
            Some(TlsRefusal::NotTls) | None => self.unreachable(error),
            Some(refusal) => refusal.halt(&self.to_string(), trust, identity).into(),
        }
    }

    /// Classifies an error that the server sent.
    pub fn server_fault(&self, code: u16, message: &str) -> Fault {
        let cause = format!("{self} answered: {}", safe_message(code, message));
        let user = sql::literal(&self.config.user);
        let (code, remedy) = match code {
            1045 if self.config.password.is_token() => (
                HaltCode::AuthFailed,
                &*format!(
                    "turn on IAM database authentication, run ALTER USER {user} IDENTIFIED WITH \
                     AWSAuthenticationPlugin AS 'RDS', and allow rowferry's AWS identity \
                     rds-db:connect as that user; if database.hostname is not the endpoint \
                     itself, set database.iamHost"
                ),
            ),
            1045 | 1698 => (
                HaltCode::AuthFailed,
                "correct database.user and database.password, and meet what the account REQUIREs \
                 with database.ssl.mode and database.ssl.keystore",
            ),
            1130 | 1251 | 1524 | 1820 | 1862 | 3118 | 3955 | 4151 => (
                HaltCode::AuthFailed,
                "make sure that the account may log in from here, with a password",
            ),
            3159 => (HaltCode::BadConfig, "set database.ssl.mode=required"),
            1044 | 1142 | 1143 | 1227 => (
                HaltCode::PermissionDenied,
                &*format!(
                    "run GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}, and grant \
                     SELECT and LOCK TABLES on each captured database"
                ),
            ),
            _ if is_about_the_connection(code) => return Fault::Unreachable(cause),
            _ => {
                return Fault::Retriable(Halt::new(
                    HaltCode::SourceFailed,
                    cause,
                    "see the server's log",
                ));
            }
        };
        Halt::new(code, cause, remedy).into()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_mariadb = self.server.get().is_some_and(|server| server.is_mariadb);
        write!(f, "{} at {}", if is_mariadb { "MariaDB" } else { "MySQL" }, self.host)
    }
}

/// Out of connections, shutting down, offline, a network error, or the session was ended.
fn is_about_the_connection(code: u16) -> bool {
    matches!(
        code,
        1040 | 1043 | 1047 | 1053 | 1129 | 1152
            ..=1161 | 1203 | 1226 | 1317 | 1927 | 3032 | 3168 | 3169 | 4031
    )
}

/// The server's messages can quote a key, a value or a statement. Only those that speak of
/// connections, accounts, objects and locks are passed on.
pub(super) fn safe_message(code: u16, message: &str) -> String {
    const SAFE: &[u16] = &[
        1044, 1045, 1049, 1130, 1142, 1143, 1146, 1205, 1213, 1227, 1251, 1381, 1412, 1524, 1698,
        1820, 1862, 3118, 3159, 3955, 4151,
    ];
    match code {
        _ if SAFE.contains(&code) || is_about_the_connection(code) => {
            format!("{} (error {code})", message.trim_end_matches('.'))
        }
        1054 => format!("an unknown column (error {code})"),
        1064 => format!("a syntax error (error {code})"),
        _ => format!("error {code}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_may_quote_a_value_is_withheld() {
        for code in [1054, 1062, 1064, 1292, 1366, 1525, 1644] {
            let message = safe_message(code, "Incorrect value: 'canary'");
            assert!(!message.contains("canary") && message.contains(&code.to_string()));
        }
        assert!(safe_message(1142, "SELECT command denied for table 't'").contains("table 't'"));
    }
}
