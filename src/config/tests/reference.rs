//! Writes the tables of settings in `docs/reference/` from the declarations.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::config::ConnectorConfig;
use crate::config::connector::{declared, unsupported};
use crate::config::schema::{Fallback, Kind, Setting, Spellings};
use crate::config::transforms::declared::TRANSFORM_OPTIONS;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/configuration.md");
const OPTIONS_PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/debezium.md");
const TRANSFORMS_PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/transforms.md");
const OPTIONS_HEAD: &str = "| Option | Here | Why, or how |\n|---|---|---|\n";
const MARK: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib config::tests::reference -->\n";

/// A heading of this `level` and a table for each group.
pub(crate) fn sections(settings: &[&Setting], level: &str, first_column: &str) -> String {
    let mut page = String::new();
    for group in settings.chunk_by(|one, next| one.group == next.group) {
        write!(page, "\n{level} {}\n\n", group[0].group).unwrap();
        writeln!(page, "| {first_column} | Takes | Default | Meaning |\n|---|---|---|---|")
            .unwrap();
        page.extend(group.iter().map(|setting| row(setting)));
    }
    page
}

fn tables() -> String {
    let mut page = sections(&declared::ALL, "##", "Setting");
    page.push_str(
        "\n## Refused\n\nrowferry does not do what these ask for, so they are errors for a connector whose Debezium heeds them. Of several classes, only that connector's own default is accepted.\n\n",
    );
    page.push_str("| Setting | Accepted values |\n|---|---|\n");
    let mut refused = BTreeMap::<_, Vec<_>>::new();
    for (name, harmless) in unsupported::refused_keys() {
        refused.entry(name).or_default().extend(harmless.iter().copied());
    }
    for (name, harmless) in refused {
        writeln!(page, "| `{name}` | {} |", code(&harmless, ", ")).unwrap();
    }
    page.push_str("\n## Accepted with no effect\n\n");
    let mut no_effect = Vec::from_iter(unsupported::no_effect_keys());
    // Those of transforms and converters come last.
    let is_last =
        |key: &str| ["predicates.", "transforms.", "{"].iter().any(|it| key.starts_with(it));
    no_effect.sort_by_key(|&key| (is_last(key), key));
    page + &code(&no_effect, ",\n") + ".\n"
}

pub(crate) fn row(setting: &Setting) -> String {
    let names = |spellings: Spellings| {
        spellings.iter().map(|names| code(names, " = ")).collect::<Vec<_>>().join(", ")
    };
    let takes = match setting.kind {
        Kind::Text => "text".into(),
        Kind::Secret => "secret".into(),
        Kind::Boolean => "boolean".into(),
        Kind::Integer(least, most) if most >= i64::from(i32::MAX) => format!("{least} or more"),
        Kind::Integer(least, most) => format!("{least} to {most}"),
        Kind::Topic => "topic name".into(),
        Kind::List => "list".into(),
        Kind::Patterns => "list of patterns".into(),
        Kind::OneOf(spellings) => names(spellings),
        Kind::AnyOf(spellings) => format!("list of {}", names(spellings)),
    };
    let default = match setting.default {
        Fallback::Required => "required".into(),
        Fallback::Unset => String::new(),
        Fallback::Value(text) | Fallback::Template(text) => format!("`{text}`"),
    };
    let names = code(&[&[setting.name], setting.aliases].concat(), " or ");
    format!("| {names} | {takes} | {default} | {}. |\n", setting.help)
}

fn code(words: &[&str], separator: &str) -> String {
    words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(separator)
}

#[test]
fn the_reference_page_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (introduction, _) = page.split_once(MARK).unwrap();
    assert_current(PAGE, &format!("{introduction}{MARK}{}", tables()));
}

#[test]
fn the_page_of_transforms_lists_every_option() {
    let page = std::fs::read_to_string(TRANSFORMS_PAGE).unwrap();
    let (introduction, _) = page.split_once(MARK).unwrap();
    let options = sections(TRANSFORM_OPTIONS, "###", "Option");
    assert_current(TRANSFORMS_PAGE, &format!("{introduction}{MARK}{options}"));
}

/// The page has the names, which `./dev compat` holds against Debezium's own list, and the notes.
#[test]
fn each_of_debeziums_options_is_listed_as_it_is_treated() {
    let page = std::fs::read_to_string(OPTIONS_PAGE).unwrap();
    let (introduction, rows) = page.split_once(OPTIONS_HEAD).unwrap();
    let rows = rows.lines().map(|row| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let (name, note) = (cells[1], cells[3]);
        format!("| {name} | {} | {note} |\n", treatment(name.trim_matches('`'), note))
    });
    assert_current(
        OPTIONS_PAGE,
        &format!("{introduction}{OPTIONS_HEAD}{}", String::from_iter(rows)),
    );
}

fn treatment(name: &str, note: &str) -> &'static str {
    let key = name.replace("<n>", "8").replace("<hash>", "SHA-256").replace("<salt>", "a");
    let said = ["PostgresConnector", "MySqlConnector"].map(|class| {
        let settings = [("connector.class", class), ("database.server.id", "1"), (&key, "x")];
        match ConnectorConfig::minimal_with(&settings) {
            Ok(config) => config.warnings().join("\n"),
            Err(error) => error.to_string(),
        }
    });
    let says = |words| said.iter().all(|said| said.contains(&format!("{key} {words}")));
    assert!(!says("is not a setting"), "{name} is neither declared nor in connector::unsupported");
    if says("is not supported") {
        "refused"
    } else if says("has no effect") {
        "no effect"
    } else if note.is_empty() {
        "same"
    } else {
        "different"
    }
}

pub(crate) fn assert_current(path: &str, current: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, current).unwrap();
    }
    let page = std::fs::read_to_string(path).unwrap();
    assert!(page == current, "{path} is out of date; run this test with UPDATE_DOCS=1");
}
