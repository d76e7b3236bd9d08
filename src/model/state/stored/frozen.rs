//! Holds every stored format to its fixtures: lines of a kind's name, a tab, and a value.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fancy_regex::Regex;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::Stored;
use crate::model::{
    AcceptedTable, Checkpoint, ColumnHistory, DeliveredKeys, HaltCode, LastError, State, Status,
};

/// Users have such values in their topics. A release renames `unreleased.txt`, and adds it here.
const RELEASED: &[(&str, &str)] =
    &[("0.1.0.txt", "76879ce19f0a128a"), ("143ede8.txt", "542f18ea6b0202c1")];
const UNRELEASED: &str = "unreleased.txt";

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn fixture_file(name: &str) -> String {
    fs::read_to_string(source_folder().join("model/state/stored").join(name)).unwrap()
}

fn fixtures(kind: &str) -> Vec<String> {
    let files = RELEASED.iter().map(|(name, _)| *name).chain([UNRELEASED]);
    let (all, prefix) = (files.map(fixture_file).collect::<String>(), format!("{kind}\t"));
    all.lines().filter_map(|line| line.strip_prefix(&prefix)).map(str::to_owned).collect()
}

/// Each fixture of `T` opens whole, is written again as a fixture, and halts under a newer version.
#[track_caller]
pub(crate) fn assert_frozen<T: Stored>() {
    let (kind, fixtures) = (T::NAME, fixtures(T::NAME));
    assert!(!fixtures.is_empty(), "no {kind} is among the fixtures");
    let mut unknown = String::new();
    for line in &fixtures {
        let written = String::from_utf8(T::decode(line.as_bytes()).unwrap().encode()).unwrap();
        let mut stored: Value = serde_json::from_str(line).unwrap();
        assert!(keeps(&written.parse().unwrap(), &stored), "{line}\nopens as\n{written}");
        if !fixtures.contains(&written) {
            unknown += &format!("{kind}\t{written}\n");
        }
        stored["version"] = (T::VERSION + 1).into();
        let newer = stored.to_string().into_bytes();
        assert!(T::is_newer(&newer) && !T::is_newer(line.as_bytes()));
        assert_eq!(T::decode(&newer).err().map(|halt| halt.code()), Some(HaltCode::StateFormat));
    }
    assert!(
        unknown.is_empty(),
        "the format has changed; if every release can bear that, add to {UNRELEASED}:\n{unknown}"
    );
}

/// Whether all that was `stored` is still in what has been `written` from it.
fn keeps(written: &Value, stored: &Value) -> bool {
    match (written, stored) {
        (_, Value::Object(fields)) => {
            fields.iter().all(|(name, field)| keeps(&written[name], field))
        }
        (Value::Array(written), Value::Array(stored)) => {
            written.len() == stored.len() && written.iter().zip(stored).all(|(w, s)| keeps(w, s))
        }
        _ => written == stored,
    }
}

/// The first two groups of each match.
fn matches<'a>(pattern: &str, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let regex = Regex::new(pattern).unwrap();
    let pairs = regex.captures_iter(text).map(|found| {
        let found = found.unwrap();
        [1, 2].map(|group| found.get(group).map_or("", |group| group.as_str())).into()
    });
    pairs.collect()
}

/// The crate's code without its comments. Serde cannot list a type's fields, but this can.
struct Sources(BTreeMap<PathBuf, String>);

impl Sources {
    fn read() -> Self {
        let (mut files, mut left) = (BTreeMap::new(), vec![source_folder()]);
        while let Some(path) = left.pop() {
            if let Ok(entries) = fs::read_dir(&path) {
                left.extend(entries.map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.split_inclusive('\n').filter(|it| !it.trim().starts_with("//"));
                let mut code: Vec<_> = code.collect();
                while let Some(at) = code.iter().position(|it| it.trim() == "#[serde(skip)]") {
                    code.drain(at..at + 2);
                }
                files.insert(path, code.concat());
            }
        }
        Self(files)
    }

    /// The types that derive `Deserialize`, by name: the file of each, and its declaration.
    fn types(&self) -> Vec<(&str, &Path, &str)> {
        let pattern = r"(?m)^(#\[derive\(.*Deserialize.*\n(?:#.*\n)*\S* ?(?:struct|enum) (\w+)(?:.*;|.*\n(?:.*\n)*?\}))$";
        let files = self.0.iter().filter(|(_, code)| code.contains("Deserialize"));
        let types = files.flat_map(|(file, code)| {
            matches(pattern, code).into_iter().map(|(text, name)| (name, file.as_path(), text))
        });
        types.collect()
    }
}

/// Every object and every string within some values.
#[derive(Default)]
struct Shown {
    objects: Vec<Map<String, Value>>,
    /// Keys and strings, in lower case and without underscores.
    words: BTreeSet<String>,
}

impl Shown {
    fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) => drop(self.words.insert(plain(text))),
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(fields) => {
                self.words.extend(fields.keys().map(|key| plain(key)));
                fields.values().for_each(|field| self.add(field));
                self.objects.push(fields.clone());
            }
            _ => {}
        }
    }

    /// The variants and fields of a declaration that no value shows.
    fn lacks<'a>(&self, declaration: &'a str) -> Vec<&'a str> {
        let (head, body) = declaration.split_once('{').unwrap_or_default();
        // It is stored as another type.
        if head.contains("from =") {
            return Vec::new();
        }
        let fields = matches(r#"(?:(flatten|rename = "\w+).*\n[^:]*?)?(\w+): "#, body);
        let fields = fields.into_iter().filter(|(attribute, _)| *attribute != "flatten");
        let fields = fields.map(|(renamed, name)| renamed.split_once('"').map_or(name, |it| it.1));
        let fields: Vec<_> = fields.collect();
        // A name alone could be another type's, so a struct's fields must stand beside its first.
        let first = fields.first().filter(|_| head.contains("struct "));
        let own = self.objects.iter().filter(|it| first.is_none_or(|&key| it.contains_key(key)));
        let is_shown = |name| own.clone().any(|it| it.get(name).is_some_and(|it| !it.is_null()));
        let variants = matches(r"(?m)^    ([A-Z]\w*)", body).into_iter().map(|(name, _)| name);
        let variants = variants.filter(|name| !self.words.contains(&plain(name)));
        fields.iter().copied().filter(|&name| !is_shown(name)).chain(variants).collect()
    }
}

fn plain(word: &str) -> String {
    word.replace('_', "").to_lowercase()
}

#[test]
fn every_kind_field_and_variant_has_a_fixture() {
    let sources = Sources::read();
    let (types, mut lacking, mut checked) = (sources.types(), Vec::new(), BTreeSet::new());
    let kinds = sources.0.iter().filter(|(_, code)| code.contains("impl Stored for "));
    let kinds = kinds.flat_map(|(file, code)| {
        let found = matches(r#"(?m)^impl Stored for (\w+) \{[^"]*"([^"]+)"#, code);
        found.into_iter().map(move |(name, kind)| (file.as_path(), name, kind))
    });
    for (file, name, kind) in kinds {
        let call = format!("assert_frozen::<{name}>()");
        assert!(sources.0.values().any(|code| code.contains(&call)), "no test calls {call}");
        let mut shown = Shown::default();
        fixtures(kind).iter().for_each(|line| shown.add(&line.parse().unwrap()));
        let (mut left, mut seen) = (vec![(file, name)], BTreeSet::new());
        while let Some((user, name)) = left.pop() {
            let named = types.iter().filter(|(other, ..)| *other == name);
            let nearest = named.max_by_key(|(_, file, _)| *file == user);
            let Some(&(_, file, text)) = nearest.filter(|it| seen.insert((it.1, name))) else {
                continue;
            };
            checked.insert(name);
            let lacks = shown.lacks(text).into_iter();
            lacking.extend(lacks.map(|member| format!("{kind}: {name}.{member}")));
            let used = matches(r"(?:[:,] |[(<])([A-Z]\w*)", text);
            let is_parameter = |name| text.contains(&format!("<{name} ="));
            left.extend(
                used.into_iter().filter(|it| !is_parameter(it.0)).map(|(used, _)| (file, used)),
            );
        }
    }
    assert!(lacking.is_empty(), "add values with these to {UNRELEASED}: {lacking:#?}");
    let deepest = ["KeyRange", "Landmark", "MysqlType", "BackfillPhase", "Request", "Ending"];
    assert!(deepest.iter().all(|name| checked.contains(name)), "the search is blind: {checked:?}");
}

#[test]
fn a_releases_fixtures_are_never_edited() {
    for (name, digest) in RELEASED {
        let found = Sha256::digest(fixture_file(name));
        let found: String = found.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(found, *digest, "{name} has been edited; new values go in {UNRELEASED}");
    }
}

#[test]
fn the_models_formats_are_frozen() {
    assert_frozen::<Checkpoint>();
    assert_frozen::<State>();
    assert_frozen::<AcceptedTable>();
    assert_frozen::<Status>();
    assert_frozen::<LastError>();
    assert_frozen::<ColumnHistory>();
    assert_frozen::<DeliveredKeys>();
}

#[test]
fn a_state_shows_nothing_of_its_keys() {
    let state = State::decode(fixtures(State::NAME)[0].as_bytes()).unwrap();
    assert_eq!(format!("{state:?}"), r#"State { phase: "paused", p0: 0/3E8 }"#);
}
