//! The settings of a PostgreSQL connector. Those for TLS are named as in its JDBC driver.

use std::path::PathBuf;

use super::declared::{SCHEMA_EXCLUDE, SCHEMA_INCLUDE, USER};
use super::fields::FieldRules;
use super::hosts::Host;
use super::password::Password;
use super::profile::Profile;
use super::replica_identities::ReplicaIdentities;
use super::statements;
use super::type_modes::MONEY_DIGITS;
use crate::config::schema::{Reader, Secret, choices, settings};
use crate::model::Halt;
use crate::net::{Identity, Keystores, TlsClient, Trust, Verifies, bad_keystore};

const IDENTIFIER_BYTES_MAX: usize = 63;
/// Leaves room for `_inserts`, which ends the name of the publication for keyless tables.
const OWN_PUBLICATION_BYTES_MAX: usize = 55;

choices! {
    enum Plugin {
        Pgoutput = "pgoutput",
        Decoderbufs = "decoderbufs",
    }
    enum PublicationMode {
        Filtered = "filtered",
        AllTables = "all_tables",
        NoTables = "no_tables",
        Disabled = "disabled",
    }
    pub(crate) enum SslMode {
        Disable = "disable",
        Allow = "allow",
        Prefer = "prefer",
        Require = "require",
        VerifyCa = "verify-ca",
        VerifyFull = "verify-full",
    }
    pub(crate) enum ChannelBindingMode {
        Disable = "disable",
        Prefer = "prefer",
        Require = "require",
    }
}

settings! {
    POSTGRES_SETTINGS:
    "PostgreSQL" {
        PORT = "database.port": Integer(1, 65535), Value("5432"), "The port of each host that names none";
        DBNAME = "database.dbname": Text, Required, "The database to capture";
        SSLMODE = "database.sslmode": OneOf(SslMode::SPELLINGS), Value("prefer"),
            "Whether connections are [encrypted](../security.md#postgresql), and how far the server's certificate is checked";
        SSL_ROOT_CERT = "database.sslrootcert": Text, Unset,
            "The file of the authorities to trust; under `verify-full`, the system's if unset";
        SSL_CERT = "database.sslcert": Text, Unset, "The file of the client's certificate";
        SSL_KEY = "database.sslkey": Text, Unset,
            "The file of its key, as PEM or PKCS8 DER, or a PKCS12 store with both";
        SSL_PASSWORD = "database.sslpassword": Secret, Unset, "The password of that file";
        CHANNEL_BINDING = "database.channelBinding": OneOf(ChannelBindingMode::SPELLINGS),
            Value("prefer"), "Whether a SCRAM login is bound to the TLS connection";
        PLUGIN = "plugin.name": OneOf(Plugin::SPELLINGS), Value("pgoutput"),
            "The logical decoding plugin; `pgoutput` is used for either";
        SLOT = "slot.name": Text, Value("debezium"), "The replication slot, one for each connector";
        SLOT_ADOPT = "slot.adopt": Boolean, Value("false"),
            "Start from an existing slot although there is no stored state";
        SLOT_DROP_ON_STOP = "slot.drop.on.stop": Boolean, Value("false"),
            "For tests: [drop the slot](debezium.md#writes-to-the-source) at each orderly stop, so that the next start copies every table again";
        SLOT_FAILOVER = "slot.failover": Boolean, Value("false"),
            "Have the stream [outlive a promotion](../failover.md#postgresql): standbys copy the slot, or before version 17, changes wait for the listed standbys";
        SLOT_STREAMING = "slot.streaming": Boolean, Value("true"),
            "Receive a large transaction while it runs, and keep it on rowferry's disk rather than the server's";
        PUBLICATION = "publication.name": List, Value("dbz_publication"),
            "The publications to read; missing tables are added to the first";
        AUTOCREATE = "publication.autocreate.mode": OneOf(PublicationMode::SPELLINGS),
            Value("filtered"),
            "What a missing publication is created with; `all_tables` is treated as `filtered`";
        VIA_PARTITION_ROOT = "publish.via.partition.root": Boolean, Unset,
            "Whether a new publication sends a [partitioned table](postgresql.md#partitions) to one topic, as it does if unset, or each partition to its own";
        VIA_INHERITANCE_ROOT = "publish.via.inheritance.root": Boolean, Unset,
            "Whether `INHERITS` children go to [their parent's topic](postgresql.md#inheritance); if unset, a new connector's do, and others go on as they have run";
        REPLICA_IDENTITIES = "replica.identity.autoset.values": List, Unset,
            "Entries of the form `pattern:FULL`, `pattern:DEFAULT` or `pattern:INDEX name`, by which rowferry [alters](debezium.md#writes-to-the-source) the captured tables that match";
        CATCH_ALL = "publication.catch.all": Boolean, Value("true"),
            "Also read the inserts of all tables, so that a [new table](postgresql.md#new-tables) loses none";
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PostgresConfig {
    /// Never empty.
    pub hosts: Vec<Host>,
    pub user: String,
    pub password: Password,
    pub initial_statements: Vec<Secret>,
    pub database: String,
    pub tls: PostgresTls,
    pub slot: String,
    /// Never empty.
    pub publications: Vec<String>,
    pub autocreate: Autocreate,
    /// Whether to read a publication of all tables' inserts, where there can be one.
    pub catch_all: bool,
    pub via_partition_root: Option<bool>,
    pub via_inheritance_root: Option<bool>,
    pub replica_identities: ReplicaIdentities,
    pub adopt_slot: bool,
    pub drops_slot_on_stop: bool,
    /// Whether standbys are to keep a copy of the slot.
    pub failover: bool,
    /// Whether the server may send a large transaction before it ends.
    pub streaming: bool,
    /// Whether the stream can be relied on to reach the server's insert position.
    pub trusts_insert_position: bool,
    /// Whether the database says how many decimal places `money` has.
    pub asks_money_digits: bool,
    pub reads_declarations: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Autocreate {
    Filtered,
    NoTables,
    Disabled,
}

impl PostgresConfig {
    pub(super) const PROFILE: &Profile = &Profile {
        name: "PostgreSQL",
        classes: &["io.debezium.connector.postgresql.PostgresConnector", "PostgresConnector"],
        settings: POSTGRES_SETTINGS,
        schema_lists: [SCHEMA_INCLUDE, SCHEMA_EXCLUDE],
        has_schemas: true,
        is_system_table: |name| name.schema.starts_with("pg_"),
        is_builtin_table: |name| name.table == "spatial_ref_sys",
        is_working_copy: |_| false,
        tls_mode: SSLMODE,
        lax_tls_values: &[
            "allow",
            "disable",
            "org.postgresql.ssl.LibPQFactory",
            "org.postgresql.ssl.NonValidatingFactory",
            "prefer",
        ],
        file_key_endings: &[".sslcert", ".sslkey", ".sslrootcert"],
        no_effect: &[
            "database.tcpKeepAlive",
            "flush.lsn.source",
            "lsn.flush.*",
            "schema.refresh.mode",
            "slot.max.retries",
            "slot.retry.delay.ms",
            "status.update.interval.ms",
            "truncate.handling.mode",
            "xmin.fetch.interval.ms",
        ],
        reasons: &[("slot.stream.params", "chooses the stream's options itself")],
        refused: &[
            ("slot.stream.params", &[]),
            (
                "sourceinfo.struct.maker",
                &["io.debezium.connector.postgresql.PostgresSourceInfoStructMaker"],
            ),
        ],
    };

    /// The settings under which tables have the topics that Debezium gives them with such a publication.
    pub fn as_debezium(via_partition_root: bool) -> Vec<(&'static str, String)> {
        [(VIA_PARTITION_ROOT, via_partition_root), (VIA_INHERITANCE_ROOT, false)]
            .map(|(setting, value)| (setting.name, value.to_string()))
            .into()
    }

    pub(super) fn log_reader(&self) -> (&'static str, String, &[Host]) {
        ("slot.name", self.slot.clone(), &self.hosts)
    }

    pub(super) fn read(reader: &mut Reader, fields: &FieldRules) -> Self {
        if let Plugin::Decoderbufs = reader.choice(PLUGIN) {
            reader.warnings.push(
                "plugin.name=decoderbufs is treated as pgoutput, which needs a publication and a \
                 slot of its own kind"
                    .into(),
            );
        }
        let identities = ReplicaIdentities::parse(&reader.text(REPLICA_IDENTITIES));
        let hosts = Host::read_all(reader, PORT);
        let slot = reader.text(SLOT);
        let in_slot_name = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if slot.len() > IDENTIFIER_BYTES_MAX || !slot.bytes().all(in_slot_name) {
            let fault = "must be at most 63 lower-case letters, digits and underscores";
            reader.reject(SLOT, fault);
        }
        let publications = reader.list(PUBLICATION);
        if publications.first().is_some_and(|name| name.len() > OWN_PUBLICATION_BYTES_MAX)
            || publications.iter().any(|name| name.len() > IDENTIFIER_BYTES_MAX)
        {
            let fault = "allows 55 bytes for the first name, and 63 for the others";
            reader.reject(PUBLICATION, fault);
        }
        let password = Password::read(reader);
        Self {
            hosts,
            user: reader.text(USER),
            database: reader.text(DBNAME),
            tls: PostgresTls::read(reader, password.is_token()),
            password,
            initial_statements: statements::read_initial(reader),
            slot,
            publications,
            autocreate: Autocreate::read(reader),
            catch_all: reader.boolean(CATCH_ALL),
            via_partition_root: reader.optional_boolean(VIA_PARTITION_ROOT),
            via_inheritance_root: reader.optional_boolean(VIA_INHERITANCE_ROOT),
            replica_identities: reader.accept(REPLICA_IDENTITIES, identities).unwrap_or_default(),
            adopt_slot: reader.boolean(SLOT_ADOPT),
            drops_slot_on_stop: reader.boolean(SLOT_DROP_ON_STOP),
            failover: reader.boolean(SLOT_FAILOVER),
            streaming: reader.boolean(SLOT_STREAMING),
            trusts_insert_position: true,
            asks_money_digits: !reader.was_given(MONEY_DIGITS),
            reads_declarations: fields.needs_declarations(),
        }
    }
}

impl Autocreate {
    fn read(reader: &mut Reader) -> Self {
        match reader.choice(AUTOCREATE) {
            PublicationMode::Filtered => Self::Filtered,
            PublicationMode::NoTables => Self::NoTables,
            PublicationMode::Disabled => Self::Disabled,
            PublicationMode::AllTables => {
                reader.warnings.push(
                    "publication.autocreate.mode=all_tables is treated as filtered, as publishing \
                     a table without a key makes the application's updates and deletes on it fail"
                        .into(),
                );
                Self::Filtered
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PostgresTls {
    pub mode: SslMode,
    pub channel_binding: ChannelBindingMode,
    authorities: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    password: Option<Secret>,
}

impl PostgresTls {
    fn read(reader: &mut Reader, sends_token: bool) -> Self {
        let mode = match reader.choice(SSLMODE) {
            SslMode::Prefer if sends_token => SslMode::Require,
            mode => mode,
        };
        let tls = Self {
            mode,
            channel_binding: reader.choice(CHANNEL_BINDING),
            authorities: reader.optional(SSL_ROOT_CERT).map(PathBuf::from),
            certificate: reader.optional(SSL_CERT).map(PathBuf::from),
            key: reader.optional(SSL_KEY).map(PathBuf::from),
            password: reader.secret(SSL_PASSWORD),
        };
        match (tls.verifies(), &tls.authorities) {
            // Anyone can get a certificate from one of the system's authorities.
            (Verifies::Authority, None) => {
                reader.reject(SSL_ROOT_CERT, "is required by database.sslmode=verify-ca");
            }
            (Verifies::Nothing, Some(_)) => reader.warnings.push(
                "database.sslrootcert is set, but the server's certificate is checked only under \
                 database.sslmode=verify-ca or verify-full"
                    .into(),
            ),
            _ => {}
        }
        if sends_token && !tls.is_required() {
            reader.reject(SSLMODE, "must be require or stricter, as an IAM login needs TLS");
        }
        if tls.certificate.is_some() && tls.key.is_none() {
            reader.reject(SSL_KEY, "is required with database.sslcert");
        }
        if tls.channel_binding == ChannelBindingMode::Require && !tls.is_required() {
            let fault = "can be require only if database.sslmode is require or stricter";
            reader.reject(CHANNEL_BINDING, fault);
        }
        tls
    }

    pub fn is_required(&self) -> bool {
        matches!(self.mode, SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull)
    }

    fn verifies(&self) -> Verifies {
        match self.mode {
            SslMode::VerifyFull => Verifies::Host,
            SslMode::VerifyCa => Verifies::Authority,
            _ => Verifies::Nothing,
        }
    }

    /// Reads the files.
    pub fn load(&self) -> Result<TlsClient, Halt> {
        let verifies = self.verifies();
        let authorities = self.authorities.as_ref().filter(|_| verifies != Verifies::Nothing);
        let trust = authorities.map(|path| Trust::load(path, None)).transpose();
        let password = self.password.as_ref().map(Secret::expose);
        let identity = self.key.as_ref().map(|key| match &self.certificate {
            Some(certificate) => Identity::load_parts(certificate, key, password),
            None => Identity::load(key, password, None),
        });
        let of = |name| move |problem| bad_keystore(format!("{name} {problem}"));
        let keystores = Keystores {
            trust: trust.map_err(of("database.sslrootcert"))?,
            identity: identity.transpose().map_err(of("database.sslkey"))?,
        };
        Ok(TlsClient { keystores, verifies })
    }
}
