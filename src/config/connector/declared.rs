//! The connector's settings that have an effect, apart from those that `source` declares.

use std::sync::LazyLock;

use super::choices::*;
use crate::config::schema::{INT_MAX, Setting, settings};
use crate::config::source::{ConnectorClass, source_settings, type_settings};
use crate::config::transforms::NameAdjustment;
use crate::model::IdKind;

/// Every setting of a connector, in the order of the reference page and the REST API.
pub(crate) static ALL: LazyLock<Vec<&Setting>> = LazyLock::new(|| {
    [BEFORE_SOURCE, &source_settings(), BEFORE_TYPES, &type_settings(), AFTER_TYPES].concat()
});

settings! {
    BEFORE_SOURCE:
    "Connector" {
        NAME = "name": Text, Required,
            "The connector's name, which its stored state and its Kafka transactions go by";
        CONNECTOR_CLASS = "connector.class": OneOf(ConnectorClass::SPELLINGS),
            Value(ConnectorClass::SPELLINGS[0][0]), "The kind of source";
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
            "Where [large transactions](../deploying.md#disk) and keyless tables wait; `TMPDIR` if unset";
        SPILL_BYTES = "spill.max.bytes": Integer(1 << 20, i64::MAX), Unset,
            "The most disk that they may take together; if unset, 100 GiB more than `snapshot.keyless.max.bytes`";
    }
}

settings! {
    BEFORE_TYPES:
    "Tables" {
        DISCOVERY_INTERVAL = "table.discovery.interval.ms": Integer(1, INT_MAX), Value("5000"),
            "How often to look for new tables";
        SCHEMA_CHANGES = "schema.change.policy": OneOf(SchemaChangePolicy::SPELLINGS), Value("evolve"),
            "Whether a dropped column, a changed type or a changed key flows if the registry accepts it, or halts";
        HALTING_TABLES = "schema.change.halt.list": Patterns, Unset,
            "Tables at which such a change halts under either policy";
        UNCHANGED_VALUES = "unchanged.toast.handling": OneOf(UnchangedValues::SPELLINGS),
            Value("reread"), "What an update carries for a large value that it left unchanged";
        POST_PROCESSORS = "post.processors": List, Unset,
            "Aliases of Debezium's `ReselectColumnsPostProcessor`, which asks for what `unchanged.toast.handling=reread` does";
    }
    "Healing" {
        HEALING = "healing.enabled": Boolean, Value("true"),
            "[Mend topics](../healing.md) after changes that the log does not carry; if false, those are drift";
        SWEEP_INTERVAL = "healing.sweep.interval.ms": Integer(0, i64::MAX), Value("604800000"),
            "How often each table is compared with its topic without a cause; 0 for never";
        DROPPED_ROWS = "dropped.rows.delete.list": Patterns, Unset,
            "Tables whose rows are deleted from the topic when they, or a partition, are dropped";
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
        KEYLESS_OVERSIZE = "snapshot.keyless.oversize": OneOf(KeylessOversize::SPELLINGS), Value("halt"),
            "What to do with a larger one";
    }
    "Too large for Kafka" {
        TRANSACTION_OVERSIZE = "transaction.oversize": OneOf(TransactionOversize::SPELLINGS),
            Value("split"),
            "What to do with a source transaction that [cannot fit](../oversize.md#transactions) Kafka's transaction timeout";
        TOLERANCE = "errors.tolerance": OneOf(Tolerance::SPELLINGS), Value("none"),
            "With `all` and a dead-letter topic, a record that is [too large](../oversize.md#records) is skipped; no other error is";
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
            "The changes that give no record; as in Debezium, `r` skips nothing";
        SKIP_UNCHANGED = "skip.messages.without.change": Boolean, Value("false"),
            "Give no record for an update that changes nothing that records show, if the log has its whole old row";
    }
}

settings! {
    AFTER_TYPES:
    "Records" {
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
            "Columns that no mask or exclusion is meant for, although they [look as if one were](../masking.md#renamed-and-copied-columns)";
        KEY_COLUMNS = "message.key.columns": Text, Unset,
            "Keys other than the tables' own, as `schema.table:column,column;schema.table:column`";
        TRANSFORMS = "transforms": List, Unset,
            "The aliases of the [transforms](../transforms.md), in order";
        PREDICATES = "predicates": List, Unset, "The aliases of their predicates";
    }
    "Heartbeats, transaction metadata and messages" {
        HEARTBEAT_INTERVAL = "heartbeat.interval.ms": Integer(0, INT_MAX), Value("0"),
            "How often to send a heartbeat record; 0 for never. The slot advances without them";
        HEARTBEAT_ACTION = "heartbeat.action.query": Text, Unset,
            "A statement to [run on the source](debezium.md#writes-to-the-source) as often";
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
        DELEGATE = "{side}.converter.delegate.converter.type": OneOf(ConverterClass::SPELLINGS),
            Unset,
            "`BinaryDataConverter`: the converter for what is not bytes, whose settings go after this name";
        SCHEMAS_ENABLE = "{side}.converter.schemas.enable": Boolean, Value("true"),
            "JSON: put the schema beside the payload in every record";
        DECIMAL_FORMAT = "{side}.converter.decimal.format": OneOf(DecimalFormat::SPELLINGS),
            Value("BASE64"), "JSON: whether a `Decimal` is its bytes or a number";
        REPLACE_NULL = "{side}.converter.replace.null.with.default": Boolean, Value("false"),
            "JSON: write a column's default in place of a null";
        IGNORE_DEFAULT = "{side}.converter.ignore.default.for.nullables": Boolean, Value("true"),
            "Avro: if false, write a column's default in place of a null";
        CONNECT_METADATA = "{side}.converter.connect.meta.data": Boolean, Value("true"),
            "Avro: give schemas the `connect.*` members, which name Debezium's types";
        HEADER_CONVERTER = "header.converter": OneOf(HeaderConverterClass::SPELLINGS),
            Value("org.apache.kafka.connect.storage.SimpleHeaderConverter"),
            "The encoding of headers. JSON's settings follow `header.converter.` too";
    }
    "Confluent's Avro converter" {
        REGISTRY_URL = "{side}.converter.schema.registry.url": List, Unset,
            "The registry's base URL, or several to try in turn";
        AUTO_REGISTER = "{side}.converter.auto.register.schemas": Boolean, Value("true"),
            "Register new schemas; if false, they must be there already";
        USE_LATEST = "{side}.converter.use.latest.version": Boolean, Value("false"),
            "Without registering, use the subject's latest version if it [reads the records](records.md#converters)";
        SUBJECT_STRATEGY = "{side}.converter.{side}.subject.name.strategy":
            OneOf(SubjectStrategy::SPELLINGS),
            Value("io.confluent.kafka.serializers.subject.TopicNameStrategy"),
            "How subjects are named";
        CREDENTIALS_SOURCE = "{side}.converter.basic.auth.credentials.source":
            OneOf(CredentialsSource::SPELLINGS), Unset,
            "Where basic credentials come from; if unset, from wherever they are given";
        USER_INFO = "{side}.converter.basic.auth.user.info"
            | "{side}.converter.schema.registry.basic.auth.user.info": Secret, Unset,
            "`user:password` for the registry";
        BEARER_SOURCE = "{side}.converter.bearer.auth.credentials.source":
            OneOf(BearerSource::SPELLINGS), Value("STATIC_TOKEN"),
            "Whether a bearer token is given, or comes from an [OAuth provider](../security.md#the-schema-registry)";
        BEARER_TOKEN = "{side}.converter.bearer.auth.token": Secret, Unset,
            "A bearer token for the registry";
        ISSUER_URL = "{side}.converter.bearer.auth.issuer.endpoint.url": Text, Unset,
            "OAuth: the provider's token endpoint";
        CLIENT_ID = "{side}.converter.bearer.auth.client.id": Text, Unset, "OAuth: the client's id";
        CLIENT_SECRET = "{side}.converter.bearer.auth.client.secret": Secret, Unset, "OAuth: its secret";
        CLIENT_SCOPE = "{side}.converter.bearer.auth.scope": Text, Unset, "OAuth: the scope to ask for";
        LOGICAL_CLUSTER = "{side}.converter.bearer.auth.logical.cluster": Text, Unset,
            "On Confluent Cloud, the registry's id, such as `lsrc-abc123`";
        IDENTITY_POOL = "{side}.converter.bearer.auth.identity.pool.id": Text, Unset,
            "On Confluent Cloud, the identity pool's id";
        REGISTRY_HEADERS = "{side}.converter.request.header.*": Secret, Unset,
            "Further HTTP headers for the registry";
        PROXY_HOST = "{side}.converter.proxy.host" | "{side}.converter.schema.registry.proxy.host":
            Text, Unset, "An HTTP proxy to reach the registry through";
        PROXY_PORT = "{side}.converter.proxy.port" | "{side}.converter.schema.registry.proxy.port":
            Integer(-1, 65535), Unset, "Its port";
        REGISTRY_TLS = "{side}.converter.schema.registry.ssl.*": Text, Unset,
            "The [stores](../security.md#stores) for a registry on HTTPS";
    }
    "Apicurio's Avro converter" {
        APICURIO_URL = "{side}.converter.apicurio.registry.url": Text, Unset,
            "The URL of the registry's core API, whose version [chooses the defaults](records.md#apicurio)";
        APICURIO_AUTO_REGISTER = "{side}.converter.apicurio.registry.auto-register": Boolean,
            Value("false"), "Register new schemas; if false, they must be there already";
        APICURIO_FIND_LATEST = "{side}.converter.apicurio.registry.find-latest": Boolean,
            Value("false"), "Without registering, use the artifact's latest version if it reads the records";
        APICURIO_ID_IN_HEADER = "{side}.converter.apicurio.registry.headers.enabled": Boolean, Unset,
            "Put the schema's id in a header, and not before the datum";
        APICURIO_ID_KIND = "{side}.converter.apicurio.registry.use-id": OneOf(IdKind::SPELLINGS),
            Unset, "Which of a schema's ids records carry";
        APICURIO_ID_HANDLER = "{side}.converter.apicurio.registry.id-handler":
            OneOf(IdHandler::SPELLINGS), Unset, "The length of an id before the datum";
        APICURIO_AS_CONFLUENT = "{side}.converter.apicurio.registry.as-confluent": Boolean,
            Value("false"), "Version 2: make that four bytes";
        APICURIO_STRATEGY = "{side}.converter.apicurio.registry.artifact-resolver-strategy":
            OneOf(ArtifactStrategy::SPELLINGS),
            Value("io.apicurio.registry.serde.strategy.TopicIdStrategy"), "How artifacts are named";
        APICURIO_GROUP = "{side}.converter.apicurio.registry.artifact.group-id": Text, Unset,
            "The artifacts' group, in place of the strategy's";
        APICURIO_ARTIFACT = "{side}.converter.apicurio.registry.artifact.artifact-id": Text, Unset,
            "One artifact for all schemas, in place of the strategy's";
        APICURIO_USER = "{side}.converter.apicurio.auth.username"
            | "{side}.converter.apicurio.registry.auth.username": Text, Unset,
            "The user for basic authentication";
        APICURIO_PASSWORD = "{side}.converter.apicurio.auth.password"
            | "{side}.converter.apicurio.registry.auth.password": Secret, Unset, "Its password";
        APICURIO_TOKEN_URL = "{side}.converter.apicurio.auth.service.token.endpoint"
            | "{side}.converter.apicurio.registry.auth.service.token.endpoint": Text, Unset,
            "OAuth: the provider's token endpoint";
        APICURIO_AUTH_URL = "{side}.converter.apicurio.auth.service.url": Text, Unset,
            "OAuth: a Keycloak's URL instead";
        APICURIO_REALM = "{side}.converter.apicurio.auth.realm": Text, Unset, "OAuth: its realm";
        APICURIO_CLIENT_ID = "{side}.converter.apicurio.auth.client.id"
            | "{side}.converter.apicurio.registry.auth.client.id": Text, Unset, "OAuth: the client's id";
        APICURIO_SECRET = "{side}.converter.apicurio.auth.client.secret"
            | "{side}.converter.apicurio.registry.auth.client.secret": Secret, Unset, "OAuth: its secret";
        APICURIO_SCOPE = "{side}.converter.apicurio.auth.client.scope"
            | "{side}.converter.apicurio.registry.auth.client.scope": Text, Unset,
            "OAuth: the scope to ask for";
        APICURIO_HEADERS = "{side}.converter.apicurio.registry.request.headers.*": Secret, Unset,
            "Further HTTP headers for the registry";
        APICURIO_TLS = "{side}.converter.apicurio.registry.request.ssl.*": Text, Unset,
            "The [stores](../security.md#stores) for a registry on HTTPS";
    }
}
