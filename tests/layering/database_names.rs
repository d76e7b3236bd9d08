//! Only the sources, their settings and the envelope's `source` block name a database or its log.
//! Comments and test code are exempt.

use std::collections::BTreeSet;

use crate::assert_none;
use crate::sources::Sources;

/// The files that may name one start so.
const HOMES: &[&str] = &["source/", "config/source/", "format/debezium/source_block"];

/// Names that users or their stored state depend on, and that cannot move to a source: the file
/// that has each, and the text. A string literal's text includes its quotes.
const RELEASED: &[(&str, &str)] = &[
    ("cli/arguments.rs", "connectors/postgres-avro.json"),
    ("cli/subcommands/topics.rs", r#""LSN""#),
    ("cli/subcommands/topics.rs", "source.lsn"),
    ("model/error/fault.rs", "GtidsPurged"),
    ("model/error/fault.rs", "gtids-purged"),
    ("model/error/fault.rs", "GtidsMissing"),
    ("model/error/fault.rs", "gtids-missing"),
    ("model/error/fault.rs", "BinlogDamaged"),
    ("model/error/fault.rs", "binlog-damaged"),
    ("model/error/finding.rs", "Binlog"),
    ("model/position.rs", r#""lsn""#),
    ("model/schema/table.rs", r#""mysql""#),
    ("model/state/checkpoint.rs", r#""binlog""#),
    ("model/state/checkpoint.rs", r#""gtid""#),
];

/// These count wherever they occur in a name or a string.
const LONG_NAMES: &[&str] = &["postgres", "mysql", "mariadb", "pgoutput", "gtid", "binlog"];
/// These count only as a word of it, so that `walk` does not.
const SHORT_NAMES: &[&str] = &["pg", "wal", "lsn", "lsns"];

fn names_a_database(text: &str) -> bool {
    let mut spaced = String::new();
    for (before, letter) in " ".chars().chain(text.chars()).zip(text.chars()) {
        if before.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    let mut words = spaced.split(|letter: char| !letter.is_alphabetic());
    let whole = text.to_lowercase();
    LONG_NAMES.iter().any(|name| whole.contains(name))
        || words.any(|word| SHORT_NAMES.contains(&word))
}

fn violations(sources: &Sources, released: &[(&str, &str)]) -> Vec<String> {
    let (mut found, mut unused) = (Vec::new(), BTreeSet::from_iter(released));
    let is_home = |name: &str| HOMES.iter().any(|home| name.starts_with(home));
    for file in sources.0.values().filter(|file| !is_home(&file.name)) {
        for word in file.product.words.iter().filter(|word| names_a_database(word)) {
            let mut rest = word.clone();
            for entry @ (_, text) in released.iter().filter(|(name, _)| *name == file.name) {
                // A part of a string can be released, but only the whole of an identifier.
                if rest == *text || word.ends_with(['"', '#']) && rest.contains(text) {
                    rest = rest.replace(text, " ");
                    unused.remove(entry);
                }
            }
            if names_a_database(&rest) {
                found.push(format!("{}: {word}", file.name));
            }
        }
    }
    found.extend(unused.iter().map(|(file, text)| format!("{file} no longer has {text}")));
    found
}

#[test]
fn the_core_names_no_database() {
    let found = violations(&Sources::of_this_crate(), RELEASED);
    assert_none("move these to a source, or mend the list of released names", &found);
}

#[test]
fn a_name_is_found_in_identifiers_imports_strings_and_attributes() {
    for (code, word) in [
        ("struct PgType;", "PgType"),
        ("enum Kind { MySql }", "MySql"),
        ("fn f(end_lsn: u64) {}", "end_lsn"),
        ("fn f() -> CommitLsn {}", "CommitLsn"),
        ("const WAL_BYTES: u8 = 0;", "WAL_BYTES"),
        ("mod mariadb;", "mariadb"),
        ("use crate::source::{A, GtidSet};", "GtidSet"),
        ("fn f() { tokio_postgres::connect() }", "tokio_postgres"),
        (r#"fn f() { warn!("PostgreSQL is away") }"#, r#""PostgreSQL is away""#),
        (r#"struct A { #[serde(rename = "binlog")] token: u8 }"#, r#""binlog""#),
    ] {
        let found = violations(&Sources::of(&[("engine/a.rs", code)]), &[]);
        assert_eq!(found, [format!("engine/a.rs: {word}")]);
    }
}

#[test]
fn sources_comments_tests_and_other_words_are_allowed() {
    let code = "//! Unlike MySQL.
        /// An LSN.
        fn walk_upgrades(wall: LabelsNamed) {} // A GTID.
        #[cfg(test)] mod tests;
        #[test] fn postgres() {}";
    let sources = Sources::of(&[
        ("engine/mod.rs", code),
        ("engine/tests.rs", "struct Gtid;"),
        ("source/mod.rs", "mod mysql;"),
        ("config/source/mod.rs", "mod mysql;"),
        ("format/debezium/source_block.rs", "struct Lsn;"),
    ]);
    assert_none("allowed", &violations(&sources, &[]));
}

#[test]
fn a_released_name_excuses_only_itself_and_only_while_it_is_there() {
    let code = r#"fn f(lsn: u8, end_lsn: u8) { g("use --at-lsn", "--at-lsn is for PostgreSQL") }"#;
    let sources = Sources::of(&[("cli/a.rs", code), ("cli/b.rs", "fn f(lsn: u8) {}")]);
    let released = [("cli/a.rs", "--at-lsn"), ("cli/a.rs", "lsn"), ("cli/b.rs", "--gtid")];
    let expected = [
        r#"cli/a.rs: "--at-lsn is for PostgreSQL""#,
        "cli/a.rs: end_lsn",
        "cli/b.rs: lsn",
        "cli/b.rs no longer has --gtid",
    ];
    assert_eq!(violations(&sources, &released), expected);
}
