//! Reads a configuration file: JSON, YAML or `.properties`, in UTF-8 or with a byte order mark.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::declaration::{Declaration, Pairs};
use super::json::{self, is_comment};
use super::{properties, strimzi};
use crate::config::ConfigError;

pub(crate) const FILE_BYTES_MAX: usize = 16 << 20;
/// More than Kafka Connect could store for a connector.
const SETTINGS_MAX: usize = 20_000;

/// Settings as they were given, with their references unresolved.
pub(crate) type Settings = BTreeMap<String, String>;

/// Reads a Java `.properties` file.
pub(crate) fn read_properties(path: impl AsRef<Path>) -> Result<Settings, ConfigError> {
    to_settings(read(path.as_ref(), parse_properties)?)
}

/// Resolves no reference.
pub(crate) fn to_settings(pairs: Pairs) -> Result<Settings, ConfigError> {
    let (settings, errors) = merge(pairs);
    ConfigError::check(errors).map(|()| settings)
}

/// Reads connector JSON, `.properties`, or one or more `KafkaConnector` resources.
pub(crate) fn read_declarations(path: &Path) -> Result<Vec<Declaration>, ConfigError> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    read(path, |bytes| parse_connectors(bytes, &extension))
}

/// Reads a file that has one connector.
pub(crate) fn read_declaration(path: &Path) -> Result<Declaration, ConfigError> {
    let only = <[_; 1]>::try_from(read_declarations(path)?);
    only.map(|[only]| only).map_err(|all| {
        let fault = format!("has {} connectors; give this command a file with one", all.len());
        fault_in(path, &fault)
    })
}

pub(crate) fn parse_properties(bytes: &[u8]) -> Result<Pairs, String> {
    properties::parse(&decode(bytes)?)
}

/// A pipe has no `extension`, so the text can tell the syntax too.
pub(crate) fn parse_connectors(bytes: &[u8], extension: &str) -> Result<Vec<Declaration>, String> {
    let text = decode(bytes)?;
    let pairs = if extension == "json" || text.trim_start().starts_with(['{', '[']) {
        match json::parse(&text)? {
            root if strimzi::is_resource(&root) => return strimzi::connectors(&[root]),
            root => json::settings(&root)?,
        }
    } else if matches!(extension, "yaml" | "yml") || strimzi::is_yaml_resource(&text) {
        return strimzi::connectors(&strimzi::parse_yaml(&text)?);
    } else {
        properties::parse(&text)?
    };
    Ok(vec![Declaration { pairs, state: None }])
}

/// It may be a pipe, so its size is known only by reading it.
pub(crate) fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > FILE_BYTES_MAX {
        return Err(io::Error::other("it is over 16 MiB"));
    }
    Ok(bytes)
}

/// Drops comment keys and repetitions. A key that is given two values is an error.
pub(crate) fn merge(pairs: Pairs) -> (Settings, Vec<String>) {
    let mut entries = Settings::new();
    let mut errors = Vec::new();
    for (key, value) in pairs {
        let key = key.trim();
        match entries.get(key) {
            _ if is_comment(key) => {}
            None => drop(entries.insert(key.to_owned(), value)),
            Some(first) if first.trim() == value.trim() => {}
            Some(_) => {
                errors.push(format!("{key} is given twice, with different values; keep one"))
            }
        }
        if entries.len() > SETTINGS_MAX {
            errors.push(format!("there are over {SETTINGS_MAX} settings; remove some"));
            return (BTreeMap::new(), errors);
        }
    }
    (entries, errors)
}

fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, String>) -> Result<T, ConfigError> {
    read_bounded(path)
        .map_err(|error| format!("cannot be read: {error}"))
        .and_then(|bytes| parse(&bytes))
        .map_err(|fault| fault_in(path, &fault))
}

fn fault_in(path: &Path, fault: &str) -> ConfigError {
    ConfigError::new(vec![format!("{}: {fault}", path.display())], Vec::new())
}

/// The text is UTF-8, unless a byte order mark says that it is UTF-16. Line ends become `\n`.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // No text file has a NUL, and UTF-16 without its mark is full of them.
    let Some(bad) = text.find(|it| it == '\0' || (is_malformed && it == '\u{FFFD}')) else {
        return Ok(text);
    };
    let (line, encoding) = (text[..bad].split('\n').count(), encoding.name());
    Err(format!(
        "line {line} is not {encoding} text; save the file as UTF-8, or as UTF-16 with a byte order mark"
    ))
}

/// How another process can name this file, from any folder. It cannot name a pipe.
pub(crate) fn lasting_path(path: &Path) -> Option<String> {
    let path = std::path::absolute(path).ok().filter(|path| path.is_file())?;
    let is_own = ["/dev/fd", "/dev/stdin", "/proc"].iter().any(|own| path.starts_with(own));
    path.to_str().filter(|_| !is_own).map(str::to_owned)
}
