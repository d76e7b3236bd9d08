//! Every setting of the worker file that has an effect, but for those of its HTTP server.

use crate::config::schema::{choices, settings};

choices! {
    pub(super) enum OverridePolicy {
        All = "All",
        Principal = "Principal",
        None = "None",
    }
    pub(super) enum ProviderClass {
        File = "org.apache.kafka.common.config.provider.FileConfigProvider",
        Directory = "org.apache.kafka.common.config.provider.DirectoryConfigProvider",
        Environment = "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
    }
}

settings! {
    WORKER_SETTINGS:
    "Cluster" {
        BOOTSTRAP = "bootstrap.servers": Text, Required, "Brokers as host:port, separated by commas";
        GROUP = "group.id": Text, Required, "The name that the workers of one cluster share";
        SESSION_TIMEOUT = "session.timeout.ms": Integer(1000, 3_600_000), Value("10000"),
            "How long a worker may be silent before its connectors move";
        ADVERTISED_HOST = "rest.advertised.host.name": Text, Unset,
            "The host in this worker's `worker_id`; if unset, its listener's address";
        ADVERTISED_PORT = "rest.advertised.port": Integer(1, 65535), Unset,
            "The port in it; if unset, its listener's";
    }
    "Storage topics" {
        CONFIG_TOPIC = "config.storage.topic": Topic, Template("rowferry.<group.id>.configs"),
            "Holds each connector's settings and worker; compacted, with one partition";
        CONFIG_REPLICAS = "config.storage.replication.factor": Integer(-1, 32767), Value("-1"),
            "What it is created with; -1 for the brokers' default, raised to 3 if there are as many";
        STATUS_TOPIC = "status.storage.topic": Topic, Template("rowferry.<group.id>.statuses"),
            "Holds each connector's status; compacted";
        STATUS_REPLICAS = "status.storage.replication.factor": Integer(-1, 32767), Value("-1"),
            "What it is created with; -1 for the brokers' default, raised to 3 if there are as many";
        STATUS_PARTITIONS = "status.storage.partitions": Integer(-1, 1000), Value("1"),
            "What it is created with; -1 for the brokers' default";
    }
    "What connectors may use" {
        OVERRIDE_POLICY = "connector.client.config.override.policy":
            OneOf(OverridePolicy::SPELLINGS), Value("All"),
            "Which `producer.override.*` settings a connector may have; `Principal` allows only the login";
        FILE_PATHS = "connector.file.paths": List, Unset,
            "The folders that a connector's certificates, keys and stores may be in; if unset, none";
        PROVIDERS = "config.providers": List, Unset,
            "The aliases that a connector's references may name, as in `${alias:…}`";
    }
    "Each provider, after `config.providers.<alias>.`" {
        PROVIDER_CLASS = "class": OneOf(ProviderClass::SPELLINGS), Required, "What it reads";
        ALLOWED_PATHS = "param.allowed.paths": List, Unset,
            "Files and directories: the absolute paths that it may read in; if unset, none";
        ALLOWED_NAMES = "param.allowlist.pattern": Text, Unset,
            "Environment: a regular expression for the variables that it may read; if unset, none";
    }
}

/// Connect's other keys. A name that ends in `*` stands for every key that starts so.
pub(super) const NO_EFFECT: &[&str] = &[
    "access.control.*",
    "admin.*",
    "config.storage.*",
    "connect.protocol",
    "consumer.*",
    "exactly.once.source.support",
    "heartbeat.interval.ms",
    "inter.worker.*",
    "internal.*",
    "metric.reporters",
    "metrics.*",
    "offset.*",
    "plugin.*",
    "rebalance.timeout.ms",
    "response.http.headers.config",
    "rest.advertised.listener",
    "scheduled.rebalance.max.delay.ms",
    "status.storage.*",
    "task.shutdown.graceful.timeout.ms",
    "topic.creation.enable",
    "topic.tracking.*",
    "worker.sync.timeout.ms",
    "worker.unsync.backoff.ms",
];
