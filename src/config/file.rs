//! Reads a configuration file, in whichever form and encoding it was saved.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{ConfigError, json, properties};

pub(super) const FILE_BYTES_MAX: usize = 16 << 20;
/// More than Kafka Connect could store for a connector.
const SETTINGS_MAX: usize = 20_000;

/// Keys and values in the order of the file, duplicates included.
pub(super) type Pairs = Vec<(String, String)>;

/// Reads a Java `.properties` file.
pub(crate) fn read_properties(
    path: impl AsRef<Path>,
) -> Result<BTreeMap<String, String>, ConfigError> {
    let pairs = read(path.as_ref(), parse_properties)?;
    let (entries, errors) = merge(pairs);
    if errors.is_empty() { Ok(entries) } else { Err(ConfigError::new(errors, Vec::new())) }
}

/// Reads connector JSON or `.properties`.
pub(super) fn read_connector(path: &Path) -> Result<Pairs, ConfigError> {
    let named_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
    read(path, |bytes| parse_connector(bytes, named_json))
}

pub(super) fn parse_properties(bytes: &[u8]) -> Result<Pairs, String> {
    properties::parse(&decode(bytes, false)?)
}

pub(super) fn parse_connector(bytes: &[u8], named_json: bool) -> Result<Pairs, String> {
    let lenient = decode(bytes, false)?;
    if named_json || lenient.trim_start().starts_with(['{', '[']) {
        json::parse(&decode(bytes, true)?)
    } else {
        properties::parse(&lenient)
    }
}

/// It may be a pipe, so its size is known only by reading it.
pub(super) fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > FILE_BYTES_MAX {
        Err(io::Error::other("it is over 16 MiB"))
    } else {
        Ok(bytes)
    }
}

/// Drops comment keys and repetitions. A key that is given two values is an error.
pub(super) fn merge(pairs: Pairs) -> (BTreeMap<String, String>, Vec<String>) {
    let mut entries = BTreeMap::<String, String>::new();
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

/// JSON has no comments, so people write them as keys.
pub(super) fn is_comment(key: &str) -> bool {
    key.starts_with(['_', '#', '$', '/']) || key.to_ascii_lowercase().starts_with("comment")
}

fn read(
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<Pairs, String>,
) -> Result<Pairs, ConfigError> {
    read_bounded(path)
        .map_err(|error| format!("cannot be read: {error}"))
        .and_then(|bytes| parse(&bytes))
        .map_err(|fault| ConfigError::new(vec![format!("{}: {fault}", path.display())], Vec::new()))
}

/// Unless `unicode_only`, bytes that are not UTF-8 are Latin-1, as Java reads `.properties`.
fn decode(bytes: &[u8], unicode_only: bool) -> Result<String, String> {
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => decode_utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => decode_utf16(bytes, u16::from_be_bytes)?,
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(error) if unicode_only => {
                let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                return Err(format!("line {line} is not UTF-8; save the file as UTF-8"));
            }
            Err(_) => bytes.iter().copied().map(char::from).collect(),
        },
    };
    Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok()
        .filter(|text| odd.is_empty() && !text.contains('\0'))
        .ok_or_else(|| "is neither UTF-8 nor UTF-16; save it as UTF-8".to_owned())
}
