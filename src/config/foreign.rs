//! Debezium's and Connect's other keys: those that we have no need of, and those that we lack.
//!
//! A name that ends in `*` stands for every key that starts so.

use super::columns::without_salt;
use super::declared::{self, GROUPS};
use super::setting::SIDES;

/// Accepted and reported, as records are the same with or without them.
pub(super) const NO_EFFECT: &[&str] = &[
    "binlog.buffer.size",
    "binlog.net.*",
    "config.action.reload",
    "connect.keep.alive",
    "connect.keep.alive.max.reconnect.attempts",
    "connection.validation.timeout.ms",
    "connector.plugin.version",
    "custom.metric.tags",
    "custom.sanitize.pattern",
    "database.allowPublicKeyRetrieval",
    "database.connectionTimeZone",
    "database.history*",
    "database.jdbc.driver",
    "database.protocol",
    "database.query.timeout.ms",
    "database.serverTimezone",
    "database.tcpKeepAlive",
    "errors.deadletterqueue.topic.replication.factor",
    "errors.log.*",
    "errors.retry.*",
    "event.converting.failure.handling.mode",
    "event.deserialization.failure.handling.mode",
    "event.processing.failure.handling.mode",
    "exactly.once.support",
    "executor.shutdown.timeout.ms",
    "extended.headers.enabled",
    "flush.offset.source",
    "gtid.ignore.on.recovery",
    "gtid.source.filter.dml.events",
    "guardrail.collections.*",
    "header.converter.plugin.version",
    "heartbeat.action.query",
    "include.schema.changes",
    "include.unknown.datatypes",
    "inconsistent.schema.handling.mode",
    "incremental.snapshot.allow.schema.changes",
    "incremental.snapshot.watermarking.strategy",
    "internal.*",
    "legacy.snapshot.max.threads",
    "lsn.flush.*",
    "max.batch.size",
    "max.queue.size",
    "max.queue.size.in.bytes",
    "memory.management.*",
    "min.row.count.to.stream.results",
    "notification.http.*",
    "offset.flush.*",
    "offsets.storage.topic",
    "openlineage.*",
    "poll.interval.ms",
    "query.fetch.size",
    "read.only",
    "resolve.create.table.like.schema",
    "retriable.restart.connector.wait.ms",
    "schema.history.*",
    "schema.refresh.mode",
    "signal.consumer.*",
    "signal.emit.*",
    "signal.kafka.bootstrap.servers",
    "signal.kafka.groupId",
    "signal.kafka.poll.timeout.ms",
    "signal.poll.interval.ms",
    "slot.max.retries",
    "slot.retry.delay.ms",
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
    "status.update.interval.ms",
    "streaming.delay.ms",
    "table.ignore.builtin",
    "tasks.max",
    "tasks.max.enforce",
    "topic.cache.size",
    "transaction.boundary*",
    "use.nongraceful.disconnect",
    "xmin.fetch.interval.ms",
    // A transform or predicate is inert unless `transforms` or `predicates` lists it.
    "predicates.*",
    "transforms.*",
    "{side}.converter.enhanced.avro.schema.support",
    "{side}.converter.max.schemas.per.subject",
    "{side}.converter.normalize.schemas",
    "{side}.converter.plugin.version",
    "{side}.converter.schemas.cache.*",
    "{side}.converter.scrub.invalid.names",
];

/// Refused, as ignoring them would change or leak data; each with the values that ask for nothing.
pub(super) const REFUSED: &[(&str, &[&str])] = &[
    ("column.propagate.source.type", &[]),
    ("converters", &[]),
    ("database.initial.statements", &[]),
    ("datatype.propagate.source.type", &[]),
    ("gtid.source.excludes", &[]),
    ("gtid.source.includes", &[]),
    ("header.converter", &["org.apache.kafka.connect.storage.SimpleHeaderConverter"]),
    ("include.query", &["false"]),
    ("include.schema.comments", &["false"]),
    ("post.processors", &[]),
    ("publish.via.partition.root", &["true"]),
    ("replica.identity.autoset.values", &[]),
    ("skip.messages.without.change", &["false"]),
    ("slot.drop.on.stop", &["false"]),
    ("slot.stream.params", &[]),
    ("snapshot.query.mode", &["select_all"]),
    ("sourceinfo.struct.maker", &[]),
    ("topic.naming.strategy", &["io.debezium.schema.SchemaTopicNamingStrategy"]),
    (
        "transaction.metadata.factory",
        &["io.debezium.pipeline.txmetadata.DefaultTransactionMetadataFactory"],
    ),
    ("truncate.handling.mode", &["skip"]),
    ("{side}.converter.bearer.auth.credentials.source", &["STATIC_TOKEN"]),
    ("{side}.converter.connect.meta.data", &["true"]),
    ("{side}.converter.context.name.strategy", &[]),
    ("{side}.converter.converter.encoding", &["UTF-8", "UTF8"]),
    ("{side}.converter.decimal.format", &["BASE64"]),
    ("{side}.converter.ignore.default.for.nullables", &["true"]),
    ("{side}.converter.replace.null.with.default", &["false"]),
    ("{side}.converter.rule.*", &[]),
    ("{side}.converter.use.latest.version", &["false"]),
    ("{side}.converter.use.latest.with.metadata", &[]),
    ("{side}.converter.use.schema.id", &["-1"]),
];

/// What to tell the user about a key that no declaration took.
pub(super) enum Verdict {
    Harmless,
    NoEffect(String),
    Unknown(String),
    Error(String),
}

pub(super) fn judge(key: &str, value: &str) -> Verdict {
    let value = value.trim();
    if let Some((_, harmless)) = REFUSED.iter().find(|(name, _)| covers(name, key)) {
        if value.is_empty() || harmless.iter().any(|other| other.eq_ignore_ascii_case(value)) {
            return Verdict::Harmless;
        }
        let way_out = harmless.first().map(|value| format!(" or set it to {value}"));
        return Verdict::Error(format!(
            "{key} is not supported, and ignoring it could change or leak data; remove it{}",
            way_out.unwrap_or_default()
        ));
    }
    if let Some(verdict) = judge_driver_tls(key, value) {
        return verdict;
    }
    if key == "include.schema.changes" && value.eq_ignore_ascii_case("true") {
        return Verdict::NoEffect(format!(
            "{key} has no effect: no schema-change topic is written"
        ));
    }
    let mut settings = GROUPS.iter().flat_map(|group| group.settings);
    if settings.any(|setting| setting.name == key || setting.aliases.contains(&key)) {
        return Verdict::NoEffect(format!("{key} has no effect with this connector.class"));
    }
    if NO_EFFECT.iter().any(|name| covers(name, key)) {
        return Verdict::NoEffect(format!("{key} has no effect"));
    }
    if let Some(name) = nearest_protective(key) {
        return Verdict::Error(format!(
            "{} is not a setting, and ignoring it could leak data; spell it {name}, or remove it",
            without_salt(key)
        ));
    }
    match nearest(key) {
        // Left alone, `Table.Include.List` would capture every table.
        Some(name) if name.eq_ignore_ascii_case(&key.replace(['_', '-'], ".")) => {
            Verdict::Error(format!("{key} must be spelled {name}"))
        }
        Some(name) => Verdict::Unknown(format!("{key} is not a setting; did you mean {name}?")),
        None => Verdict::Unknown(format!("{key} is not a setting, and is ignored")),
    }
}

/// Debezium passes `database.*` and `driver.*` on to the JDBC driver, which has many more ways to
/// demand TLS. Ignoring one would leave the connection unverified, or in the clear.
fn judge_driver_tls(key: &str, value: &str) -> Option<Verdict> {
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
    const DEMANDS_NOTHING: &[&str] = &[
        "",
        "allow",
        "disable",
        "disabled",
        "false",
        "org.postgresql.ssl.LibPQFactory",
        "org.postgresql.ssl.NonValidatingFactory",
        "prefer",
        "preferred",
    ];
    let option = key.strip_prefix("database.").or(key.strip_prefix("driver."))?.to_lowercase();
    STARTS.iter().find(|start| option.starts_with(*start))?;
    if DEMANDS_NOTHING.iter().any(|weak| weak.eq_ignore_ascii_case(value)) {
        return Some(Verdict::NoEffect(format!("{key} has no effect")));
    }
    Some(Verdict::Error(format!(
        "{key} is not supported, and ignoring it could weaken TLS; remove it, and use \
         database.sslmode for PostgreSQL or database.ssl.mode for MySQL, with the settings for \
         their certificates"
    )))
}

pub(super) fn covers(name: &str, key: &str) -> bool {
    SIDES.iter().map(|side| name.replace("{side}", side)).any(|name| match name.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix),
        None => key == name,
    })
}

/// The edits between two names, if there are at most `edits_max`. Counting them takes the product
/// of the lengths, so those are compared first.
pub(super) fn distance(given: &str, known: &str, edits_max: usize) -> Option<usize> {
    let length = given.chars().take(known.len() + edits_max + 1).count();
    let is_near = length.abs_diff(known.len()) <= edits_max;
    is_near.then(|| strsim::damerau_levenshtein(given, known)).filter(|&edits| edits <= edits_max)
}

/// The setting that holds data back, and that an unknown key seems to be meant for.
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
        SCHEMA_EXCLUDE,
        SCHEMA_INCLUDE,
        DATABASE_EXCLUDE,
        DATABASE_INCLUDE,
        MESSAGE_EXCLUDE,
        MESSAGE_INCLUDE,
        SNAPSHOT_INCLUDE,
        SELECT_OVERRIDES,
        TRANSFORMS,
    ];
    let whole = whole.into_iter().flat_map(|setting| {
        let names = [setting.name].into_iter().chain(setting.aliases.iter().copied());
        let names = names.flat_map(|name| [name, name.trim_end_matches(".list")]);
        names.map(|name| (distance(&key, name, EDITS_MAX.min(name.len() / 4)), setting.name))
    });
    let near = whole.chain(families).filter_map(|(edits, name)| Some((edits?, name)));
    near.min().map(|(_, name)| name)
}

fn nearest(key: &str) -> Option<String> {
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let declared = GROUPS.iter().flat_map(|group| group.settings).map(|setting| setting.name);
    declared
        .chain(REFUSED.iter().map(|(name, _)| *name))
        .filter(|name| !name.ends_with('*'))
        .flat_map(|name| SIDES.map(|side| name.replace("{side}", side)))
        .filter_map(|name| Some((distance(&key, &name, name.len() / 3)?, name)))
        .min()
        .map(|(_, name)| name)
}
