//! The settings that only a MySQL connector has.

use std::path::PathBuf;
use std::time::Duration;

use super::reader::Reader;
use super::setting::choices;
use super::{Host, Secret, declared};
use crate::model::TableName;

choices! {
    pub(crate) enum MysqlSslMode {
        Disabled = "disabled",
        Preferred = "preferred",
        Required = "required",
        VerifyCa = "verify_ca",
        VerifyIdentity = "verify_identity",
    }
}

#[derive(Clone, Debug)]
pub(crate) struct MysqlConfig {
    /// Never empty.
    pub hosts: Vec<Host>,
    pub user: String,
    /// Empty if none was given.
    pub password: Secret,
    /// What the server knows our stream by, as it knows a replica.
    pub server_id: u32,
    pub tls: MysqlTls,
    pub connect_timeout: Duration,
    pub silence_max: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct MysqlTls {
    pub mode: MysqlSslMode,
    pub truststore: Option<PathBuf>,
    pub truststore_password: Option<Secret>,
    pub keystore: Option<PathBuf>,
    pub keystore_password: Option<Secret>,
}

impl MysqlConfig {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            hosts: Host::read_all(reader, declared::MYSQL_PORT),
            user: reader.text(declared::USER),
            password: reader.secret(declared::PASSWORD).unwrap_or_default(),
            server_id: reader.integer(declared::SERVER_ID),
            tls: MysqlTls::read(reader),
            connect_timeout: Duration::from_millis(reader.integer(declared::MYSQL_CONNECT_TIMEOUT)),
            silence_max: Duration::from_millis(reader.integer(declared::MYSQL_SILENCE)),
        }
    }
}

impl MysqlTls {
    fn read(reader: &mut Reader) -> Self {
        let tls = Self {
            mode: reader.choice(declared::MYSQL_SSL_MODE),
            truststore: reader.optional(declared::MYSQL_TRUSTSTORE).map(PathBuf::from),
            truststore_password: reader.secret(declared::MYSQL_TRUSTSTORE_PASSWORD),
            keystore: reader.optional(declared::MYSQL_KEYSTORE).map(PathBuf::from),
            keystore_password: reader.secret(declared::MYSQL_KEYSTORE_PASSWORD),
        };
        match (tls.mode, &tls.truststore) {
            // Anyone can get a certificate from one of the system's authorities.
            (MysqlSslMode::VerifyCa, None) => reader
                .reject(declared::MYSQL_TRUSTSTORE, "is required by database.ssl.mode=verify_ca"),
            (MysqlSslMode::VerifyCa | MysqlSslMode::VerifyIdentity, _) | (_, None) => {}
            (_, Some(_)) => reader.warnings.push(
                "database.ssl.truststore is set, but the server's certificate is checked only \
                 under database.ssl.mode=verify_ca or verify_identity"
                    .into(),
            ),
        }
        tls
    }
}

/// Whether gh-ost, pt-online-schema-change or Spirit would give this name to a table of its own.
pub(crate) fn is_working_copy(name: &TableName) -> bool {
    const ENDS: &[&str] = &["_gho", "_ghc", "_ghk", "_del", "_new", "_old", "_chkpnt"];
    let rest = name.table.strip_prefix('_');
    rest.is_some_and(|rest| ENDS.iter().any(|end| rest.ends_with(end)))
}
