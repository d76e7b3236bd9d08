//! The values that a connector's enumerated settings can take.

use crate::config::schema::{Choice, Spellings, choices};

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
        String = "org.apache.kafka.connect.storage.StringConverter" | "StringConverter",
        ByteArray = "org.apache.kafka.connect.converters.ByteArrayConverter" | "ByteArrayConverter",
        BinaryData = "io.debezium.converters.BinaryDataConverter" | "BinaryDataConverter"
            | "io.debezium.converters.ByteArrayConverter",
    }
    pub(super) enum CredentialsSource {
        Url = "URL",
        UserInfo = "USER_INFO",
    }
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
