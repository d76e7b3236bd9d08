//! The settings of a MySQL connector.

use std::path::PathBuf;
use std::time::Duration;

use super::declared::{IGNORE_BUILTIN, USER};
use super::fields::FieldRules;
use super::hosts::Host;
use super::password::Password;
use super::profile::Profile;
use super::statements;
use crate::config::schema::{INT_MAX, Reader, Secret, choices, settings};
use crate::model::TableName;

choices! {
    pub(crate) enum MysqlSslMode {
        Disabled = "disabled" | "disable",
        Preferred = "preferred",
        Required = "required" | "trust",
        VerifyCa = "verify_ca" | "verify-ca",
        VerifyIdentity = "verify_identity" | "verify-full",
    }
    pub(crate) enum UnsignedMode {
        Long = "long",
        Precise = "precise",
    }
    pub(crate) enum ZeroDateMode {
        Null = "null",
        Replace = "replace",
        ReplaceAll = "replace_all",
        Halt = "halt",
    }
    pub(crate) enum JsonMode {
        Legacy = "legacy",
        Database = "database",
    }
}

settings! {
    MYSQL_SETTINGS:
    "MySQL" {
        PORT = "database.port": Integer(1, 65535), Value("3306"), "The port of each host that names none";
        SERVER_ID = "database.server.id": Integer(1, u32::MAX as i64), Required,
            "A number that no server, replica or other connector has";
        SSL_MODE = "database.ssl.mode": OneOf(MysqlSslMode::SPELLINGS), Value("preferred"),
            "Whether connections are encrypted, and how much of the server's certificate is checked";
        TRUSTSTORE = "database.ssl.truststore": Text, Unset,
            "A PEM, PKCS12 or JKS file of the authorities to trust, instead of the system's";
        TRUSTSTORE_PASSWORD = "database.ssl.truststore.password": Secret, Unset, "Its password";
        KEYSTORE = "database.ssl.keystore": Text, Unset,
            "A PEM, PKCS12 or JKS file of a key and certificate to show the server";
        KEYSTORE_PASSWORD = "database.ssl.keystore.password": Secret, Unset, "Its password";
        CONNECT_TIMEOUT = "connect.timeout.ms": Integer(1, INT_MAX), Value("30000"),
            "How long to wait for a new connection";
        KEEP_ALIVE = "connect.keep.alive.interval.ms": Integer(1000, INT_MAX), Value("60000"),
            "How long the binlog's connection may go without a heartbeat before it counts as dead";
        DATABASE_INCLUDE = "database.include.list" | "database.whitelist": Patterns, Unset,
            "Capture only the databases that match";
        DATABASE_EXCLUDE = "database.exclude.list" | "database.blacklist": Patterns, Unset,
            "Capture all but the databases that match";
        SCHEMA_CHANGE_RECORDS = "include.schema.changes": Boolean, Value("true"),
            "Write the captured tables' DDL to the [topic](mysql-records.md#schema-changes) named `topic.prefix`";
        INCLUDE_QUERY = "include.query": Boolean, Value("false"),
            "Put each change's [statement](mysql-records.md#statements) in `source.query`, if the server logs it";
    }
}

settings! {
    MYSQL_TYPE_SETTINGS:
    "Records" {
        UNSIGNED_MODE = "bigint.unsigned.handling.mode": OneOf(UnsignedMode::SPELLINGS), Value("long"),
            "How MySQL's `BIGINT UNSIGNED` is written; `long` halts at 2^63, and `precise` is a decimal";
        ZERO_DATE_MODE = "zero.date.handling.mode": OneOf(ZeroDateMode::SPELLINGS), Value("null"),
            "What becomes of MySQL's zero and impossible dates; `null` makes the field optional, `replace` sends 1970 in a required one, and both halt at one in a key, which `replace_all` does not";
        TIME_ADJUSTER = "enable.time.adjuster": Boolean, Value("false"),
            "Take MySQL's years 0 to 99 for 1970 to 2069, as Debezium does by default";
        JSON_MODE = "json.string.formatting.mode": OneOf(JsonMode::SPELLINGS), Value("legacy"),
            "How MySQL's `JSON` is written; `database` keeps the server's spaces";
    }
}

#[derive(Clone, Debug)]
pub(crate) struct MysqlConfig {
    /// Never empty.
    pub hosts: Vec<Host>,
    pub user: String,
    pub password: Password,
    pub initial_statements: Vec<Secret>,
    /// The server id that we connect with, as a replica does.
    pub server_id: u32,
    pub tls: MysqlTls,
    pub connect_timeout: Duration,
    pub silence_max: Duration,
    /// Whether the catalog must list the server's own tables, for the table filter to judge.
    pub may_capture_builtin: bool,
    pub has_schema_changes: bool,
    pub has_queries: bool,
    pub reads_declarations: bool,
    pub reads_comments: bool,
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
    pub(super) const PROFILE: &Profile = &Profile {
        name: "MySQL",
        classes: &["io.debezium.connector.mysql.MySqlConnector", "MySqlConnector"],
        settings: MYSQL_SETTINGS,
        schema_lists: [DATABASE_INCLUDE, DATABASE_EXCLUDE],
        has_schemas: false,
        is_system_table: |name| name.schema == "performance_schema",
        is_builtin_table: |name| matches!(&*name.schema, "mysql" | "sys"),
        is_working_copy,
        tls_mode: SSL_MODE,
        lax_tls_values: &["disabled", "disable", "preferred"],
        file_key_endings: &[".keystore", ".truststore"],
        no_effect: &[
            "binlog.buffer.size",
            "binlog.net.*",
            "connect.keep.alive",
            "connect.keep.alive.max.reconnect.attempts",
            "database.allowPublicKeyRetrieval",
            "database.connectionTimeZone",
            "database.jdbc.driver",
            "database.protocol",
            "database.serverTimezone",
            "event.deserialization.failure.handling.mode",
            "gtid.ignore.on.recovery",
            "gtid.source.filter.dml.events",
            "inconsistent.schema.handling.mode",
            "min.row.count.to.stream.results",
            "resolve.create.table.like.schema",
            "use.nongraceful.disconnect",
        ],
        reasons: &[(
            "gtid.source.*",
            "reads every server's transactions, as a topic would differ from its table without them",
        )],
        refused: &[
            ("gtid.source.excludes", &[]),
            ("gtid.source.includes", &[]),
            (
                "sourceinfo.struct.maker",
                &[
                    "io.debezium.connector.mysql.MySqlSourceInfoStructMaker",
                    "io.debezium.connector.mariadb.MariaDbSourceInfoStructMaker",
                ],
            ),
        ],
    };

    /// The settings are MySQL's. Either class reads either server, and names the records' schemas.
    pub(super) const MARIADB_PROFILE: &Profile = &Profile {
        classes: &["io.debezium.connector.mariadb.MariaDbConnector", "MariaDbConnector"],
        ..*Self::PROFILE
    };

    pub(super) fn log_reader(&self) -> (&'static str, String, &[Host]) {
        ("database.server.id", self.server_id.to_string(), &self.hosts)
    }

    pub(super) fn read(reader: &mut Reader, fields: &FieldRules) -> Self {
        let password = Password::read(reader);
        Self {
            hosts: Host::read_all(reader, PORT),
            user: reader.text(USER),
            server_id: reader.integer(SERVER_ID),
            tls: MysqlTls::read(reader, password.is_token()),
            password,
            initial_statements: statements::read_initial(reader),
            connect_timeout: Duration::from_millis(reader.integer(CONNECT_TIMEOUT)),
            silence_max: Duration::from_millis(reader.integer(KEEP_ALIVE)),
            may_capture_builtin: reader.was_given(IGNORE_BUILTIN),
            has_schema_changes: reader.boolean(SCHEMA_CHANGE_RECORDS),
            has_queries: reader.boolean(INCLUDE_QUERY),
            reads_declarations: fields.needs_declarations(),
            reads_comments: fields.has_comments,
        }
    }
}

impl MysqlTls {
    fn read(reader: &mut Reader, sends_token: bool) -> Self {
        let mode = match reader.choice(SSL_MODE) {
            MysqlSslMode::Preferred if sends_token => MysqlSslMode::Required,
            mode => mode,
        };
        if sends_token && mode == MysqlSslMode::Disabled {
            reader.reject(SSL_MODE, "must be required or stricter, as an IAM login needs TLS");
        }
        let tls = Self {
            mode,
            truststore: reader.optional(TRUSTSTORE).map(PathBuf::from),
            truststore_password: reader.secret(TRUSTSTORE_PASSWORD),
            keystore: reader.optional(KEYSTORE).map(PathBuf::from),
            keystore_password: reader.secret(KEYSTORE_PASSWORD),
        };
        match (tls.mode, &tls.truststore) {
            // Anyone can get a certificate from one of the system's authorities.
            (MysqlSslMode::VerifyCa, None) => {
                reader.reject(TRUSTSTORE, "is required by database.ssl.mode=verify_ca")
            }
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

/// How MySQL's own types are written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MysqlModes {
    pub unsigned: UnsignedMode,
    pub zero_dates: ZeroDateMode,
    pub json: JsonMode,
    pub adjusts_years: bool,
}

impl MysqlModes {
    /// A converter's fallbacks keep fields required, which `null` would make optional.
    pub(super) fn read(reader: &mut Reader, has_fallbacks: bool) -> Self {
        let zero_dates = match reader.choice(ZERO_DATE_MODE) {
            _ if has_fallbacks && !reader.was_given(ZERO_DATE_MODE) => ZeroDateMode::Replace,
            mode => mode,
        };
        Self {
            unsigned: reader.choice(UNSIGNED_MODE),
            zero_dates,
            json: reader.choice(JSON_MODE),
            adjusts_years: reader.boolean(TIME_ADJUSTER),
        }
    }
}

/// Whether gh-ost, pt-online-schema-change or Spirit would give this name to a table of its own.
pub(crate) fn is_working_copy(name: &TableName) -> bool {
    const ENDS: &[&str] = &["_gho", "_ghc", "_ghk", "_del", "_new", "_old", "_chkpnt"];
    let rest = name.table.strip_prefix('_');
    rest.is_some_and(|rest| ENDS.iter().any(|end| rest.ends_with(end)))
}
