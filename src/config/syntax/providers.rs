//! Connect's config providers: `${env:NAME}`, `${file:PATH:KEY}`, `${directory:PATH:FILE}`, and
//! those of `secret_stores`.
//!
//! A value that is given by reference counts as a secret, whichever setting it is for: errors and
//! the log show the reference in its place.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, io};

use super::file::{FILE_BYTES_MAX, read_bounded, read_properties};
use super::rewrite::ExactPattern;
use super::secret_stores::{Document, SecretStore};
use crate::net::KubernetesResource;
use crate::runtime::lock;

/// Each value that this process has resolved, longest first. It is global because the log is.
static RESOLVED: Mutex<Vec<Resolved>> = Mutex::new(Vec::new());

struct Resolved {
    value: String,
    reference: String,
    is_restricted: bool,
}

/// What a reference may name, by the alias that it starts with.
pub(crate) struct Providers {
    by_alias: BTreeMap<String, Provider>,
    /// Whether these are a worker's providers for its connectors, which may read only what it lists.
    is_restricted: bool,
}

pub(crate) enum Provider {
    Environment(Allowed<ExactPattern>),
    File(Allowed<PathBuf>),
    Directory(Allowed<PathBuf>),
    Store(SecretStore, Allowed<ExactPattern>),
}

/// By alias and name. Each is asked for once, so that a user and a password are of one version.
type Fetched = BTreeMap<(String, String), Result<Document, String>>;

/// The variables, files or secrets that a provider may read.
pub(crate) enum Allowed<T> {
    Everything,
    Only(Vec<T>),
}

/// The settings that held references.
#[derive(Default)]
pub(crate) struct References {
    keys: Vec<String>,
    is_restricted: bool,
}

impl References {
    /// Replaces every reference in `entries`. An entry whose reference fails stays as it is.
    pub fn resolve(
        entries: &mut BTreeMap<String, String>,
        providers: &Providers,
        errors: &mut Vec<String>,
    ) -> Self {
        let (mut keys, mut fetched) = (Vec::new(), Fetched::new());
        for (key, value) in entries {
            match substitute(value, providers, &mut fetched) {
                Ok(None) => {}
                Ok(Some(resolved)) => {
                    *value = resolved;
                    keys.push(key.clone());
                }
                Err(fault) => errors.push(format!("{key} {fault}")),
            }
        }
        Self { keys, is_restricted: providers.is_restricted }
    }

    /// Messages use a setting's main `name`, even if its reference was given under `alias`.
    pub fn add_main_name(&mut self, alias: &str, name: String) {
        if self.keys.iter().any(|key| key == alias) {
            self.keys.push(name);
        }
    }

    /// Hides resolved values. A message starts with its setting's name, and may quote all of
    /// the value or a part of it.
    pub fn conceal_in(&self, message: &mut String) {
        let key = message.split(' ').next().unwrap_or_default();
        if self.keys.iter().any(|other| other == key)
            && let Some(start) = message.find(['"', '`'])
        {
            // What follows a pattern, in backticks, explains it by showing it again.
            let end = message.rfind('"').filter(|_| message[start..].starts_with('"'));
            message.replace_range(start..end.map_or(message.len(), |end| end + 1), "its value");
        }
        *message = conceal_some(message, self.is_restricted).into_owned();
    }
}

/// Puts the reference in the place of each resolved value that stands in `text` as a whole word.
pub(crate) fn conceal(text: &str) -> Cow<'_, str> {
    conceal_some(text, false)
}

/// For text that may repeat what a caller of the API wrote. Concealing the worker file's own
/// values there would tell the caller which of many guesses is a password.
pub(crate) fn conceal_from_caller(text: &str) -> String {
    conceal_some(text, true).into_owned()
}

fn conceal_some(text: &str, only_restricted: bool) -> Cow<'_, str> {
    let all = lock(&RESOLVED);
    let is_there =
        |it: &&Resolved| (it.is_restricted || !only_restricted) && text.contains(&it.value);
    let resolved: Vec<_> = all.iter().filter(is_there).collect();
    if resolved.is_empty() {
        return text.into();
    }
    let (mut concealed, mut rest, mut is_in_word) = (String::new(), text, false);
    while let Some(next) = rest.chars().next() {
        let found = resolved.iter().filter(|_| !is_in_word).find_map(|it| {
            let after = rest.strip_prefix(&it.value)?;
            (!after.starts_with(char::is_alphanumeric)).then_some((it.reference.as_str(), after))
        });
        let (part, after) = found.unwrap_or_else(|| rest.split_at(next.len_utf8()));
        concealed.push_str(part);
        (rest, is_in_word) = (after, found.is_none() && next.is_alphanumeric());
    }
    concealed.into()
}

/// Keeps a text that is no secret as it is, even if a part of it has also been resolved.
pub(crate) fn keep_visible(text: &str) {
    add(&mut lock(&RESOLVED), text, text, true);
}

fn add(resolved: &mut Vec<Resolved>, value: &str, reference: &str, is_restricted: bool) {
    if !resolved.iter().any(|it| it.value == value && it.is_restricted == is_restricted) {
        resolved.push(Resolved { value: value.into(), reference: reference.into(), is_restricted });
        resolved.sort_by_key(|known| Reverse(known.value.len()));
    }
}

fn remember(value: &str, reference: &str, is_restricted: bool) {
    let mut resolved = lock(&RESOLVED);
    // It must not break a log line that is JSON.
    let reference = reference.replace(|c: char| matches!(c, '"' | '\\') || c.is_control(), "?");
    // These are in every log for other reasons, and hiding them there would give them away.
    let is_everywhere = |word: &str| {
        !word.contains(char::is_alphabetic) && word.parse::<std::net::IpAddr>().is_err()
            || ["true", "false", env!("CARGO_PKG_NAME")].contains(&word)
    };
    for word in value.split(',').chain([value]).map(str::trim).filter(|word| !is_everywhere(word)) {
        add(&mut resolved, word, &reference, is_restricted);
    }
}

/// `None` if there is no reference. What a reference gives is not searched for further ones.
fn substitute(
    text: &str,
    providers: &Providers,
    fetched: &mut Fetched,
) -> Result<Option<String>, String> {
    let (mut resolved, mut rest) = (String::new(), text);
    while let Some((before, reference, after)) = next_reference(rest) {
        let value = providers.look_up(reference, fetched)?;
        remember(&value, &format!("${{{reference}}}"), providers.is_restricted);
        resolved.extend([before, &value]);
        if resolved.len() > FILE_BYTES_MAX {
            return Err("has references that give over 16 MiB".into());
        }
        rest = after;
    }
    Ok((rest.len() < text.len()).then(|| resolved + rest))
}

/// Without a colon, as in `${topic}`, it is a transform's own placeholder.
fn next_reference(text: &str) -> Option<(&str, &str, &str)> {
    let mut searched = 0;
    text.match_indices('}').find_map(|(end, _)| {
        let from = std::mem::replace(&mut searched, end);
        let start = from + text[from..end].rfind("${")?;
        let reference = &text[start + "${".len()..end];
        reference.contains(':').then(|| (&text[..start], reference, &text[end + 1..]))
    })
}

/// Whether `text` is one reference, and nothing else.
pub(crate) fn is_reference(text: &str) -> bool {
    matches!(next_reference(text), Some(("", _, "")))
}

impl Providers {
    /// Under the aliases that are usual in Connect.
    pub fn unrestricted() -> Self {
        let store = |store| Provider::Store(store, Allowed::Everything);
        let providers = [
            ("env", Provider::Environment(Allowed::Everything)),
            ("file", Provider::File(Allowed::Everything)),
            ("directory", Provider::Directory(Allowed::Everything)),
            ("secrets", store(SecretStore::Kubernetes(KubernetesResource::Secret))),
            ("configmaps", store(SecretStore::Kubernetes(KubernetesResource::ConfigMap))),
            ("secretsmanager", store(SecretStore::Aws(Box::default(), None))),
            ("secretManager", store(SecretStore::Aws(Box::default(), None))),
        ];
        let by_alias = providers.map(|(alias, provider)| (alias.to_owned(), provider)).into();
        Self { by_alias, is_restricted: false }
    }

    pub fn only(by_alias: BTreeMap<String, Provider>) -> Self {
        Self { by_alias, is_restricted: true }
    }

    /// For the file that declares these: its own references may name them, and read anything.
    pub fn widened(self) -> Self {
        let widen = |provider| match provider {
            Provider::Environment(_) => Provider::Environment(Allowed::Everything),
            Provider::File(_) => Provider::File(Allowed::Everything),
            Provider::Directory(_) => Provider::Directory(Allowed::Everything),
            Provider::Store(store, _) => Provider::Store(store, Allowed::Everything),
        };
        let mut all = Self::unrestricted();
        all.by_alias.extend(self.by_alias.into_iter().map(|(alias, it)| (alias, widen(it))));
        all
    }

    fn look_up(&self, reference: &str, fetched: &mut Fetched) -> Result<String, String> {
        let (alias, place) = reference.split_once(':').unwrap_or_default();
        match (self.by_alias.get(alias), place.split_once(':')) {
            (Some(Provider::Environment(allowed)), None) => {
                env::var(allowed.name("the environment variable ", place)?).map_err(|_| {
                    format!(
                        "refers to the environment variable {place}, which is not set or not UTF-8"
                    )
                })
            }
            (Some(Provider::File(allowed)), Some((path, key))) => {
                let mut settings = read_properties(allowed.file(Path::new(path))?)
                    .map_err(|it| format!("refers to a bad file: {}", it.errors().join(", ")))?;
                let missing = || format!("refers to the key {key}, which {path} does not have");
                settings.remove(key).ok_or_else(missing)
            }
            (Some(Provider::Directory(allowed)), Some((path, name))) => {
                let path = Path::new(path).join(name);
                let bytes = read_bounded(&allowed.file(&path)?);
                bytes.and_then(|bytes| io::read_to_string(&bytes[..])).map_err(|error| {
                    format!("refers to {}, which cannot be read: {error}", path.display())
                })
            }
            (Some(Provider::Store(store, allowed)), _) => {
                let (name, key) = store.locate(place);
                allowed.name("", &name)?;
                let entry = fetched.entry((alias.to_owned(), name.clone()));
                let document = entry.or_insert_with(|| store.fetch(&name)).as_ref();
                let document = document
                    .map_err(|fault| format!("refers to {name}, which cannot be read: {fault}"))?;
                document.value(key).ok_or_else(|| match key {
                    Some(key) => format!("refers to the key {key}, for which {name} has no text"),
                    None => format!("refers to {name} without a key; add :KEY"),
                })
            }
            // It is not quoted, as it may be part of a password that merely looks like a reference.
            _ if self.is_restricted => {
                Err("has a reference that none of the worker's config.providers \
                                          takes; declare one in the worker file, or give the value"
                    .into())
            }
            _ => Err("has a reference that is none of ${env:NAME}, ${file:PATH:KEY}, \
                      ${directory:PATH:FILE}, ${secrets:NAME:KEY}, ${configmaps:NAME:KEY} and \
                      ${secretsmanager:NAME:KEY}; use one of those, or give the value"
                .into()),
        }
    }
}

impl Allowed<ExactPattern> {
    fn name<'a>(&self, kind: &str, name: &'a str) -> Result<&'a str, String> {
        let allows = |pattern: &ExactPattern| pattern.matches(name).unwrap_or(false);
        match self {
            Self::Only(patterns) if !patterns.iter().any(allows) => Err(format!(
                "refers to {kind}{name}, which the worker's allowlist.pattern does not allow"
            )),
            _ => Ok(name),
        }
    }
}

impl Allowed<PathBuf> {
    /// Follows links and `..` first. A refusal does not tell whether the file exists.
    pub fn find(&self, path: &Path) -> Option<PathBuf> {
        let Self::Only(roots) = self else { return Some(path.to_owned()) };
        let is_allowed = |real: &PathBuf| {
            real.is_file() && roots.iter().flat_map(fs::canonicalize).any(|it| real.starts_with(it))
        };
        fs::canonicalize(path).ok().filter(is_allowed)
    }

    fn file(&self, path: &Path) -> Result<PathBuf, String> {
        self.find(path).ok_or_else(|| {
            format!("refers to {}, which is no file in the worker's allowed.paths", path.display())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ConnectorConfig;

    /// A folder whose file `secrets` has these lines, and the start of a reference to one of them.
    fn secrets(lines: &str) -> (tempfile::TempDir, String) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("secrets"), lines).unwrap();
        let start = format!("${{file:{}/secrets", folder.path().display());
        (folder, start)
    }

    #[test]
    fn references_are_replaced_once_and_placeholders_are_left() {
        let substitute =
            |text: &str| substitute(text, &Providers::unrestricted(), &mut Fetched::new());
        let (folder, file) = secrets("a=first7f\nb=${env:PATH}");
        let text = format!("${{topic}}-{file}:a}}-{file}:b}}-${{env:CARGO_PKG_NAME}}$");
        assert_eq!(substitute(&text).unwrap().unwrap(), "${topic}-first7f-${env:PATH}-rowferry$");
        let whole = format!("${{directory:{}:secrets}}", folder.path().display());
        assert!(substitute(&whole).unwrap().unwrap().starts_with("a=first7f\n"));
        assert_eq!(substitute("a.${routedByValue}:${"), Ok(None));
    }

    #[test]
    fn a_reference_that_fails_is_an_error_of_its_setting() {
        let (_folder, file) = secrets("a=1");
        for (reference, cause) in [
            ("${env:ROWFERRY_UNSET}".to_owned(), "ROWFERRY_UNSET, which is not set"),
            (format!("{file}:b}}"), "the key b, which"),
            (format!("{file}-gone:a}}"), "cannot be read"),
            ("${vault:a:b}".to_owned(), "none of"),
        ] {
            let error = ConnectorConfig::minimal_with(&[("database.password", &reference)]);
            let error = error.unwrap_err().to_string();
            assert!(error.contains("database.password ") && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn no_error_shows_a_resolved_value_or_a_part_of_one() {
        let (_folder, file) = secrets("a=x7f,(hidden7f\"\\\\p{Alpha}\nb=987654321");
        let (text, number) = (format!("{file}:a}}"), format!("{file}:b}}"));
        for key in ["database.port", "table.whitelist", "skipped.operations", "topic.prefix"] {
            let error = ConnectorConfig::minimal_with(&[
                (key, &text),
                ("state.max.retries", &number.repeat(3)),
            ]);
            let error = error.unwrap_err();
            assert!(error.errors().len() >= 2, "{error}");
            let shown = error.to_string();
            assert!(!shown.contains("hidden7f") && !shown.contains("987654321"), "{shown}");
        }
    }
}
