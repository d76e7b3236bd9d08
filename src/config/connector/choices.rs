//! The values that a connector's enumerated settings can take.

use crate::config::schema::{Choice, Spellings, choices};
use crate::model::IdKind;

choices! {
    pub(crate) enum SchemaChangePolicy {
        Halt = "halt",
        Evolve = "evolve",
    }
    pub(crate) enum UnchangedValues {
        Reread = "reread",
        Placeholder = "placeholder",
    }
    pub(super) enum SignalChannel {
        Source = "source",
        Kafka = "kafka",
        File = "file",
        Jmx = "jmx",
    }
    pub(super) enum NotificationChannel {
        Sink = "sink",
        Log = "log",
        Jmx = "jmx",
    }
    pub(super) enum SnapshotChoice {
        Initial = "initial" | "exported",
        NoData = "no_data" | "never" | "schema_only",
        InitialOnly = "initial_only",
        Always = "always",
        WhenNeeded = "when_needed",
        Recovery = "recovery" | "schema_only_recovery",
        ConfigurationBased = "configuration_based",
    }
    pub(super) enum KeylessOversize {
        Halt = "halt",
        AtLeastOnce = "at_least_once",
    }
    pub(super) enum TransactionOversize {
        Split = "split",
        Halt = "halt",
    }
    pub(super) enum Tolerance {
        None = "none",
        All = "all",
    }
    pub(crate) enum SubjectStrategy {
        Topic = "io.confluent.kafka.serializers.subject.TopicNameStrategy",
        Record = "io.confluent.kafka.serializers.subject.RecordNameStrategy",
        TopicRecord = "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy",
    }
    pub(crate) enum ConverterClass {
        Json = "org.apache.kafka.connect.json.JsonConverter" | "JsonConverter",
        Avro = "io.confluent.connect.avro.AvroConverter" | "AvroConverter",
        Apicurio = "io.apicurio.registry.utils.converter.AvroConverter",
        String = "org.apache.kafka.connect.storage.StringConverter" | "StringConverter",
        ByteArray = "org.apache.kafka.connect.converters.ByteArrayConverter" | "ByteArrayConverter",
        BinaryData = "io.debezium.converters.BinaryDataConverter" | "BinaryDataConverter"
            | "io.debezium.converters.ByteArrayConverter",
    }
    pub(super) enum HeaderConverterClass {
        Simple = "org.apache.kafka.connect.storage.SimpleHeaderConverter" | "SimpleHeaderConverter",
        Json = "org.apache.kafka.connect.json.JsonConverter" | "JsonConverter",
        String = "org.apache.kafka.connect.storage.StringConverter" | "StringConverter",
    }
    pub(crate) enum DecimalFormat {
        Base64 = "BASE64",
        Numeric = "NUMERIC",
    }
    pub(super) enum ArtifactStrategy {
        Topic = "io.apicurio.registry.serde.strategy.TopicIdStrategy",
        SimpleTopic = "io.apicurio.registry.serde.strategy.SimpleTopicIdStrategy",
        Record = "io.apicurio.registry.serde.avro.strategy.RecordIdStrategy",
        TopicRecord = "io.apicurio.registry.serde.avro.strategy.TopicRecordIdStrategy",
        QualifiedRecord = "io.apicurio.registry.serde.avro.strategy.QualifiedRecordIdStrategy",
    }
    pub(super) enum IdHandler {
        FourBytes = "io.apicurio.registry.serde.Default4ByteIdHandler"
            | "io.apicurio.registry.serde.Legacy4ByteIdHandler"
            | "io.apicurio.registry.serde.OptimisticFallbackIdHandler",
        EightBytes = "io.apicurio.registry.serde.Legacy8ByteIdHandler"
            | "io.apicurio.registry.serde.DefaultIdHandler",
    }
    pub(super) enum BearerSource {
        Static = "STATIC_TOKEN",
        Oauth = "OAUTHBEARER",
    }
    pub(super) enum CredentialsSource {
        Url = "URL",
        UserInfo = "USER_INFO",
    }
}

impl Choice for IdKind {
    const SPELLINGS: Spellings = &[&["globalId"], &["contentId"]];
    const VALUES: &'static [Self] = &[Self::Global, Self::Content];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
    Truncate,
}

impl Choice for Option<Operation> {
    const SPELLINGS: Spellings = &[&["c"], &["u"], &["d"], &["t"], &["none", "r"]];
    const VALUES: &'static [Self] = &[
        Some(Operation::Create),
        Some(Operation::Update),
        Some(Operation::Delete),
        Some(Operation::Truncate),
        None,
    ];
}
