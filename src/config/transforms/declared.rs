//! The options of each transform and predicate, without the prefix that holds its alias.

use crate::config::schema::{INT_MAX, choices, settings};

choices! {
    pub(crate) enum NameAdjustment {
        None = "none",
        Avro = "avro",
        AvroUnicode = "avro_unicode",
    }
    pub(super) enum DeleteMode {
        Drop = "drop",
        Tombstone = "tombstone",
        Rewrite = "rewrite",
        RewriteWithTombstone = "rewrite-with-tombstone",
        DeleteToTombstone = "delete-to-tombstone",
    }
    pub(super) enum OlderDeleteMode {
        Drop = "drop",
        Rewrite = "rewrite",
        None = "none",
    }
    pub(super) enum MissingField {
        Error = "error" | "true",
        Ignore = "ignore" | "false",
    }
    pub(crate) enum InvalidOperation {
        Warn = "warn",
        Error = "error",
        Fatal = "fatal",
    }
    pub(super) enum Nulls {
        Ignore = "ignore",
        OptionalBytes = "optional_bytes",
    }
    pub(super) enum EmptyArrays {
        Ignore = "ignore",
        OptionalString = "optional_string",
    }
    pub(super) enum FieldSyntax {
        Plain = "V1",
        Nested = "V2",
    }
    pub(crate) enum CastType {
        Int8 = "int8",
        Int16 = "int16",
        Int32 = "int32",
        Int64 = "int64",
        Float32 = "float32",
        Float64 = "float64",
        Boolean = "boolean",
        String = "string",
    }
    pub(crate) enum TimeTarget {
        Unix = "unix",
        String = "string",
        Date = "Date",
        Time = "Time",
        Timestamp = "Timestamp",
    }
    pub(crate) enum UnixPrecision {
        Seconds = "seconds",
        Milliseconds = "milliseconds",
        Microseconds = "microseconds",
        Nanoseconds = "nanoseconds",
    }
    pub(super) enum TransferMode {
        Move = "move",
        Copy = "copy",
    }
    pub(crate) enum PartitionHash {
        Java = "java",
        Murmur = "murmur",
    }
    pub(crate) enum GeometryFormat {
        Wkb = "wkb",
        Ewkb = "ewkb",
    }
    pub(super) enum SchemaChangeKind {
        Create = "CREATE",
        Alter = "ALTER",
        Drop = "DROP",
        Truncate = "TRUNCATE",
        Database = "DATABASE",
    }
    pub(crate) enum Language {
        Groovy = "jsr223.groovy",
        JavaScript = "jsr223.graal.js" | "jsr223.js" | "jsr223.javascript" | "jsr223.nashorn",
    }
    pub(crate) enum NullHandling {
        Keep = "keep",
        Drop = "drop",
        Evaluate = "evaluate",
    }
}

settings! {
    TRANSFORM_OPTIONS:
    "Every transform" {
        TYPE = "type": Text, Required, "The class, with or without its package";
        PREDICATE = "predicate": Text, Unset,
            "The alias of a predicate that a record must meet to be transformed";
        NEGATE = "negate": Boolean, Value("false"), "Transform the records that do not meet it";
    }
    "ExtractNewRecordState" {
        DELETE_MODE = "delete.tombstone.handling.mode": OneOf(DeleteMode::SPELLINGS), Unset,
            "What a delete becomes; `tombstone` unless an older option is set";
        OLDER_DELETE_MODE = "delete.handling.mode": OneOf(OlderDeleteMode::SPELLINGS), Unset,
            "Older: what a delete becomes; `drop` if only `drop.tombstones` is set";
        DROP_TOMBSTONES = "drop.tombstones": Boolean, Unset,
            "Older: remove tombstones; true if only `delete.handling.mode` is set";
        ADD_FIELDS = "add.fields": List, Unset,
            "Fields of the envelope to add, such as `op,table,source.ts_ms,db:database`";
        FIELD_PREFIX = "add.fields.prefix": Text, Value("__"), "What their names start with";
        ADD_HEADERS = "add.headers": List, Unset, "Fields of the envelope to add as headers";
        HEADER_PREFIX = "add.headers.prefix": Text, Value("__"), "What their names start with";
        TOPIC_COLUMN = "route.by.field": Text, Unset,
            "A column whose value, unless null or blank, is the topic";
        DROP_HEADER = "drop.fields.header.name": Text, Unset,
            "A header that lists the fields to remove, as `ExtractChangedRecordState` writes one";
        DROP_FROM_KEY = "drop.fields.from.key": Boolean, Value("false"),
            "Remove them from the key too";
        DROP_ONLY_OPTIONAL = "drop.fields.keep.schema.compatible": Boolean, Value("true"),
            "Remove only those that are optional";
    }
    "ExtractChangedRecordState" {
        CHANGED_HEADER = "header.changed.name": Text, Unset,
            "The header that lists the columns that an update changed";
        UNCHANGED_HEADER = "header.unchanged.name": Text, Unset, "The one that lists the others";
    }
    "HeaderToValue" {
        SOURCE_HEADERS = "headers": List, Required, "The headers to take";
        TARGET_FIELDS = "fields": List, Required, "The field for each; a dot leads into a struct";
        TO_VALUE_MODE = "operation": OneOf(TransferMode::SPELLINGS), Required,
            "Whether the headers go or stay";
    }
    "Filter and ContentBasedRouter with a script" {
        LANGUAGE = "language": OneOf(Language::SPELLINGS), Required, "The expression's language";
        CONDITION = "condition": Text, Required, "`Filter`: what holds for the records to keep";
        TOPIC_EXPRESSION = "topic.expression": Text, Required,
            "`ContentBasedRouter`: the topic, or null to leave it";
        SCRIPT_TOPICS = "topic.regex": Text, Unset, "The only topics to apply it to";
        NULL_HANDLING = "null.handling.mode": OneOf(NullHandling::SPELLINGS), Value("keep"),
            "What is done with a tombstone";
    }
    "PartitionRouting" {
        PARTITION_FIELDS = "partition.payload.fields": List, Required,
            "Fields of the envelope, such as `change.region`; `change` is `before` for a delete, and otherwise `after`";
        PARTITION_COUNT = "partition.topic.num": Integer(1, INT_MAX), Required,
            "How many partitions to choose among; the topic must have them";
        PARTITION_HASH = "partition.hash.function": OneOf(PartitionHash::SPELLINGS), Value("java"),
            "The hash of each field";
    }
    "TimezoneConverter" {
        ZONE = "converted.timezone": Text, Required,
            "A zone such as `Europe/Paris`, or an offset such as `+05:30`";
        ZONE_INCLUDE = "include.list": List, Unset,
            "All that is converted, each as `source:table`, `topic:name` or `name`, and then any `:field`, `:after.field` or `:source.ts_ms`";
        ZONE_EXCLUDE = "exclude.list": List, Unset, "What is not converted, written alike";
    }
    "DecodeLogicalDecodingMessageContent" {
        KEEP_NULLS = "fields.null.include": Boolean, Value("false"),
            "Keep the content's null members, as optional bytes";
    }
    "SchemaChangeEventFilter" {
        EXCLUDED_CHANGES = "schema.change.event.exclude.list": AnyOf(SchemaChangeKind::SPELLINGS),
            Required, "The kinds of schema change whose records are removed";
    }
    "SwapGeometryCoordinates" {
        SRIDS = "srids": List, Value("4326,3857,4269"), "The SRIDs whose axes are swapped";
    }
    "GeometryFormatTransformer" {
        GEOMETRY_FORMAT = "format": OneOf(GeometryFormat::SPELLINGS), Value("wkb"),
            "Whether the bytes hold the SRID, as `ewkb` does";
    }
    "TimestampRouter" {
        TOPIC_FORMAT = "topic.format": Text, Value("${topic}-${timestamp}"), "The new name";
        TOPIC_TIME_FORMAT = "timestamp.format": Text, Value("yyyyMMdd"),
            "A `SimpleDateFormat` pattern for the record's timestamp, which only `EventRouter` sets";
    }
    "RegexRouter" {
        REGEX = "regex": Text, Required, "The topics to rename";
        REPLACEMENT = "replacement": Text, Required, "The new name";
    }
    "ByLogicalTableRouter" {
        TOPIC_REGEX = "topic.regex": Text, Required, "The topics to rename";
        TOPIC_REPLACEMENT = "topic.replacement": Text, Required,
            "The new name, which the schemas' names follow";
        UNIQUE_KEYS = "key.enforce.uniqueness": Boolean, Value("true"),
            "Add a field to the key that tells the tables apart";
        KEY_FIELD = "key.field.name": Text, Value("__dbz__physicalTableIdentifier"),
            "That field's name";
        KEY_REGEX = "key.field.regex": Text, Unset,
            "Matched against the old topic, which is otherwise that field's value";
        KEY_REPLACEMENT = "key.field.replacement": Text, Unset, "The value on a match";
        SCHEMA_NAMES = "schema.name.adjustment.mode": OneOf(NameAdjustment::SPELLINGS),
            Value("none"), "How characters that Avro forbids are replaced in the new names";
    }
    "EventRouter" {
        EVENT_ID = "table.field.event.id": Text, Value("id"), "The column for the header `id`";
        EVENT_KEY = "table.field.event.key": Text, Value("aggregateid"), "The column for the key";
        EVENT_PAYLOAD = "table.field.event.payload": Text, Value("payload"),
            "The column for the value";
        EVENT_TIMESTAMP = "table.field.event.timestamp": Text, Unset,
            "The column for the record's timestamp";
        EVENT_VERSION = "table.field.event.schema.version": Text, Unset,
            "The column for the version of the value's schema, if it has an envelope";
        PLACEMENT = "table.fields.additional.placement": List, Unset,
            "More columns, each as `column:partition`, or as `column:header` or `column:envelope` and then any `:name`";
        MISSING = "table.field.additional.missing" | "table.fields.additional.error.on.missing":
            OneOf(MissingField::SPELLINGS), Value("error"), "What to do if the table lacks one";
        INVALID_OPERATION = "table.op.invalid.behavior" | "debezium.op.invalid.behavior":
            OneOf(InvalidOperation::SPELLINGS), Value("warn"),
            "For an update: leave it out and log the first, or with `fatal`, halt";
        EXPAND = "table.expand.json.payload" | "debezium.expand.json.payload": Boolean,
            Value("false"), "Write a payload that is a JSON object as a struct";
        NULLS = "table.json.payload.null.behavior": OneOf(Nulls::SPELLINGS), Value("ignore"),
            "What its null members become";
        EMPTY_ARRAYS = "table.json.payload.empty.array.behavior": OneOf(EmptyArrays::SPELLINGS),
            Value("ignore"), "What its empty arrays become";
        ROUTE_COLUMN = "route.by.field": Text, Value("aggregatetype"),
            "The column that picks the topic";
        ROUTE_REGEX = "route.topic.regex": Text, Value("(?<routedByValue>.*)"),
            "Matched against its value, which is otherwise the topic";
        ROUTE_REPLACEMENT = "route.topic.replacement": Text,
            Value("outbox.event.${routedByValue}"), "The topic on a match";
        EMPTY_IS_TOMBSTONE = "route.tombstone.on.empty.payload": Boolean, Value("false"),
            "Write a tombstone for a payload that is null or blank";
    }
    "ValueToKey" {
        KEY_FIELDS = "fields": List, Required, "The fields of the value that make the key";
        KEY_SYNTAX = "field.syntax.version": OneOf(FieldSyntax::SPELLINGS), Value("V1"),
            "Under `V2`, dots lead into structs, and backticks enclose a name that has dots";
    }
    "ExtractField" {
        EXTRACTED = "field": Text, Required, "The field that replaces its struct";
        EXTRACT_SYNTAX = "field.syntax.version": OneOf(FieldSyntax::SPELLINGS), Value("V1"),
            "As for `ValueToKey`";
    }
    "ReplaceField" {
        INCLUDE = "include" | "whitelist": List, Unset, "The only fields to keep";
        EXCLUDE = "exclude" | "blacklist": List, Unset, "Fields to remove";
        RENAMES = "renames": List, Unset, "Each as `old:new`";
    }
    "InsertField" {
        TOPIC_FIELD = "topic.field": Text, Unset,
            "A field for the topic; `!` after any of these names makes the field required";
        PARTITION_FIELD = "partition.field": Text, Unset,
            "A field for the partition, which is null except for heartbeats and after a transform that picks one";
        TIMESTAMP_FIELD = "timestamp.field": Text, Unset,
            "A field for the record's timestamp, which is null except after `EventRouter`";
        STATIC_FIELD = "static.field": Text, Unset, "A field for a fixed string";
        STATIC_VALUE = "static.value": Text, Unset, "That string";
    }
    "MaskField" {
        MASKED = "fields": List, Required, "Fields that become zero, false or empty unless null";
        MASK = "replacement": Text, Unset, "What strings and numbers become instead";
    }
    "Cast" {
        SPEC = "spec": List, Required,
            "Each as `field:type`, or one type for the whole; `int8` to `int64`, `float32`, `float64`, `boolean` or `string`";
    }
    "TimestampConverter" {
        TIME_FIELD = "field": Text, Unset, "The field, unless the whole key or value is the time";
        TIME_TARGET = "target.type": OneOf(TimeTarget::SPELLINGS), Required, "What it becomes";
        TIME_FORMAT = "format": Text, Unset, "A `SimpleDateFormat` pattern, for strings in or out";
        UNIX_PRECISION = "unix.precision": OneOf(UnixPrecision::SPELLINGS), Value("milliseconds"),
            "The unit of an int64, in or out";
    }
    "Flatten" {
        DELIMITER = "delimiter": Text, Value("."), "What joins a struct's name to a field's";
    }
    "HoistField" {
        HOISTED = "field": Text, Required, "The only field of the new struct";
    }
    "SetSchemaMetadata" {
        SCHEMA_NAME = "schema.name": Text, Unset, "The schema's new name";
        SCHEMA_VERSION = "schema.version": Integer(0, INT_MAX), Unset, "Its new version";
    }
    "InsertHeader" {
        INSERTED_HEADER = "header": Text, Required, "The header's name";
        LITERAL = "value.literal": Text, Required, "Its value";
    }
    "HeaderFrom" {
        SOURCE_FIELDS = "fields": List, Required, "The fields to take";
        TARGET_HEADERS = "headers": List, Required, "The header for each";
        TO_HEADER_MODE = "operation": OneOf(TransferMode::SPELLINGS), Required,
            "Whether the fields go or stay";
    }
    "DropHeaders" {
        DROPPED_HEADERS = "headers": List, Required, "The headers to remove";
    }
    "TopicNameMatches" {
        PATTERN = "pattern": Text, Required, "The topics that meet it";
    }
    "HasHeaderKey" {
        HEADER = "name": Text, Required, "The header that a record must have";
    }
}
