//! The arguments that several commands share: how to reach Kafka, and changes of settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::Args;

use super::failure::Failure;
use crate::config::{
    KafkaConfig, Reader, TlsSettings, add_client_flags, lasting_path, read_client_file,
    read_tls_settings,
};
use crate::model::{Halt, Invocation};

/// What comes before `ssl.` in the settings for other servers than Kafka.
const REGISTRY: &str = "schema.registry.";
const CONNECT: &str = "connect.";
const WORKER: &str = "worker.";

#[derive(Args)]
pub(super) struct SettingChanges {
    /// Replace one of the connector's settings; can be repeated
    #[arg(long, env = "ROWFERRY_SET", value_name = "KEY=VALUE", hide_env_values = true)]
    set: Vec<String>,

    /// Remove one of the connector's settings; can be repeated
    #[arg(long, env = "ROWFERRY_UNSET", value_name = "KEY")]
    unset: Vec<String>,
}

impl SettingChanges {
    /// Each key with its new value, or with `None` to remove it.
    pub fn to_pairs(&self) -> Result<Vec<(String, Option<String>)>, Halt> {
        let mut pairs: Vec<_> = self.unset.iter().map(|key| (key.clone(), None)).collect();
        for setting in &self.set {
            let (key, value) = split_setting("--set", setting)?;
            pairs.push((key.to_owned(), Some(value.to_owned())));
        }
        Ok(pairs)
    }
}

/// Not left to clap, whose message would quote what may be a password.
pub(super) fn split_setting<'a>(flag: &str, text: &'a str) -> Result<(&'a str, &'a str), Halt> {
    let (key, value) = text.split_once('=').ok_or_else(|| {
        Halt::bad_config(format!("a {flag} has no `=`"), format!("write {flag} KEY=VALUE"))
    })?;
    Ok((key.trim(), value))
}

#[derive(Args)]
#[command(next_help_heading = "Kafka")]
pub(super) struct KafkaOptions {
    /// Brokers as host:port, separated by commas
    #[arg(
        long,
        alias = "bootstrap-server",
        env = "ROWFERRY_BOOTSTRAP_SERVERS",
        value_name = "HOSTS"
    )]
    bootstrap_servers: Option<String>,

    /// A .properties file of client settings, under their Java names
    #[arg(long, env = "ROWFERRY_COMMAND_CONFIG", value_name = "FILE")]
    command_config: Option<PathBuf>,

    /// One client setting, which overrides the file's; can be repeated
    #[arg(short = 'X', env = "ROWFERRY_CLIENT_SETTING", value_name = "KEY=VALUE")]
    #[arg(hide_env_values = true)]
    settings: Vec<String>,

    /// The file may be a pipe, which can be read only once.
    #[arg(skip)]
    entries: OnceLock<BTreeMap<String, String>>,
}

impl KafkaOptions {
    fn entries(&self) -> Result<&BTreeMap<String, String>, Failure> {
        if let Some(entries) = self.entries.get() {
            return Ok(entries);
        }
        let mut entries = match &self.command_config {
            Some(file) => read_client_file(file)?,
            None => BTreeMap::new(),
        };
        for setting in &self.settings {
            let (name, value) = split_setting("-X", setting)?;
            entries.insert(name.to_owned(), value.to_owned());
        }
        Ok(self.entries.get_or_init(|| entries))
    }

    pub fn registry_tls(&self) -> Result<TlsSettings, Failure> {
        self.tls(REGISTRY)
    }

    pub fn connect_tls(&self) -> Result<TlsSettings, Failure> {
        self.tls(CONNECT)
    }

    pub fn worker_tls(&self) -> Result<TlsSettings, Failure> {
        self.tls(WORKER)
    }

    pub fn is_given(&self) -> bool {
        self.bootstrap_servers.is_some()
            || self.command_config.is_some()
            || !self.settings.is_empty()
    }

    fn tls(&self, prefix: &str) -> Result<TlsSettings, Failure> {
        let entries = self.entries()?.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix(prefix)?.to_owned(), value.clone()))
        });
        let mut reader = Reader::default();
        let tls = read_tls_settings(&entries.collect(), prefix, &mut reader);
        let Reader { errors, warnings, .. } = reader;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if errors.is_empty() {
            return Ok(tls);
        }
        Err(Halt::bad_config(errors.join("; "), "correct those settings").into())
    }

    /// Has a remedy's command repeat these options, be they from flags or from variables.
    pub fn add_to(&self, invocation: &mut Invocation) {
        if let Some(file) = &self.command_config {
            add_file_flag(invocation, "--command-config", file);
        }
        let settings = self.settings.iter().filter_map(|setting| setting.split_once('='));
        let servers = self.bootstrap_servers.as_deref().map(|it| ("bootstrap.servers", it));
        let owned = |(name, value): (&str, &str)| (name.trim().to_owned(), value.to_owned());
        add_client_flags(invocation, &settings.chain(servers).map(owned).collect());
    }

    /// Checks Kafka's settings, and logs their warnings.
    pub fn to_config(&self) -> Result<KafkaConfig, Failure> {
        let mut entries = self.entries()?.clone();
        entries.retain(|name, _| {
            let mut rests =
                [REGISTRY, CONNECT, WORKER].into_iter().filter_map(|it| name.strip_prefix(it));
            !rests.any(|rest| rest.starts_with("ssl."))
        });
        let in_settings = entries.remove("bootstrap.servers");
        let servers = self.bootstrap_servers.clone().or(in_settings).ok_or_else(|| {
            Halt::bad_config("no Kafka broker is given", "add --bootstrap-servers HOSTS")
        })?;
        let add = |config: KafkaConfig, (name, value)| config.set(name, value);
        let config = entries.into_iter().fold(KafkaConfig::new(servers), add);
        let mut warnings = Vec::new();
        let checked = config.settings(&mut warnings);
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        checked?;
        Ok(config)
    }
}

pub(super) fn add_file_flag(invocation: &mut Invocation, flag: &str, file: &Path) {
    let file = lasting_path(file).unwrap_or_else(|| "FILE.properties".to_owned());
    invocation.options.extend([flag.to_owned(), file]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_has_references_only_if_it_declares_providers() {
        let read = |variable: &str, providers: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("client.id=${{env:{variable}}}\n{providers}")).unwrap();
            let settings = read_client_file(file.path()).map_err(|error| error.to_string());
            settings.map(|settings| Vec::from_iter(settings.into_values()))
        };
        let declared = "config.providers=env\n\
            config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider";
        assert_eq!(read("CARGO_PKG_NAME", "").unwrap(), ["${env:CARGO_PKG_NAME}"]);
        assert_eq!(read("CARGO_PKG_NAME", declared).unwrap(), ["rowferry"]);
        assert!(read("ROWFERRY_UNSET", declared).unwrap_err().contains("ROWFERRY_UNSET"));
        let fault = read("CARGO_PKG_NAME", "config.providers=env").unwrap_err();
        assert!(fault.contains("config.providers.env.class"), "{fault}");
    }

    #[test]
    fn a_flag_overrides_a_setting_which_overrides_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "bootstrap.servers=file:1\nclient.id=file\nclient.rack=file")
            .unwrap();
        let mut options = KafkaOptions {
            bootstrap_servers: Some("flag:1".to_owned()),
            command_config: Some(file.path().to_owned()),
            settings: vec!["bootstrap.servers=x:1".to_owned(), "client.id=x=y".to_owned()],
            entries: OnceLock::new(),
        };
        let settings = options.to_config().unwrap().settings(&mut Vec::new()).unwrap();
        assert_eq!(Vec::from_iter(settings.connection.values()), ["flag:1", "x=y", "file"]);

        options.entries.take();
        options.settings.push("canary".to_owned());
        assert!(!options.to_config().unwrap_err().to_string().contains("canary"));
    }
}
