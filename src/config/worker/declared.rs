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
        Environment = "org.apache.kafka.common.config.provider.EnvVarConfigProvider" | "io.strimzi.kafka.EnvVarConfigProvider",
        Secrets = "io.strimzi.kafka.KubernetesSecretConfigProvider",
        ConfigMaps = "io.strimzi.kafka.KubernetesConfigMapConfigProvider",
        SecretsManager = "com.amazonaws.kafka.config.providers.SecretsManagerConfigProvider"
            | "com.github.jcustenborder.kafka.config.aws.SecretsManagerConfigProvider"
            | "io.lenses.connect.secrets.providers.AWSSecretProvider",
    }
    pub(super) enum AwsMethod {
        Credentials = "credentials",
        Default = "default",
    }
    pub(super) enum RawEncoding {
        None = "none",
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
    "Memory" {
        MEMORY_BUDGET = "memory.budget.bytes": Integer(0, i64::MAX), Value("201326592"),
            "What the connectors' queues, batches, chunks and caches [share](../deploying.md#memory)";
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
    "What the API shows" {
        MASK_SECRETS = "rest.mask.secrets": Boolean, Value("true"),
            "If false, a connector's config is returned as it was sent, [as Terraform needs](../security.md#secrets)";
        SHOW_ROWS = "rest.show.rows": Boolean, Value("false"),
            "Whether `tail`, `replay`, `preview` and `verify --show-keys` may read rows and keys through the API";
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
            "Environment: a regular expression for the variables that it may read; if unset, none. Kubernetes and Secrets Manager: one for the names; if unset, all that the worker's account may read";
        AWS_REGION = "param.region" | "param.aws.region": Text, Unset,
            "Secrets Manager: the region of secrets that are not named by ARN; if unset, `AWS_REGION`";
        AWS_ENDPOINT = "param.endpoint" | "param.aws.endpoint.override": Text, Unset,
            "Secrets Manager: its URL; if unset, `AWS_ENDPOINT_URL_SECRETS_MANAGER`, `AWS_ENDPOINT_URL` or the region's";
        AWS_PREFIX = "param.secret.prefix": Text, Unset,
            "Secrets Manager: what comes before each name, with a `/` between";
        AWS_ACCESS_KEY = "param.aws.access.key": Secret, Unset,
            "Secrets Manager: an access key's id; if unset, AWS's default chain gives the credentials";
        AWS_SECRET_KEY = "param.aws.secret.key": Secret, Unset, "Secrets Manager: that key's secret";
        AWS_METHOD = "param.aws.auth.method": OneOf(AwsMethod::SPELLINGS), Value("credentials"),
            "Secrets Manager: `default` ignores that key";
        AWS_RAW_ENCODING = "param.RawSecretEncoding": OneOf(RawEncoding::SPELLINGS), Value("none"),
            "Secrets Manager: how a reference without a key gives the whole secret";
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
