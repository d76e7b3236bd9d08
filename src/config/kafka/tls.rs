//! Checks Java's `ssl.*` settings. One that cannot be honoured is an error, never a weaker
//! connection.

use crate::config::schema::Reader;
use crate::config::syntax::Settings;
use crate::config::syntax::spelling::suggestion;
use crate::net::{Keystores, TlsSettings};

const HOST_CHECK: &str = TlsSettings::HOST_CHECK;

/// Accepted with these values, which ask for what we do anyway.
const FIXED: &[(&str, &[&str])] = &[
    ("ssl.keymanager.algorithm", &["SunX509", "PKIX"]),
    ("ssl.protocol", &["TLS", "TLSv1.2", "TLSv1.3"]),
    ("ssl.trustmanager.algorithm", &["PKIX", "SunX509"]),
];

/// Takes the `entries` that start with `ssl.`. Messages put `prefix` before their names.
pub(crate) fn read_tls_settings(
    entries: &Settings,
    prefix: &str,
    reader: &mut Reader,
) -> TlsSettings {
    let mut checked = Settings::new();
    for (name, value) in entries.iter().filter(|(name, _)| name.starts_with("ssl.")) {
        match check(name, value.trim(), prefix) {
            Ok(()) => drop(checked.insert(name.clone(), value.clone())),
            Err(problem) => reader.errors.push(format!("{prefix}{name} {problem}")),
        }
    }
    let settings = TlsSettings::new(prefix, checked);
    if !settings.checks_host() {
        reader.warnings.push(format!(
            "{prefix}{HOST_CHECK} is empty, so the servers' host names are not checked against \
             their certificates"
        ));
    }
    settings
}

fn check(name: &str, value: &str, prefix: &str) -> Result<(), String> {
    let is_among = |choices: &[&str]| choices.iter().any(|it| it.eq_ignore_ascii_case(value));
    match (name, FIXED.iter().find(|(fixed, _)| *fixed == name)) {
        _ if value.is_empty() || Keystores::SETTINGS.contains(&name) => Ok(()),
        (_, Some((_, choices))) if is_among(choices) => Ok(()),
        (_, Some((_, choices))) => Err(format!("must be one of {}", choices.join(", "))),
        (HOST_CHECK, _) if is_among(&["https"]) => Ok(()),
        (HOST_CHECK, _) => Err("must be https, or empty".to_owned()),
        ("ssl.enabled.protocols", _) if value.contains("TLSv1.2") => Ok(()),
        ("ssl.enabled.protocols", _) => {
            Err("must include TLSv1.2: rowferry offers 1.2 and 1.3, and the server chooses".into())
        }
        _ => {
            let known = Keystores::SETTINGS.iter().copied().chain([HOST_CHECK]);
            let hint = suggestion(name, prefix, known);
            Err(format!("is a security setting that rowferry cannot honour{hint}"))
        }
    }
}
