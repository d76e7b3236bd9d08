//! Every connector setting that has an effect.

use super::backfill::{Oversize, SnapshotChoice};
use super::connector::{
    ConnectorClass, NotificationChannel, Plugin, PublicationMode, SchemaChangePolicy,
    SignalChannel, UnchangedValues,
};
use super::mysql::MysqlSslMode;
use super::mysql_modes::{JsonMode, UnsignedMode, ZeroDateMode};
use super::oversize::{Tolerance, TransactionOversize};
use super::postgres_tls::{ChannelBindingMode, SslMode};
use super::records::{
    ArrayMode, BinaryMode, ConverterClass, CredentialsSource, DecimalMode, HstoreMode,
    IntervalMode, NameAdjustment, Operation, SubjectStrategy, TimeMode, VarbitMode,
};
use super::setting::Fallback::{Required, Template, Unset, Value};
use super::setting::Kind::{AnyOf, Boolean, Integer, List, OneOf, Patterns, Secret, Text, Topic};
use super::setting::{Choice, Group, Setting, settings};

const INT_MAX: i64 = i32::MAX as i64;

settings! {
    "Connector" {
        NAME = "name": Text, Required,
            "The connector's name, which its stored state and its Kafka transactions go by";
        CONNECTOR_CLASS = "connector.class": OneOf(ConnectorClass::SPELLINGS),
            Value("io.debezium.connector.postgresql.PostgresConnector"),
            "The kind of source";
        TOPIC_PREFIX = "topic.prefix" | "database.server.name": Topic, Required,
            "The first part of every table's topic name";
        STATE_TOPIC = "state.topic": Topic, Template("rowferry.<name>.state"),
            "The compacted topic that holds the connector's progress";
        ACCEPTED_TOPIC_CHANGES = "topic.changes.accepted": List, Unset,
            "The deleted, replaced or grown data topics to go on with, as their halt or warning names them; or `all`";
        ERRORS_MAX_RETRIES = "errors.max.retries": Integer(-1, INT_MAX), Value("-1"),
            "How often to retry a server that cannot be reached; -1 for no limit";
        STATE_MAX_RETRIES = "state.max.retries": Integer(0, INT_MAX), Value("5"),
            "How often to retry an error that a server answers with";
        SPILL_DIRECTORY = "spill.dir": Text, Unset,
            "Where [large transactions](operations.md#large-transactions) and keyless tables wait; `TMPDIR` if unset";
        SPILL_BYTES = "spill.max.bytes": Integer(1 << 20, i64::MAX), Unset,
            "The most disk that they may take together; if unset, 100 GiB more than `snapshot.keyless.max.bytes`";
    }
    "Database" {
        HOSTNAME = "database.hostname": Text, Required,
            "The server's host name or address; or [several](failover.md#several-hosts), of which the primary is used";
        USER = "database.user": Text, Required, "A user that may replicate and read the tables";
        PASSWORD = "database.password": Secret, Unset, "The user's password";
    }
    "PostgreSQL" {
        PORT = "database.port": Integer(1, 65535), Value("5432"), "The port of each host that names none";
        DBNAME = "database.dbname": Text, Required, "The database to capture";
        SSLMODE = "database.sslmode": OneOf(SslMode::SPELLINGS), Value("prefer"),
            "Whether connections are [encrypted](security.md#postgresql), and how far the server's certificate is checked";
        SSL_ROOT_CERT = "database.sslrootcert": Text, Unset,
            "The file of the authorities to trust; under `verify-full`, the system's if unset";
        SSL_CERT = "database.sslcert": Text, Unset, "The file of the client's certificate";
        SSL_KEY = "database.sslkey": Text, Unset,
            "The file of its key, as PEM or PKCS8 DER, or a PKCS12 store with both";
        SSL_PASSWORD = "database.sslpassword": Secret, Unset, "The password of that file";
        CHANNEL_BINDING = "database.channelBinding": OneOf(ChannelBindingMode::SPELLINGS),
            Value("prefer"), "Whether a SCRAM login is bound to the TLS connection";
        PLUGIN = "plugin.name": OneOf(Plugin::SPELLINGS), Value("pgoutput"),
            "The logical decoding plugin";
        SLOT = "slot.name": Text, Value("debezium"), "The replication slot, one for each connector";
        SLOT_ADOPT = "slot.adopt": Boolean, Value("false"),
            "Start from an existing slot although there is no stored state";
        SLOT_FAILOVER = "slot.failover": Boolean, Value("false"),
            "Have standbys keep a copy of the slot, so that it [outlives a promotion](failover.md#postgresql)";
        SLOT_STREAMING = "slot.streaming": Boolean, Value("true"),
            "Receive a large transaction while it runs, and keep it on rowferry's disk rather than the server's";
        PUBLICATION = "publication.name": List, Value("dbz_publication"),
            "The publications to read; missing tables are added to the first";
        AUTOCREATE = "publication.autocreate.mode": OneOf(PublicationMode::SPELLINGS),
            Value("filtered"),
            "What a missing publication is created with; `all_tables` is treated as `filtered`";
        CATCH_ALL = "publication.catch.all": Boolean, Value("true"),
            "Also read the inserts of all tables, so that a [new table](postgresql.md#new-tables) loses none";
    }
    "MySQL" {
        MYSQL_PORT = "database.port": Integer(1, 65535), Value("3306"), "The port of each host that names none";
        SERVER_ID = "database.server.id": Integer(1, u32::MAX as i64), Required,
            "A number that no server, replica or other connector has";
        MYSQL_SSL_MODE = "database.ssl.mode": OneOf(MysqlSslMode::SPELLINGS), Value("preferred"),
            "Whether connections are encrypted, and how much of the server's certificate is checked";
        MYSQL_TRUSTSTORE = "database.ssl.truststore": Text, Unset,
            "A PEM, PKCS12 or JKS file of the authorities to trust, instead of the system's";
        MYSQL_TRUSTSTORE_PASSWORD = "database.ssl.truststore.password": Secret, Unset, "Its password";
        MYSQL_KEYSTORE = "database.ssl.keystore": Text, Unset,
            "A PEM, PKCS12 or JKS file of a key and certificate to show the server";
        MYSQL_KEYSTORE_PASSWORD = "database.ssl.keystore.password": Secret, Unset, "Its password";
        MYSQL_CONNECT_TIMEOUT = "connect.timeout.ms": Integer(1, INT_MAX), Value("30000"),
            "How long to wait for a new connection";
        MYSQL_SILENCE = "connect.keep.alive.interval.ms": Integer(1000, INT_MAX), Value("60000"),
            "How long the binlog's connection may go without a heartbeat before it counts as dead";
        DATABASE_INCLUDE = "database.include.list" | "database.whitelist": Patterns, Unset,
            "Capture only the databases that match";
        DATABASE_EXCLUDE = "database.exclude.list" | "database.blacklist": Patterns, Unset,
            "Capture all but the databases that match";
    }
    "Tables" {
        SCHEMA_INCLUDE = "schema.include.list" | "schema.whitelist": Patterns, Unset,
            "Capture only the schemas that match";
        SCHEMA_EXCLUDE = "schema.exclude.list" | "schema.blacklist": Patterns, Unset,
            "Capture all but the schemas that match";
        TABLE_INCLUDE = "table.include.list" | "table.whitelist": Patterns, Unset,
            "Capture only the tables whose `schema.table` matches";
        TABLE_EXCLUDE = "table.exclude.list" | "table.blacklist": Patterns, Unset,
            "Capture all but the tables whose `schema.table` matches";
        DISCOVERY_INTERVAL = "table.discovery.interval.ms": Integer(1, INT_MAX), Value("5000"),
            "How often to look for new tables";
        SCHEMA_CHANGES = "schema.change.policy": OneOf(SchemaChangePolicy::SPELLINGS), Value("halt"),
            "Whether a dropped column, a changed type or a changed key halts, or flows if the registry accepts it";
        UNCHANGED_VALUES = "unchanged.toast.handling": OneOf(UnchangedValues::SPELLINGS),
            Value("reread"), "What an update carries for a large value that it left unchanged";
    }
    "Backfill" {
        SNAPSHOT_MODE = "snapshot.mode": OneOf(SnapshotChoice::SPELLINGS), Value("initial"),
            "Whether to copy existing rows at the first start, and whether to go on after them";
        SNAPSHOT_DATA = "snapshot.mode.configuration.based.snapshot.data": Boolean, Value("false"),
            "Under `configuration_based`, whether to copy existing rows";
        START_STREAM = "snapshot.mode.configuration.based.start.stream": Boolean, Value("false"),
            "Under `configuration_based`, whether to go on after them";
        SNAPSHOT_INCLUDE = "snapshot.include.collection.list": Patterns, Unset,
            "Copy the existing rows of only the tables that match";
        SELECT_OVERRIDES = "snapshot.select.statement.overrides": List, Unset,
            "Tables that each have a setting of this name plus `.schema.table`, of the form `SELECT * FROM table WHERE …`";
        CHUNK_ROWS = "incremental.snapshot.chunk.size": Integer(1, INT_MAX), Value("16384"),
            "The most rows in one chunk";
        CHUNK_BYTES = "snapshot.max.chunk.bytes": Integer(1, INT_MAX), Value("4194304"),
            "The size at which a chunk ends early";
        READERS = "snapshot.max.threads": Integer(1, 256), Value("2"),
            "How many connections read chunks at once";
        PENDING_CHUNKS = "snapshot.max.pending.chunks": Integer(1, 1024), Value("2"),
            "How many of one reader's chunks may wait for the stream";
        LAG_BYTES = "snapshot.max.lag.bytes": Integer(1, i64::MAX), Value("67108864"),
            "No chunk is read while the stream lags by more than half of this";
        ROWS_PER_SECOND = "snapshot.max.rows.per.second": Integer(0, i64::MAX), Value("0"),
            "A limit on the rate of reading; 0 for none";
        KEYLESS_BYTES = "snapshot.keyless.max.bytes": Integer(1, i64::MAX), Value("1073741824"),
            "The largest table without a key that is backfilled exactly once";
        KEYLESS_OVERSIZE = "snapshot.keyless.oversize": OneOf(Oversize::SPELLINGS), Value("halt"),
            "What to do with a larger one";
    }
    "Too large for Kafka" {
        TRANSACTION_OVERSIZE = "transaction.oversize": OneOf(TransactionOversize::SPELLINGS),
            Value("split"),
            "What to do with a source transaction that [cannot fit](oversize.md#transactions) Kafka's transaction timeout";
        TOLERANCE = "errors.tolerance": OneOf(Tolerance::SPELLINGS), Value("none"),
            "With `all` and a dead-letter topic, a record that is [too large](oversize.md#records) is skipped; no other error is";
        DEAD_LETTER_TOPIC = "errors.deadletterqueue.topic.name": Topic, Unset,
            "The topic that gets a dead letter for each skipped record";
        DEAD_LETTER_HEADERS = "errors.deadletterqueue.context.headers.enable": Boolean,
            Value("false"), "Give dead letters Connect's `__connect.errors.*` headers";
    }
    "Signals and notifications" {
        SIGNAL_TOPIC = "signal.topic": Topic, Template("rowferry.<name>.signals"),
            "The topic by which commands reach the running connector";
        SIGNAL_CHANNELS = "signal.enabled.channels": AnyOf(SignalChannel::SPELLINGS),
            Value("source"), "Where Debezium's signals are read from; `file` and `jmx` have no effect";
        SIGNAL_KAFKA_TOPIC = "signal.kafka.topic": Topic, Template("<topic.prefix>-signal"),
            "The topic of the `kafka` channel";
        SIGNAL_TABLE = "signal.data.collection": Text, Unset,
            "The table of the `source` channel, as `schema.table`";
        NOTIFICATION_CHANNELS = "notification.enabled.channels":
            AnyOf(NotificationChannel::SPELLINGS), Unset,
            "Where the progress of backfills is announced; it is always logged, and `jmx` has no effect";
        NOTIFICATION_TOPIC = "notification.sink.topic.name": Topic, Unset,
            "The topic of the `sink` channel";
    }
    "Records" {
        TOPIC_DELIMITER = "topic.delimiter": Topic, Value("."),
            "What joins the prefix, schema and table in a topic's name";
        TOMBSTONES = "tombstones.on.delete": Boolean, Value("true"),
            "Follow each delete with a tombstone";
        SKIPPED_OPERATIONS = "skipped.operations": AnyOf(<Option<Operation>>::SPELLINGS), Value("t"),
            "The changes that give no record";
        DECIMAL_MODE = "decimal.handling.mode": OneOf(DecimalMode::SPELLINGS), Value("precise"),
            "How decimals and `money` are written";
        MONEY_DIGITS = "money.fraction.digits": Integer(0, 18), Unset,
            "The decimal places of the currency that `money` columns hold; if unset, those of the database's `lc_monetary`";
        TIME_MODE = "time.precision.mode": OneOf(TimeMode::SPELLINGS), Value("adaptive"),
            "How dates and times are written";
        INTERVAL_MODE = "interval.handling.mode": OneOf(IntervalMode::SPELLINGS), Value("numeric"),
            "How `interval` is written";
        BINARY_MODE = "binary.handling.mode": OneOf(BinaryMode::SPELLINGS), Value("bytes"),
            "How bytes are written";
        HSTORE_MODE = "hstore.handling.mode": OneOf(HstoreMode::SPELLINGS), Value("json"),
            "How `hstore` is written";
        ARRAY_MODE = "array.handling.mode": OneOf(ArrayMode::SPELLINGS), Value("array"),
            "How arrays are written; `string` keeps PostgreSQL's text, and with it any dimensions and bounds";
        VARBIT_MODE = "varbit.handling.mode": OneOf(VarbitMode::SPELLINGS), Value("exact"),
            "How `varbit` is written; `number` drops leading zeros as Debezium does, `exact` is the same but halts at one, and `string` keeps the text";
        UNSIGNED_MODE = "bigint.unsigned.handling.mode": OneOf(UnsignedMode::SPELLINGS), Value("long"),
            "How MySQL's `BIGINT UNSIGNED` is written; `long` halts at 2^63, and `precise` is a decimal";
        ZERO_DATE_MODE = "zero.date.handling.mode": OneOf(ZeroDateMode::SPELLINGS), Value("null"),
            "What becomes of MySQL's zero and impossible dates; `null` makes the field optional, `replace` sends 1970 in a required one, and both halt at one in a key, which `replace_all` does not";
        TIME_ADJUSTER = "enable.time.adjuster": Boolean, Value("false"),
            "Take MySQL's years 0 to 99 for 1970 to 2069, as Debezium does by default";
        JSON_MODE = "json.string.formatting.mode": OneOf(JsonMode::SPELLINGS), Value("legacy"),
            "How MySQL's `JSON` is written; `database` keeps the server's spaces";
        PLACEHOLDER = "unavailable.value.placeholder" | "toasted.value.placeholder": Text,
            Value("__debezium_unavailable_value"),
            "The mark for a large value that the log does not carry; `hex:` starts one given in hexadecimal";
        SCHEMA_NAMES = "schema.name.adjustment.mode": OneOf(NameAdjustment::SPELLINGS),
            Value("none"), "How characters that Avro forbids are replaced in schema names";
        FIELD_NAMES = "field.name.adjustment.mode": OneOf(NameAdjustment::SPELLINGS),
            Value("none"), "How characters that Avro forbids are replaced in field names";
        SANITIZE_FIELD_NAMES = "sanitize.field.names": Boolean, Value("false"),
            "The older way to ask for `field.name.adjustment.mode=avro`";
    }
    "Columns and transforms" {
        COLUMN_INCLUDE = "column.include.list" | "column.whitelist": Patterns, Unset,
            "Send only the columns whose `schema.table.column` matches";
        COLUMN_EXCLUDE = "column.exclude.list" | "column.blacklist": Patterns, Unset,
            "Send all but the columns whose `schema.table.column` matches";
        MASK = "column.mask.with.<n>.chars": Patterns, Unset,
            "Columns that become so many asterisks";
        HASH = "column.mask.hash.<algorithm>.with.salt.<salt>": Patterns, Unset,
            "Columns that become a hash of Java's serialized form of their value";
        HASH_V2 = "column.mask.hash.v2.<algorithm>.with.salt.<salt>": Patterns, Unset,
            "Columns that become a hash of their value's UTF-8";
        TRUNCATE = "column.truncate.to.<n>.chars": Patterns, Unset,
            "Columns that are cut to so many characters or bytes";
        UNPROTECTED = "column.unprotected.list": Patterns, Unset,
            "Columns that no mask or exclusion is meant for, although they [look as if one were](transforms.md#protection-that-follows)";
        KEY_COLUMNS = "message.key.columns": Text, Unset,
            "Keys other than the tables' own, as `schema.table:column,column;schema.table:column`";
        TRANSFORMS = "transforms": List, Unset,
            "The aliases of the [transforms](transforms.md), in order";
        PREDICATES = "predicates": List, Unset, "The aliases of their predicates";
    }
    "Heartbeats, transaction metadata and messages" {
        HEARTBEAT_INTERVAL = "heartbeat.interval.ms": Integer(0, INT_MAX), Value("0"),
            "How often to send a heartbeat record; 0 for never. The slot advances without them.";
        HEARTBEAT_PREFIX = "topic.heartbeat.prefix" | "heartbeat.topics.prefix": Topic,
            Value("__debezium-heartbeat"), "What the heartbeat topic's name has before `topic.prefix`";
        HEARTBEAT_TOPIC = "topic.heartbeat.name": Topic, Unset, "The heartbeat topic's whole name instead";
        TRANSACTION_METADATA = "provide.transaction.metadata": Boolean, Value("false"),
            "Send BEGIN and END records, and fill each change's `transaction` block";
        TRANSACTION_TOPIC = "topic.transaction": Topic, Value("transaction"),
            "What their topic's name has after `topic.prefix`";
        MESSAGE_INCLUDE = "message.prefix.include.list": Patterns, Unset,
            "Send only the logical decoding messages whose prefix matches";
        MESSAGE_EXCLUDE = "message.prefix.exclude.list": Patterns, Unset,
            "Send all but the logical decoding messages whose prefix matches";
    }
    "Converters" {
        CONVERTER = "{side}.converter": OneOf(ConverterClass::SPELLINGS),
            Value("org.apache.kafka.connect.json.JsonConverter"), "The encoding";
        SCHEMAS_ENABLE = "{side}.converter.schemas.enable": Boolean, Value("true"),
            "JSON: put the schema beside the payload in every record";
        REGISTRY_URL = "{side}.converter.schema.registry.url": List, Unset,
            "Avro: the registry's base URL, or several to try in turn";
        AUTO_REGISTER = "{side}.converter.auto.register.schemas": Boolean, Value("true"),
            "Avro: register new schemas; if false, they must be there already";
        SUBJECT_STRATEGY = "{side}.converter.{side}.subject.name.strategy":
            OneOf(SubjectStrategy::SPELLINGS),
            Value("io.confluent.kafka.serializers.subject.TopicNameStrategy"),
            "Avro: how subjects are named";
        CREDENTIALS_SOURCE = "{side}.converter.basic.auth.credentials.source":
            OneOf(CredentialsSource::SPELLINGS), Unset,
            "Avro: where basic credentials come from; if unset, from wherever they are given";
        USER_INFO = "{side}.converter.basic.auth.user.info"
            | "{side}.converter.schema.registry.basic.auth.user.info": Secret, Unset,
            "Avro: `user:password` for the registry";
        BEARER_TOKEN = "{side}.converter.bearer.auth.token": Secret, Unset,
            "Avro: a bearer token for the registry";
        REGISTRY_TLS = "{side}.converter.schema.registry.ssl.*": Text, Unset,
            "Avro: the [stores](security.md#stores) for a registry on HTTPS";
    }
}
