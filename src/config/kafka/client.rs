//! Kafka client settings: users write Java's names, and librdkafka wants its own.

use std::collections::BTreeMap;
use std::fmt;

use super::security::{self, Security, TokenSource};
use crate::config::schema::{INT_MAX, Reader, items};
use crate::config::syntax::Settings;
use crate::config::syntax::spelling::suggestion;
use crate::model::Halt;

/// How to reach a Kafka cluster.
///
/// ```
/// let kafka = rowferry::KafkaConfig::new("localhost:9092").set("compression.type", "zstd");
/// ```
#[derive(Clone)]
pub struct KafkaConfig {
    entries: BTreeMap<String, String>,
}

impl KafkaConfig {
    /// `bootstrap_servers` is a list of `host:port`, separated by commas.
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        Self { entries: BTreeMap::new() }.set("bootstrap.servers", bootstrap_servers)
    }

    /// Adds a client setting under its Java name. Settings are checked when a pipeline starts.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.entries.insert(name.into(), value.into());
        self
    }

    pub(crate) fn entries(&self) -> &Settings {
        &self.entries
    }

    /// The translated settings, or one halt that lists every error.
    pub(crate) fn settings(&self, warnings: &mut Vec<String>) -> Result<ClientSettings, Halt> {
        let mut reader = Reader::default();
        let settings = ClientSettings::from_java(&self.entries, "", &mut reader);
        warnings.append(&mut reader.warnings);
        if reader.errors.is_empty() {
            return Ok(settings);
        }
        let cause = reader.errors.join("; ");
        Err(Halt::bad_config(cause, "correct the Kafka client settings"))
    }
}

impl fmt::Debug for KafkaConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaConfig").field(&self.entries.keys()).finish()
    }
}

/// Checked settings, under librdkafka's names.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct ClientSettings {
    /// For every client: rows and state share transactions, so they share a cluster and an account.
    pub connection: BTreeMap<&'static str, String>,
    pub producer: BTreeMap<&'static str, String>,
    /// [`overridden_by`](Self::overridden_by) turns it into `connection` and `token_source`.
    pub security: Security,
    pub token_source: Option<TokenSource>,
}

/// Shows names only, as values can be passwords and keys.
impl fmt::Debug for ClientSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.connection.keys()).entries(self.producer.keys()).finish()
    }
}

/// What becomes of one Java setting.
enum Rule {
    Connection(&'static str, Form),
    Producer(&'static str, Form),
    /// Accepted only with one of these values, which is what we do anyway, for this reason.
    Fixed(&'static [&'static str], &'static str),
    NoEffect,
}

enum Form {
    Text,
    Addresses,
    Choice(&'static [&'static str]),
    Number(i64, i64),
    /// Java counts bytes where librdkafka counts KiB.
    Kibibytes,
    /// A socket buffer's size, where Java's -1 and librdkafka's 0 leave it to the system.
    SocketBuffer,
}

const CODECS: &[&str] = &["none", "gzip", "snappy", "lz4", "zstd"];
const DNS_LOOKUPS: &[&str] = &["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"];
const BYTE_SERIALIZER: &[&str] = &["org.apache.kafka.common.serialization.ByteArraySerializer"];
const JAVA_PARTITIONER: &[&str] =
    &["", "org.apache.kafka.clients.producer.internals.DefaultPartitioner"];

#[rustfmt::skip]
const RULES: &[(&str, Rule)] = {
    use {Form::*, Rule::*};
    &[
        ("bootstrap.servers", Connection("bootstrap.servers", Addresses)),
        ("client.id", Connection("client.id", Text)),
        ("client.rack", Connection("client.rack", Text)),
        ("client.dns.lookup", Connection("client.dns.lookup", Choice(DNS_LOOKUPS))),
        ("connections.max.idle.ms", Connection("connections.max.idle.ms", Number(0, INT_MAX))),
        ("metadata.max.age.ms", Connection("topic.metadata.refresh.interval.ms", Number(1, 3_600_000))),
        ("receive.buffer.bytes", Connection("socket.receive.buffer.bytes", SocketBuffer)),
        ("send.buffer.bytes", Connection("socket.send.buffer.bytes", SocketBuffer)),
        ("reconnect.backoff.ms", Connection("reconnect.backoff.ms", Number(0, 3_600_000))),
        ("reconnect.backoff.max.ms", Connection("reconnect.backoff.max.ms", Number(0, 3_600_000))),
        ("retry.backoff.ms", Connection("retry.backoff.ms", Number(1, 300_000))),
        ("retry.backoff.max.ms", Connection("retry.backoff.max.ms", Number(1, 300_000))),
        ("socket.connection.setup.timeout.ms", Connection("socket.connection.setup.timeout.ms", Number(1000, INT_MAX))),
        ("batch.size", Producer("batch.size", Number(1, INT_MAX))),
        ("buffer.memory", Producer("queue.buffering.max.kbytes", Kibibytes)),
        ("compression.type", Producer("compression.codec", Choice(CODECS))),
        ("delivery.timeout.ms", Producer("message.timeout.ms", Number(1, INT_MAX))),
        ("max.in.flight.requests.per.connection", Producer("max.in.flight", Number(1, 5))),
        ("max.request.size", Producer("message.max.bytes", Number(1000, 1_000_000_000))),
        ("request.timeout.ms", Producer("request.timeout.ms", Number(1, 900_000))),
        ("transaction.timeout.ms", Producer("transaction.timeout.ms", Number(1000, INT_MAX))),
        ("acks", Fixed(&["all", "-1"], "a record that only the leader has can be lost")),
        ("enable.idempotence", Fixed(&["true"], "a retried send could repeat a record")),
        ("isolation.level", Fixed(&["read_committed"], "aborted records would be read")),
        ("transactional.id", Fixed(&[], "it is the state topic's name, so that a new instance fences the old one")),
        ("partitioner.class", Fixed(JAVA_PARTITIONER, "keys always go where Java's default partitioner sends them")),
        ("partitioner.ignore.keys", Fixed(&["false"], "a key's changes would lose their order")),
        ("interceptor.classes", Fixed(&[""], "Java classes cannot be loaded")),
        ("key.serializer", Fixed(BYTE_SERIALIZER, "key.converter decides the format")),
        ("value.serializer", Fixed(BYTE_SERIALIZER, "value.converter decides the format")),
        ("auto.offset.reset", NoEffect),
        ("compression.gzip.level", NoEffect),
        ("compression.lz4.level", NoEffect),
        ("compression.zstd.level", NoEffect),
        ("default.api.timeout.ms", NoEffect),
        ("enable.auto.commit", NoEffect),
        ("enable.metrics.push", NoEffect),
        ("group.id", NoEffect),
        ("linger.ms", NoEffect),
        ("max.block.ms", NoEffect),
        ("metadata.max.idle.ms", NoEffect),
        ("metric.reporters", NoEffect),
        ("partitioner.adaptive.partitioning.enable", NoEffect),
        ("partitioner.availability.timeout.ms", NoEffect),
        ("retries", NoEffect),
        ("session.timeout.ms", NoEffect),
        ("socket.connection.setup.timeout.max.ms", NoEffect),
    ]
};

impl ClientSettings {
    /// Translates `entries`, whose keys have lost `prefix`. Messages show it again, and never a value.
    pub fn from_java(entries: &Settings, prefix: &str, reader: &mut Reader) -> Self {
        let security = Security::from_java(entries, prefix, reader);
        let mut settings = Self { security, ..Self::default() };
        let Reader { errors, warnings, .. } = reader;
        for (name, value) in entries.iter().filter(|(name, _)| !security::covers(name)) {
            let (key, value) = (format!("{prefix}{name}"), value.trim());
            let mut set =
                |target: &mut BTreeMap<_, _>, native, form: &Form| match form.translate(value) {
                    Ok(value) => drop(target.insert(native, value)),
                    Err(expected) => errors.push(format!("{key} must be {expected}")),
                };
            match rule_for(name) {
                Some(Rule::Connection(native, form)) => {
                    set(&mut settings.connection, *native, form)
                }
                Some(Rule::Producer(native, form)) => set(&mut settings.producer, *native, form),
                Some(Rule::Fixed(allowed, reason)) => {
                    if !allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(value)) {
                        errors.push(format!("{key} cannot be changed ({reason}): remove it"));
                    }
                }
                Some(Rule::NoEffect) => warnings.push(format!("{key} has no effect")),
                None => {
                    let hint = suggestion(name, prefix, RULES.iter().map(|(known, _)| *known));
                    warnings.push(format!("{key} is not a known Kafka client setting{hint}"));
                }
            }
        }
        settings
    }

    /// These settings with `overrides` on top, once those that depend on each other agree.
    /// Reads the key and trust stores.
    pub fn overridden_by(mut self, overrides: &Self) -> Result<Self, Halt> {
        self.connection.extend(overrides.connection.clone());
        self.producer.extend(overrides.producer.clone());
        self.security.extend(&overrides.security);
        self.token_source = self.security.resolve(&mut self.connection)?;
        Ok(self)
    }
}

/// Whether a client setting of this name says how to reach the cluster.
pub(crate) fn is_for_connections(name: &str) -> bool {
    security::covers(name) || matches!(rule_for(name), Some(Rule::Connection(..)))
}

pub(crate) fn is_known(name: &str) -> bool {
    rule_for(name).is_some()
}

fn rule_for(name: &str) -> Option<&'static Rule> {
    RULES.iter().find(|(known, _)| *known == name).map(|(_, rule)| rule)
}

impl Form {
    /// librdkafka's form of `value`, or what was expected instead.
    fn translate(&self, value: &str) -> Result<String, String> {
        let number = |least: i64, most: i64| {
            let number = value.parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| format!("a whole number from {least} to {most}"))
        };
        match *self {
            Self::Text => Ok(value.to_owned()),
            Self::Addresses => addresses(value)
                .ok_or_else(|| "a list of host:port, separated by commas".to_owned()),
            Self::Choice(choices) => {
                let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(value));
                let expected = || format!("one of {}", choices.join(", "));
                choice.map(|choice| (*choice).to_owned()).ok_or_else(expected)
            }
            Self::Number(least, most) => Ok(number(least, most)?.to_string()),
            Self::Kibibytes => Ok((number(1024, INT_MAX * 1024)? / 1024).to_string()),
            Self::SocketBuffer => Ok(number(-1, 100_000_000)?.max(0).to_string()),
        }
    }
}

/// Java ignores a listener's name before an address, where librdkafka would take it for a protocol.
fn addresses(list: &str) -> Option<String> {
    let address = |entry: &str| {
        let address = entry.split_once("://").map_or(entry, |(_, address)| address);
        let (host, port) = address.rsplit_once(':')?;
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]%".contains(c);
        let valid = !host.is_empty() && host.chars().all(plain) && port.parse::<u16>().is_ok();
        valid.then(|| address.to_owned())
    };
    let addresses: Vec<_> = items(list).map(address).collect::<Option<_>>()?;
    (!addresses.is_empty()).then(|| addresses.join(","))
}
