//! The worker file, which is Kafka Connect's distributed `.properties`, and what the worker's REST
//! API needs of connectors' settings.

mod declared;
mod http;
mod masking;
mod plugins;
mod providers;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use http::{HttpConfig, Listener, ListenerTls};
pub(crate) use masking::{add_client_flags, mask, mask_keys_in, unmask};
pub(crate) use plugins::{ConnectorPlugin, Definition};
pub(crate) use providers::read_client_file;

use self::declared::OverridePolicy;
use self::masking::affects_connection;
use super::ConfigError;
use super::connector::{ConnectorConfig, Converter, RawBytes, name_in_topic, unsupported};
use super::kafka::{ClientSettings, KafkaConfig, TokenSource, client};
use super::schema::{Reader, SIDES, covers};
use super::source::PROFILES;
use super::syntax::file::{self, Settings, read_properties};
use super::syntax::providers::{Allowed, Providers};
use super::syntax::spelling::suggestion;
use crate::model::Invocation;

const LOGIN_SETTINGS: [&str; 3] = ["security.protocol", "sasl.mechanism", "sasl.jaas.config"];
const CONVERTED: [&str; 3] = ["key", "value", "header"];
const OVERRIDE_PREFIX: &str = "producer.override.";

pub(crate) struct WorkerConfig {
    pub group: String,
    /// For the worker's own clients.
    pub kafka: KafkaConfig,
    pub config_topic: StorageTopic,
    pub status_topic: StorageTopic,
    pub session_timeout: Duration,
    pub memory_budget_bytes: usize,
    pub advertised_host: Option<String>,
    pub advertised_port: Option<u16>,
    /// Where remedies tell a command to find the worker, once it listens.
    pub url: String,
    pub http: HttpConfig,
    pub warnings: Vec<String>,
    pub shows_rows: bool,
    masks_secrets: bool,
    /// The client settings that connectors start from.
    producer: Settings,
    /// For keys, values and headers, the converter and that converter's settings.
    converters: [Settings; 3],
    override_policy: OverridePolicy,
    providers: Providers,
    files: Allowed<PathBuf>,
}

pub(crate) struct StorageTopic {
    pub name: String,
    /// The setting that names it.
    pub setting: &'static str,
    pub partitions: i32,
    pub replication_factor: i32,
}

impl WorkerConfig {
    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        Self::from_settings(read_properties(path)?)
    }

    fn from_settings(settings: Settings) -> Result<Self, ConfigError> {
        let own_providers = providers::of_own_file(&settings);
        let mut reader = Reader::resolving(settings, Vec::new(), &own_providers);
        let config = Self::read(&mut reader);
        Ok(Self { warnings: reader.finish()?, ..config })
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        let (servers, group) = (reader.text(declared::BOOTSTRAP), reader.text(declared::GROUP));
        reader.placeholders = vec![("<group.id>", name_in_topic(&group))];
        let config_topic = StorageTopic {
            name: reader.text(declared::CONFIG_TOPIC),
            setting: declared::CONFIG_TOPIC.name,
            partitions: 1,
            replication_factor: reader.integer(declared::CONFIG_REPLICAS),
        };
        let status_topic = StorageTopic {
            name: reader.text(declared::STATUS_TOPIC),
            setting: declared::STATUS_TOPIC.name,
            partitions: reader.integer(declared::STATUS_PARTITIONS),
            replication_factor: reader.integer(declared::STATUS_REPLICAS),
        };
        if config_topic.name == status_topic.name {
            reader.reject(declared::STATUS_TOPIC, "must differ from config.storage.topic");
        }
        let advertised_host = reader.optional(declared::ADVERTISED_HOST);
        let advertised_port = Some(reader.integer(declared::ADVERTISED_PORT));
        let mut http = HttpConfig::read(reader);
        http.allowed_hosts.extend(advertised_host.clone());
        let session_timeout = Duration::from_millis(reader.integer(declared::SESSION_TIMEOUT));
        let memory_budget_bytes = reader.integer(declared::MEMORY_BUDGET);
        let masks_secrets = reader.boolean(declared::MASK_SECRETS);
        let shows_rows = reader.boolean(declared::SHOW_ROWS);
        let override_policy = reader.choice(declared::OVERRIDE_POLICY);
        let providers = providers::read(reader);
        let folders = reader.list(declared::FILE_PATHS);
        let files = Allowed::Only(folders.iter().map(PathBuf::from).collect());
        let converters = CONVERTED.map(|side| read_converter(reader, side));
        let for_producers = reader.family("producer.");
        ClientSettings::from_java(&for_producers, "producer.", reader);
        let mut connection = read_connection(reader);
        connection.extend((!servers.is_empty()).then_some(("bootstrap.servers".into(), servers)));
        ClientSettings::from_java(&connection, "", reader);
        Self {
            group,
            kafka: kafka_config(connection.clone()),
            config_topic,
            status_topic,
            session_timeout,
            memory_budget_bytes,
            advertised_host,
            advertised_port: advertised_port.filter(|&port| port > 0),
            url: String::new(),
            http,
            warnings: Vec::new(),
            shows_rows,
            masks_secrets,
            producer: connection.into_iter().chain(for_producers).collect(),
            converters,
            override_policy,
            providers,
            files,
        }
    }

    /// Checks a connector's settings as this worker would run them.
    pub fn connector(
        &self,
        settings: &Settings,
    ) -> Result<(ConnectorConfig, KafkaConfig), ConfigError> {
        let (mut entries, mut errors) = file::merge(settings.clone().into_iter().collect());
        let kafka = self.client_for(&entries, &mut errors);
        let mut warnings = Vec::new();
        let defaults = self.default_converters(&mut entries, &mut warnings);
        let mut reader = Reader::resolving(entries, errors, &self.providers);
        self.check_files(&reader.entries)?;
        reader.entries.extend(defaults);
        reader.warnings = warnings;
        let mut config = ConnectorConfig::from_reader(reader)?;
        config.invocation = self.invocation(&config.name);

        let mut errors = Vec::new();
        if settings.get("name") != Some(&config.name) {
            errors.push("name must be given as it is, and not by a reference".to_owned());
        }
        for topic in [&self.config_topic, &self.status_topic] {
            if config.own_topics().any(|own| *own == topic.name) {
                let StorageTopic { name, setting, .. } = topic;
                errors.push(format!("topic {name} is the worker's {setting}; choose another"));
            }
        }
        let client = kafka.settings(&mut Vec::new());
        let client = client.and_then(|client| client.overridden_by(&config.producer_overrides));
        match client {
            Ok(client) => errors.extend(self.redirected_iam_login(&client, settings)),
            Err(halt) => errors.push(halt.cause().to_owned()),
        }
        ConfigError::check(errors).map(|()| (config, kafka))
    }

    pub fn invocation(&self, name: &str) -> Invocation {
        let invocation = Invocation::on_worker(name, &self.url);
        // A connector is often named after its database or user, which a reference may have given.
        super::syntax::keep_visible(&invocation.arguments());
        invocation
    }

    /// Whether this override changes where the worker's client connects, or how safely.
    fn redirects(&self, name: &str, value: &String) -> bool {
        affects_connection(name) && self.producer.get(name) != Some(value)
    }

    /// Such a token is good for every cluster in the region that the worker's identity may use.
    fn redirected_iam_login(&self, client: &ClientSettings, settings: &Settings) -> Option<String> {
        let Some(TokenSource::Iam(iam)) = &client.token_source else { return None };
        let redirects = |(key, value): &(&String, &String)| {
            key.trim().strip_prefix(OVERRIDE_PREFIX).is_some_and(|name| self.redirects(name, value))
        };
        let (key, _) = settings
            .iter()
            .find(redirects)
            .filter(|_| iam.login.keys.is_none() || iam.login.profile.is_some())?;
        Some(format!(
            "{key} differs from the worker's, so an IAM login could give the worker's AWS identity \
             away; remove it, or log in with awsRoleArn and an access key of the connector's own"
        ))
    }

    /// A connector's settings, as the REST API returns them.
    pub fn shown(&self, settings: &Settings) -> Settings {
        if self.masks_secrets { mask(settings) } else { settings.clone() }
    }

    /// Refuses the files that are outside `connector.file.paths`, before any is opened.
    fn check_files(&self, entries: &Settings) -> Result<(), ConfigError> {
        let is_forbidden = |(key, path): &(&String, &String)| {
            let endings = PROFILES.iter().flat_map(|profile| profile.file_key_endings);
            endings.chain(&[".location"]).any(|ending| key.ends_with(ending))
                && !["", "system"].contains(&path.trim())
                && self.files.find(Path::new(path.trim())).is_none()
        };
        let refuse = |(key, _)| {
            format!(
                "{key} is no file in the worker's connector.file.paths; list its folder there, \
                 in each worker's file"
            )
        };
        ConfigError::check(entries.iter().filter(is_forbidden).map(refuse).collect())
    }

    /// As in Connect, a side takes all of its converter's settings from where its class is named.
    fn default_converters(&self, entries: &mut Settings, warnings: &mut Vec<String>) -> Settings {
        let mut defaults = Settings::new();
        for (side, of_worker) in CONVERTED.iter().zip(&self.converters) {
            let class = format!("{side}.converter");
            let names_one = |settings: &Settings| {
                settings.get(&class).is_some_and(|class| !class.trim().is_empty())
            };
            if names_one(entries) || of_worker.is_empty() {
                continue;
            }
            entries.retain(|key, _| {
                let is_ignored = key.starts_with(&class);
                warnings.extend(is_ignored.then(|| format!("{key} has no effect without {class}")));
                !is_ignored
            });
            defaults.extend(of_worker.clone());
        }
        defaults
    }

    fn client_for(&self, entries: &Settings, errors: &mut Vec<String>) -> KafkaConfig {
        let mut client = self.producer.clone();
        for (key, value) in entries {
            let Some(name) = key.strip_prefix(OVERRIDE_PREFIX) else { continue };
            let is_allowed = match self.override_policy {
                OverridePolicy::All => true,
                OverridePolicy::Principal => LOGIN_SETTINGS.contains(&name),
                OverridePolicy::None => false,
            };
            if !is_allowed {
                let policy = declared::OVERRIDE_POLICY.name;
                errors.push(format!("{key} is not allowed by the worker's {policy}; remove it"));
            }
            // An override must not send the worker's credentials to another server, or less safely.
            if name == "sasl.jaas.config" {
                client.retain(|name, _| !name.contains(".client.credentials."));
            }
            if self.redirects(name, value) {
                client.retain(|name, _| !name.starts_with("sasl.") || name == "sasl.mechanism");
            }
        }
        kafka_config(client)
    }
}

fn kafka_config(settings: Settings) -> KafkaConfig {
    let add = |config: KafkaConfig, (name, value)| config.set(name, value);
    settings.into_iter().fold(KafkaConfig::new(""), add)
}

fn read_converter(reader: &mut Reader, side: &'static str) -> Settings {
    let prefix = format!("{side}.converter");
    let family = reader.family(&prefix).into_iter();
    let settings: Settings = family.map(|(rest, value)| (prefix.clone() + &rest, value)).collect();
    // A fault here would otherwise show only when a connector is created.
    let mut own = Reader::nested(settings.clone());
    own.side = side;
    if SIDES.contains(&side) {
        RawBytes::read(&mut own, Converter::read);
    } else {
        Converter::read_for_headers(&mut own);
    }
    unsupported::check_remaining(&mut own, &[]);
    match own.finish() {
        Ok(warnings) => reader.warnings.extend(warnings),
        Err(error) => reader.errors.extend_from_slice(error.errors()),
    }
    settings
}

/// Takes all that is left: the settings of Kafka's clients, and those that have no effect.
fn read_connection(reader: &mut Reader) -> Settings {
    let (connection, rest): (Settings, Settings) =
        reader.family("").into_iter().partition(|(key, _)| client::is_for_connections(key));
    let (known, unknown): (Vec<_>, Vec<_>) = rest.into_iter().partition(|(key, _)| {
        client::is_known(key) || declared::NO_EFFECT.iter().any(|name| covers(name, key))
    });
    if !known.is_empty() {
        let keys: Vec<_> = known.into_iter().map(|(key, _)| key).collect();
        reader.warnings.push(format!("these settings have no effect: {}", keys.join(", ")));
    }
    for (key, _) in unknown {
        let hint = suggestion(&key, "", declared::WORKER_SETTINGS.iter().map(|it| it.name));
        reader.warnings.push(format!("{key} is not a setting of the worker{hint}"));
    }
    connection
}
