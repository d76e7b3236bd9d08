//! Round trips of every stored format through its fixtures.
//!
//! A fixture is a line of a kind's name, a tab, and a value. Each kind has a test that calls
//! [`assert_frozen`]. Give a new kind, field or variant a line in `unreleased.txt`.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Stored;
use crate::model::{
    AcceptedTable, Amendment, Audit, Checkpoint, ColumnHistory, DeliveredKeys, HaltCode, LastError,
    SchemaPage, State, Status,
};

/// What each release can write, and the start of that file's SHA-256. Users have such values in their
/// topics. A release renames `unreleased.txt`, and adds it here.
const RELEASED: &[(&str, &str)] = &[(include_str!("143ede8.txt"), "003ad021c2e250af")];
const UNRELEASED: &str = include_str!("unreleased.txt");

fn fixtures(kind: &str) -> Vec<&'static str> {
    let files = RELEASED.iter().map(|(file, _)| *file).chain([UNRELEASED]);
    files
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix(kind)?.strip_prefix('\t'))
        .collect()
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
        if !fixtures.contains(&written.as_str()) {
            unknown += &format!("{kind}\t{written}\n");
        }
        stored["version"] = (T::VERSION + 1).into();
        let newer = stored.to_string().into_bytes();
        assert!(T::is_newer(&newer) && !T::is_newer(line.as_bytes()));
        assert_eq!(T::decode(&newer).err().map(|halt| halt.code()), Some(HaltCode::StateFormat));
    }
    assert!(
        unknown.is_empty(),
        "the format has changed; if every release can bear that, add to unreleased.txt:\n{unknown}"
    );
}

/// The same for a part of a `Whole` that only a source can read.
#[track_caller]
pub(crate) fn assert_part_frozen<Whole: Stored, T: Serialize + DeserializeOwned>(field: &str) {
    let wholes = fixtures(Whole::NAME).into_iter();
    let parts = wholes.map(|line| line.parse::<Value>().unwrap()[field].take());
    let parts: Vec<_> = parts.filter(|part| !part.is_null()).collect();
    assert!(!parts.is_empty(), "no {} among the fixtures has a {field}", Whole::NAME);
    for part in parts {
        assert_eq!(serde_json::json!(T::deserialize(&part).unwrap()), part);
    }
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

#[test]
fn a_releases_fixtures_are_never_edited() {
    for (file, digest) in RELEASED {
        let found = Sha256::digest(file);
        let found: String = found.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(
            found, *digest,
            "a release's file has been edited; new values go in unreleased.txt"
        );
    }
}

#[test]
fn the_models_formats_are_frozen() {
    assert_frozen::<Checkpoint>();
    assert_frozen::<State>();
    assert_frozen::<AcceptedTable>();
    assert_frozen::<Status>();
    assert_frozen::<Amendment<State>>();
    assert_frozen::<Amendment<Status>>();
    assert_frozen::<Audit>();
    assert_frozen::<LastError>();
    assert_frozen::<ColumnHistory>();
    assert_frozen::<DeliveredKeys>();
    assert_frozen::<SchemaPage>();
}

#[test]
fn a_state_shows_nothing_of_its_keys() {
    let state = State::decode(fixtures(State::NAME)[0].as_bytes()).unwrap();
    assert_eq!(format!("{state:?}"), r#"State { phase: "paused", p0: 0/3E8 }"#);
}
