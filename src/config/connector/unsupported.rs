//! The keys that no declaration takes: those of Debezium and Connect that have no effect here or
//! are refused, and unknown ones. Each database's `Profile` adds its own to the lists.
//!
//! A name that ends in `*` stands for every key that starts so.

use super::columns::without_salt;
use super::declared;
use crate::config::schema::{Reader, SIDES, covers};
use crate::config::source::declared::{TABLE_EXCLUDE, TABLE_INCLUDE};
use crate::config::source::distinct_profiles;
use crate::config::syntax::spelling::distance;

/// Accepted and reported, as records are the same with or without them.
const NO_EFFECT: &[&str] = &[
    "config.action.reload",
    "connection.validation.timeout.ms",
    "connector.plugin.version",
    "custom.metric.tags",
    "custom.sanitize.pattern",
    "database.history*",
    "database.query.timeout.ms",
    "errors.deadletterqueue.topic.replication.factor",
    "errors.log.*",
    "errors.retry.*",
    "event.converting.failure.handling.mode",
    "event.processing.failure.handling.mode",
    "exactly.once.support",
    "executor.shutdown.timeout.ms",
    "extended.headers.enabled",
    "guardrail.collections.*",
    "header.converter.plugin.version",
    "include.unknown.datatypes",
    "incremental.snapshot.allow.schema.changes",
    "incremental.snapshot.watermarking.strategy",
    "internal.*",
    "legacy.snapshot.max.threads",
    "max.batch.size",
    "max.queue.size",
    "max.queue.size.in.bytes",
    "memory.management.*",
    "notification.http.*",
    "offset.flush.*",
    "offsets.storage.topic",
    "openlineage.*",
    "poll.interval.ms",
    "query.fetch.size",
    "read.only",
    "retriable.restart.connector.wait.ms",
    "schema.history.*",
    "signal.consumer.*",
    "signal.emit.*",
    "signal.kafka.bootstrap.servers",
    "signal.kafka.groupId",
    "signal.kafka.poll.timeout.ms",
    "signal.poll.interval.ms",
    "snapshot.delay.ms",
    "snapshot.fetch.size",
    "snapshot.isolation.mode",
    "snapshot.lock.timeout.ms",
    "snapshot.locking.mode",
    "snapshot.locking.mode.custom.name",
    "snapshot.max.threads.multiplier",
    "snapshot.mode.configuration.based.*",
    "snapshot.mode.custom.name",
    "snapshot.query.mode.custom.name",
    "snapshot.tables.order.by.row.count",
    "statistics.metrics.enabled",
    "streaming.delay.ms",
    "tasks.max",
    "tasks.max.enforce",
    "topic.cache.size",
    "transaction.boundary*",
    // A transform or predicate is inert unless `transforms` or `predicates` lists it.
    "predicates.*",
    "transforms.*",
    "{side}.converter.apicurio.registry.cache-latest",
    "{side}.converter.apicurio.registry.check-period-ms",
    "{side}.converter.apicurio.registry.dereference-schema",
    "{side}.converter.apicurio.registry.deserializer.*",
    "{side}.converter.apicurio.registry.fallback.*",
    "{side}.converter.apicurio.registry.fault-tolerant-refresh",
    "{side}.converter.apicurio.registry.retry-*",
    "{side}.converter.apicurio.registry.serializer.dereference-schema",
    "{side}.converter.apicurio.registry.use-specific-avro-reader",
    "{side}.converter.bearer.auth.cache.*",
    "{side}.converter.bearer.auth.scope.claim.name",
    "{side}.converter.bearer.auth.sub.claim.name",
    "{side}.converter.enhanced.avro.schema.support",
    "{side}.converter.latest.*",
    "{side}.converter.max.schemas.per.subject",
    "{side}.converter.normalize.schemas",
    "{side}.converter.plugin.version",
    "{side}.converter.schemas.cache.*",
    "{side}.converter.scrub.invalid.names",
];

/// Keys that would change records, each with the values that ask for nothing.
type Refused = &'static [(&'static str, &'static [&'static str])];

const REFUSED: Refused = &[
    ("snapshot.query.mode", &["select_all"]),
    (
        "transaction.metadata.factory",
        &["io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory"],
    ),
    ("{side}.converter.apicurio.registry.artifact.version", &[]),
    (
        "{side}.converter.apicurio.registry.auto-register.if-exists",
        &["RETURN_OR_UPDATE", "FIND_OR_CREATE_VERSION"],
    ),
    ("{side}.converter.apicurio.registry.avro.encoding", &["BINARY"]),
    (
        "{side}.converter.apicurio.registry.headers.handler",
        &["io.apicurio.registry.serde.headers.DefaultHeadersHandler"],
    ),
    ("{side}.converter.apicurio.registry.headers.key.*", &[]),
    ("{side}.converter.apicurio.registry.headers.value.*", &[]),
    (
        "{side}.converter.apicurio.registry.schema-resolver",
        &["io.apicurio.registry.resolver.DefaultSchemaResolver"],
    ),
    ("{side}.converter.context.name.strategy", &[]),
    ("{side}.converter.converter.encoding", &["UTF-8", "UTF8"]),
    ("{side}.converter.rule.*", &[]),
    ("{side}.converter.use.latest.with.metadata", &[]),
    ("{side}.converter.use.schema.id", &["-1"]),
];

pub(crate) fn no_effect_keys() -> impl Iterator<Item = &'static str> {
    NO_EFFECT.iter().chain(distinct_profiles().flat_map(|profile| profile.no_effect)).copied()
}

pub(crate) fn refused_keys() -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    REFUSED.iter().chain(distinct_profiles().flat_map(|profile| profile.refused)).copied()
}

/// Takes the entries that nothing has read, and reports each as an error or a warning.
/// `also_refused` has those of the connector's database.
pub(crate) fn check_remaining(reader: &mut Reader, also_refused: Refused) {
    for (key, value) in reader.family("") {
        report(reader, also_refused, &key, &value);
    }
}

fn report(reader: &mut Reader, also_refused: Refused, key: &str, value: &str) {
    let Reader { errors, warnings, unknown_keys, .. } = reader;
    // Debezium ignores another connector's options.
    let mut refused = REFUSED.iter().chain(also_refused);
    if let Some((_, harmless)) = refused.find(|(name, _)| covers(name, key)) {
        if !value.is_empty() && !harmless.iter().any(|other| other.eq_ignore_ascii_case(value)) {
            let way_out = harmless.first().map(|value| format!(" or set it to {value}"));
            errors.push(format!(
                "{key} is not supported: rowferry {}; remove it{}",
                lack(key),
                way_out.unwrap_or_default()
            ));
        }
    } else if is_driver_tls_option(key) {
        let lax_values = distinct_profiles().flat_map(|profile| profile.lax_tls_values);
        if lax_values.chain(&["", "false"]).any(|lax| lax.eq_ignore_ascii_case(value)) {
            return warnings.push(format!("{key} has no effect"));
        }
        let modes = distinct_profiles().map(|it| format!("{} for {}", it.tls_mode.name, it.name));
        errors.push(format!(
            "{key} is not supported, and ignoring it could weaken TLS; remove it, and use {}, with \
             the settings for their certificates",
            Vec::from_iter(modes).join(" or ")
        ));
    } else if declared::ALL.iter().any(|it| it.name == key || it.aliases.contains(&key))
        || refused_keys().any(|(name, _)| covers(name, key))
    {
        warnings.push(format!("{key} has no effect with this connector.class"));
    } else if no_effect_keys().any(|name| covers(name, key)) {
        warnings.push(format!("{key} has no effect"));
    } else if let Some(name) = nearest_protective(key) {
        errors.push(format!(
            "{} is not a setting, and ignoring it could leak data; spell it {name}, or remove it",
            without_salt(key)
        ));
    } else {
        match nearest(key) {
            // Left alone, `Table.Include.List` would capture every table.
            Some(name) if name.eq_ignore_ascii_case(&key.replace(['_', '-'], ".")) => {
                errors.push(format!("{key} must be spelled {name}"))
            }
            Some(it) => unknown_keys.push(format!("{key} is not a setting; did you mean {it}?")),
            None => unknown_keys.push(format!("{key} is not a setting, and is ignored")),
        }
    }
}

/// What is missing for a refused key.
fn lack(key: &str) -> &'static str {
    const CLASSES: &[&str] = &["sourceinfo.struct.maker", "transaction.metadata.factory"];
    let mut reasons = distinct_profiles().flat_map(|profile| profile.reasons);
    match reasons.find(|(name, _)| covers(name, key)) {
        Some((_, reason)) => reason,
        None if CLASSES.contains(&key) => "cannot load Java classes",
        None => "does not do what it asks for",
    }
}

/// Debezium passes `database.*` and `driver.*` on to the JDBC driver, which has many more ways to
/// demand TLS. Ignoring one would leave the connection unverified, or in the clear.
fn is_driver_tls_option(key: &str) -> bool {
    const STARTS: &[&str] = &[
        "channelbinding",
        "clientcertificate",
        "enabledssl",
        "enabledtls",
        "requiressl",
        "ssl",
        "tls",
        "trustcertificate",
        "usessl",
        "verifyservercertificate",
    ];
    let option = key.strip_prefix("database.").or(key.strip_prefix("driver."));
    option.is_some_and(|it| STARTS.iter().any(|start| it.to_lowercase().starts_with(start)))
}

/// The mask, exclusion or filter setting that an unknown key seems to be a misspelling of.
fn nearest_protective(key: &str) -> Option<&'static str> {
    use declared::*;
    const EDITS_MAX: usize = 3;
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    // The rest of these keys is the user's.
    let head = key.splitn(3, '.').take(2).collect::<Vec<_>>().join(".");
    let mask = if key.contains("salt") { HASH } else { MASK };
    let families = [("column.mask", mask), ("column.hash", HASH), ("column.truncate", TRUNCATE)];
    let families = families.map(|(start, it)| (distance(&head, start, 2), it.name));
    let whole = [
        COLUMN_EXCLUDE,
        COLUMN_INCLUDE,
        TABLE_EXCLUDE,
        TABLE_INCLUDE,
        MESSAGE_EXCLUDE,
        MESSAGE_INCLUDE,
        SNAPSHOT_INCLUDE,
        SELECT_OVERRIDES,
        TRANSFORMS,
    ];
    let schema_lists = distinct_profiles().flat_map(|profile| profile.schema_lists);
    let whole = whole.into_iter().chain(schema_lists).flat_map(|setting| {
        let names = [setting.name].into_iter().chain(setting.aliases.iter().copied());
        let names = names.flat_map(|name| [name, name.trim_end_matches(".list")]);
        names.map(|name| (distance(&key, name, EDITS_MAX.min(name.len() / 4)), setting.name))
    });
    let near = whole.chain(families).filter_map(|(edits, name)| Some((edits?, name)));
    near.min().map(|(_, name)| name)
}

fn nearest(key: &str) -> Option<String> {
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    (declared::ALL.iter().map(|setting| setting.name))
        .chain(refused_keys().map(|(name, _)| name))
        .filter(|name| !name.ends_with('*'))
        .flat_map(|name| SIDES.map(|side| name.replace("{side}", side)))
        .filter_map(|name| Some((distance(&key, &name, name.len() / 3)?, name)))
        .min()
        .map(|(_, name)| name)
}
