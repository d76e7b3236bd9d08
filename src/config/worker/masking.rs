//! Masks the secrets in the settings that the REST API shows, and restores them when masked
//! settings are sent back.
//!
//! A secret is known by its key's name or its value's form, so that one under a key that we do
//! not declare is hidden too.

use std::collections::BTreeSet;

use crate::config::ConfigError;
use crate::config::connector::declared;
use crate::config::schema::{Kind, covers};
use crate::config::syntax::Settings;
use crate::config::syntax::providers::is_reference;
use crate::model::Invocation;

const MASK: &str = "********";

#[rustfmt::skip]
const SECRET_WORDS: &[&str] = &[
    "access.key", "api.key", "apikey", "auth", "credential", "jaas", "keystore.key", "pass",
    "private", "pwd", "salt", "secret", "sslkey", "token", "user.info",
];
/// Keys that end so say where a secret is, or of what kind.
const PLAIN_ENDINGS: &[&str] = &[".class", ".location", ".source", ".type", ".url"];
const CONNECTION_WORDS: &[&str] =
    &["endpoint", "host", "mechanism", "port", "protocol", "realm", "servers", "ssl", "uri", "url"];

/// The settings with the secrets in their keys and values masked.
pub(crate) fn mask(settings: &Settings) -> Settings {
    masked_entries(settings).map(|entry| (entry.shown_key, entry.shown_value)).collect()
}

/// Adds client settings to a remedy's command, without their secrets.
pub(crate) fn add_client_flags(invocation: &mut Invocation, settings: &Settings) {
    let shown = mask(settings);
    invocation.hides_secrets |= shown != *settings;
    for (name, value) in shown {
        invocation.options.extend(match name.as_str() {
            "bootstrap.servers" => ["--bootstrap-servers".to_owned(), value],
            _ => ["-X".to_owned(), format!("{name}={value}")],
        });
    }
}

/// Replaces the salts that `text` quotes as a part of these settings' keys.
pub(crate) fn mask_keys_in(text: &str, settings: &Settings) -> String {
    let mut entries: Vec<_> = masked_entries(settings).filter(|e| e.key != e.shown_key).collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.key.len()));
    entries.iter().fold(text.to_owned(), |text, entry| text.replace(entry.key, &entry.shown_key))
}

/// Puts each of `stored`'s secrets in the place of its mask. It fails if the secret would then go to
/// another server, as the caller could read it there.
pub(crate) fn unmask(mut given: Settings, stored: &Settings) -> Result<Settings, ConfigError> {
    let mut kept = BTreeSet::new();
    for Masked { key, value, shown_key, shown_value } in masked_entries(stored) {
        let Some(mut new) = given.remove(&shown_key) else { continue };
        if new == shown_value && new != value {
            new = value.to_owned();
            kept.insert(key);
        }
        given.insert(key.to_owned(), new);
    }
    let mut errors = Vec::new();
    for (key, value) in &given {
        let is_mask = value.contains(MASK) && (is_secret_key(key) || value.contains("://"));
        if key.contains(MASK) || (is_mask && stored.get(key) != Some(value)) {
            errors.push(format!("{key} is masked, and stands for no stored secret; give it whole"));
        }
    }
    for key in kept {
        let family = |key: &str| key.trim().split('.').next().unwrap_or_default().to_owned();
        let moved = given.keys().chain(stored.keys()).find(|other| {
            family(other) == family(key)
                && affects_connection(other)
                && given.get(*other) != stored.get(*other)
        });
        errors.extend(moved.map(|moved| format!("{key} must be given again, as {moved} changes")));
    }
    ConfigError::check(errors).map(|()| given)
}

/// Whether the setting has a say in where credentials go, or in who can read them on the way.
pub(super) fn affects_connection(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let is_about_connection =
        |part: &str| CONNECTION_WORDS.iter().any(|word| part.starts_with(word));
    key.split('.').any(is_about_connection) && !key.ends_with("password")
}

struct Masked<'a> {
    key: &'a str,
    value: &'a str,
    shown_key: String,
    shown_value: String,
}

fn masked_entries(settings: &Settings) -> impl Iterator<Item = Masked<'_>> {
    let mut salts = 0;
    settings.iter().map(move |(key, value)| {
        let salt = key.to_ascii_lowercase().find(".salt.").map(|start| start + ".salt.".len());
        let (shown_key, shown_value) = match salt {
            // Numbered, as two keys can differ in their salts alone.
            Some(start) => {
                salts += 1;
                (format!("{}{MASK}{salts}", &key[..start]), value.clone())
            }
            None => (key.clone(), mask_value(key, value)),
        };
        Masked { key, value, shown_key, shown_value }
    })
}

fn mask_value(key: &str, value: &str) -> String {
    if value.is_empty() || is_reference(value) {
        return value.to_owned();
    }
    let lower = value.to_ascii_lowercase();
    let assigns_secret = |before: &str| {
        let name = before.trim_end().rsplit(|character| !is_in_name(character)).next();
        name.is_some_and(|name| SECRET_WORDS.iter().any(|word| name.contains(word)))
    };
    let is_free_text = declared_kind(key).is_none() || value.contains("://");
    if is_secret_key(key)
        || lower.contains("private key")
        || (is_free_text && lower.rsplit('=').skip(1).any(assigns_secret))
    {
        return MASK.to_owned();
    }
    // A password may hold any character, so all up to the last `@` is hidden.
    match value.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)))
    {
        Some((_, (user_info, _))) if user_info.contains("://") => MASK.to_owned(),
        Some((scheme, (_, place))) => format!("{scheme}://{MASK}@{place}"),
        None => value.to_owned(),
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.')
}

fn is_secret_key(key: &str) -> bool {
    if let Some(kind) = declared_kind(key) {
        return matches!(kind, Kind::Secret);
    }
    let key = key.trim().to_ascii_lowercase().replace(['_', '-'], ".");
    // A transform's alias is the user's own word.
    let is_aliased = key.starts_with("transforms.") || key.starts_with("predicates.");
    let own = if is_aliased { key.splitn(3, '.').last().unwrap_or_default() } else { &key };
    SECRET_WORDS.iter().any(|word| own.contains(word))
        && !PLAIN_ENDINGS.iter().any(|ending| key.ends_with(ending))
        && !key.starts_with("snapshot.select.statement.overrides.")
}

fn declared_kind(key: &str) -> Option<&'static Kind> {
    let setting = declared::ALL.iter().find(|it| {
        // The members of other families are judged by their own names.
        let counts = |name: &&&str| !name.ends_with('*') || matches!(it.kind, Kind::Secret);
        [it.name].iter().chain(it.aliases).filter(counts).any(|name| covers(name, key.trim()))
    })?;
    Some(&setting.kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(pairs: &[(&str, &str)]) -> Settings {
        pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn secrets() -> Settings {
        settings(&[
            ("database.hostname", "db"),
            ("database.password", "hidden"),
            ("Database_Password ", "hidden"),
            ("database.url", "jdbc:mysql://db/shop?user=a&password2=hidden"),
            ("key.converter.schema.registry.url", "https://a:hid@d/en,hidden@registry/path"),
            ("value.converter.schema.registry.url", "http://a:hidden@one,http://a:hidden@two"),
            ("value.converter.schema.registry.basic.auth.user.info", "a:hidden"),
            ("value.converter.bearer.auth.token", "hidden"),
            ("value.converter.bearer.auth.client.secret", "hidden"),
            ("value.converter.request.header.X-Tenant", "hidden"),
            ("value.converter.apicurio.auth.client.secret", "hidden"),
            ("value.converter.apicurio.registry.request.ssl.keystore.password", "hidden"),
            ("producer.override.sasl.jaas.config", "M required password=\"hidden${env:A}\";"),
            ("producer.override.ssl.keystore.key", "hidden"),
            ("schema.history.internal.consumer.sasl.jaas.config", "hidden"),
            ("column.mask.hash.SHA-256.with.salt.hidden", "public.t.a"),
            ("column.mask.hash.SHA-256.with.salt.hidden.too", "public.t.b"),
            ("unknown", "-----BEGIN PRIVATE KEY-----hidden"),
        ])
    }

    #[test]
    fn no_secret_shows_and_each_comes_back() {
        let shown = mask(&secrets());
        assert!(!format!("{shown:?}").contains("hid"), "{shown:?}");
        assert_eq!(shown["key.converter.schema.registry.url"], "https://********@registry/path");
        assert_eq!(unmask(shown, &secrets()).unwrap(), secrets());
        let message = "column.mask.hash.SHA-256.with.salt.hidden.too is wrong";
        let masked = "column.mask.hash.SHA-256.with.salt.********2 is wrong";
        assert_eq!(mask_keys_in(message, &secrets()), masked);
    }

    #[test]
    fn what_is_no_secret_shows() {
        let plain = settings(&[
            ("database.password", "${file:/run/secrets:password}"),
            ("key.converter.basic.auth.credentials.source", "USER_INFO"),
            ("message.key.columns", "public.tokens:secret"),
            ("snapshot.select.statement.overrides.public.tokens", "SELECT * FROM tokens"),
            ("table.include.list", "public.passwords"),
            ("transforms.authors.fields", "name"),
            ("transforms.authors.replacement", MASK),
        ]);
        assert_eq!(mask(&plain), plain);
        assert_eq!(unmask(plain.clone(), &Settings::new()).unwrap(), plain);
    }

    #[test]
    fn a_mask_is_refused_where_its_secret_would_go_elsewhere_or_does_not_exist() {
        for (key, value, refusal) in [
            ("database.hostname", "other", "database.password must be given again"),
            ("database.port", "5433", "database.password must be given again"),
            ("database.sslmode", "disable", "database.password must be given again"),
            ("value.converter.schema.registry.url", "http://other", "token must be given again"),
            ("value.converter.proxy.host", "other", "secret must be given again"),
            (
                "value.converter.apicurio.auth.service.token.endpoint",
                "http://other",
                "secret must be given again",
            ),
            ("producer.override.bootstrap.servers", "other:1", "config must be given again"),
            ("key.converter.schema.registry.url", "https://********@other/path", "is masked"),
            ("database.sslpassword", MASK, "is masked"),
            ("column.mask.hash.MD5.with.salt.********1", "public.t.a", "is masked"),
        ] {
            let mut given = mask(&secrets());
            given.insert(key.to_owned(), value.to_owned());
            let error = unmask(given, &secrets()).unwrap_err().to_string();
            assert!(error.contains(refusal) && !error.contains("hid"), "{key}: {error}");
        }
    }
}
